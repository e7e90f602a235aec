"""Reads the accounts of a database of schema 1, which release 0.1.0 wrote."""

import json
import sqlite3
import struct
import zlib
from typing import Any

from gateway.core.specs import without_port_name
from gateway.core.totals.account import Account, LastReading, State
from gateway.core.totals.amounts import Liquid, Totals
from gateway.core.totals.counter import CounterState, Mark, Outage
from gateway.core.totals.gaps import Gap
from gateway.core.totals.spans import OpenSpan, Span, SpanKind, judge
from gateway.store.encoding import StoredAccount

_ACCOUNTS = (
    "SELECT meter, (SELECT record FROM totals t WHERE t.meter = m.meter),"
    " (SELECT record FROM standings s WHERE s.meter = m.meter)"
    " FROM (SELECT meter FROM totals UNION SELECT meter FROM standings) m"
)
_FLOW_POINTS = "SELECT lower(name), value FROM settings WHERE name LIKE 'meters.%.volume_flow'"
# The UTC time counted to, then nine totals. The counter's mark follows if there is one.
_TOTALS, _MARK = struct.Struct("<10d"), struct.Struct("<5d")
_BATCH_MASS = 5
_CLEAN_STOP = "The gateway was stopped."
_OLD_BATCH = (
    "The batch began before the upgrade from 0.1.0, which kept only its mass. "
    "Its volume, density and temperature are estimates. Its start, Uncertain mass and unmeasured "
    "time leave out the time before the upgrade."
)


def accounts(connection: sqlite3.Connection) -> dict[str, StoredAccount]:
    flow_points = dict(connection.execute(_FLOW_POINTS))
    return {
        meter: StoredAccount.of(
            _account(totals, standing, flow_points.get(f"meters.{meter}.volume_flow".lower()))
        )
        for meter, totals, standing in connection.execute(_ACCOUNTS).fetchall()
    }


def period_doubt(amounts: Totals, seconds: float) -> str:
    """Nothing says whether the line stood still while it was not measured."""
    return judge(amounts._replace(missed_time=amounts.unmeasured_time), seconds)


def _account(packed_totals: object, standing: object, flow_point: str | None) -> Account:
    body = _opened(packed_totals)
    utc, *numbers = _TOTALS.unpack_from(body)
    totals = _totals(numbers)
    periods, old_gap, in_maintenance, source = json.loads(_opened(standing))
    source = source and without_port_name(source)
    state = State(
        _batch(utc, totals, numbers[_BATCH_MASS]),
        tuple(map(_open_period, periods)),
        (_gap(*old_gap),) if old_gap else (),
        in_maintenance=in_maintenance,
        counter=CounterState(source) if source else None,
        reads=tuple(filter(None, (flow_point, source))),
    )
    account = Account(utc, totals, LastReading(), Mark(), state)
    if source and body[_TOTALS.size :]:
        return _with_mark(account, source, *_MARK.unpack(body[_TOTALS.size :]))
    if state.gaps and (gap := state.gaps[-1]).end is None and _CLEAN_STOP in gap.cause:
        # With no outage under way, the next start would put the stop down to a kill.
        outage = Outage(utc, totals.unmeasured_time, gap.key, state.batch.start, 0.0, None)
        return account.changed(outage=outage)
    return account


def _with_mark(
    account: Account,
    source: str,
    reading: float,
    volume: float,
    unmeasured_time: float,
    temperature: float,
    density: float,
) -> Account:
    """All unmeasured time since the mark is one outage, which is still going on."""
    state, outage = account.state, None
    if state.gaps and (gap := state.gaps[-1]).end is None:
        liquid = Liquid(density, temperature)
        outage = Outage(gap.start, unmeasured_time, gap.key, state.batch.start, 0.0, liquid)
    return account._replace(
        last=LastReading(0.0, density, temperature),
        mark=Mark(reading, account.totals.volume - volume),
    ).changed(counter=CounterState(source, has_mark=True), outage=outage)


def _totals(numbers: list[float]) -> Totals:
    mass, volume, reverse, uncertain, unmeasured, _, maintenance, weighed, degrees = numbers
    return Totals(
        mass=mass,
        volume=volume,
        reverse_mass=reverse,
        uncertain_mass=uncertain,
        unmeasured_time=unmeasured,
        maintenance_mass=maintenance,
        volume_degrees=degrees,
        missed_time=unmeasured,
        unweighed_volume=volume - weighed,
    )


def _batch(utc: float, totals: Totals, mass: float) -> OpenSpan:
    """It is given the meter's mean density and temperature."""
    share = mass / totals.mass if mass else 0.0
    volume = share * (totals.volume - totals.unweighed_volume)
    opening = totals.minus(Totals(mass, volume, volume_degrees=share * totals.volume_degrees))
    return OpenSpan(SpanKind.BATCH, utc, utc, opening, number=1, doubt=_OLD_BATCH if mass else "")


def _gap(before: float, start: float, cause: str, end: Any, seconds: Any, recovered: Any) -> Gap:
    return Gap(start, before, cause, end=end, seconds=seconds, recovered_mass=recovered)


def _open_period(fields: list[Any]) -> OpenSpan:
    name, start, end, opening, last, closed_times = fields
    kind, last_closed, skipped = SpanKind(name), None, None
    if last:
        _, first, final, *amounts, temperature, density, _ = last
        passed = Totals(*amounts)
        doubt = period_doubt(passed, final - first)
        last_closed = Span(kind, first, final, passed, temperature, density, doubt)
        if final != start:
            skipped = Span.missed(kind, start - (final - first), start)
    return OpenSpan(
        kind,
        start,
        end,
        _totals(opening),
        last_closed=last_closed,
        skipped=skipped,
        closed_times=tuple((low, high) for low, high in closed_times),
    )


def _opened(record: object) -> bytes:
    """Each ends with a CRC-32."""
    if (
        isinstance(record, bytes)
        and record[4:]
        and zlib.crc32(record[:-4]).to_bytes(4) == record[-4:]
    ):
        return record[:-4]
    raise sqlite3.DatabaseError("a meter's totals do not match their checksum")
