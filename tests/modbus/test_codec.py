import math
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.reasons import Reason
from gateway.core.values import Instant
from gateway.modbus.codec import decoder
from gateway.modbus.plan import span
from gateway.modbus.replies import BlockReader
from gateway.modbus.specs import ByteOrder, NumberType
from gateway.sim.encoding import encode
from tests.modbus.rig import point


def sample(spec, data):
    reader, data = BlockReader("FT", span(spec)), bytes.fromhex(data)
    return reader.samples(bytes((3, len(data))) + data, Instant(0, 0))[0]


@pytest.mark.parametrize(
    ("kind", "order", "data", "raw"),
    [
        ("float32", "ABCD", "4465 1FCE", pytest.approx(916.497, abs=5e-4)),
        ("uint32", "ABCD", "0A0B 0C0D", 0x0A0B0C0D),
        ("uint32", "CDAB", "0C0D 0A0B", 0x0A0B0C0D),
        ("uint32", "BADC", "0B0A 0D0C", 0x0A0B0C0D),
        ("uint32", "DCBA", "0D0C 0B0A", 0x0A0B0C0D),
        ("uint64", "CDAB", "0708 0506 0304 0102", 0x0102030405060708),
        ("uint64", "BADC", "0201 0403 0605 0807", 0x0102030405060708),
        ("int16", "CDAB", "FF83", -125),
        ("int16", "DCBA", "83FF", -125),
    ],
)
def test_the_letters_of_a_byte_order_are_in_the_order_of_the_wire(kind, order, data, raw):
    assert sample(point("FT.flow", 7, kind, order), data).raw == raw


@given(
    st.sampled_from([kind for kind in NumberType if not kind.is_bcd]),
    st.sampled_from(ByteOrder),
    st.data(),
)
def test_decoding_undoes_the_simulators_encoding(kind, order, data):
    bits = 16 * kind.registers
    low = 0 if kind.name.startswith("U") else -(2 ** (bits - 1))
    numbers = st.integers(low, low + 2**bits - 1)
    raw = data.draw(st.floats(allow_nan=False, width=bits) if kind.is_float else numbers)
    registers = b"".join(word.to_bytes(2) for word in encode(raw, kind, order))
    assert decoder(kind, order)(registers) == (raw,)


@pytest.mark.parametrize(
    ("kind", "order", "data", "hint"),
    [
        ("float32", "ABCD", "0000 4148", "CDAB gives 12.5"),
        ("float32", "CDAB", "4148 0000", "ABCD gives 12.5"),
        ("float32", "ABCD", "0000 2041", "DCBA gives 10"),
        ("float32", "ABCD", "851F 4145", "CDAB gives 12.345"),
        ("float64", "ABCD", "0000 0000 0000 4029", "CDAB gives 12.5"),
    ],
)
def test_a_float_in_the_wrong_order_is_bad_with_a_hint_not_zero_flow(kind, order, data, hint):
    value = sample(point("FT.flow", 0, kind, order), data).value
    assert (value.number, value.reason) == (None, Reason.WRONG_BYTE_ORDER)
    assert hint in value.detail


@pytest.mark.parametrize("data", ["0000 0000", "8000 0000", "0000 0001"])
def test_zero_and_a_filter_that_has_decayed_to_it_are_good(data):
    assert sample(point("FT.flow", 0), data).value.number == pytest.approx(0)


def reasons_of(numbers, order):
    """For a device that sends these in ABCD, to a point with this order."""
    reader, samples = BlockReader("FT", span(point("FT.flow", 0, order=order))), []
    for number in numbers:
        samples += reader.samples(b"\3\4" + struct.pack(">f", number), Instant(0, 0))
    return [each.value.reason for each in samples if abs(each.raw) < 1e-18]


@pytest.mark.parametrize("kept", [0.99, 0.9, 0.37, 0.007, 1e-5])
def test_a_damped_flow_stays_good_while_it_dies_away(kept):
    numbers = (12.345 * kept**poll for poll in range(round(-110 / math.log(kept))))
    assert set(reasons_of(numbers, "ABCD")) == {Reason.GOOD}


def test_a_moving_flow_in_the_wrong_order_is_not_taken_for_one_that_dies_away():
    chance = random.Random(1)
    reasons = reasons_of((chance.uniform(12, 13) for _ in range(2000)), "CDAB")
    assert reasons.count(Reason.WRONG_BYTE_ORDER) > 0.98 * len(reasons) > 400


def test_a_negative_temperature_read_as_unsigned_is_bad():
    signal = {"scale": 0.1, "valid": (-200, 850)}
    assert sample(point("TT.t", 0, "int16", **signal), "FF83").value.number == -12.5
    assert sample(point("TT.t", 0, "uint16", **signal), "FF83").value.number is None
