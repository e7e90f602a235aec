"""What a DCS says of its nodes reaches the meter, and nothing doubtful is Good."""

import math

import pytest
from asyncua import ua

from gateway.core.reasons import Reason
from tests.support.dcs import UNIT_1, Tag, engineering_units, reading
from tests.support.waiting import until

Codes, Type = ua.StatusCodes, ua.VariantType
TEMP = "temp: {node: ns=2;s=TI101.PV, unit: degC}"
LOW, HIGH, CONSTANT = 0x500, 0x600, 0x700


def more_points(*points):
    return TEMP, "\n          ".join([TEMP, *points])


async def test_a_meter_runs_on_a_dcs_with_one_read_a_scan_and_nothing_else(dcs, tmp_path):
    async with dcs.serving(), reading(dcs, tmp_path) as reader:
        await until(lambda: reader.mass_flow.reason is Reason.GOOD)
        # Saturated ammonia at 20 °C has 610.4 kg/m³.
        assert reader.mass_flow.number == pytest.approx(6104, abs=3)
        before, polls = dcs.requests.copy(), reader.device.polls
        await until(lambda: reader.device.polls >= polls + 5)
        since = dcs.requests - before
        assert since.keys() == {"Read"}
        assert abs(since["Read"] - (reader.device.polls - polls)) <= 1
        assert (reader.device.errors, reader.bus.connected) == (0, True)
    assert dcs.requests.keys() == {
        *("GetEndpoints", "CreateSession", "ActivateSession", "CloseSession"),
        *("Read", "TranslateBrowsePathsToNodeIds"),
    }


async def test_the_status_is_carried_through(dcs, tmp_path):
    async with dcs.serving(), reading(dcs, tmp_path) as reader:
        for status, shown in {
            Codes.BadSensorFailure: "BadSensorFailure",
            Codes.BadDeviceFailure | CONSTANT: "BadDeviceFailure",
            Codes.BadOutOfService: "BadOutOfService",
            Codes.BadNoCommunication: "BadNoCommunication",
            Codes.BadUserAccessDenied: "BadConfigurationError",
            Codes.BadTimeout: "Bad",
            0xC0FF0000: "Bad",
            Codes.UncertainLastUsableValue: "UncertainLastUsableValue",
            Codes.UncertainSensorNotAccurate | LOW: "UncertainSensorNotAccurate",
            Codes.UncertainSubNormal: "Uncertain",
            Codes.GoodLocalOverride: "UncertainSubstituteValue",
            CONSTANT: "UncertainSubstituteValue",
            HIGH: "UncertainEngineeringUnitsExceeded",
            LOW: "UncertainEngineeringUnitsExceeded",
            Codes.GoodCascade: "Good",
        }.items():
            dcs.flow.status = status
            await reader.next("flow")
            value = reader.mass_flow
            assert (value.reason.status, value.number is None) == (shown, shown.startswith("Bad"))
            assert shown == "Good" or "DCS.flow (ns=2;s=FI101.PV) is" in value.detail
        dcs.flow.status, dcs.flow.value = LOW, 0.0
        assert (await reader.next("flow")).reason is Reason.GOOD


async def test_a_total_that_the_dcs_holds_or_makes_up_gives_no_number(dcs, tmp_path):
    """Its steps would be booked, or would cast doubt on a sound flow beside it."""
    total = dcs.tags[UNIT_1, "FQ"] = Tag(5000.0)
    points = more_points("total: {node: ns=2;s=FQ, type: float64, unit: m3}")
    async with dcs.serving(), reading(dcs, tmp_path, points) as reader:
        for status, expected in {
            Codes.Good: (5000, Reason.GOOD),
            Codes.UncertainLastUsableValue: (None, Reason.DCS_NO_COMMUNICATION),
            Codes.UncertainSimulatedValue: (None, Reason.DCS_OUT_OF_SERVICE),
            Codes.GoodLocalOverride: (None, Reason.DCS_OUT_OF_SERVICE),
            Codes.UncertainSensorNotAccurate: (5000, Reason.DEVICE_WARNING),
        }.items():
            total.status = status
            value = await reader.next("total")
            assert (value.number, value.reason) == expected


