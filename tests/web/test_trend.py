"""The trend and the minutes, from a history of two hours that ended a little while ago."""

import csv
import io
import re
import time

import aiohttp
import pytest_asyncio
from playwright.async_api import expect

from gateway.core.errors import RunError
from gateway.core.reasons import Reason
from gateway.core.specs import Primary
from tests.support.history import recording
from tests.support.metering import TEMP, wired
from tests.support.sites import edited
from tests.web.browser import IN_BROWSER, fits, opened, shows
from tests.web.rig import Rig, site_text

pytestmark = IN_BROWSER

# 08:00 in the plant, some days ago.
BEGAN = int(time.time()) // 86400 * 86400 - 3 * 86400
DAY = time.strftime("%Y-%m-%d", time.gmtime(BEGAN))
FIRST_TEN_MINUTES = f"#meter=FQ-1&from={DAY}T00:00:00Z&to={DAY}T08:10:00+08:00"
TINTS = {"Good": "0,0,0", "Uncertain": "250,237,208", "Not recorded": "221,224,227"}


@pytest_asyncio.fixture(loop_scope="session")
async def rig(tmp_path):
    """Uncertain from second 101 to 160, frozen from 301 to 346, and one peak at 3,001."""
    async with recording(tmp_path, start=BEGAN) as skid:
        skid.reload(names=("FQ-1",), formerly="FQ")
        for seconds, flow in ((100, 10), (60, 51), (140, 10)):
            await skid.record(seconds, flow)
        skid.wait(46)
        skid.poll(10)
        for seconds, flow in ((2654, 10), (1, 40), (1, 10), (60, Reason.SENSOR_FAILURE)):
            await skid.record(seconds, flow, every=min(seconds, 2))
    rig = Rig(tmp_path)
    rig.feed(1)
    return rig


async def point_at(tab, share):
    plot = tab.locator(".trend .u-over").first
    await plot.hover(position={"x": (await plot.bounding_box())["width"] * share, "y": 20})


async def tint_at(tab, share):
    """Between the grid's lines, above the plot of the steady temperature."""
    return await tab.evaluate(
        """(share) => {
            const box = document.querySelectorAll(".trend .uplot")[1];
            const [canvas, over] = ["canvas", ".u-over"].map((s) => box.querySelector(s));
            const [x, y] = [over.offsetLeft + over.offsetWidth * share, over.offsetTop + 10];
            const pixel = new OffscreenCanvas(1, 1).getContext("2d");
            pixel.drawImage(canvas, -Math.round(x), -y);
            return pixel.getImageData(0, 0, 1, 1).data.slice(0, 3).join();
        }""",
        share,
    )


async def test_a_bookmark_shows_its_time_with_values_and_shades(rig, tab):
    async with opened(rig, tab, FIRST_TEN_MINUTES):
        await shows(tab.locator(".shown"), f"{DAY} 08:00 to 08:10")
        for second, state, flow in (
            (30, "Good", r"10\s000"),
            (140, "Uncertain", r"51\s000"),
            (325, "Not recorded", "—"),
        ):
            await point_at(tab, second / 600)
            await shows(tab.locator(".trend"), re.compile(rf"08:0{second // 60}.* · {state}\n"))
            await shows(tab.locator(".trend figcaption").nth(1), re.compile(flow))
            assert await tint_at(tab, second / 600) == TINTS[state]
        for width in (320, 768, 1440):
            await fits(tab, width)


async def test_a_held_temperature_is_marked_though_the_mass_flow_is_good(tmp_path, tab):
    coriolis = {"primary": Primary.MASS_FLOW, "max_mass_flow": 50}
    held = wired(TEMP, hold_for=600)
    async with recording(tmp_path, start=BEGAN, temperature=held, **coriolis) as skid:
        skid.reload(names=("FQ-1",), formerly="FQ", temperature=held, **coriolis)
        await skid.record(300)
        await skid.record(300, temperature=Reason.SENSOR_FAILURE)
    rig = Rig(tmp_path)
    rig.feed(1)
    async with opened(rig, tab, FIRST_TEN_MINUTES):
        for share, state in ((0.24, "Good"), (0.74, "Uncertain")):
            await point_at(tab, share)
            await shows(tab.locator(".trend figcaption").first, re.compile(" · Good$"))
            reading = "Uncertain · 20" if state == "Uncertain" else r"°C\s+20"
            await shows(tab.locator(".trend figcaption").nth(2), re.compile(reading))
            assert await tint_at(tab, share) == TINTS[state]
        async with tab.expect_download() as download:
            await tab.get_by_role("link", name="Minutes as CSV").click()
        text = (await (await download.value).path()).read_text("utf-8-sig")
    rows = [(row["status"], row["uncertain columns"]) for row in csv.DictReader(io.StringIO(text))]
    assert (rows[2], rows[7]) == (("Good", ""), ("Good", "volume flow, temperature, density"))


