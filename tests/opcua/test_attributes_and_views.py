"""The corners of Read, Write, Browse and TranslateBrowsePathsToNodeIds."""

import pytest
from asyncua import ua

from gateway.opcua import limits
from tests.support.opcua import Subscription, ask, node_id, read
from tests.support.sites import PLANT

Ids, Attribute, errors = ua.ObjectIds, ua.AttributeIds, ua.uaerrors
FLOW, RANGE, TEXT = "FQ-101.MassFlow", "FQ-101.MassFlow.EURange", "FQ-101.ReasonText"
METER_TYPE = "Gateway.Types.MeterType"


def id_of(key):
    return node_id(key) if isinstance(key, str) else ua.NodeId(key)


async def read_one(client, key, attribute=Attribute.Value, index_range=None, encoding=None):
    wanted = ua.ReadValueId(id_of(key), attribute, index_range, ua.QualifiedName(encoding))
    return (await ask(client, "Read", NodesToRead=[wanted])).Results[0]


def browsing(key, **settings):
    return ua.BrowseDescription(id_of(key), **{"ResultMask": ua.BrowseResultMask.All} | settings)


async def browse(client, *wanted, most=0):
    asked = {"NodesToBrowse": list(wanted), "RequestedMaxReferencesPerNode": most}
    return (await ask(client, "Browse", **asked)).Results


async def browse_next(client, page, release=False):
    asked = {"ContinuationPoints": [page.ContinuationPoint], "ReleaseContinuationPoints": release}
    return (await ask(client, "BrowseNext", **asked)).Results[0]


async def follow(client, start, *steps):
    elements = [
        ua.RelativePathElement(id_of(kind), inverse, True, ua.QualifiedName.from_string(name))
        for kind, inverse, name in steps
    ]
    path = ua.BrowsePath(id_of(start), ua.RelativePath(elements))
    [result] = (await ask(client, "TranslateBrowsePathsToNodeIds", BrowsePaths=[path])).Results
    return [target.TargetId.Identifier for target in result.Targets] or result.StatusCode.name


@pytest.mark.parametrize(
    ("key", "attribute", "encoding", "status"),
    [
        (FLOW, Attribute.Value, "", "Good"),
        (FLOW, Attribute.Value, "Default Binary", "BadDataEncodingInvalid"),
        (RANGE, Attribute.Value, "Default Binary", "Good"),
        (RANGE, Attribute.Value, "Default XML", "BadDataEncodingUnsupported"),
        (RANGE, Attribute.BrowseName, "Default Binary", "BadDataEncodingInvalid"),
        (Ids.References, Attribute.InverseName, None, "BadAttributeIdInvalid"),
        ("FQ-101", Attribute.Value, None, "BadAttributeIdInvalid"),
    ],
)
async def test_an_encoding_is_for_a_structure_s_value(client, key, attribute, encoding, status):
    assert (await read_one(client, key, attribute, encoding=encoding)).StatusCode.name == status


@pytest.mark.parametrize(
    ("key", "index_range", "result"),
    [
        (TEXT, "", "Check the sensor."),
        (TEXT, "6:8", "the"),
        (TEXT, "10:999", "sensor."),
        (TEXT, "999", "BadIndexRangeNoData"),
        (TEXT, "0,0", "BadIndexRangeNoData"),
        (Ids.Server_NamespaceArray, "2,4:10", ["rhogate"]),
        ("FQ-101.Temperature", "0", "BadIndexRangeNoData"),
        (FLOW, "0", "BadSensorFailure"),
        *((TEXT, text, "BadIndexRangeInvalid") for text in ("3:3", "-1", "1:", "²", "9" * 5000)),
    ],
    ids=lambda parameter: str(parameter)[:20],
)
async def test_an_index_range_selects_a_part(rig, client, key, index_range, result):
    rig.fail_flow()
    value = await read_one(client, key, index_range=index_range)
    assert (value.Value.Value or value.StatusCode.name) == result


async def test_a_monitored_part_of_a_text_follows_the_text(rig, client):
    subscription = await Subscription.create(client)
    part = ua.ReadValueId(node_id(TEXT), Attribute.Value, "0:4")
    item = ua.MonitoredItemCreateRequest(part, ua.MonitoringMode.Reporting)
    await subscription.ask("CreateMonitoredItems", ItemsToCreate=[item])
    rig.fail_flow()
    assert await subscription.values() == [("Check", "Good")]


async def test_only_so_many_different_parts_are_monitored(client, monkeypatch):
    monkeypatch.setattr(limits, "MONITORED_RANGES", 2)
    subscription = await Subscription.create(client)

    async def monitor(*ranges):
        parts = [ua.ReadValueId(node_id(TEXT), Attribute.Value, each) for each in ranges]
        items = [*map(ua.MonitoredItemCreateRequest, parts)]
        created = await subscription.ask("CreateMonitoredItems", ItemsToCreate=items)
        return [result.StatusCode.name for result in created.Results]

    assert await monitor("0", "1", "1", None, "2") == [*["Good"] * 4, "BadTooManyMonitoredItems"]
    await subscription.ask("DeleteMonitoredItems", MonitoredItemIds=[1])
    assert await monitor("2") == ["Good"]


async def test_only_an_array_has_dimensions(client):
    for key, dimensions in ((FLOW, None), (Ids.Server_NamespaceArray, [0])):
        assert (await read_one(client, key, Attribute.ArrayDimensions)).Value.Value == dimensions


