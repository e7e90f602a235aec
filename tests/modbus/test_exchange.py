"""The rules of the exchange, with no socket."""

import random
from dataclasses import replace

import pytest

from gateway.modbus.exchange import State
from gateway.modbus.faults import BusFault
from tests.modbus.fake_wire import FRAMINGS, FakeWire, rtu
from tests.modbus.rig import meter

FLOW, TEMP, FLOWS_MARKER, TEMPS_MARKER = (0, 2), (8, 2), (0, 1), (8, 1)
each_framing = pytest.mark.parametrize("framing", FRAMINGS)


@each_framing
def test_a_healthy_read_is_one_frame_and_its_reply_is_stamped_when_it_came(framing):
    wire = FakeWire(framing).settled()
    wire.read(wire.temp)
    came_at = wire.now + 0.01
    assert wire.answer_all() == [TEMP]
    ((pdu, at, seconds),) = wire.outcomes
    assert (pdu[:2], at.monotonic, seconds) == (b"\3\4", came_at, pytest.approx(0.01))
    assert not wire.faults


def test_an_rtu_units_first_reply_is_thrown_away():
    wire = FakeWire("rtu")
    wire.read(wire.flow)
    assert wire.answer_all() == [FLOW, FLOWS_MARKER, FLOW]


def test_after_a_timeout_the_unit_rests_and_a_marker_clears_the_late_reply():
    wire = FakeWire("rtu").settled()
    wire.read(wire.flow)
    late, asked_at = wire.reply(), wire.now
    wire.ring()
    assert wire.outcomes == [BusFault.NO_ANSWER]
    wire.read(wire.temp)
    assert wire.now == pytest.approx(asked_at + 2)
    wire.hear(late)
    assert wire.answer_all() == [TEMPS_MARKER, TEMP]


def test_a_late_tcp_reply_is_dropped():
    wire = FakeWire("tcp").settled()
    wire.read(wire.flow)
    late = wire.reply()
    wire.ring()
    wire.read(wire.temp)
    wire.hear(late)
    assert wire.answer_all() == [TEMP]


@pytest.mark.parametrize("is_a_copy", [True, False])
def test_the_same_bytes_for_another_read_are_asked_for_again(is_a_copy):
    wire = FakeWire("rtu").settled()
    wire.read(wire.flow)
    wire.hear(reply := wire.reply())
    wire.run()
    wire.read(wire.temp)
    wire.hear(reply)
    wire.run()
    assert not wire.outcomes
    wire.hear(wire.reply() if is_a_copy else reply)
    wire.run()
    assert (wire.outcomes == [BusFault.EXTRA_REPLY]) is is_a_copy


@pytest.mark.parametrize(
    "foreign",
    [
        pytest.param("01 03 0008 0002", id="one that we send too"),
        pytest.param("01 03 0100 0002", id="other registers"),
        pytest.param("01 03 0400 0002", id="one that begins like our reply"),
        pytest.param("01 03 0310 0002", id="one that is also a reply of three bytes"),
        pytest.param("07 04 0000 0001", id="another unit"),
        pytest.param("01 06 0001 0005", id="a write"),
        pytest.param("01 10 0001 0001 02 0005", id="a long write"),
    ],
)
@pytest.mark.parametrize("answered", [True, False])
def test_a_request_that_we_did_not_send_voids_the_read(foreign, answered):
    wire = FakeWire("rtu").settled()
    wire.read(wire.temp)
    wire.answer_all()
    wire.read(wire.flow)
    wire.hear(rtu(foreign))
    if answered:
        wire.answer()
    else:
        wire.ring()
    assert wire.outcomes == wire.faults == [BusFault.OTHER_MASTER]


def test_another_masters_read_of_a_32_bit_register_is_not_taken_for_ours():
    wire = FakeWire("rtu", (meter(register_bits=32),)).settled()
    wire.hear(rtu("01 03 1b59 0001"))
    wire.read(wire.flow)
    wire.hear(rtu("01 03 04 dead beef"))
    assert wire.answer_all() == [FLOWS_MARKER, FLOW]


