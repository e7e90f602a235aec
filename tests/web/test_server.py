import asyncio
import logging
import re
import socket
import time

import aiohttp
import pytest

from gateway.common.budget import SLICE
from gateway.core.errors import RunError
from gateway.web import server
from gateway.web.sharing import SharedAnswer, json_list
from tests.support.waiting import until


def errors(caplog):
    return [record for record in caplog.records if record.levelno >= logging.ERROR]


async def test_health_follows_polling_and_not_the_devices(rig, http):
    rig.silence(1)
    assert (await http.get("/healthz")).status == 200
    rig.plant.buses["skid-1"].due_by = 0
    stalled = await http.get("/healthz")
    assert stalled.status == 503
    assert "stalled" in await stalled.text()


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("LOCALHOST", 200),
        ("127.0.0.1", 200),
        ("[::1]:8480", 200),
        ("plant.example", 403),
        ("localhost.example", 403),
        ("127.0.0.1.example:8480", 403),
        ("not a name", 403),
    ],
)
async def test_on_loopback_only_loopback_names_are_answered(http, host, status):
    for path in ("/", "/api/meters", "/metrics"):
        assert (await http.get(path, headers={"Host": host})).status == status


async def test_nothing_can_be_written(http):
    for method in ("POST", "PUT", "DELETE"):
        assert (await http.request(method, "/api/meter?meter=FQ-1")).status == 405


async def test_every_answer_carries_the_policy_and_every_asset_is_local(http):
    assets = re.findall(r'(?:src|href)="([^"]+)"', await (await http.get("/")).text())
    assert len(assets) == 4
    for path, status in {**{f"/{a}": 200 for a in assets}, "/static/server.py": 404}.items():
        response = await http.get(path)
        assert response.status == status
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")


async def test_a_busy_port_is_named_with_a_remedy(rig):
    with socket.create_server(rig.listen), pytest.raises(RunError, match=r"in use.*web\.listen"):
        await rig.page().__aenter__()


async def test_leaving_waits_for_no_request_and_leaves_no_task(rig):
    asked = asyncio.Event()

    async def never(meter, limit, kinds):
        asked.set()
        await asyncio.Event().wait()

    rig.recent_spans = never
    before = asyncio.all_tasks()
    async with rig.page():
        reader, writer = await asyncio.open_connection(*rig.listen)
        writer.write(b"GET /api/periods?meter=FQ-1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await asked.wait()
    assert await reader.read() == b""
    writer.close()
    await until(lambda: asyncio.all_tasks() == before)


async def test_a_fault_in_one_answer_is_logged_once_and_spares_the_rest(rig, http, caplog):
    rig.connected = None
    for _ in range(3):
        assert (await http.get("/api/clients")).status == 500
    assert len(errors(caplog)) == 1
    assert (await http.get("/api/meters")).status == 200


async def test_unreadable_periods_pass_on_the_stores_sentence(rig, http):
    rig.periods = RunError("The disk is gone.")
    response = await http.get("/api/periods?meter=FQ-1")
    assert (response.status, await response.text()) == (503, "The disk is gone.\n")


async def test_another_protocol_on_the_port_logs_nothing(rig, http, caplog):
    reader, writer = await asyncio.open_connection(*rig.listen)
    writer.write(b"HELF\x20\x00\x00\x00opc.tcp://localhost\r\n\r\n")
    assert b" 400 " in await reader.read()
    writer.close()
    assert not errors(caplog)


async def test_idle_connections_give_way_to_new_ones(rig, monkeypatch):
    monkeypatch.setattr(server, "MOST_CONNECTIONS", 3)
    async with rig.page() as page, aiohttp.ClientSession(page.url) as http:
        idle = [await asyncio.open_connection(*rig.listen) for _ in range(6)]
        assert (await http.get("/healthz")).status == 200
        for reader, _ in idle[:3]:
            assert await reader.read() == b""
        assert not idle[-1][0].at_eof()
    for _, writer in idle:
        writer.close()


async def test_a_long_answer_lets_other_work_in_and_is_made_once_for_all_readers(rig):
    events = []

    async def poll():
        while True:
            events.append("poll")
            await asyncio.sleep(0)

    def describe(_):
        events.append("item")
        time.sleep(SLICE / 25)

    answer = SharedAnswer(lambda: json_list(range(1000), describe), rig.budget, 3600)
    polling = asyncio.create_task(poll())
    bodies = await asyncio.gather(*(answer.body() for _ in range(20)))
    polling.cancel()
    assert set(bodies) == {b"[" + b",".join([b"null"] * 1000) + b"]"}
    assert events.count("item") == 1000
    assert max(run.count("item") for run in " ".join(events).split("poll")) == 25
