"""The page in a real Chromium."""

import re

import pytest
from playwright.async_api import expect

from gateway.common.clients import ConnectedClient, RejectedClient
from gateway.core.errors import RunError
from gateway.core.totals.amounts import Totals
from gateway.core.totals.spans import SpanKind
from gateway.core.values import Instant
from tests.support.sites import edited
from tests.web.browser import IN_BROWSER, opened, shows
from tests.web.rig import AN_HOUR, SILENT, site_text

pytestmark = IN_BROWSER


async def test_values_are_live_and_a_failing_meter_rises_to_the_top(rig, tab):
    rows = tab.locator("tbody tr")
    rig.save(1, mass=1234.5)
    async with opened(rig, tab):
        await shows(rows.first, re.compile(r"Good.*FQ-1.*6\s000\.0.*1\s234\.5", re.S))
        rig.feed(1, flow=20)
        rig.feed(2, flow=60)
        rig.silence(3)
        await expect(rows.locator("a b")).to_have_text(["FQ-3", "FQ-2", "FQ-1"])
        await shows(rows.first, re.compile(rf"Bad.*—.*{SILENT}", re.S))
        await shows(rows.nth(1), "Uncertain")
        await shows(rows.last, re.compile(r"12\s000"))
        await expect(tab).to_have_title(re.compile("1 Bad, 1 Uncertain"))
        await tab.get_by_role("link", name="Devices").click()
        await shows(tab.locator(".devices tbody tr").first, re.compile(r"Offline\s+FT-3"))
        await shows(tab.locator(".devices tbody tr").last, "12 ms")


@pytest.mark.parametrize("place", ["", "#meter=FQ-1"])
async def test_a_lost_gateway_is_named_and_its_numbers_go_until_it_returns(rig, tab, place):
    main = tab.locator("main")
    rig.save(1, mass=777)
    async with opened(rig, tab, place):
        await shows(main, "600.00")
    await shows(tab.get_by_role("alert"), "No contact with the gateway since")
    assert not re.search(r"6\s000|600\.0|20\.0|777|4120", await main.inner_text())
    assert not await tab.locator(".badge:visible").count()
    async with rig.page():
        await shows(main, "600.00")
        await expect(tab.get_by_role("alert")).to_be_empty()


async def test_a_gateway_that_hangs_counts_as_lost(rig, tab):
    unanswered = []
    async with opened(rig, tab):
        await shows(tab.locator("main"), "600.00")
        await tab.route("**/api/**", lambda route: unanswered.append(route))
        await shows(tab.get_by_role("alert"), "No contact")
        assert "600.00" not in await tab.locator("main").inner_text()


async def test_an_overload_is_announced(rig, tab):
    async with opened(rig, tab):
        await shows(tab.locator("main"), "600.00")
        rig.budget.note_overload()
        await shows(tab.get_by_role("alert"), "The gateway is overloaded")


async def test_unsaved_totals_and_stalled_polling_are_announced(rig, tab):
    rig.plant.meters["FQ-2"].totals.set_unsaved("The disk is full.", Instant.now())
    async with opened(rig, tab):
        await shows(tab.get_by_role("alert"), "Totals are not being saved. The disk is full.")
        rig.plant.buses["skid-1"].due_by = 0
        await shows(tab.get_by_role("alert"), "Polling has stalled")


async def test_a_refused_file_and_simulated_devices_are_announced_together(rig, tab):
    rig.plant.config_problem, rig.plant.simulated = "plant.yaml:3: <b>unknown</b>", True
    async with opened(rig, tab):
        await shows(tab.get_by_role("alert"), "the one that runs. plant.yaml:3: <b>unknown</b>")
        await shows(tab.get_by_role("alert"), "Simulated.")


async def test_a_meters_page_has_its_chain_charts_periods_and_node_ids(rig, tab):
    rig.periods = [AN_HOUR]
    await tab.context.grant_permissions(["clipboard-read"])
    async with opened(rig, tab):
        await tab.get_by_role("link", name="FQ-2").click()
        await shows(tab.locator(".stage").first, "4120 0000")
        await shows(tab.locator(".point"), "20.00 °C, 600.00 kg/m³")
        await shows(tab.locator(".periods tbody"), "2026-01-01 08:00")

        await tab.get_by_text("PreviousDay", exact=True).click()
        for tag in ("MassFlow", "PreviousDay.Mass"):
            await tab.get_by_role("button", name=f"Copy the node id of {tag}", exact=True).click()
            assert await tab.evaluate("navigator.clipboard.readText()") == f"ns=2;s=FQ-2.{tag}"

        async with tab.expect_download() as download:
            await tab.get_by_role("link", name="Download CSV").click()
        assert "FQ-2" in (await (await download.value).path()).read_text()

        rig.reload(site_text(1))
        await shows(tab.locator("main"), 'There is no meter "FQ-2"')
        await expect(tab.get_by_role("alert")).to_be_empty()
        assert "No live data" not in await tab.title()
        rig.reload(site_text(2))
        await expect(tab.locator("h1")).to_have_text("FQ-2")


