"""HistoryRead, through asyncua's client."""

import itertools
import math
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from asyncua import ua

from gateway.core.reasons import Reason
from tests.support.history import recording
from tests.support.metering import MIDNIGHT
from tests.support.opcua import Rig, ask, node_id
from tests.support.sites import PLANT

Ids = ua.ObjectIds
CALCULATED, PARTIAL, MULTI_VALUE = 0x401, 0x404, 0x410
GOOD, UNCERTAIN, NO_DATA = 0, ua.StatusCodes.UncertainDataSubNormal, ua.StatusCodes.BadNoData


def at(seconds):
    return (
        ua.get_win_epoch() if seconds is None else datetime.fromtimestamp(MIDNIGHT + seconds, UTC)
    )


def second_of(value):
    return (value.SourceTimestamp - at(0)) / timedelta(seconds=1)


def raw(start, end, count=0, bounds=False):
    return ua.ReadRawModifiedDetails(False, at(start), at(end), count, bounds)


def processed(start, end, interval, *names, **rules):
    configuration = ua.AggregateConfiguration(not rules, False, 100, 100, False)
    for name, value in rules.items():
        setattr(configuration, name, value)
    kinds = [ua.NodeId(getattr(Ids, f"AggregateFunction_{name}")) for name in names]
    return ua.ReadProcessedDetails(at(start), at(end), interval * 1000, kinds, configuration)


@asynccontextmanager
async def recorded(tmp_path):
    (tmp_path / "state").mkdir(exist_ok=True)
    async with recording(tmp_path / "state", stale_after=600) as skid:
        skid.reload(names=("FQ-101",), formerly="FQ", stale_after=600)
        yield skid


@asynccontextmanager
async def reading(tmp_path, text=PLANT, **settings):
    async with Rig(tmp_path, text, **settings).serving() as rig, rig.client() as client:
        yield client


async def history_read(client, details, *tags, points=(), **parameters):
    nodes = [
        ua.HistoryReadValueId(node_id(f"FQ-101.{tag}"), ContinuationPoint=point)
        for tag, point in itertools.zip_longest(tags, points)
    ]
    parameters = {
        "TimestampsToReturn": ua.TimestampsToReturn.Source,
        "ReleaseContinuationPoints": False,
    } | parameters
    response = await ask(
        client, "HistoryRead", HistoryReadDetails=details, NodesToRead=nodes, **parameters
    )
    return response.Results


async def pages(client, details, tag="VolumeFlow"):
    found, point = [], None
    while point or not found:
        (result,) = await history_read(client, details, tag, points=[point])
        result.StatusCode.check()
        found.append(result.HistoryData.DataValues)
        point = result.ContinuationPoint
    return found


async def values(client, details, tag="VolumeFlow"):
    return [value for page in await pages(client, details, tag) for value in page]


async def record_flows(tmp_path, flows, until):
    """By the second at which they are read, two at one time too."""
    async with recorded(tmp_path) as skid:
        for second in range(1, until + 1):
            skid.wait(1)
            for flow in flows.get(second, ()):
                skid.poll(flow)
            if skid.history._unwritten:
                await skid.history.write()


# The cases of the standard's table of bounds, on values at 10, 12, 13, 15 and 16 s. The meter
# waits from second 0, and the record ends at second 20. A text is a bound that was not found.
BOUNDS = [
    ((10, 15, 0, True), [10, 12, 13, 15]),
    ((10, 15, 0, False), [10, 12, 13]),
    ((11, 14, 0, True), [10, 12, 13, 15]),
    ((11, 14, 0, False), [12, 13]),
    ((15, 10, 0, True), [15, 13, 12, 10]),
    ((15, 10, 0, False), [15, 13, 12]),
    ((14, 11, 0, True), [15, 13, 12, 10]),
    ((14, 11, 0, False), [13, 12]),
    ((-5, 12, 0, True), ["-5", 0, 10, 12]),
    ((15, 30, 0, True), [15, 16, 20, "30"]),
    ((30, 15, 0, True), ["30", 20, 16, 15]),
    ((-9, -5, 0, True), ["-9", 0]),
    ((900, 990, 0, True), [20, "990"]),
    ((10, 10, 0, True), [10, 12]),
    ((10, 10, 0, False), [10]),
    ((11, 11, 0, True), [10, 12]),
    ((11, 11, 0, False), []),
    ((11, None, 3, True), [10, 12, 13]),
    ((15, None, 6, True), [15, 16, 20, "21"]),
    ((15, None, 6, False), [15, 16, 20]),
    ((None, 15, 2, False), [15, 13]),
    ((None, 11, 6, True), [12, 10, 0, "-1"]),
]


