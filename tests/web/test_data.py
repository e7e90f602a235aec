import csv
import io
import math
import re
from pathlib import Path

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.common.clients import ConnectedClient, RefusedClient, RejectedClient
from gateway.core.field import Poll, Sample
from gateway.core.values import Instant
from gateway.sim.device import SimulatedDevice
from tests.modbus.described import poll_of, put
from tests.support.sites import edited
from tests.web.rig import AN_HOUR, SILENT, Rig, site_text

MANUAL = Path(__file__).parents[2] / "docs" / "status-page.md"


async def get(http, path, **query):
    response = await http.get(f"/api/{path}", params=query)
    assert response.status == 200
    return await response.json()


async def steps(http, tag):
    chain = (await get(http, "meter", meter="FQ-1"))["chain"]
    stage = next(stage for stage in chain if stage["tag"] == tag)
    return {step["label"]: step["value"] for step in stage["steps"]} | stage["result"]


async def samples(http):
    families = text_string_to_metric_families(await (await http.get("/metrics")).text())
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def with_settings(*lines):
    return edited(site_text(3), ("description: Line 1", "\n    ".join(lines)))


async def test_a_bad_meter_has_a_reason_and_no_number(rig, http):
    rig.silence(2)
    good, bad, _ = await get(http, "meters")
    assert good["mass_flow"] == {"value": 6000, "unit": "kg/h", "quality": "Good", "reason": ""}
    assert (bad["mass_flow"]["value"], bad["status_code"]) == (None, "BadNoCommunication")
    assert SILENT in bad["mass_flow"]["reason"]
    status = await get(http, "status")
    assert (status["meters"], status["failing_devices"]) == (
        {"Good": 2, "Uncertain": 0, "Bad": 1},
        1,
    )


async def test_numbers_are_in_the_units_of_the_tags(rig, http):
    rig.reload(with_settings("publish: {mass_flow: t/h, total: t}"))
    rig.periods = [AN_HOUR]
    rig.save(1, mass=2500)
    meter = await get(http, "meter", meter="FQ-1")
    assert (meter["mass_flow"]["value"], meter["mass_flow"]["unit"]) == (6, "t/h")
    assert meter["today"]["value"] == meter["totals"]["MassTotal"]["value"] == 2.5
    assert (await get(http, "trend", meter="FQ-1"))["mass_flow"][-1] == 6
    (period,) = await get(http, "periods", meter="FQ-1")
    assert (period["mass"], period["start"]) == (6, "2026-01-01T08:00:00+08:00")
    assert (await samples(http))["rhogate_meter_mass_kilograms_total", "FQ-1"] == 2500


async def test_open_spans_that_cannot_be_saved_are_uncertain_like_their_tags(rig, http):
    rig.plant.meters["FQ-1"].totals.set_unsaved("The disk is full.", Instant.now())
    meter = await get(http, "meter", meter="FQ-1")
    shown = {(span["quality"], span["reason"]) for span in (*meter["open"], meter["today"])}
    assert shown == {("Uncertain", "The disk is full.")}
    assert meter["totals_problem"] == "The disk is full."


async def test_the_chain_leads_from_the_words_to_the_tag(rig, http):
    settings = with_settings(
        "k_factor: 3600 pulses/m3",
        "meter_factor: 1.01",
        "low_flow_cutoff: 1 m3/h",
        "body_expansion: {coefficient: 1e-4 /K, calibrated_at: 20 degC}",
    )
    rig.reload(settings.replace("unit: m3/h", "unit: Hz", 1))
    rig.feed(1, flow=10.0, temperature=-5)
    temperature = await steps(http, "Temperature")
    assert [temperature[key] for key in ("Raw words", "Decoded", "× 0.1")] == ["FFCE", -50, -5]
    flow = await steps(http, "VolumeFlow")
    assert (flow["Raw words"], flow["÷ K-factor"], flow["× 3600 s/h"]) == ("4120 0000", 3600, 10)
    expansion = flow["× Body expansion, 1 + 3 × 0.0001 × (t − 20)"]
    assert flow["value"] == pytest.approx(10 * flow["× Meter factor"] * expansion)
    assert expansion == pytest.approx(0.9925)
    assert (await steps(http, "Density"))["Method"] == "quadratic"
    assert (await steps(http, "MassFlow"))["value"] == pytest.approx(flow["value"] * 600)