async def test_what_is_not_one_number_spoils_only_its_own_point(dcs, tmp_path):
    async with dcs.serving(), reading(dcs, tmp_path) as reader:
        for value, told in (
            ("10", "holds String, not one number"),
            (True, "holds Boolean"),
            ([10.0], "holds an array of Double"),
            (ua.Variant([[1, 2], [3, 4]], Type.Int16), "holds an array of Int16"),
            (ua.Range(0, 10), "holds ExtensionObject"),
            (None, "has no value"),
            (math.nan, "a sign of failure"),
        ):
            dcs.flow.value = value
            flow = await reader.next("flow")
            assert flow.number is None
            assert told in flow.detail
            assert reader.plant.samples["DCS.temp"].value.number == 20


async def test_a_node_is_scaled_and_held_to_its_stated_type(dcs, tmp_path):
    dcs.flow.value = ua.Variant(125, Type.Int16)
    settings = "unit: m3/h}", "type: int16, scale: 0.1, fault_values: -1, unit: m3/h}"
    async with dcs.serving(), reading(dcs, tmp_path, settings) as reader:
        assert (await reader.next("flow")).number == 12.5
        dcs.flow.value = ua.Variant(-1, Type.Int16)
        assert (await reader.next("flow")).reason is Reason.SENSOR_FAILURE
        dcs.flow.value = 12.5
        assert "is float64 at the DCS, not int16" in (await reader.next("flow")).detail


async def test_a_unit_that_is_changed_at_the_dcs_is_never_good(dcs, tmp_path, caplog):
    async with dcs.serving(), reading(dcs, tmp_path) as reader:
        await reader.next("temp")
        dcs.temp.value, dcs.temp.unit = 68.0, engineering_units("°F", "FAH")
        value = await reader.next("temp")
        assert value.reason is reader.mass_flow.reason is Reason.WRONG_UNIT
        assert "is in °F at the DCS, but in degC in the gateway's file" in value.detail
        assert reader.numbers("temp") == {20}
        assert value.detail in caplog.text
        reader.reload(("unit: degC", "unit: degF"))
        assert (await reader.next("temp")).number == pytest.approx(20)


async def test_a_node_that_comes_late_has_its_unit_checked_first(dcs, tmp_path):
    points = more_points("late: {node: ns=2;i=7, unit: barg}")
    async with dcs.serving(), reading(dcs, tmp_path, points) as reader:
        assert "BadNodeIdUnknown at the DCS. Check the node" in (await reader.next("late")).detail
        await dcs.add(UNIT_1, 7, Tag(1600.0, engineering_units("kPa", "KPA")))
        assert (await reader.next("late")).reason is Reason.WRONG_UNIT
        assert not reader.numbers("late")


async def test_a_node_that_comes_back_has_its_unit_looked_up_again(dcs, tmp_path):
    async with dcs.serving(), reading(dcs, tmp_path) as reader:
        await reader.next("flow")
        dcs.flow.status = Codes.BadNodeIdUnknown
        await reader.next("flow")
        node = dcs.server.get_node("ns=2;s=FI101.PV")
        await node.add_property("ns=2;s=EU", "0:EngineeringUnits", engineering_units("L/h"))
        dcs.flow.status = Codes.Good
        assert (await reader.next("flow")).reason is Reason.WRONG_UNIT


