"""The gateway as a process: signals in, readiness and the watchdog out."""

import asyncio
import logging
import resource
import signal
import time
from contextlib import AsyncExitStack, suppress

from gateway import __version__
from gateway.config.kept import config_problem
from gateway.config.site import Site
from gateway.core.errors import InputError, RunError
from gateway.daemon.gateway import Gateway
from gateway.daemon.memory import keep_freeing_memory, settle_after_start
from gateway.daemon.rereading import reread
from gateway.daemon.systemd import notify

log = logging.getLogger(__name__)

_ENOUGH_FILES = 65_536
_START_WAITED_FOR = 0.5


async def serve(site: Site, member: str | None = None) -> None:
    """Run until SIGTERM or SIGINT. SIGHUP reads the file again."""
    loop, reload_wanted = asyncio.get_running_loop(), asyncio.Event()
    stops: asyncio.Queue[signal.Signals] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stops.put_nowait, number)
    loop.add_signal_handler(signal.SIGHUP, reload_wanted.set)
    log.info("rhogate %s is starting with %s", __version__, site.path)
    _raise_file_limit()
    gateway = Gateway(site, member)
    gateway.plant.watch(lambda: notify("WATCHDOG=1", *([_status(gateway)] if site.pair else [])))
    async with AsyncExitStack() as stack:
        stop = asyncio.create_task(stops.get())
        stack.callback(stop.cancel)
        if not await _start(gateway, stack, stop):
            log.info("Stopped on %s, before the start was complete", stop.result().name)
            return
        group = await stack.enter_async_context(asyncio.TaskGroup())
        settle_after_start()
        _notify_ready(gateway)
        for chore in _keep_reloading(gateway, reload_wanted), keep_freeing_memory():
            stack.callback(group.create_task(chore).cancel)
        log.info("Stopping on %s", (await stop).name)
        notify("STOPPING=1")
    log.info("Stopped")


async def _start(
    gateway: Gateway, stack: AsyncExitStack, stop: asyncio.Future[signal.Signals]
) -> bool:
    """False if a stop cut it short: a slow disk or a long repair must not hold that up."""
    patience = asyncio.timeout(None)

    def give_up_soon(_: object) -> None:
        with suppress(RuntimeError):  # The start is over already.
            patience.reschedule(asyncio.get_running_loop().time() + _START_WAITED_FOR)

    stop.add_done_callback(give_up_soon)
    try:
        async with patience:
            await stack.enter_async_context(gateway.running())
    except TimeoutError:
        if not patience.expired():
            raise
        return False
    return True


async def _keep_reloading(gateway: Gateway, wanted: asyncio.Event) -> None:
    """All the signals that come during one reload are served by one more."""
    while await wanted.wait():
        wanted.clear()
        notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            edit = await reread(gateway.site)
        except (InputError, RunError) as error:
            gateway.set_config_problem(config_problem(gateway.site.path, error))
        else:
            gateway.reload(edit)
            log.info("Reloaded %s", gateway.site.path)
        _notify_ready(gateway)


def _notify_ready(gateway: Gateway) -> None:
    notify("READY=1", _status(gateway))


def _status(gateway: Gateway) -> str:
    problems = gateway.plant.config_problem, gateway.plant.pair_problem
    return "STATUS=" + " ".join(filter(None, [*problems, gateway.status]))


def _raise_file_limit() -> None:
    """The usual 1,024 is for programs that use select(). Each TCP bus and client takes one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _ENOUGH_FILES)), hard))
