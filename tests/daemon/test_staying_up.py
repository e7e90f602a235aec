"""A typo, a flood of signals or a low limit does not take the gateway down."""

import asyncio
import os
import resource
import signal
import sys
import time
from contextlib import AsyncExitStack
from dataclasses import replace

import psutil
import pytest
import yaml
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.config.kept import KEPT_NAME
from gateway.config.site import load_site
from gateway.core.totals.calendar import Calendar
from gateway.core.totals.spans import SpanKind
from gateway.daemon.changes import Edit
from gateway.daemon.gateway import Gateway
from gateway.daemon.rereading import reread
from gateway.sim.server import SimulatedBus
from tests.support.daemon import rhogate, running, started
from tests.support.sites import edited
from tests.support.subscriber import subscribed
from tests.support.waiting import until

PROBLEM = "Gateway.ConfigProblem"


async def test_a_typo_and_a_restart_leave_the_plant_running_and_say_so(field):
    good = field.copy.read_text()
    async with running(field.copy) as daemon, subscribed(field.url, PROBLEM) as dcs:
        assert (await dcs.sees(PROBLEM, "Good")).Value.Value == ""
        field.copy.write_text(edited(good, ("max_flow", "max_flwo")))
        daemon.process.send_signal(signal.SIGHUP)
        await until(lambda: "max_flwo" in dcs.heard[PROBLEM][-1].Value.Value)

    async with running(field.copy) as daemon, subscribed(field.url, "FQ-101.MassFlow") as dcs:
        await dcs.sees("FQ-101.MassFlow", "Good")
        assert "max_flwo" in (await dcs.read(PROBLEM)).Value.Value
        assert "ERROR" in next(line for line in daemon.log.splitlines() if "is refused" in line)
        config = str(field.copy)
        commands = ["check", config], ["report", config], ["trust", "list", "--config", config]
        results = [CliRunner().invoke(main, command) for command in commands]
        assert [(r.exit_code, "max_flwo" in r.stderr) for r in results] == [
            (2, True),
            *[(0, True)] * 2,
        ]

        field.copy.write_text(good)
        daemon.process.send_signal(signal.SIGHUP)
        await daemon.logged("Reloaded")
        assert (await dcs.read(PROBLEM)).Value.Value == ""


async def test_a_broken_file_that_has_never_run_ends_with_status_2(field):
    field.copy.write_text(edited(field.copy.read_text(), ("max_flow", "max_flwo")))
    async with rhogate("run", field.copy, log_path=field.copy.with_suffix(".log")) as daemon:
        assert await daemon.process.wait() == 2


async def test_a_reloaded_file_is_kept_and_a_setting_that_needs_a_restart_is_a_problem(field):
    kept = field.copy.with_suffix(".state") / KEPT_NAME
    async with running(field.copy) as daemon, subscribed(field.url, PROBLEM) as dcs:
        text = (
            edited(field.copy.read_text(), ("50 m3/h", "51 m3/h")) + "periods: {day_starts: 07:00}"
        )
        field.copy.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        await until(lambda: "51 m3/h" in kept.read_text())
        assert "periods.day_starts" in (await dcs.read(PROBLEM)).Value.Value


@pytest.mark.parametrize("simulated", [True, False])
async def test_a_gateway_on_a_simulated_file_says_so(field, simulated):
    if not simulated:
        field.copy.write_text(edited(field.copy.read_text(), ("simulated: 'true'", "")))
    async with running(field.copy) as daemon, subscribed(field.url, "Gateway.Simulated") as dcs:
        assert (await dcs.sees("Gateway.Simulated", "Good")).Value.Value is simulated
        assert ("SIMULATED" in daemon.log) is simulated


async def test_reloads_merge_and_a_stop_does_not_wait_for_one_that_hangs(field):
    async with running(field.copy) as daemon:
        gateway = psutil.Process(daemon.process.pid)
        text = field.copy.read_text()
        field.copy.unlink()
        # Reading it waits for a writer, as on a disk that hangs.
        os.mkfifo(field.copy)
        daemon.process.send_signal(signal.SIGHUP)
        await until(gateway.children)
        for _ in range(60):
            daemon.process.send_signal(signal.SIGHUP)
        await asyncio.to_thread(field.copy.write_text, text)
        await daemon.logged("Reloaded")
        (hanging,) = await until(
            lambda: [c for c in gateway.children() if c.status() == "sleeping"]
        )
        daemon.process.terminate()
        assert await daemon.process.wait() == 0
        assert daemon.log.count("Reloaded") == 1
        await until(lambda: not hanging.is_running() or hanging.status() == "zombie")