def test_a_request_heard_between_reads_is_reported_and_its_reply_is_not_taken():
    wire = FakeWire("rtu").settled()
    wire.hear(rtu("01 03 0100 0002"))
    assert wire.faults == [BusFault.OTHER_MASTER]
    wire.read(wire.flow)
    wire.hear(rtu("01 03 04 dead beef"))
    assert wire.answer_all() == [FLOWS_MARKER, FLOW]


@pytest.mark.parametrize("local_echo", [True, False])
def test_a_request_has_only_one_echo(local_echo):
    wire = FakeWire("rtu", local_echo=local_echo)
    wire.read(wire.flow)
    wire.hear(wire.sent[-1])
    assert not wire.outcomes
    wire.hear(wire.sent[-1])
    assert wire.outcomes == [BusFault.OTHER_MASTER]


def test_an_echo_on_a_line_that_has_none_may_be_another_master_with_the_same_request():
    wire = FakeWire("rtu").settled()
    wire.read(wire.flow)
    wire.hear(wire.sent[-1])
    second_reply = wire.reply()
    wire.answer()
    wire.read(wire.temp)
    wire.hear(second_reply)
    assert wire.answer_all() == [TEMPS_MARKER, TEMP]


def test_an_adapter_that_always_echoes_costs_no_extra_reads():
    wire = FakeWire("rtu")
    for _ in range(10):
        wire.read(wire.flow)
        while not wire.outcomes:
            wire.hear(wire.sent[-1] + wire.reply())
            wire.run()
    assert (len(wire.sent), wire.faults) == (12, [])


def test_a_reply_that_begins_with_a_sound_request_is_still_a_reply():
    replies = (rtu(f"01 03 04 0000 {number:04x}") for number in range(1000, 9000))
    wire = FakeWire("rtu").settled()
    wire.read(wire.flow)
    reply = next(reply for reply in replies if reply[-1] == 0)
    wire.hear(reply[:8])
    wire.hear(reply[8:])
    wire.run()
    assert wire.outcomes[0][0] == reply[1:-2]


@pytest.mark.parametrize("noise", ["00", "ff"])
@pytest.mark.parametrize("cut", [8, 10])
def test_a_byte_of_noise_and_the_start_of_the_reply_are_no_request(noise, cut):
    reply = rtu(rtu(f"{noise} 01 03 04 0012")[1:].hex())
    data = bytes.fromhex(noise) + reply
    wire = FakeWire("rtu").settled()
    wire.read(wire.flow)
    wire.hear(data[:cut])
    wire.hear(data[cut:])
    wire.run()
    assert not wire.faults
    assert wire.outcomes[0][0] == reply[1:-2]


@pytest.mark.parametrize("answered", [True, False])
def test_a_request_whose_second_byte_begins_like_the_reply_still_voids_the_read(answered):
    wire = FakeWire("rtu").settled()
    wire.read(wire.flow)
    wire.hear(rtu("07 01 0304 0008"))
    if answered:
        wire.answer()
    else:
        wire.ring()
    assert wire.outcomes == [BusFault.OTHER_MASTER]


def test_a_late_reply_that_comes_in_pieces_is_not_blamed_on_another_master():
    wire = FakeWire("rtu").settled()
    wire.read(wire.flow)
    wire.ring()
    # All but its last byte has a valid CRC too.
    for byte in rtu(rtu("01 03 04 41c8 12")[:7].hex()):
        wire.hear(bytes([byte]), after=0.001)
    assert wire.faults == [BusFault.NO_ANSWER]


def test_a_read_outlives_a_tcp_connection_that_has_answered_but_not_the_next_one():
    wire = FakeWire("tcp").settled()
    wire.read(wire.temp)
    wire.exchange.connection_lost(wire.now)
    wire.run()
    assert (wire.connects, len(wire.sent), wire.outcomes) == (2, 3, [])
    wire.exchange.connection_lost(wire.now)
    assert wire.outcomes == [BusFault.CONNECTION_LOST]


