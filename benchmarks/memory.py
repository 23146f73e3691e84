"""The same periodic jobs on tickwork and on each peer, in memory.

Each `on_*` is an async context manager that runs `jobs`, a list of (function, first time), once
a period. Times are seconds since the epoch.
"""

import asyncio
import logging
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from tickwork import Scheduler, every


def apscheduler(kind="asyncio"):
    from apscheduler.schedulers.asyncio import AsyncIOScheduler
    from apscheduler.schedulers.background import BackgroundScheduler

    logging.getLogger("apscheduler").setLevel(logging.CRITICAL)
    make = AsyncIOScheduler if kind == "asyncio" else BackgroundScheduler
    return make(job_defaults={"misfire_grace_time": None, "coalesce": True}, timezone=UTC)


def instant(seconds):
    return datetime.fromtimestamp(seconds, UTC)


@asynccontextmanager
async def on_tickwork(jobs, period=1, schedule=None, prepare=None, **options):
    scheduler = Scheduler()
    if prepare:
        prepare(scheduler)
    for number, (function, first) in enumerate(jobs):
        times = schedule or every(period, start=instant(first))
        scheduler.declare(function, times, name=f"job{number}", **options)
    async with scheduler:
        yield


@asynccontextmanager
async def on_apscheduler(jobs, period=1, trigger=None, prepare=None):
    peer = apscheduler()
    if prepare:
        prepare(peer)
    for function, first in jobs:
        peer.add_job(
            function,
            trigger or "interval",
            **({} if trigger else {"seconds": period, "start_date": instant(first)}),
        )
    peer.start()
    yield
    peer.shutdown()


@asynccontextmanager
async def on_scheduler(jobs, period=1):
    from scheduler.asyncio import Scheduler as Peer

    peer = Peer(tzinfo=UTC)
    for function, first in jobs:
        peer.cyclic(timedelta(seconds=period), function, start=instant(first - period))
    yield
    peer.delete_jobs()


@asynccontextmanager
async def on_sleep_loops(jobs, period=1):
    async def loop(function, due):
        while True:
            await asyncio.sleep(due - time.time())
            await function()
            due += period

    tasks = [asyncio.create_task(loop(*job)) for job in jobs]
    yield
    for task in tasks:
        task.cancel()


class Tally:
    runs = 0


async def no_op():
    Tally.runs += 1


def first_times(count, spread):
    """Far enough ahead that every contender has its jobs set up by then."""
    start = int(time.time() + 1.3 + count / 10_000)
    return [start + spread * number / count for number in range(count)]


async def sleep_until(seconds):
    await asyncio.sleep(seconds - time.time())


def cpu_for_a_run(on, count, *, spread, function=no_op, seconds=3, **options):
    """Microseconds of the whole process's CPU, for jobs that run every second."""

    async def measure():
        times = first_times(count, spread)
        async with on([(function, first) for first in times], **options):
            await sleep_until(times[0] + 0.95)
            runs, cpu = Tally.runs, time.process_time()
            await sleep_until(times[0] + 0.95 + seconds)
            return (time.process_time() - cpu) / (Tally.runs - runs) * 1e6

    return asyncio.run(measure())


def lateness(on, count, *, spread, seconds=3):
    """The 99th percentile, in milliseconds, from a run's time to its first line."""
    delays = []

    def job(due):
        async def note():
            nonlocal due
            delays.append(time.time() - due)
            due += 1

        return note

    async def measure():
        times = first_times(count, spread)
        async with on([(job(first), first) for first in times]):
            await sleep_until(times[0] + seconds - 0.05)
        assert min(delays) > -0.001, "the jobs were not set up in time"
        return sorted(delays)[len(delays) * 99 // 100] * 1000

    return asyncio.run(measure())