async def test_a_constant_keeps_its_source_time_until_it_may_have_changed(rig, client):
    keys = RANGE, Ids.Server_NamespaceArray, Ids.Server_ServerStatus_State
    before, again = [[(await read_one(client, k)).SourceTimestamp for k in keys] for _ in range(2)]
    assert before == again
    rig.reload(PLANT + "    publish: {mass_flow: t/h}\n")
    assert (await read(client, RANGE)).SourceTimestamp > before[0]


async def test_texts_are_in_the_locale_that_the_server_lists(client):
    [locale] = (await read_one(client, Ids.Server_ServerCapabilities_LocaleIdArray)).Value.Value
    for key, attribute in (
        (FLOW, Attribute.DisplayName),
        (FLOW, Attribute.Description),
        (Ids.Server, Attribute.DisplayName),
        ("FQ-101.Health.ValueAsText", Attribute.Value),
    ):
        assert (await read_one(client, key, attribute)).Value.Value.Locale == locale


async def test_a_write_is_refused_for_the_first_thing_that_is_wrong(client):
    targets = (FLOW, Attribute.Value), (FLOW, Attribute.Executable), (FLOW, 99), ("none", 99)
    wanted = [ua.WriteValue(id_of(key), attribute) for key, attribute in targets]
    assert [code.name for code in (await ask(client, "Write", NodesToWrite=wanted)).Results] == [
        "BadNotWritable",
        "BadAttributeIdInvalid",
        "BadAttributeIdInvalid",
        "BadNodeIdUnknown",
    ]


async def test_a_number_that_an_enumeration_lacks_gets_its_own_status(client):
    with pytest.raises(errors.BadTimestampsToReturnInvalid):
        await ask(client, "Read", NodesToRead=[ua.ReadValueId()], TimestampsToReturn=77)
    results = await browse(client, browsing(FLOW, BrowseDirection=77), browsing(FLOW))
    assert [result.StatusCode.name for result in results] == ["BadBrowseDirectionInvalid", "Good"]
    with pytest.raises(errors.BadMonitoringModeInvalid):
        await (await Subscription.create(client)).ask("SetMonitoringMode", MonitoringMode=77)


@pytest.mark.parametrize("kind", [Ids.Server, Ids.Double, 999_999, "FQ-101"])
async def test_only_a_reference_type_can_filter_a_browse(client, kind):
    [result] = await browse(client, browsing(FLOW, ReferenceTypeId=id_of(kind)))
    assert result.StatusCode.name == "BadReferenceTypeIdInvalid"


async def test_a_browse_gives_only_the_fields_that_were_asked_for(client):
    [whole] = (await browse(client, browsing("Meters", NodeClassMask=1)))[0].References
    assert whole.TypeDefinition == node_id(METER_TYPE)
    for name in ua.BrowseResultMask.__members__.keys() & vars(type(whole))["__annotations__"]:
        wanted = browsing("Meters", NodeClassMask=1, ResultMask=ua.BrowseResultMask[name])
        [part] = (await browse(client, wanted))[0].References
        expected = ua.ReferenceDescription(NodeId=whole.NodeId, IsForward=False)
        setattr(expected, name, getattr(whole, name))
        assert part == expected


async def test_the_last_page_has_no_continuation_point(client):
    wanted = browsing(FLOW, ReferenceTypeId=id_of(Ids.HasProperty))
    [first] = await browse(client, wanted, most=1)
    last = await browse_next(client, first)
    assert (len(first.References), len(last.References), last.ContinuationPoint) == (1, 1, None)
    assert (await browse_next(client, first)).StatusCode.name == "BadContinuationPointInvalid"


async def test_forgotten_continuation_points_make_room_for_a_new_request(client, monkeypatch):
    monkeypatch.setattr(limits, "CONTINUATION_POINTS", 2)
    oldest, kept, refused = await browse(client, *[browsing("FQ-101")] * 3, most=1)
    assert refused.StatusCode.name == "BadNoContinuationPoints"
    [newest] = await browse(client, browsing("FQ-101"), most=1)
    statuses = [
        (await browse_next(client, p, True)).StatusCode.name for p in (oldest, kept, newest)
    ]
    assert statuses == ["BadContinuationPointInvalid", "Good", "Good"]


async def test_a_path_may_lead_over_any_reference(client):
    definition, child = Ids.HasTypeDefinition, Ids.HierarchicalReferences
    assert await follow(client, FLOW, (definition, False, "AnalogItemType")) == [Ids.AnalogItemType]
    found = await follow(client, Ids.AnalogItemType, (definition, True, "2:VolumeFlow"))
    assert found == [f"{METER_TYPE}.VolumeFlow", "FQ-101.VolumeFlow"]
    up_and_down = (definition, True, "2:FQ-101"), (child, False, "2:MassFlow")
    assert await follow(client, METER_TYPE, *up_and_down) == [FLOW]
    assert await follow(client, FLOW, (child, True, "2:FQ-101")) == ["FQ-101"]
    assert await follow(client, "FQ-101", (child, False, "0:MassFlow")) == "BadNoMatch"
    assert await follow(client, "FQ-101", (Ids.Organizes, False, "2:MassFlow")) == "BadNoMatch"


async def test_a_tag_that_was_read_before_follows_a_reload(rig, client):
    in_kilograms = (await read(client, FLOW)).Value.Value
    rig.reload(PLANT + "    publish: {mass_flow: t/h}\n")
    assert (await read(client, FLOW)).Value.Value == pytest.approx(in_kilograms / 1000)
    rig.reload(PLANT.replace("FQ-101", "FQ-102"))
    assert (await read(client, FLOW)).StatusCode.name == "BadNodeIdUnknown"