@each_framing
@pytest.mark.parametrize("what_is_late", ["timer", "reply"])
def test_a_late_gateway_blames_itself(framing, what_is_late):
    wire = FakeWire(framing).settled()
    wire.read(wire.flow)
    if what_is_late == "timer":
        wire.ring(late_by=2)
    else:
        wire.hear(wire.reply(), after=1.01)
    assert wire.outcomes == [BusFault.GATEWAY_LATE]
    assert wire.exchange.timeouts_in_a_row == 0


@each_framing
@pytest.mark.parametrize(("new_timeout", "after", "is_late"), [(0.1, 0.5, False), (9, 2, True)])
def test_a_reply_is_judged_by_the_timeout_that_it_was_asked_with(
    framing, new_timeout, after, is_late
):
    wire = FakeWire(framing).settled()
    wire.read(wire.flow)
    wire.exchange.spec = replace(wire.exchange.spec, timeout=new_timeout)
    wire.hear(wire.reply(), after=after)
    wire.run()
    assert wire.faults == [BusFault.GATEWAY_LATE] * is_late


def test_a_refusal_that_the_gateway_handled_late_is_not_counted_against_the_unit():
    wire = FakeWire("tcp").settled()
    wire.read(wire.flow)
    wire.hear(wire.sent[-1][:4] + bytes.fromhex("0003 01 83 02"), after=1.01)
    assert wire.faults == [BusFault.GATEWAY_LATE]


def _nonsense(wire, chance):
    """Mostly near misses, because random bytes rarely get past a header or a CRC."""
    data = bytearray(wire.reply() if wire.sent else b"\1\3\0")
    match chance.randrange(7):
        case 0:
            return chance.randbytes(chance.randrange(1, 600))
        case 1:
            return bytes(data[: chance.randrange(1, len(data))])
        case 2:
            data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        case 3:
            function = chance.choice([1, 3, 4, 6, 16, 0x83, 0x84])
            body = bytes((chance.randrange(3), function, chance.randrange(6)))
            body += chance.randbytes(chance.randrange(6))
            return (
                bytes(data[:4]) + len(body).to_bytes(2) + body if wire.is_tcp else rtu(body.hex())
            )
        case 4 if wire.sent:
            return chance.choice(wire.sent[-3:])
    return bytes(data)


@each_framing
@pytest.mark.parametrize("seed", range(4))
def test_no_input_raises_or_gives_out_what_was_not_asked_for(framing, seed):
    chance = random.Random(seed)
    devices = tuple(meter(unit_id=unit_id) for unit_id in (0, 1, 255))
    wire = FakeWire(framing, devices, pause=0.01 * (seed % 2), local_echo=seed == 3)
    exchange, reads, heard, replies = wire.exchange, 0, b"", 0
    for _ in range(10_000):
        ended = len(wire.outcomes)
        match chance.randrange(10):
            case _ if exchange.state is State.CONNECTING:
                exchange.connected(wire.now)
            case 0 | 1 if exchange.state is State.IDLE:
                reads, heard = reads + 1, heard[-600:] if wire.is_tcp else b""
                exchange.read(chance.choice([wire.flow, wire.temp]), 1.0, wire.now)
            case 2 | 3 | 4 if exchange.state is not State.IDLE:
                wire.ring(late_by=chance.choice([0, 0, 0, 3]))
            case 5 if chance.random() < 0.1:
                exchange.connection_lost(wire.now)
            case _:
                heard += (data := _nonsense(wire, chance))
                wire.hear(data, after=chance.choice([0, 0.001, 0.01, 0.4]))
        assert len(wire.outcomes) == reads - (exchange.state is not State.IDLE)
        for outcome in wire.outcomes[ended:]:
            if not isinstance(outcome, BusFault):
                pdu, _, seconds = outcome
                replies += 1
                assert (pdu[0], len(pdu)) == (0x83, 2) or (pdu[:2], len(pdu)) == (b"\3\4", 6)
                assert seconds <= 1.0 + 1e-9
                unit_and_pdu = b"\1" + pdu
                assert (unit_and_pdu if wire.is_tcp else rtu(unit_and_pdu.hex())) in heard
    assert replies or exchange.spec.local_echo
    assert {frame[7 if wire.is_tcp else 1] for frame in wire.sent} == {3}
