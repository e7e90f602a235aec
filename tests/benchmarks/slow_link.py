"""How soon the status page's lists are usable over a slow link, with the browser's cache empty."""

import asyncio
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from playwright.async_api import async_playwright

from tests.web.browser import ON_LOOPBACK_ONLY, chromium
from tests.web.rig import Rig, site_text

LISTS = {"meters": ".meters tbody tr", "devices": ".devices tbody tr"}
WATCHED_FOR = 5


@click.command()
@click.option("--meters", default=1000)
@click.option("--mbit", default=0.5, help="The link's speed in Mbit/s.")
@click.option("--latency", default=100, help="Added to each request, in ms.")
@click.option("--rounds", default=5)
def slow_link(meters, mbit, latency, rounds):
    speed = mbit * 1e6 / 8
    link = {"latency": latency, "downloadThroughput": speed, "uploadThroughput": speed}
    with TemporaryDirectory() as folder:
        rig = Rig(Path(folder), site_text(meters))
        for n in range(1, meters + 1):
            # Round numbers would compress too well.
            rig.feed(n, flow=10 + n**0.5 % 30, temperature=n % 400 / 10)
            rig.save(n, mass=n**1.5)
        asyncio.run(_compare(rig, link, rounds))


async def _compare(rig, link, rounds):
    print("| List | Usable, s (slowest) | Filtered, s | Then, kB/s |\n|---|--:|--:|--:|")
    async with rig.page() as page, async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium(), args=ON_LOOPBACK_ONLY
        )
        for place, rows in LISTS.items():
            runs = [await _open(browser, f"{page.url}#{place}", rows, link) for _ in range(rounds)]
            usable, filtered, rate = map(statistics.median, zip(*runs, strict=True))
            print(f"| {place} | {usable:.1f} ({max(runs)[0]:.1f}) | {filtered:.1f} | {rate:.1f} |")


async def _open(browser, url, rows, link):
    tab = await browser.new_page()
    network = await tab.context.new_cdp_session(tab)
    await network.send("Network.enable")
    await network.send("Network.emulateNetworkConditions", link | {"offline": False})
    began = time.monotonic()
    await tab.goto(url, wait_until="commit")
    await tab.wait_for_function("rows => document.querySelector(rows)", arg=rows)
    usable = time.monotonic() - began

    sizes = []
    network.on("Network.loadingFinished", lambda event: sizes.append(event["encodedDataLength"]))
    await asyncio.sleep(WATCHED_FOR)
    rate = sum(sizes) / WATCHED_FOR / 1000

    began = time.monotonic()
    await tab.locator("input").fill("-99")
    await tab.wait_for_function(
        "rows => document.querySelector(rows).textContent.includes('-99')", arg=rows
    )
    filtered = time.monotonic() - began
    await tab.close()
    return usable, filtered, rate


if __name__ == "__main__":
    slow_link()