@pytest.mark.parametrize("status", [Codes.BadWaitingForInitialData, Codes.Good, None])
async def test_a_wrong_unit_that_is_no_longer_stated_stays_wrong(dcs, tmp_path, status):
    dcs.temp.unit, unit = engineering_units("°F", "FAH"), ua.NodeId("TI101.PV.EU", 2)
    async with dcs.serving(), reading(dcs, tmp_path) as reader:
        await reader.next("temp")
        if status is None:
            await dcs.server.delete_nodes([dcs.server.get_node(unit)])
        else:
            empty = ua.DataValue(ua.Variant(), ua.StatusCode(status))
            dcs.server.set_attribute_value_callback(unit, lambda *_: empty)
        other = more_points("other: {node: ns=2;s=FI101.PV, unit: m3/h}")
        reader.reload(other, ("ns=2;s=TI101.PV", f"nsu={UNIT_1};s=TI101.PV"))
        await reader.next("other")
        assert "was last in °F at the DCS" in (await reader.next("temp")).detail
        assert not reader.numbers("temp")


async def test_a_heartbeat_that_is_put_back_must_be_seen_to_move(dcs, tmp_path):
    beat = "        heartbeat: ns=2;s=Clock\n"
    async with dcs.serving(), reading(dcs, tmp_path) as reader:
        await reader.next("flow")
        reader.reload((beat, "        frozen_after: 2 s\n"))
        await reader.next("flow")
        dcs.heartbeat.value = 10**6
        reader.reload(("        frozen_after: 2 s\n", f"{beat}        frozen_after: 2 s\n"))
        assert (await reader.next("flow")).number is None


async def test_a_unit_that_a_node_is_given_later_is_checked(dcs, tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.opcua.source.scan._LOOKED_AGAIN_EVERY", 0)
    monkeypatch.setattr("gateway.opcua.source.scan._LOOKED_AGAIN_AT_ONCE", 1)
    async with dcs.serving(), reading(dcs, tmp_path) as reader:
        assert (await reader.next("flow")).reason is Reason.GOOD
        node = dcs.server.get_node("ns=2;s=FI101.PV")
        await node.add_property("ns=2;s=EU", "0:EngineeringUnits", engineering_units("L/h"))
        await until(lambda: reader.mass_flow.reason is Reason.WRONG_UNIT)


async def test_a_total_that_passes_its_stated_rollover_is_bad(dcs, tmp_path):
    total = dcs.tags[UNIT_1, "FQ"] = Tag(999.0)
    points = more_points("total: {node: ns=2;s=FQ, type: float64, unit: m3, rolls_over_at: 1000}")
    async with dcs.serving(), reading(dcs, tmp_path, points) as reader:
        assert (await reader.next("total")).number == 999
        total.value = 1001.0
        assert (await reader.next("total")).reason is Reason.PAST_ROLLOVER


@pytest.mark.parametrize("stated", [True, False])
async def test_the_servers_limit_is_kept_whether_it_states_it_or_not(dcs, tmp_path, stated):
    dcs.most_nodes = 7
    dcs.stated_limit.value = 7 * stated
    dcs.tags |= {(UNIT_1, n): Tag(float(n), engineering_units("Hz")) for n in range(1, 21)}
    points = more_points(*(f"p{n}: {{node: ns=2;i={n}, unit: Hz}}" for n in range(1, 21)))
    async with dcs.serving(), reading(dcs, tmp_path, points) as reader:
        await reader.next("flow")
        assert [reader.numbers(f"p{n}") for n in range(1, 21)] == [{n} for n in range(1, 21)]
        assert reader.device.errors == 0
    assert not stated or (max(dcs.reads), len(dcs.reads)) == (7, dcs.requests["Read"])


async def test_on_a_large_site_no_value_is_taken_in_a_changed_unit(dcs, tmp_path):
    tag, numbers = Tag(1.0, engineering_units("Hz")), range(1, 261)
    dcs.tags |= {(UNIT_1, n): tag for n in numbers}
    points = more_points(*(f"p{n}: {{node: ns=2;i={n}, unit: Hz}}" for n in numbers))
    async with dcs.serving(), reading(dcs, tmp_path, points) as reader:
        await reader.next("flow")
        tag.value, tag.unit = 0.001, engineering_units("kHz")
        samples = reader.plant.samples
        await until(lambda: not any(samples[f"DCS.p{n}"].value.number for n in numbers))
    assert 0.001 not in {sample.value.number for sample in reader.samples}