async def test_a_stop_does_not_wait_for_a_start_that_hangs(field):
    hanging_disk = (
        "import time, gateway.cli.main, gateway.store.bookkeeper as books;"
        "books.find = lambda *_, **__: (print('reading', flush=True), time.sleep(60));"
        "gateway.cli.main.main()"
    )
    command = sys.executable, "-c", hanging_disk, "run", field.copy
    async with started(*command, log_path=field.copy.with_suffix(".log")) as daemon:
        await daemon.logged("reading")
        daemon.process.terminate()
        assert await asyncio.wait_for(daemon.process.wait(), 5) == 0


async def test_a_reload_leaves_what_has_not_changed_as_the_same_objects(field):
    gateway = Gateway(load_site(field.copy))
    before = gateway.site
    async with gateway.running():
        field.copy.write_text(edited(field.copy.read_text(), ("ammonia-lin2015", "ethylene")))
        edit = await reread(gateway.site)
        gateway.reload(edit)
    assert (edit.buses.changed, edit.points.changed, [*edit.meters.changed]) == ({}, {}, ["FQ-101"])
    assert gateway.site.meters[1] is before.meters[1]
    assert gateway.site.meters == load_site(field.copy).meters
    assert gateway.plant.last_change == ({"FQ-101"}, set(), set())


async def test_a_reload_follows_the_order_of_the_file(field):
    site = load_site(field.copy)
    turned = replace(site, meters=site.meters[::-1], buses=site.buses[::-1])
    assert Edit.between(site, turned).applied_to(site) == turned


async def test_the_limit_of_open_files_is_raised(field):
    command = f"ulimit -Sn 200; exec {sys.executable} -m gateway run {field.copy}"
    async with started("sh", "-c", command, log_path=field.copy.with_suffix(".log")) as daemon:
        await daemon.logged("Serving")
        soft, hard = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    assert soft == min(hard, 65_536)


async def test_too_many_buses_leave_files_for_saving_clients_and_reloads(field):
    data = yaml.safe_load(field.copy.read_text())
    skid = data["buses"]["skid"]
    async with AsyncExitStack() as servers:
        for n in range(100):
            bus = SimulatedBus([field.devices["FT-101"]], rtu=False)
            port = await servers.enter_async_context(bus.on_tcp())
            devices = {f"D{n}": skid["devices"]["FT-101"]}
            data["buses"][f"b{n}"] = {"tcp": f"127.0.0.1:{port}", "devices": devices}
        field.copy.write_text(yaml.dump(data, sort_keys=False))
        command = f"ulimit -n 100; exec {sys.executable} -m gateway run {field.copy}"
        async with started("sh", "-c", command, log_path=field.copy.with_suffix(".log")) as daemon:
            await daemon.logged("LimitNOFILE in its unit")
            async with subscribed(field.url, "FQ-101.MassTotal") as dcs:
                await dcs.sees("FQ-101.MassTotal", "Good")
                daemon.process.send_signal(signal.SIGHUP)
                await daemon.logged("Reloaded")


async def test_a_slowly_polled_meters_period_closes_on_time(field, monkeypatch):
    field.copy.write_text(edited(field.copy.read_text(), ("100 ms", "1 h")))
    real_time = time.time
    ahead = (3596 - real_time()) % 3600
    monkeypatch.setattr(time, "time", lambda: real_time() + ahead)
    gateway = Gateway(replace(load_site(field.copy), calendar=Calendar()))
    async with gateway.running():
        totals = gateway.plant.meters["FQ-101"].totals
        hour = await until(lambda: totals.account.open_span(SpanKind.HOUR).last_closed, 20)
    assert (hour.status, hour.amounts.mass > 0) == ("Good", True)