async def test_bounds_and_directions_whatever_the_size_of_a_page(tmp_path, monkeypatch):
    await record_flows(tmp_path, {second: [second] for second in (10, 12, 13, 15, 16)}, until=20)
    async with reading(tmp_path) as client:
        for room, (asked, expected) in itertools.product((1, 2, 3, 99), BOUNDS):
            monkeypatch.setattr("gateway.opcua.limits.HISTORY_VALUES", room)
            found = [
                f"{second_of(v):g}" if v.StatusCode.name == "BadBoundNotFound" else second_of(v)
                for v in await values(client, raw(*asked))
            ]
            assert found == expected, (asked, room)
        (result,) = await history_read(client, raw(11, 11), "VolumeFlow")
        assert result.StatusCode.name == "GoodNoData"


async def test_pages_give_each_value_once_though_some_share_a_time(tmp_path):
    flows = {
        second: [1 + n + second / 128 for n in range(second % 4)] for second in range(1, 900, 7)
    }
    await record_flows(tmp_path, flows, until=900)
    expected = [flow for some in flows.values() for flow in some]
    async with reading(tmp_path) as client:
        for count, (start, end) in itertools.product((2, 7), ((1, 899), (899, 0.5))):
            found = await pages(client, raw(start, end, count))
            assert max(map(len, found)) == count
            numbers = [value.Value.Value for page in found for value in page]
            assert numbers == expected[:: 1 if start < end else -1]


async def test_values_have_their_status_and_the_present_unit_and_type(tmp_path):
    flows = {1: [18], 2: [54], 3: [Reason.SENSOR_FAILURE], 4: [36]}
    await record_flows(tmp_path, flows, until=5)
    text = PLANT + "    publish: {mass_flow: t/h}\n"
    async with reading(tmp_path, text, numbers_32_bit=True) as client:
        flow = await values(client, raw(1, 9), "MassFlow")
        reasons = await values(client, raw(1, 5), "Reason")
        (total, _) = await values(client, raw(1, 9), "MassTotal")
    assert [(value.Value.Value, value.StatusCode.name) for value in flow] == [
        (18, "Good"),
        (54, "UncertainEngineeringUnitsExceeded"),
        (None, "BadSensorFailure"),
        (36, "Good"),
        (None, "BadDataLost"),
    ]
    assert [(r.Value.Value, r.StatusCode.name) for r in reasons] == [
        (code, "Good") for code in (0, 200, 105, 0)
    ]
    types = [value.Value.VariantType.name for value in (flow[0], reasons[0], total)]
    assert types == ["Float", "Int32", "UInt32"]


def separately(name, times, flows, low, high, backwards):
    """On a grid of 10 ms. NaN is Bad or not recorded, above 50 is Uncertain, and 0 is no result."""
    inside = flows[
        (low < times) & (times <= high) if backwards else (low <= times) & (times < high)
    ]
    good = inside[inside <= 50]
    if name == "Count":
        return len(good)
    if name != "TimeAverage":
        return getattr(np, name[:3].lower())(good) if len(good) else 0
    grid = np.arange(low * 100, high * 100) / 100 + 0.005
    held = np.where(grid < times[0], np.nan, flows[np.searchsorted(times, grid) - 1])
    sloped = np.interp(grid, times, flows)
    line = np.where(np.isnan(sloped), held, sloped)[~np.isnan(held)]
    return line.mean() if len(line) else 0