async def test_the_chain_shows_the_bits_and_parts_of_a_number(rig, http):
    form = "bits: 8 to 15, sign: top bit, plus: {register: 40002, type: bcd4, scale: 0.01}"
    rig.reload(edited(site_text(3), ("scale: 0.1", form)))
    bus = rig.site.buses[0]
    device = SimulatedDevice.from_spec(bus.devices[0])
    put(device, 40001, "8A03 0025")
    rig.plant.accept(poll_of(device, bus.devices[0], bus, Instant.now()))
    shown = await steps(http, "Temperature")
    expected = {
        "Raw words": "8A03 0025",
        "Bits 8 to 15 of 40001": "10001010",
        "Sign bit of 40001": "1, minus",
        "Part at 40001, counted × 100": -10,
        "Part at 40002": 25,
        "Decoded": -1025,
        "× 0.01": -10.25,
    }
    assert [item for item in shown.items() if item[0] in expected] == list(expected.items())


async def test_the_chain_shows_a_loops_current(rig, http):
    loop = "raw_4_20mA: 4000 to 20000, span: -40 to 40 degC"
    rig.reload(edited(site_text(3), ("scale: 0.1, unit: degC", loop)))
    value = rig.site.points["FT-1.temp"].spec.signal.value("FT-1.temp", 16000, Instant.now())
    rig.plant.accept(Poll("FT-1", value.at, [Sample("FT-1.temp", value, b">\x80", 16000)], 0.01))
    temperature = await steps(http, "Temperature")
    assert (temperature["Loop current"], temperature["× 0.005 − 60"]) == (16, 20)


async def test_a_silent_devices_old_words_are_not_shown(rig, http):
    rig.silence(1)
    flow = await steps(http, "VolumeFlow")
    assert (flow["Raw words"], flow["Decoded"], flow["Reading"]) == (None, None, None)
    assert re.fullmatch(r"1:00:\d\d ago", flow["Last reply"])


@pytest.mark.parametrize("raw", [math.nan, math.inf])
async def test_a_reading_that_json_cannot_hold_becomes_text(rig, http, raw):
    rig.feed(1, flow=raw)
    flow = await steps(http, "VolumeFlow")
    assert (flow["Decoded"], flow["value"]) == (str(raw), None)


async def test_the_curve_is_the_models_at_the_meters_pressure(rig, http):
    rig.reload(with_settings("density_model: ammonia", "pressure: 16 bara"))
    curve = await get(http, "curve", meter="FQ-1")
    fluid = rig.plant.meters["FQ-1"].spec.fluid
    assert curve["density"] == [fluid.density(t, 16).kg_m3 for t in curve["temperature"]]
    good = [t for t, good in zip(curve["temperature"], curve["good"], strict=True) if good]
    assert good[-1] == pytest.approx(41, abs=1.1)  # Ammonia boils here at 16 bar.


@pytest.mark.parametrize("name", ["..", "A/B #1?", "流量 {1}+%41", '=1+1"\\'])
async def test_any_name_reaches_its_meter_and_stays_text(rig, http, name):
    rig.reload(edited(site_text(3), ("FQ-1:", f"'{name}':")))
    rig.feed(1)
    rig.periods = [AN_HOUR]
    assert (await get(http, "meter", meter=name))["name"] == name
    assert (await samples(http))["rhogate_meter_mass_flow_kilograms_per_hour", name] == 6000
    response = await http.get("/api/periods.csv", params={"meter": name})
    assert re.fullmatch(r"[\w-]+\.csv", response.content_disposition.filename)
    _, row = csv.reader(io.StringIO(await response.text("utf-8-sig")))
    assert row[0] == (f"'{name}" if name.startswith("=") else name)


async def test_a_reload_adds_and_removes_meters(rig, http):
    rig.reload(edited(site_text(3), ("FQ-3:", "FQ-9:")))
    assert [meter["name"] for meter in await get(http, "meters")] == ["FQ-1", "FQ-2", "FQ-9"]
    assert (await http.get("/api/meter?meter=FQ-3")).status == 404
    assert (await http.get("/api/meter")).status == 400


