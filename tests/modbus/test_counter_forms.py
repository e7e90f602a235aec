"""Counters in each form, from their registers to the totals."""

import pytest

from gateway.core.field import Bus
from gateway.core.plant import Plant
from gateway.core.totals.account import Account
from gateway.core.totals.ledger import Ledger
from gateway.core.values import Instant
from gateway.modbus.plan import plan_device
from gateway.sim.device import SimulatedDevice
from tests.modbus.described import poll_of, site_text
from tests.support.sites import edited, read_site

FLOW = "flow: {register: 30001, type: float32, unit: m3/h}"
LITRES_A_SECOND, OUTAGE, END = 10, range(60, 130), 200
# Each starts so that it carries or rolls over while the device is silent.
COUNTERS = {
    "hundreds and a float": (
        "type: uint32, scale: 100, unit: m3, plus: {register: 40003, type: float32}",
        12_345_699,
    ),
    "a whole number and a fraction": (
        "type: int32, unit: m3, plus: {register: 40003, type: float32}",
        50_000_000,
    ),
    "two floats": (
        "type: float32, scale: 100, unit: m3, plus: {register: 40003, type: float32}",
        12_345_699,
    ),
    "parts far apart": (
        "type: uint16, unit: m3, plus: {register: 40101, type: bcd4, scale: 0.001}",
        65_535,
    ),
    "twelve BCD digits": ("type: bcd12, unit: L", 999_999_999),
    "a stated rollover": ("type: uint32, unit: L, rolls_over_at: 1000000000", 999_999),
    "24 bits": ("type: uint32, bits: 8 to 31, unit: L", 16_776),
}


@pytest.mark.parametrize("name", COUNTERS)
@pytest.mark.parametrize("flow", ["volume_flow: X.flow", ""], ids=["beside a rate", "alone"])
def test_the_total_is_the_counters_advance_through_an_outage(name, flow, tmp_path):
    settings, start = COUNTERS[name]
    text = site_text(f"byte_order: CDAB, points: {{{FLOW}, n: {{register: 40001, {settings}}}}}")
    changes = (
        ("volume_flow: FT-101.flow", f"volume_counter: X.n\n    {flow}"),
        ("temperature: TT-101.temp", "temperature: 20 degC"),
    )
    site = read_site(tmp_path, edited(text, *changes))
    bus, now = site.buses[0], Instant(0.0, 1.8e9)
    spec, plant = bus.devices[0], Plant(site.calendar, now)
    device = SimulatedDevice.from_spec(spec)
    plant.configure([Bus("skid", "", 1, ("X",))], site.meters, now)
    meter = plant.meters["FQ-101"]
    ledger = Ledger(meter.spec, site.calendar, Account.new(now.utc), now)
    meter.count_in(ledger, now)
    for second in range(END + 1):
        now = Instant(second, 1.8e9 + second)
        device.set(spec.points[0], 3.6 * LITRES_A_SECOND)
        device.set(spec.points[1], start + second * LITRES_A_SECOND / 1000)
        plant.expire(now)
        if second not in OUTAGE:
            plant.accept(poll_of(device, spec, bus, now))
        plant.finish_scans(now)
    assert ledger.totals.volume == pytest.approx(END * LITRES_A_SECOND / 1000, abs=1e-4)


@pytest.mark.parametrize("first", ["int32", "float32"])
def test_a_whole_number_is_read_before_and_after_its_fraction(first, tmp_path):
    second = "int32" if first == "float32" else "float32"
    point = f"register: 40001, type: {first}, unit: m3, plus: {{register: 40101, type: {second}}}"
    bus = read_site(tmp_path, site_text(f"byte_order: ABCD, points: {{n: {{{point}}}}}")).buses[0]
    pieces = [block.piece for block in plan_device(bus.devices[0], bus.connection)]
    is_float = [piece.point.parts[piece.part].type.is_float for piece in pieces]
    assert is_float == [False, True, False]
