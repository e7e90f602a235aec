"""Compares the totals, the tickets and the hours with the truth, less the recorded gaps."""

import math
from statistics import median

from gateway.core.totals.spans import TOLERANCE, SpanKind
from gateway.store.offline import viewing
from tests.benchmarks.soak.judge import STALE_AFTER
from tests.benchmarks.soak.site import DCS_TIMEOUT, MODBUS_TIMEOUT, name_of
from tests.benchmarks.soak.truth import BALANCES, METERS, ON_MODBUS, PULSES_IN_M3, kind_of

_LIMIT = 20e-6


def judge_books(judge, state_dir, calendar, tickets, served):
    """`served` has the last totals that each server gave. Return the figures, as lines."""
    truth, expected, errors, pulses = judge.truth, {}, [], []
    with viewing(state_dir) as (reader, found):
        for meter in METERS:
            name = name_of(meter)
            account = found.account(name)
            gaps = [gap for gap in reader.gaps(name, account, 0, math.inf) if gap.end]
            judge.counts["gaps"] += len(gaps)
            judge.counts["gaps weighed later"] += sum(bool(gap.recovered_mass) for gap in gaps)
            whole = truth.mass(meter, truth.start, truth.end)
            expected[meter] = whole - _lost_in(truth, meter, gaps)
            errors.append(abs(account.totals.mass - expected[meter]) / whole * 1e6)
            _judge_total(judge, "saved totals", meter, account.totals.mass, expected)
            if kind_of(meter) == "volume_counter":
                off = abs(account.totals.volume * PULSES_IN_M3 - truth.pulses(meter, truth.end))
                judge.expect("counters", off < 0.5, name, off)
                pulses.append(off)
            for check, kind in (("tickets", SpanKind.BATCH), ("hours", SpanKind.HOUR)):
                spans = reader.spans(name, account, kind, calendar, 0, 2 * truth.end)
                _judge_spans(judge, check, meter, spans, gaps, account.totals.mass)
                if kind is SpanKind.BATCH:
                    _judge_labels(judge, meter, spans, tickets)
    for server, (totals, rounded_by) in served.items():
        for owner, total in totals.items():
            check = f"last {server} {'balances' if owner in BALANCES else 'totals'}"
            _judge_total(judge, check, owner, total, expected, rounded_by)
    return [
        f"totals against the truth: median {median(errors):.2f} ppm, worst {max(errors):.2f} ppm",
        f"counters against their devices: at worst {max(pulses):.3f} pulses off",
    ]


def _lost_in(truth, meter, gaps):
    """Of a gap's mass, only that of the volume which was read or counted in it is booked."""
    if kind_of(meter) == "volume_counter":
        return 0
    return sum(
        truth.mass(meter, gap.start, gap.end)
        - gap.volume * sum(truth.value(meter, "Density", at) for at in (gap.start, gap.end)) / 2
        for gap in gaps
    )


def _judge_total(judge, check, owner, total, expected, rounded_by=0):
    truth, signs = judge.truth, BALANCES.get(owner, {owner: 1})
    true = sum(sign * expected[meter] for meter, sign in signs.items())
    limit = sum(_allowed_error(truth, meter) for meter in signs) + rounded_by
    is_right = total is not None and abs(total - true) <= limit
    judge.expect(check, is_right, name_of(owner), total, true, limit)


def _allowed_error(truth, meter):
    """A share of the whole flow, since long gaps leave a small total but no smaller errors."""
    # A reading's stamp is off by up to the timeout, which shows as the flow starts and stops.
    seconds = (MODBUS_TIMEOUT if meter in ON_MODBUS else DCS_TIMEOUT) / 2
    return truth.mass(meter, truth.start, truth.end) * max(_LIMIT, seconds / truth.seconds)


def _judge_spans(judge, check, meter, spans, gaps, total):
    truth, name = judge.truth, name_of(meter)
    in_all = sum(span.corrected for span in spans)
    judge.expect(check, math.isclose(in_all, total, rel_tol=1e-9), name, "sum", in_all, total)
    for span in spans:
        true = truth.mass(meter, span.start, span.end)
        touching = {gap for gap in gaps if gap.start <= span.end and gap.end >= span.start}
        # Counters share what they gained among gaps, which may lie in several spans.
        inside = {
            gap
            for gap in touching
            if span.start <= gap.start
            and gap.end <= span.end
            and kind_of(meter) != "volume_counter"
        }
        unclear = sum(gap.end - gap.start for gap in touching - inside)
        comparisons = [(span.corrected, true - _lost_in(truth, meter, inside), unclear)]
        if not span.doubt:
            comparisons.append((span.amounts.mass, true, TOLERANCE * (span.end - span.start)))
        for mass, expected, seconds in comparisons:
            limit = (seconds + STALE_AFTER) * truth.highest_kg_a_second(meter)
            is_right = abs(mass - expected) <= limit
            judge.expect(check, is_right, name, span.number, mass, expected, limit)


def _judge_labels(judge, meter, batches, tickets):
    labels = {batch.number: batch.label for batch in batches}
    is_in_order = sorted(batch.number for batch in batches) == [*range(1, len(batches) + 1)]
    judge.expect("tickets", is_in_order, name_of(meter), "numbers", sorted(labels))
    for (of_meter, number), label in tickets.items():
        if of_meter == meter:
            judge.expect("tickets", labels.get(number) == label, name_of(meter), number, label)
