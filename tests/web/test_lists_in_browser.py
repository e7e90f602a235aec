"""The lists of meters and devices, in a real Chromium."""

import re

import pytest
from playwright.async_api import expect

from gateway.core.field import Poll, Sample
from gateway.core.reasons import Reason
from gateway.core.values import Instant, Value
from tests.support.sites import edited
from tests.web.browser import IN_BROWSER, fits, opened, shows
from tests.web.rig import SILENT, flowing, site_text

pytestmark = IN_BROWSER


def link(tab, n):
    return tab.locator(f'a[href="#meter=FQ-{n}"]')


async def test_a_thousand_meters_come_a_page_at_a_time_and_the_filter_sees_all(tmp_path, tab):
    rig = flowing(tmp_path, 1000)
    rig.silence(987)
    rows = tab.locator("tbody tr")
    async with opened(rig, tab):
        await expect(rows).to_have_count(50)
        await shows(rows.first, SILENT)
        async with tab.expect_request_finished(lambda r: "list/meters" in r.url) as asked:
            await tab.get_by_role("button", name="Next").last.click()
        assert (await (await asked.value).sizes())["responseBodySize"] < 5000
        await shows(rows.first, "FQ-50")
        await tab.locator("input").fill("ＦＱー９８\u3000good")
        await expect(rows).to_have_count(10)
        rig.feed(987)
        await shows(tab.locator("h2"), re.compile(r"11 of 1\s000"))
        await expect(tab.locator("input")).to_be_focused()


async def test_enter_opens_the_meter_that_had_the_focus_and_back_returns_to_it(tmp_path, tab):
    rig = flowing(tmp_path, 150)
    rows = tab.locator("tbody tr")
    async with opened(rig, tab):
        await tab.get_by_role("button", name="Next").first.press("Enter")
        await link(tab, 100).focus()
        # These push it to the next page.
        rig.silence(120)
        rig.silence(130)
        await shows(rows.first, "FQ-49")
        await link(tab, 100).scroll_into_view_if_needed()
        before = await link(tab, 100).bounding_box()
        await tab.keyboard.press("Enter")
        await expect(tab.locator("h1")).to_have_text("FQ-100")
        assert await tab.evaluate("scrollY") == 0
        await tab.go_back()
        await expect(link(tab, 100)).to_be_focused()
        assert await link(tab, 100).bounding_box() == pytest.approx(before, abs=1)

        rig.silence(100)
        await shows(rows.first, "FQ-100")
        await expect(link(tab, 100)).to_be_focused()


async def test_no_row_moves_under_a_pointer_that_is_aiming(rig, tab):
    names = tab.locator("tbody a b")
    await tab.clock.set_fixed_time(0)
    async with opened(rig, tab):
        await link(tab, 1).hover()
        rig.silence(3)
        await shows(tab.locator("tbody"), SILENT)
        assert await names.all_inner_texts() == ["FQ-1", "FQ-2", "FQ-3"]
        await tab.mouse.move(0, 0)
        await tab.clock.set_fixed_time(10)
        await expect(names).to_have_text(["FQ-3", "FQ-1", "FQ-2"])


async def test_a_device_that_reports_its_own_failure_is_marked_and_counted(rig, tab):
    def report(n, number, reason, detail):
        at = Instant(Instant.now().monotonic, 1767225600)
        sample = Sample(f"FT-{n}.flow", Value(number, at, reason, detail))
        rig.plant.accept(Poll(f"FT-{n}", at, [sample], 0.01))

    report(3, None, Reason.DEVICE_FAILURE, "Its coil is open.")
    report(2, 10, Reason.DEVICE_WARNING, "Its signal is weak.")
    rows = tab.locator(".devices tbody tr")
    async with opened(rig, tab, "#devices"):
        await shows(rows.first, re.compile(r"Failure\s+FT-3.*\s2\s+1\s+Its coil is open", re.S))
        await shows(rows.nth(1), re.compile(r"Warning\s+FT-2.*\s0\s+Its signal is weak", re.S))
        await expect(tab.get_by_label("1 failing")).to_be_visible()
        rig.feed(3)
        await shows(rows.last, "Last error, 2026-01-01 08:00:00: Its coil is open.")
        await expect(tab.get_by_label("1 failing")).to_have_count(0)


BROKEN_WORDS = """() => {
    const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let node; node = walker.nextNode(); ) {
        for (const word of node.data.matchAll(/\\w+/g)) {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


async def test_every_view_is_readable_on_every_screen(rig, tab):
    name = "AMMONIA_EXPORT_1201"
    model = "description: Line 2\n", "description: Refrigeration\n    density_model: ammonia\n"
    text = edited(site_text(60), ("FQ-1:", f"{name}:"), model)
    rig.reload(f"{text}balances: {{NH3: {{in: [{name}], out: [FQ-2]}}}}")
    rig.silence(1)
    rig.feed(2, flow=60)
    rig.save(2, mass=12_345_678, reverse_mass=1_234_567, missed_time=30)
    async with opened(rig, tab):
        for place in (
            "meters",
            "devices",
            f"meter={name}",
            "meter=FQ-2",
            "clients",
            "books",
            "balance=NH3",
        ):
            await tab.evaluate("place => { location.hash = place }", place)
            await expect(tab).to_have_title(re.compile(place.rpartition("=")[2], re.I))
            await expect(tab.locator(".panel").first).to_be_visible()
            for width in (320, 390, 768, 910, 1210, 1440):
                await fits(tab, width)
                assert await tab.evaluate(BROKEN_WORDS) == [], (place, width)


async def test_the_page_loads_itself_again_after_an_upgrade(rig, tab, monkeypatch):
    async with opened(rig, tab):
        await shows(tab.locator("main"), "600.00")
        async with tab.expect_event("load"):
            monkeypatch.setattr("gateway.web.status.__version__", "99.0")
        await expect(tab.locator(".brand")).to_have_attribute("title", "Version 99.0")
