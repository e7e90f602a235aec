"""Watches what the daemon holds: heap, tasks and file descriptors."""

import asyncio
import re
from statistics import median
from time import time

import psutil

from tests.benchmarks.soak.readers import browser

MOST_GROWTH = {"heap MiB": 1, "tasks": 3, "file descriptors": 3}
"""From the second quarter of the run to the last. This much fails."""
_SHOWN_EVERY = 180


class Resources:
    def __init__(self, truth, daemon, field):
        self._truth = truth
        self._daemon = psutil.Process(daemon)
        self._harness = psutil.Process(), psutil.Process(field)
        self._samples = {what: [] for what in MOST_GROWTH}

    async def sample(self, _judge, ports):
        # The kernel drops and reloads the libraries' pages as it likes, so they are left out.
        memory = self._daemon.memory_info()
        self._note("heap MiB", (memory.rss - memory.shared) / 2**20)
        self._note("file descriptors", self._daemon.num_fds())
        async with browser(ports) as http, http.get("/metrics") as reply:
            tasks = re.search(r"^rhogate_tasks (\S+)", await reply.text(), re.MULTILINE)
        self._note("tasks", float(tasks[1]))

    async def keep_showing(self, judge):
        while True:
            since, used = time(), self._cpu()
            await asyncio.sleep(min(_SHOWN_EVERY, self._truth.seconds / 4))
            daemon, harness = (
                (now - then) / (time() - since) for now, then in zip(self._cpu(), used, strict=True)
            )
            if heap := self._between("heap MiB", since, time()):
                print(
                    f"{(time() - self._truth.start) / 60:4.0f} min: heap {median(heap):.1f} MiB, "
                    f"from {min(heap):.1f} to {max(heap):.1f}; CPU {daemon:.0%} for the daemon and "
                    f"{harness:.0%} for the soak, at a load of {psutil.getloadavg()[0]:.0f}; "
                    f"{judge.judged.total():,} judged, {judge.wrong.total()} wrong",
                    flush=True,
                )

    def judge_growth(self, judge):
        """Return the figures, as lines."""
        start, quarter, lines = self._truth.start, self._truth.seconds / 4, []
        for what, most in MOST_GROWTH.items():
            parts = [
                self._between(what, start + n * quarter, start + (n + 1) * quarter)
                for n in range(4)
            ]
            medians = [median(part) for part in parts if part]
            figures = ", ".join(f"{each:.1f}" for each in medians)
            lines.append(f"{what}, median of each quarter: {figures}")
            judge.expect(what, len(medians) == 4 and medians[3] - medians[1] < most, figures)
        return lines

    def _note(self, what, amount):
        self._samples[what].append((time(), amount))

    def _between(self, what, first, last):
        return [amount for at, amount in self._samples[what] if first <= at < last]

    def _cpu(self):
        """The daemon's includes the children that read its file."""
        harness = sum(sum(process.cpu_times()[:2]) for process in self._harness)
        return sum(self._daemon.cpu_times()[:4]), harness
