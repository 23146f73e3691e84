"""The timer wheel, with its default resolution, against the event loops' own timers."""

import asyncio
import random
import tracemalloc
from functools import partial
from time import process_time

import uvloop

from benchmarks.harness import Result, named, take_turns
from tickwork import TimerWheel

LOOPS = {"asyncio": asyncio.new_event_loop, named("uvloop"): uvloop.new_event_loop}


def nothing():
    pass


def spread(count, shortest, longest):
    chance = random.Random(count)
    return [chance.uniform(shortest, longest) for _ in range(count)]


async def start_and_cancel(timers, delays):
    """All are pending at once. The loop's turns are counted too, as it tidies up in them."""
    call_later = timers.call_later
    repeats = max(100_000 // len(delays), 1)
    began = process_time()
    for _ in range(repeats):
        started = [call_later(delay, nothing) for delay in delays]
        await asyncio.sleep(0)
        for timer in started:
            timer.cancel()
        del started
        await asyncio.sleep(0)
        await asyncio.sleep(0)
    return (process_time() - began) / len(delays) / repeats * 1e6


async def start_and_fire(timers, delays):
    call_later = timers.call_later
    last = asyncio.Event()
    began = process_time()
    for delay in delays:
        call_later(delay, nothing)
    call_later(max(delays) + 0.002, last.set)
    await last.wait()
    return (process_time() - began) / len(delays) * 1e6


async def enter_and_leave(timers, per_turn):
    timeout = timers.timeout if isinstance(timers, TimerWheel) else asyncio.timeout
    began = process_time()
    for _ in range(100_000 // per_turn):
        for _ in range(per_turn):
            async with timeout(30):
                pass
        await asyncio.sleep(0)
    return (process_time() - began) / 100_000 * 1e6


async def memory(timers, delays):
    tracemalloc.start()
    for delay in delays:
        timers.call_later(delay, nothing)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held / len(delays)


def measure(work, argument, new_loop, on_wheel):
    async def main():
        with TimerWheel() as wheel:
            return await work(wheel if on_wheel else asyncio.get_running_loop(), argument)

    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(main())


def compare(title, work, argument, target, call="call_later"):
    """Against the better loop. The wheel runs on asyncio's, whichever that is."""
    *peers, ours = take_turns(
        *(partial(measure, work, argument, new_loop, False) for new_loop in LOOPS.values()),
        partial(measure, work, argument, asyncio.new_event_loop, True),
        rounds=3,
    )
    theirs, loop = min(zip(peers, LOOPS, strict=True))
    return Result(title, f"{call} on {loop}", theirs, ours, "µs", target)


def results():
    mixed = spread(200_000, 1, 3600)
    for title, delays in (
        ("200,000 pending, all 30 s", [30] * 200_000),
        ("200,000 pending, 1 s to 1 h", mixed),
        ("1,000 pending, 5 to 60 s", spread(1000, 5, 60)),
    ):
        yield compare(f"timer start + cancel, {title}", start_and_cancel, delays, 2)
    for title, delays in (
        ("200,000 within 0.5 s", spread(200_000, 0, 0.5)),
        ("200,000 of 0.1 s", [0.1] * 200_000),
        ("5,000 within 50 ms", spread(5000, 0, 0.05)),
    ):
        yield compare(f"timer start + fire, {title}", start_and_fire, delays, 3)
    for per_turn in (1000, 20):
        title = f"enter + leave a timeout, {per_turn:,} in a turn of the loop"
        yield compare(title, enter_and_leave, per_turn, 3, "asyncio.timeout")
    for title, delays in (("all 30 s", [30] * 200_000), ("1 s to 1 h", mixed)):
        theirs, ours = (
            measure(memory, delays, asyncio.new_event_loop, on_wheel) for on_wheel in (False, True)
        )
        yield Result(
            f"memory for a pending timer, {title}", "asyncio", theirs, ours, "B", 0.6, at_most=True
        )
