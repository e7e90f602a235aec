import pytest
from asyncua import ua

from gateway.core import owners
from gateway.core.commands import Argument, Command
from gateway.core.errors import InputError
from tests.support.opcua import ask, node_id, read

ANA = "ana", "correct horse ß"
Type = ua.VariantType


@pytest.fixture
def labels(monkeypatch):
    """What the added command, Stamp, was given."""
    given = []

    async def stamp(_operations, _meter, _who, label):
        if len(label) > 5:
            raise InputError("The label is too long.")
        given.append(label)
        return len(given)

    label, number = Argument("label", str, "Any text"), Argument("number", int, "Counts up")
    command = Command("Stamp", "For this test", stamp, (label,), number)
    monkeypatch.setitem(owners._METER_COMMANDS, "Stamp", command)
    return given


@pytest.fixture
async def operator(secure):
    secure.users.add(*ANA)
    async with secure.client(login=ANA) as client:
        yield client


async def call(client, method, arguments):
    wanted = ua.CallMethodRequest(node_id("FQ-101"), node_id(f"FQ-101.{method}"), arguments)
    [result] = (await ask(client, "Call", MethodsToCall=[wanted])).Results
    return result


@pytest.mark.parametrize("nothing", [None, []])
async def test_no_arguments_may_be_null_or_empty(secure, operator, nothing):
    assert (await call(operator, "ResetBatch", nothing)).StatusCode.is_good()
    assert len(secure.operations.calls) == 1
    missing = await call(operator, "SetMaintenance", nothing)
    assert missing.StatusCode.name == "BadArgumentsMissing"


async def test_a_command_declares_and_returns_its_result(labels, operator):
    [declared] = (await read(operator, "FQ-101.Stamp.OutputArguments")).Value.Value
    assert (declared.Name, declared.DataType) == ("number", ua.NodeId(ua.ObjectIds.UInt32))
    texts = ua.Variant("Süd"), ua.Variant(""), ua.Variant(None, Type.String), ua.Variant()
    for number, text in enumerate(texts, 1):
        result = await call(operator, "Stamp", [text])
        assert result.OutputArguments == [ua.Variant(number, Type.UInt32)]
    assert labels == ["Süd", "", "", ""]


@pytest.mark.parametrize(
    ("argument", "results"),
    [
        (ua.Variant(7), ["BadTypeMismatch"]),
        (ua.Variant(["a"]), ["BadTypeMismatch"]),
        (ua.Variant("S\udcfcd"), ["BadOutOfRange"]),
        (ua.Variant("far too long"), []),
    ],
)
async def test_a_wrong_argument_is_refused(labels, operator, caplog, argument, results):
    result = await call(operator, "Stamp", [argument])
    assert (result.StatusCode.name, result.OutputArguments) == ("BadInvalidArgument", [])
    assert [code.name for code in result.InputArgumentResults] == results
    assert ("The label is too long." in caplog.text) == (not results)
    assert not labels


async def test_a_method_may_be_named_by_that_of_the_meter_s_type(secure, operator):
    meter_type = "Gateway.Types.MeterType"
    wanted = [
        ua.CallMethodRequest(node_id(owner), node_id(f"{meter_type}.ResetBatch"))
        for owner in ("FQ-101", meter_type, "Gateway")
    ]
    results = (await ask(operator, "Call", MethodsToCall=wanted)).Results
    assert [r.StatusCode.name for r in results] == ["Good", "BadMethodInvalid", "BadMethodInvalid"]
    assert [call[1] for call in secure.operations.calls] == ["FQ-101"]
