"""Waiting for a condition, in place of a hopeful sleep."""

import asyncio
import inspect


async def until(condition, timeout=60):
    """Return the first true result of `condition`, which may be a coroutine function."""
    now = asyncio.get_running_loop().time
    async with asyncio.timeout(timeout):
        while True:
            asked_at = now()
            result = condition()
            if inspect.isawaitable(result):
                result = await result
            if result:
                return result
            # A condition that is slow to check must not take the CPU from what it waits for.
            await asyncio.sleep(min(0.01 + 3 * (now() - asked_at), 0.2))
