"""The CPU time of each OPC UA service, by the plant's size: `python -m tests.benchmarks.services`.

The client is in the server's process. It encrypts, sends prebuilt requests and decodes nothing
while the clock runs. Nothing is polled, and a method's command does nothing.
"""

import argparse
import gc
import logging
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import uvloop
from asyncua import ua

from gateway.opcua import limits
from tests.benchmarks.workload import Workload
from tests.support.opcua import Rig, Subscription, monitoring, node_id, trust
from tests.support.raw_client import (
    browsing,
    decoded,
    monitoring_of,
    next_pages,
    parameters,
    paths_to_flows,
    reading,
    send_through,
)

ROUNDS = 5
OPERATOR = "ana", "a password"
Ids = ua.ObjectIds


class Stopwatch:
    def __init__(self, client):
        self.client = client
        self.times = defaultdict(list)

    async def __call__(self, service, request=None, *, what="", each=1, **values):
        request = request or parameters(service, **values)
        began = time.process_time()
        answer = await send_through(self.client, service, request)
        self.times[f"{service}{what}"].append((time.process_time() - began) / each)
        result = decoded(service, answer)
        for part in getattr(result, "Results", None) or ():
            status = getattr(part, "StatusCode", part)
            assert not status.is_bad(), (service, status.name)
        return result

    async def of(self, what, work):
        began = time.process_time()
        await work
        self.times[what].append(time.process_time() - began)


async def nodes(timed, rig, meters, what):
    flows, many = [f"{meter}.MassFlow" for meter in meters], {"what": what, "each": len(meters)}
    ids = [*map(node_id, flows)]
    rig.server.reconfigure()
    await timed("Read", reading(flows), what=f", the first time{what}", each=len(meters))
    await timed("Read", reading(flows), **many)
    for attribute in (ua.AttributeIds.DataType, ua.AttributeIds.Description):
        await timed(
            "Read", reading(flows, attribute), **many | {"what": f" of {attribute.name}{what}"}
        )
    ranges = reading(f"{flow}.EURange" for flow in flows)
    await timed("Read", ranges, **many | {"what": f" of EURange{what}"})
    await timed("Browse", browsing(ids), **many)
    await timed("TranslateBrowsePathsToNodeIds", paths_to_flows(meters), **many)
    await timed("RegisterNodes", NodesToRegister=ids, **many)
    await timed("UnregisterNodes", NodesToUnregister=ids, **many)


async def items(timed, meters, what):
    subscription = await Subscription.create(timed.client, interval=60_000)
    many = {"what": what, "each": len(meters), "SubscriptionId": subscription.id}
    request = subscription.id.to_bytes(4, "little")
    request += monitoring_of(f"{meter}.MassFlow" for meter in meters)
    created = await timed("CreateMonitoredItems", request, **many)
    ids = [result.MonitoredItemId for result in created.Results]
    changes = [ua.MonitoredItemModifyRequest(each, monitoring(each)) for each in ids]
    await timed("ModifyMonitoredItems", ItemsToModify=changes, **many)
    mode = ua.MonitoringMode.Sampling
    await timed("SetMonitoringMode", MonitoringMode=mode, MonitoredItemIds=ids, **many)
    await timed("SetTriggering", TriggeringItemId=ids[0], LinksToAdd=ids, **many)
    await timed("DeleteMonitoredItems", MonitoredItemIds=ids, **many)
    await timed("DeleteSubscriptions", SubscriptionIds=[subscription.id])


async def pages(timed, meters):
    folder = browsing([node_id("Meters")])
    size = min(len(meters), limits.REFERENCES_PER_PAGE)
    await timed("Browse", folder, what=" of Meters, for each meter", each=size)
    inverse = ua.BrowseDescription(ua.NodeId(Ids.PropertyType), ua.BrowseDirection.Inverse)
    first = await timed(
        "Browse",
        NodesToBrowse=[inverse],
        RequestedMaxReferencesPerNode=100,
        what=" of 100 of all properties",
    )
    points = [first.Results[0].ContinuationPoint]
    await timed("BrowseNext", next_pages(points), what=", 100 more")