async def test_each_period_and_batch_shows_its_own_status_and_amounts(rig, tab):
    amounts = Totals(45, 1, reverse_mass=7, uncertain_mass=12, unmeasured_time=3582)
    gappy = AN_HOUR._replace(amounts=amounts, doubt="It <b>rained</b>.", adjustment=Totals(321))
    rig.periods = [gappy, AN_HOUR, AN_HOUR._replace(kind=SpanKind.BATCH, number=41)]
    rig.save(1, mass=500)
    rows, marked = tab.locator(".periods tbody tr"), tab.locator(".periods .doubtful")
    async with opened(rig, tab, "#meter=FQ-1"):
        await expect(rows).to_have_count(4)
        await shows(rows.first, re.compile(r"open\s+500\.0"))
        await shows(rows.nth(1), re.compile(r"45\.0\s+\+321\.0\s+12\.0\s+7\.0\s+3\s582"))
        await shows(rows.nth(2), "Uncertain. It <b>rained</b>.")
        await expect(marked).to_have_text(["45.0"])

        rig.save(1, mass=600, uncertain_mass=60)
        await shows(rows.nth(1), "10 % of the mass is Uncertain")
        await expect(marked).to_have_text(["600.0", "45.0"])

        await tab.get_by_role("button", name="Batch", exact=True).click()
        await shows(rows.first, re.compile(r"^1 · .*open\s+600\.0"))
        await shows(rows.last, re.compile(r"^41 · 2026-01-01 08:00\s+6\s000\.0"))


async def test_a_span_that_closes_is_listed_at_once(rig, tab):
    # With the browser's clock stopped, the regular reading of closed spans never falls due.
    await tab.clock.set_fixed_time(0)
    async with opened(rig, tab, "#meter=FQ-1"):
        await shows(tab.locator("main"), "None has ended yet")
        rig.periods = [AN_HOUR]
        totals = rig.plant.meters["FQ-1"].totals
        batch = totals.account.state.batch._replace(number=2)
        totals.show(totals.account.changed(batch=batch), Instant.now())
        await shows(tab.locator(".periods tbody"), "2026-01-01 08:00")


async def test_an_earlier_gap_marks_only_the_days_figure_in_the_list(rig, tab):
    rig.save(3, mass=500, missed_time=30)
    row = tab.locator("tbody tr").last
    async with opened(rig, tab):
        await shows(row.locator(".doubtful"), "500.0")
        await shows(row, re.compile(r"Good\s+FQ-3"))
        await expect(row).to_have_class("good")
        await expect(tab.locator(".reason")).to_have_count(0)
        await row.get_by_role("link").click()
        await shows(tab.locator(".summary"), "Today: Flow may have been missed for 30.0 s")


async def test_restored_totals_are_plain_to_see_until_they_are_confirmed(rig, tab):
    rig.save(3, mass=500, restored=True)
    row = tab.locator("tbody tr").first
    async with opened(rig, tab):
        await shows(tab.get_by_role("alert"), "The totals of 1 meter were restored")
        await shows(row, re.compile(r"FQ-3.*rhogate totals set", re.S))
        await expect(row).to_have_class("uncertain")
        await row.get_by_role("link").click()
        await shows(tab.locator(".summary.uncertain"), "restored from an older copy")
        rig.save(3, mass=500)
        await expect(tab.get_by_role("alert")).to_be_empty()
        await expect(tab.locator(".summary.good")).to_be_visible()


async def test_unreadable_periods_leave_the_live_values(rig, tab):
    rig.periods = RunError("The disk is gone.")
    async with opened(rig, tab, "#meter=FQ-1"):
        await shows(tab.locator("main"), re.compile(r"600\.00.*The disk is gone", re.S))


async def test_text_from_the_file_and_from_clients_stays_text(rig, tab):
    text = "<i id=markup>A&amp;B</i>"
    rig.reload(edited(site_text(3), ("FQ-1:", f"'{text}':"), ("Line 2", f"'{text}'")))
    rig.connected = [ConnectedClient(text, "192.0.2.5:50000", text, "None", 0, 1, 2)]
    rig.rejected = [RejectedClient("ab12", text, 0, "cd34", None, "")]
    async with opened(rig, tab):
        await expect(tab.get_by_text(text)).to_have_count(2)
        await tab.get_by_text(text).first.click()
        await expect(tab.locator("h1")).to_have_text(text)
        await tab.get_by_role("link", name="Clients").click()
        await expect(tab.locator("td").get_by_text(text)).to_have_count(3)


async def test_the_charts_come_only_with_a_meter_and_again_after_a_lost_link(rig, tab):
    asked = []
    tab.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))
    async with opened(rig, tab):
        await shows(tab.locator("main"), "FQ-1")
        assert "uplot.js" not in asked
        await tab.route("**/uplot.js", lambda route: route.abort(), times=1)
        await tab.locator('a[href="#meter=FQ-1"]').click()
        await expect(tab.locator(".uplot").first).to_be_visible()
        assert asked.count("uplot.js") > 1