async def test_zoom_and_pan_go_into_the_address(rig, tab):
    shown = tab.locator(".shown")
    async with opened(rig, tab, FIRST_TEN_MINUTES):
        for button, times in (("Later", "08:05 to 08:15"), ("Zoom out", "08:00 to 08:20")):
            await tab.get_by_role("button", name=button).click()
            await shows(shown, times)
        await point_at(tab, 0.26)
        await tab.mouse.down()
        await point_at(tab, 0.51)
        await tab.mouse.up()
        zoomed = re.compile(rf"{DAY} 08:05:\d\d to 08:10:\d\d")
        await shows(shown, zoomed)
        await expect(tab).to_have_url(re.compile("from=.*T00:05"))
        await tab.reload()
        await shows(shown, zoomed)

        await tab.get_by_role("button", name="1 h").click()
        await tab.get_by_label("Go to").fill(f"{DAY}T09:00")
        await shows(shown, "08:30 to 09:30")
        async with tab.expect_download() as download:
            await tab.get_by_role("link", name="Minutes as CSV").click()
        lines = (await (await download.value).path()).read_text().splitlines()
        assert lines[1].startswith(f"FQ-1,{DAY} 08:30:00,8.0,Good,10000.0,")

        await tab.get_by_role("button", name="Now").click()
        await expect(tab).to_have_url(re.compile("span=3600$"))


async def test_the_live_trend_follows_a_change_of_unit_and_outlasts_a_failure(rig, tab):
    async def fail(*_):
        raise RunError("The disk is gone.")

    async with opened(rig, tab, "#meter=FQ-1"):
        await shows(tab.locator(".trend"), "Mass flow, kg/h")
        rig.history.trend = fail
        await shows(tab.get_by_role("status"), "The disk is gone.")
        await expect(tab.get_by_role("alert")).to_be_empty()
        del rig.history.trend
        await expect(tab.get_by_role("status")).to_have_count(0)
        rig.reload(
            edited(site_text(3), ("    max_flow", "    publish: {mass_flow: t/h}\n    max_flow"))
        )
        await shows(tab.locator(".trend"), "Mass flow, t/h")


async def test_without_a_history_the_page_draws_what_it_sees(rig, tab):
    rig.reload(site_text(3) + "history: off")
    async with opened(rig, tab, "#meter=FQ-1&span=30"):
        await shows(tab.get_by_role("status"), "The history is off")
        await expect(tab.get_by_role("link", name="Minutes as CSV")).to_have_count(0)
        await point_at(tab, 0.995)
        await shows(tab.locator(".trend figcaption").nth(1), re.compile(r"6\s000\.0"))


async def test_a_year_keeps_a_peak_of_one_second_and_a_bad_query_is_named(rig):
    async with rig.page() as page, aiohttp.ClientSession(page.url) as http:
        query = {"meter": "FQ-1", "span": 365 * 86400, "to": BEGAN + 86400}
        trend = await (await http.get("/api/trend", params=query)).json()
        assert len(trend["time"]) <= 720
        assert [*filter(None, trend["mass_flow_highest"])] == [51000]
        query = {"meter": "FQ-1", "from": BEGAN + 600, "to": BEGAN + 86400}
        trend = await (await http.get("/api/trend", params=query)).json()
        assert max(filter(None, trend["mass_flow_highest"])) == 40000
        assert trend["quality"][:10] == [*["Good"] * 8, "Bad", "Not recorded"]
        for wrong in ("from=9&to=8", "span=nan", "to=1e99", "span=²", "from=0&to=7999999999"):
            for path in ("trend", "minutes.csv"):
                assert (await http.get(f"/api/{path}?meter=FQ-1&{wrong}")).status == 400


async def test_a_meter_without_a_temperature_has_no_plot_for_one(rig):
    rig.reload(
        site_text(1) + "  FQ-9: {volume_flow: FT-1.flow, density: 900 kg/m3, max_flow: 9 m3/h}"
    )
    async with rig.page() as page, aiohttp.ClientSession(page.url) as http:
        trend = await (await http.get("/api/trend?meter=FQ-9")).json()
    assert (trend["fields"], trend["density"][-1]) == (["mass_flow", "density"], 900)


async def test_the_download_has_each_minute_once_across_its_pieces(rig, monkeypatch):
    monkeypatch.setattr("gateway.history.historian._MINUTES_AT_ONCE", 7)
    async with rig.page() as page, aiohttp.ClientSession(page.url) as http:
        response = await http.get(f"/api/minutes.csv?meter=FQ-1&from={BEGAN}&to={BEGAN + 3000}")
        text = (await response.read()).decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [(row["meter"], row["minute"]) for row in rows] == [
        ("FQ-1", f"{DAY} 08:{minute:02}:00") for minute in range(50)
    ]
    assert (rows[5]["status"], rows[5]["not recorded (s)"]) == ("Uncertain", "45.0")