async def subscriptions(timed, rig):
    timing = {"RequestedPublishingInterval": 60_000, "RequestedLifetimeCount": 100}
    number = (await timed("CreateSubscription", **timing)).SubscriptionId
    await timed("ModifySubscription", SubscriptionId=number, **timing)
    await timed("SetPublishingMode", SubscriptionIds=[number])
    async with rig.client(login=OPERATOR) as other:
        request = parameters("TransferSubscriptions", SubscriptionIds=[number])
        await timed.of(
            "TransferSubscriptions", send_through(other, "TransferSubscriptions", request)
        )


async def the_rest(timed, rig, meter):
    await timed("GetEndpoints", EndpointUrl=rig.url)
    await timed("FindServers", EndpointUrl=rig.url)
    await timed("Read", reading(["Gateway.Heartbeat"]), what=" of Gateway.Heartbeat")
    for name in ("ServerStatus", "ServiceLevel"):
        wanted = ua.ReadValueId(ua.NodeId(getattr(Ids, f"Server_{name}")), ua.AttributeIds.Value)
        await timed("Read", NodesToRead=[wanted], what=f" of {name}")
    call = ua.CallMethodRequest(node_id(meter), node_id(f"{meter}.ResetBatch"))
    await timed("Call", MethodsToCall=[call])
    now = datetime.now(UTC)
    hour = {"StartTime": now - timedelta(hours=1), "EndTime": now}
    average = [ua.NodeId(Ids.AggregateFunction_TimeAverage)]
    for what, details in {
        ", raw": ua.ReadRawModifiedDetails(IsReadModified=False, **hour),
        ", 60 averages": ua.ReadProcessedDetails(
            ProcessingInterval=60_000, AggregateType=average, **hour
        ),
    }.items():
        wanted = [ua.HistoryReadValueId(node_id(f"{meter}.MassFlow"))]
        asked = {"HistoryReadDetails": details, "ReleaseContinuationPoints": False}
        await timed("HistoryRead", NodesToRead=wanted, what=what, **asked)
    client = rig.new_client()
    await timed.of("A channel and a session, both ends", client.connect())
    await timed.of("Closing them, both ends", client.disconnect())


async def measure(folder, size):
    # So slow that no value goes stale during the run.
    workload = Workload(meters=size, period_ms=600_000)
    meters = workload.names
    rig = Rig(folder, workload.yaml(range(1, len(workload.buses) + 1), 4840, 0), secure=True)
    rig.state_dir.mkdir()
    async with rig.history, rig.serving():
        trust(rig.state_dir)
        rig.users.add(*OPERATOR)
        for meter in meters:
            rig.poll(f"{meter}-TT.temp", 20)
            rig.poll(f"{meter}-FT.flow", 10)
        # As the daemon does after its start.
        gc.freeze()
        async with rig.client(login=OPERATOR) as client:
            timed = Stopwatch(client)
            for _ in range(ROUNDS):
                for some, what in ((meters[-1:], ", one"), (meters, ", for each of all meters")):
                    await nodes(timed, rig, some, what)
                    await items(timed, some, what)
                await pages(timed, meters)
                await subscriptions(timed, rig)
                await the_rest(timed, rig, meters[-1])
    return {what: median(times) for what, times in sorted(timed.times.items())}


def main(sizes):
    logging.disable(logging.WARNING)
    columns = []
    for size in sizes:
        with TemporaryDirectory() as folder:
            columns.append(uvloop.run(measure(Path(folder), size)))
    print("| Service, µs |", " | ".join(f"Meters: {size:,}" for size in sizes), "|")
    print("|---|" + "--:|" * len(sizes))
    for what in columns[0]:
        print(f"| {what} |", " | ".join(f"{each[what] * 1e6:,.1f}" for each in columns), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[1, 1000, 10_000])
    main(parser.parse_args().sizes)