async def test_aggregates_match_a_separate_computation(tmp_path, monkeypatch):
    random, times, flows = np.random.default_rng(3), [], []
    async with recorded(tmp_path) as skid:
        for step in range(900):
            if step == 400:
                times, flows = [*times, times[-1] + 1], [*flows, math.nan]
            skid.wait(100 if step == 400 else int(random.integers(1, 4)))
            flow = (
                math.nan
                if step // 40 == 3 or random.random() < 0.03
                else random.integers(1, 209) / 4
            )
            skid.poll(Reason.SENSOR_FAILURE if math.isnan(flow) else flow)
            times, flows = [*times, skid.now.utc - MIDNIGHT], [*flows, flow]
            if step == 400:
                # It was not yet stale, so the old value holds again just before the new one.
                times[-1:], flows[-1:] = [times[-1] - 0.5, times[-1]], [flows[-3], flow]
            if step % 10 == 9:
                await skid.history.write()
    times, flows = np.array([*times, times[-1]]), np.array([*flows, math.nan])
    monkeypatch.setattr("gateway.opcua.history.processed._VALUES_AT_ONCE", 50)
    monkeypatch.setattr("gateway.opcua.limits.HISTORY_VALUES", 40)
    async with reading(tmp_path) as client:
        for name, interval, (start, end) in itertools.product(
            ("TimeAverage", "Minimum", "Maximum", "Count"), (0, 17, 600), ((-30, 2000), (2000, -30))
        ):
            found = await values(client, processed(start, end, interval, name))
            stamps = range(start, end, int(math.copysign(interval or 9999, end - start)))
            assert list(map(second_of, found)) == list(stamps)
            expected = [
                separately(name, times, flows, *sorted(edges), start > end)
                for edges in itertools.pairwise([*stamps, end])
            ]
            assert [value.Value.Value or 0 for value in found] == pytest.approx(expected, 1e-9)


async def test_an_aggregates_status_tells_what_its_interval_held(tmp_path):
    bad = Reason.SENSOR_FAILURE
    flows = {
        10: [5],
        15: [7],
        20: [9],
        22: [9],
        25: [4],
        30: [4],
        35: [51],
        40: [6],
        45: [bad],
        60: [8],
    }
    await record_flows(tmp_path, flows, until=65)
    good, doubt = GOOD | CALCULATED, UNCERTAIN | CALCULATED
    async with reading(tmp_path) as client:
        for name, expected in {
            "TimeAverage": [good, good, doubt, doubt, NO_DATA, doubt | PARTIAL, NO_DATA],
            "Minimum": [GOOD, good, GOOD, doubt, NO_DATA, doubt | PARTIAL, NO_DATA],
            "Maximum": [good, MULTI_VALUE, doubt, doubt, NO_DATA, doubt | PARTIAL, NO_DATA],
            "Count": [good, good, doubt, doubt, ua.StatusCodes.Bad, doubt | PARTIAL, NO_DATA],
        }.items():
            found = await values(client, processed(10, 80, 10, name))
            assert [value.StatusCode.value for value in found] == expected, name
        (without,) = await values(
            client, processed(30, 40, 0, "TimeAverage", TreatUncertainAsBad=True)
        )
        assert (without.Value.Value, without.StatusCode.value) == (4, doubt)


async def test_an_aggregate_over_time_that_was_recorded_twice_is_uncertain(tmp_path):
    async with recorded(tmp_path) as skid:
        await skid.record(50, flow=10)
        skid.step_clock(-20.4)
        await skid.record(50, flow=20)
    async with reading(tmp_path) as client:
        for name in ("Minimum", "Maximum", "Count", "TimeAverage"):
            found = await values(client, processed(20, 70, 10, name))
            assert [v.StatusCode.value & ~0xFFFF for v in found] == [GOOD, *[UNCERTAIN] * 3, GOOD]
        (before,) = await values(client, processed(20, 30.05, 0, "TimeAverage"))
    assert [value.Value.Value for value in (found[0], before, found[-1])] == [10, 10, 20]


async def test_the_present_is_no_gap(tmp_path):
    rig = Rig(tmp_path)
    rig.history.reconfigure()
    rig.flow(10)
    async with rig.serving(), rig.client() as client:
        now = datetime.now(UTC).timestamp() - MIDNIGHT
        found = await values(client, raw(now - 99, now + 99, bounds=True))
    assert [value.StatusCode.name for value in found[-2:]] == ["Good", "BadBoundNotFound"]


async def test_when_time_runs_out_the_other_nodes_wait_for_the_next_request(tmp_path, monkeypatch):
    await record_flows(tmp_path, {1: [10]}, until=5)
    monkeypatch.setattr("gateway.opcua.limits.HISTORY_TIME", 1e-9)
    async with reading(tmp_path) as client:
        first, second = await history_read(client, raw(1, 2), "VolumeFlow", "Temperature")
        assert (len(first.HistoryData.DataValues), second.HistoryData.DataValues) == (1, [])
        points = [second.ContinuationPoint]
        (rest,) = await history_read(client, raw(1, 2), "Temperature", points=points)
        assert [value.Value.Value for value in rest.HistoryData.DataValues] == [20]


