"""What goes wrong with one client stays with it, and cannot fill the log."""

import asyncio
import logging
import resource

import psutil
import pytest
from asyncua import ua

from gateway.core.log_limit import MOST_LINES
from gateway.opcua import client_log
from gateway.opcua.nodes.space import AddressSpace
from gateway.opcua.subscriptions.item import Item
from gateway.opcua.subscriptions.outbox import Outbox
from gateway.sim.site import SimulatedSite
from tests.support.daemon import running
from tests.support.opcua import Subscription, read
from tests.support.ports import free_port
from tests.support.raw_client import monitoring_of, raw_client, reading, status_of
from tests.support.sites import PLANT, read_site
from tests.support.waiting import until

FLOW = "FQ-101.VolumeFlow"


def broken(*_):
    raise ZeroDivisionError


@pytest.mark.parametrize("tag", [FLOW, "FQ-101.MassFlow"], ids=["shared", "its own"])
@pytest.mark.parametrize(("kind", "method"), [(Item, "offer"), (Outbox, "take")])
async def test_a_fault_in_one_subscription_drops_only_its_client(
    rig, client, monkeypatch, caplog, tag, kind, method
):
    healthy = await Subscription.create(client)
    await healthy.monitor(FLOW)
    await healthy.publish()
    async with raw_client(rig.port) as unlucky:
        subscription = await unlucky.subscribe(50)
        await unlucky.send("CreateMonitoredItems", subscription + monitoring_of([tag], queue=7))
        await unlucky.publish()
        working = getattr(kind, method)

        def broken_for_the_unlucky(subject, *rest):
            items = subject.ready if kind is Outbox else [subject]
            is_unlucky = any(item.queue_size == 7 for item in items)
            return (broken if is_unlucky else working)(subject, *rest)

        monkeypatch.setattr(kind, method, broken_for_the_unlucky)
        answer = unlucky.publish()
        rig.flow(11)
        with pytest.raises(ConnectionError):
            await asyncio.wait_for(answer, 10)
    assert await healthy.values() == [(11, "Good")]
    assert caplog.text.count("met a fault") == 1


async def test_a_fault_that_each_request_meets_is_logged_once(rig, client, monkeypatch, caplog):
    monkeypatch.setattr(AddressSpace, "source_of", broken)
    for _ in range(20):
        with pytest.raises(ua.uaerrors.BadInternalError):
            await read(client, FLOW)
    assert caplog.text.count("met a fault") == 1


async def test_a_client_that_comes_and_goes_does_not_fill_the_log(rig, caplog):
    caplog.set_level(logging.INFO, "gateway")
    for _ in range(20):
        async with rig.client():
            pass
    assert caplog.text.count("has connected") + caplog.text.count("has left") == MOST_LINES
    assert caplog.text.count("keeps changing") == 1


async def test_strangers_from_many_addresses_share_one_cap(rig, caplog):
    for host in range(2, client_log.MOST_REFUSALS + 10):
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", rig.port, local_addr=(f"127.0.0.{host}", 0)
        )
        writer.write(b"GET / HT")
        await reader.read()
        writer.close()
    assert caplog.text.count("Dropped the client") == client_log.MOST_REFUSALS


async def test_running_out_of_files_is_named_and_the_client_is_served_afterwards(tmp_path):
    port = free_port()
    site = read_site(tmp_path, f"{PLANT}opcua: {{listen: 127.0.0.1:{port}, security: none}}\n")

    async def visit():
        async with raw_client(port) as client:
            return status_of(await client.send("Read", reading([FLOW])))

    async with SimulatedSite(site, tmp_path / "desk.yaml") as field, running(field.copy) as daemon:
        process = psutil.Process(daemon.process.pid)
        usual = process.rlimit(resource.RLIMIT_NOFILE)
        process.rlimit(resource.RLIMIT_NOFILE, (3, usual[1]))
        visiting = asyncio.create_task(visit())
        await until(lambda: "accept a client: Too many open files. Raise the" in daemon.log, 10)
        process.rlimit(resource.RLIMIT_NOFILE, usual)
        assert await visiting == "Good"
