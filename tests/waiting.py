"""Waiting in real time, for what other threads and processes do."""

import asyncio
import time


async def until(condition, seconds=60):
    """The condition may be a plain or an async function. Gives its first true value."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := (await value if asyncio.iscoroutine(value) else value):
            return value
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)


def block_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value
