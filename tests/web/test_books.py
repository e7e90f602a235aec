"""Balances, tickets and the monthly report on the page, over a real state folder."""

import math
import re

import aiohttp
import pytest_asyncio
from playwright.async_api import expect

from gateway.common.budget import Budget
from gateway.common.endpoint import Endpoint
from gateway.config.site import load_site
from gateway.core.commands import LONGEST_LABEL
from gateway.core.reasons import Reason
from gateway.history.historian import Historian
from gateway.opcua.tags import node_ids
from gateway.web.server import StatusPage
from gateway.web.sources import Sources
from tests.daemon.test_totals import command
from tests.support.a_month import HOSTILE, count_a_month
from tests.support.metering import be_patient_with_the_disk, utc
from tests.support.ports import free_port
from tests.support.yard import Yard
from tests.web.browser import IN_BROWSER, fits, shows

pytestmark = IN_BROWSER


@pytest_asyncio.fixture(loop_scope="session")
async def yard(tmp_path, monkeypatch):
    """It goes on where that month's folder stopped."""
    be_patient_with_the_disk(monkeypatch)
    config = await count_a_month(tmp_path)
    site, yard = load_site(config), Yard(utc("2026-02-01 07:00:01+01:00"))
    history = Historian(tmp_path, yard.plant, lambda: site.history)
    history.reconfigure()
    async with yard.bookkeeper(site.state_dir) as books:
        yard.flow(1, A=10, B=4, C=1)
        await books.save()
        sources = Sources(
            connected_clients=list,
            rejected_clients=list,
            refused_clients=list,
            recent_spans=books.lookups.recent_spans,
            books=books.lookups,
            node_ids=node_ids,
            wiring=str,
            signal=lambda _: None,
            history=history,
            budget=Budget(lambda _: math.inf, int),
        )
        async with StatusPage(Endpoint("127.0.0.1", free_port()), yard.plant, sources) as page:
            yard.url, yard.books, yard.config = page.url, books, config
            yield yard


async def test_a_balance_shows_its_members_and_periods_and_names_a_failed_member(yard, tab):
    await tab.goto(yard.url)
    await tab.get_by_role("link", name="Books").click()
    row = tab.locator(".balances tbody tr")
    await shows(row, re.compile(r"Good.*NH3.*A − B − C.*5\s000\.0.*120\s000\.0", re.S))
    await fits(tab, 320)
    await row.get_by_role("link").click()
    await shows(tab.locator(".members tbody tr").nth(1), re.compile(r"out.*−96\s000\.0", re.S))
    await shows(tab.locator("main"), "A, B, C: Flow may have been missed for 6.0 h")
    yard.flow(3, A=10, B=4, C=Reason.SENSOR_FAILURE)
    await shows(tab.locator(".summary"), re.compile(r"Bad.*—.*C: Check the sensor", re.S))
    for width in (320, 1280):
        await fits(tab, width)


async def test_a_month_and_a_ticket_open_as_pages_to_print_with_their_text_as_text(yard, tab):
    async def follow(kind, link):
        await tab.goto(f"{yard.url}#meter=B")
        await tab.get_by_role("button", name=kind, exact=True).click()
        await tab.goto(yard.url + await tab.get_by_role("link", name=link).get_attribute("href"))

    await follow("Month", "2026-01-29")
    await expect(tab).to_have_title("Monthly report 2026-01")
    await shows(tab.locator("tr.total"), re.compile(r"Total\s+264\s000\.0"))
    await follow("Batch", "1 · 2026-01-29")
    await shows(
        tab.locator("table"), re.compile(rf"{re.escape(HOSTILE)}.*12\s000\.0 kg.*anna", re.S)
    )
    await expect(tab.locator("tr:last-child td")).to_have_text("anna")
    await expect(tab.locator("tr.total td")).to_have_css("font-weight", "700")
    assert len(re.findall(rb"/Type /Page\b", await tab.pdf())) == 1


async def test_the_longest_label_does_not_widen_the_list_of_tickets(yard, tab):
    await yard.books.reset_batch("B", "anna", "W" * LONGEST_LABEL)
    await tab.goto(f"{yard.url}#meter=B")
    await tab.get_by_role("button", name="Batch", exact=True).click()
    await shows(tab.locator(".periods"), "WWW")
    await fits(tab, 1000)


async def test_the_page_gives_the_report_of_the_command_and_explains_a_wrong_address(yard):
    async with aiohttp.ClientSession(yard.url) as http:

        async def text(address, status=200):
            answer = await http.get(address)
            assert answer.status == status
            return (await answer.text()).replace("\r", "")

        expected = await command("report", yard.config, "--month", "2026-01", "--csv")
        assert await text("/api/report.csv?month=2026-01") == expected
        assert 'rhogate_balance_mass_flow_kilograms_per_hour{balance="NH3"} 5000.0' in await text(
            "/metrics"
        )
        days = await text("/api/balance-periods.csv?balance=NH3&kind=Day")
        assert re.findall(r",(open|closed),([\d.]+)", days)[1] == ("closed", "120000.0")
        for address, status, told in (
            ("/report?month=January", 400, "year first"),
            ("/report?month=2025-01", 404, "Nothing was counted"),
            ("/report?month=2026-01&meter=D", 404, 'no meter or balance "D"'),
            ("/ticket?meter=B&number=2", 404, "when it ends"),
            ("/ticket?meter=B&number=-1", 400, "ticket's number"),
            ("/api/balance?balance=A", 404, 'no balance "A"'),
        ):
            assert told in await text(address, status)