async def test_a_continuation_point_serves_once_and_only_its_node(tmp_path):
    await record_flows(tmp_path, {1: [10], 2: [11]}, until=5)

    async def status(tag, point, **parameters):
        (result,) = await history_read(client, raw(0, 9, 1), tag, points=[point], **parameters)
        return result.StatusCode.name

    async with reading(tmp_path) as client:
        results = await history_read(client, raw(0, 9, 1), *["VolumeFlow"] * 3)
        used, released, misused = (result.ContinuationPoint for result in results)
        assert await status("VolumeFlow", used) == "Good"
        assert await status("VolumeFlow", released, ReleaseContinuationPoints=True) == "Good"
        for tag, point in (("VolumeFlow", used), ("VolumeFlow", released), ("Density", misused)):
            assert await status(tag, point) == "BadContinuationPointInvalid"


async def test_each_wrong_request_has_its_status(tmp_path):
    modified, flow = raw(0, 9), ["MassFlow"]
    modified.IsReadModified = True
    async with reading(tmp_path) as client:
        for details, tags, more, status in (
            (raw(0, 9), ["Health"], {}, "BadHistoryOperationUnsupported"),
            (raw(0, 9), ["Nothing"], {}, "BadNodeIdUnknown"),
            (raw(0, None), flow, {}, "BadInvalidTimestampArgument"),
            (raw(None, None, 5), flow, {}, "BadInvalidTimestampArgument"),
            (modified, flow, {}, "BadHistoryOperationUnsupported"),
            (ua.ReadAtTimeDetails([at(0)]), flow, {}, "BadHistoryOperationUnsupported"),
            (ua.Range(0.0, 1.0), flow, {}, "BadHistoryOperationInvalid"),
            (raw(0, 9), [], {}, "BadNothingToDo"),
            (raw(0, 9), flow * 101, {}, "BadTooManyOperations"),
            (raw(0, 9), flow, {"TimestampsToReturn": 1}, "BadTimestampNotSupported"),
            (raw(0, 9), flow, {"TimestampsToReturn": 3}, "BadTimestampsToReturnInvalid"),
            (processed(0, 9, 1, "Delta"), flow, {}, "BadAggregateNotSupported"),
            (processed(0, 9, 1), flow, {}, "BadAggregateListMismatch"),
            (processed(9, 9, 1, "Count"), flow, {}, "BadInvalidArgument"),
            (processed(0, 9, math.nan, "Count"), flow, {}, "BadInvalidArgument"),
            (
                processed(0, 9, 1, "Count", PercentDataBad=101),
                flow,
                {},
                "BadAggregateInvalidInputs",
            ),
            (processed(-1e10, 2e11, math.inf, "Count"), flow, {}, "Good"),
        ):
            try:
                found = (await history_read(client, details, *tags, **more))[0].StatusCode
            except ua.UaStatusCodeError as error:
                found = ua.StatusCode(error.code)
            assert found.name == status, details


async def test_a_disk_that_does_not_answer_is_named_in_the_log(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("gateway.history.historian.READ_WITHIN", 0)
    async with reading(tmp_path) as client:
        with pytest.raises(ua.uaerrors.BadResourceUnavailable):
            await history_read(client, raw(0, 9), "MassFlow")
    assert "gave no answer" in caplog.text


@pytest.mark.parametrize("on", [True, False])
async def test_the_attributes_and_capabilities_tell_the_truth(tmp_path, on):
    rig = Rig(tmp_path, PLANT + ("" if on else "history: off"))
    async with rig.serving(), rig.client() as client:
        historized = set()
        for child in await client.get_node(node_id("FQ-101")).get_variables():
            name = child.nodeid.Identifier.partition(".")[2]
            says = (await child.read_attribute(ua.AttributeIds.Historizing)).Value.Value
            assert (ua.AccessLevel.HistoryRead in await child.get_user_access_level()) == says
            (result,) = await history_read(client, raw(0, 9), name)
            assert result.StatusCode.is_good() == says
            historized |= {name} if says else set()
        assert historized >= {"MassFlow", "Reason", "MassTotal"} if on else not historized
        capable = client.get_node(Ids.HistoryServerCapabilities_AccessHistoryDataCapability)
        assert await capable.read_value() is on
        folder = client.get_node(Ids.HistoryServerCapabilities_AggregateFunctions)
        names = [(await child.read_browse_name()).Name for child in await folder.get_children()]
        assert sorted(names) == ["Count", "Maximum", "Minimum", "TimeAverage"]
