"""Real OPC UA clients that are turned away, as the page shows them in Chromium."""

import shlex
from contextlib import asynccontextmanager, suppress

from asyncua import ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256
from click.testing import CliRunner
from playwright.async_api import expect

from gateway.cli.main import main
from gateway.common.clients import RefusedClient, RejectedClient
from gateway.opcua.access.certificates import self_signed
from gateway.opcua.access.naming import thumbprint
from tests.support import opcua
from tests.web.browser import IN_BROWSER, fits, opened, shows

pytestmark = IN_BROWSER


@asynccontextmanager
async def watching_a_server(rig, tab, folder):
    async with opcua.Rig(folder, secure=True).serving() as server:
        rig.opcua = server.server
        async with opened(rig, tab, "#clients"):
            yield server


async def knock(client):
    with suppress(ua.UaError):
        await client.connect()
    opcua.cut(client)


def rows(tab, title):
    return tab.locator("section", has=tab.get_by_role("heading", name=title)).locator("tbody tr")


def run(command):
    assert CliRunner().invoke(main, shlex.split(command)[1:]).exit_code == 0


async def test_two_clients_of_one_name_are_told_apart_and_the_command_works(
    rig, tab, tmp_path_factory
):
    key = opcua.credentials().key
    twins = [opcua.Credentials(self_signed(key, "scada", "urn:x", ["x"]), key) for _ in range(2)]
    async with watching_a_server(rig, tab, tmp_path_factory.mktemp("a plant's")) as server:
        for twin in twins:
            await knock(server.new_client(twin))
        rejected = rows(tab, "Rejected certificates")
        await expect(rejected).to_have_count(2)
        mine, other = (rejected.filter(has_text=thumbprint(twin.certificate)) for twin in twins)
        await shows(mine, "127.0.0.1")
        shown = await mine.locator("small code").inner_text()
        assert shown.replace(" ", "") == thumbprint(twins[0].certificate)
        await mine.get_by_role("button", name="Copy the command").click()
        await shows(mine, "Copied")
        run(await tab.evaluate("getSelection().toString()"))
        await expect(mine).to_have_count(0)
        async with server.client(twins[0]):
            await expect(rows(tab, "Connected")).to_have_count(1)
        command = await other.locator(".command code").inner_text()
        run(command.replace(" accept ", " dismiss "))
        await expect(rejected).to_have_count(0)
        await expect(tab.locator("nav .badge.uncertain")).to_have_count(0)


async def test_a_wrong_mode_policy_or_password_gets_a_row(rig, tab, tmp_path_factory):
    async with watching_a_server(rig, tab, tmp_path_factory.mktemp("server")) as server:
        opcua.trust(server.state_dir)
        for client, cause, remedy in (
            (server.new_client(mode="Sign"), "security mode, Sign,", "Set it to SignAndEncrypt"),
            (server.new_client(policy=SecurityPolicyBasic256), '"Basic256"', "Basic256Sha256"),
            (server.new_client(login=("s3cret", "x")), "password is wrong", "rhogate user add"),
            (opcua.new_client(server.url), "uses no security", "open_to"),
        ):
            await knock(client)
            row = rows(tab, "Refused").filter(has_text=cause)
            await shows(row, "127.0.0.1")
            await shows(row, remedy)
        await expect(rows(tab, "Refused")).to_have_count(4)
        assert "s3cret" not in await tab.content()


async def test_a_dismissal_holds_in_this_browser_only(rig, tab, browser):
    rejected = RejectedClient(
        "ab" * 32, f"CN={'x' * 190}", 0, "cd" * 20, None, f"rhogate {'y' * 99}"
    )
    rig.rejected = [rejected]
    rig.refused = [RefusedClient("2001:db8::1", "<img src=x>.", "Type `this`.", 0, 1)]
    async with opened(rig, tab, "#clients"):
        await shows(rows(tab, "Refused"), "<img src=x>.")
        for width in (1280, 920, 320):
            await fits(tab, width)
        for title in ("Rejected", "Refused"):
            await rows(tab, title).get_by_role("button", name="Dismiss").click()
        rig.rejected = [rejected._replace(last_seen=60, address="192.0.2.9")]
        await tab.reload()
        await expect(tab.get_by_role("button", name="Show 1 dismissed")).to_have_count(2)
        await expect(tab.locator("tbody tr")).to_have_count(0)
        elsewhere = await browser.new_page()
        await elsewhere.goto(tab.url)
        await expect(elsewhere.locator("tbody tr")).to_have_count(2)
        await elsewhere.close()
        await tab.get_by_role("button", name="Show 1 dismissed").first.click()
        await shows(rows(tab, "Rejected"), "192.0.2.9")