async def test_metrics_cover_every_meter_and_give_no_number_for_a_bad_one(tmp_path):
    rig = Rig(tmp_path, site_text(150))
    rig.feed(150)
    rig.silence(2)
    async with rig.page() as page, aiohttp.ClientSession(page.url) as http:
        found = await samples(http)
        text = await (await http.get("/metrics")).text()
        assert len(await get(http, "devices")) == 150
    assert text.count("# TYPE rhogate_meter_quality ") == 1
    assert sum(key[0] == "rhogate_meter_quality" for key in found) == 150
    assert found["rhogate_meter_mass_flow_kilograms_per_hour", "FQ-150"] == 6000
    assert math.isnan(found["rhogate_meter_mass_flow_kilograms_per_hour", "FQ-2"])
    assert found["rhogate_meter_reason", "FQ-2"] == 101
    assert found["rhogate_device_errors_total", "FT-2"] == 1
    assert found["rhogate_device_response_seconds", "FT-150"] == 0.012


async def test_a_name_in_the_metrics_stays_a_name(tmp_path):
    name = '氨 "A" \\n} 1\\'
    rig = Rig(tmp_path, site_text(1).replace("FQ-1:", f"'{name}':"))
    async with rig.page() as page, aiohttp.ClientSession(page.url) as http:
        assert (await samples(http))["rhogate_meter_quality", name] == 2


async def test_metrics_count_each_kind_of_fault_on_a_bus(rig, http):
    bus = next(iter(rig.plant.buses.values()))
    bus.faults.update(garbled=3)
    text = await (await http.get("/metrics")).text()
    assert f'rhogate_bus_faults_total{{bus="{bus.name}",kind="garbled"}} 3.0' in text


async def test_the_manual_names_every_field_and_metric(rig, http):
    def keys(document):
        if isinstance(document, list):
            return {key for item in document for key in keys(item)}
        if isinstance(document, dict):
            return {key for key in document if key.islower()} | keys(list(document.values()))
        return set()

    rig.periods = [AN_HOUR]
    rig.connected = [ConnectedClient("DCS", "192.0.2.5:50000", None, "None", 0, 1, 2)]
    rig.rejected = [RejectedClient("ab12", "CN=laptop", 0, "cd34", None, "")]
    rig.refused = [RefusedClient("192.0.2.5", "A cause.", "A remedy.", 0, 1)]
    paths = [
        "status",
        "meters",
        "meter",
        "trend",
        "curve",
        "periods",
        "list/meters",
        "buses",
        "devices",
        "clients",
    ]
    names = keys([await get(http, path, meter="FQ-1") for path in paths])
    names |= {key[0] for key in await samples(http) if key[0].startswith("rhogate_")}
    assert names - set(re.findall(r"`(\w+)`", MANUAL.read_text())) == set()


async def test_a_page_beyond_the_last_is_the_last_and_a_bad_query_is_named(http):
    assert (await get(http, "list/devices", page="7"))["page"] == 1
    for path, remedy in (
        ("list/meters?page=0", "whole number"),
        ("list/meters?page=²", "whole number"),
        (f"list/buses?filter={'x' * 201}", "200 characters"),
        ("periods.csv?meter=FQ-1&kind=week", "Hour, Shift, Day"),
    ):
        response = await http.get(f"/api/{path}")
        assert (response.status, remedy in await response.text()) == (400, True)


async def test_a_meter_with_no_pressure_says_what_saturation_costs(rig, http):
    rig.reload(with_settings("density_model: ammonia"))
    rig.feed(1)
    chain = (await get(http, "meter", meter="FQ-1"))["chain"]
    [said] = [stage["assumption"] for stage in chain if "assumption" in stage]
    assert said.endswith("saturated. For each 10 bar above that, the mass flow is low by 0.15 %.")


async def test_a_concentration_has_its_stage_and_sets_the_curve(rig, http):
    rig.reload(with_settings("density_model: aqueous-ammonia", "concentration: 20 %"))
    rig.feed(1)
    stage = await steps(http, "Concentration")
    assert (stage["value"], stage["unit"]) == (20, "%")
    curve = await get(http, "curve", meter="FQ-1")
    at_20 = min(range(len(curve["density"])), key=lambda i: abs(curve["temperature"][i] - 20))
    assert (curve["concentration"], curve["density"][at_20]) == (20, pytest.approx(922.8, abs=0.3))
