"""A real Chromium. A module that uses `tab` sets `pytestmark = IN_BROWSER`."""

import shutil
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.support.tools import need

IN_BROWSER = pytest.mark.asyncio(loop_scope="session")
expect.set_options(timeout=30_000)

ON_LOOPBACK_ONLY = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def chromium():
    """The headless shell is the same engine without a window, and takes far less CPU."""
    return need(shutil.which("chromium-headless-shell") or shutil.which("chromium"), "chromium")


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium(), args=ON_LOOPBACK_ONLY
        )
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="session")
async def tab(browser):
    """Fails the test on any script error or breach of the page's security policy."""
    tab = await browser.new_page(timezone_id="America/Chicago", locale="de-DE")
    complaints = []
    tab.on("pageerror", complaints.append)
    tab.on("console", lambda line: "Failed to load" in line.text or complaints.append(line.text))
    yield tab
    await tab.close()
    assert not complaints


@asynccontextmanager
async def opened(rig, tab, place=""):
    async with rig.page() as page:
        await tab.goto(page.url + place)
        yield


async def shows(locator, text):
    await expect(locator).to_contain_text(text, use_inner_text=True)


async def fits(tab, width):
    """Nothing scrolls sideways, and nothing is cut off."""
    await tab.set_viewport_size({"width": width, "height": 800})
    too_wide = """[...document.querySelectorAll("html, header, .panel, tbody, tr")]
        .filter((box) => box.scrollWidth > box.clientWidth + 1)
        .map((box) => `${box.tagName} ${box.innerText.slice(0, 40)}`)"""
    found = await tab.evaluate(too_wide)
    assert not found, f"at {width} px: {found}"
