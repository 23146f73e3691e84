"""Measurements that apply to any shared store.

`location` is a store as `Scheduler` takes it, and `engine` a SQLAlchemy engine for the peer. Both
must be empty, unless a function says otherwise.
"""

import asyncio
import json
import logging
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from statistics import median

import tickwork
from tickwork import JobSpec, Scheduler, after, every

runs = 0


async def count(customer=None):
    global runs
    runs += 1


async def _rate(seconds):
    """Runs a second, once the first have started."""
    await _until(runs + 1)
    await asyncio.sleep(seconds / 4)
    before, began = runs, time.perf_counter()
    await asyncio.sleep(seconds)
    return (runs - before) / (time.perf_counter() - began)


async def _until(total):
    while runs < total:
        await asyncio.sleep(0.001)


def _with_task(location, max_running=1000):
    """The peer starts any number of runs at once, and a task only 20 unless it is told."""
    scheduler = Scheduler(location)
    scheduler.task(name="count", max_running=max_running)(count)
    return scheduler


def _specs(schedule, jobs, task="count", **more):
    return [JobSpec(task, schedule, kwargs={"customer": n}, **more) for n in range(jobs)]


def _peer(engine):
    from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

    logging.getLogger("apscheduler").setLevel(logging.CRITICAL)
    peer = AsyncIOScheduler(
        jobstores={"default": SQLAlchemyJobStore(engine=engine)},
        job_defaults={"misfire_grace_time": None, "coalesce": True},
        timezone=UTC,
    )
    peer.start(paused=True)
    return peer


def measured(function):
    """Makes a coroutine function into one that `take_turns` can call."""
    return lambda *arguments, **options: asyncio.run(function(*arguments, **options))


@measured
async def recurring(location, jobs, seconds=1.5, **task_options):
    """Runs a second, of jobs that fall due faster than they can be run."""
    scheduler = _with_task(location, **task_options)
    await scheduler.add_many(_specs(every(jobs / 200_000), jobs))
    async with scheduler:
        return await _rate(seconds)


@measured
async def peer_recurring(engine, jobs, seconds=1.5):
    peer = _peer(engine)
    # Only a little faster than it can run them: it walks through every occurrence that it missed.
    for n in range(jobs):
        peer.add_job(count, "interval", seconds=jobs / 8_000, kwargs={"customer": n})
    peer.resume()
    await _until(runs + 1)
    # It runs jobs in whole passes over the store, so the time is taken from one pass to another.
    before, began = runs, time.perf_counter()
    while time.perf_counter() - began < seconds:
        await _until(runs + 1)
    rate = (runs - before) / (time.perf_counter() - began)
    peer.shutdown()
    return rate


@measured
async def backlog(location, jobs, **task_options):
    """Runs a second, of one-off jobs that are all due, with start and shutdown."""
    scheduler = _with_task(location, **task_options)
    past = datetime.now(UTC) - timedelta(seconds=1)
    times = (tickwork.at(past + timedelta(microseconds=n)) for n in range(jobs))
    await scheduler.add_many(
        JobSpec(count, when, kwargs={"customer": n}) for n, when in enumerate(times)
    )
    total, began = runs + jobs, time.perf_counter()
    async with scheduler:
        await _until(total)
    return jobs / (time.perf_counter() - began)


@measured
async def peer_backlog(engine, jobs):
    peer = _peer(engine)
    for n in range(jobs):
        peer.add_job(count, kwargs={"customer": n})
    total, began = runs + jobs, time.perf_counter()
    peer.resume()
    await _until(total)
    peer.shutdown()
    return jobs / (time.perf_counter() - began)


def _times(jobs):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    return [tomorrow + timedelta(seconds=n * 7919 % jobs) for n in range(jobs)]


@measured
async def adding(location, jobs, *, together):
    """Jobs added a second, each for a time of its own."""
    times = _times(jobs)
    async with _with_task(location) as scheduler:
        began = time.perf_counter()
        if together:
            await scheduler.add_many(
                JobSpec(count, tickwork.at(when), kwargs={"customer": n})
                for n, when in enumerate(times)
            )
        else:
            for n, when in enumerate(times):
                await scheduler.add(count, tickwork.at(when), kwargs={"customer": n})
        return jobs / (time.perf_counter() - began)


@measured
async def peer_adding(engine, jobs):
    times, peer = _times(jobs), _peer(engine)
    began = time.perf_counter()
    for n, when in enumerate(times):
        peer.add_job(count, "date", run_date=when, kwargs={"customer": n})
    rate = jobs / (time.perf_counter() - began)
    peer.shutdown()
    return rate


@measured
async def restart(location, jobs):
    """Seconds to declare jobs and start. Call it twice on one store, and take the second."""
    began = time.perf_counter()
    scheduler = Scheduler(location)
    for n in range(jobs):
        scheduler.declare(count, every(3600 + n % 100), name=f"job {n}")
    async with scheduler:
        return time.perf_counter() - began


@measured
async def peer_restart(engine, jobs):
    began = time.perf_counter()
    peer = _peer(engine)
    for n in range(jobs):
        peer.add_job(
            count, "interval", seconds=3600 + n % 100, id=f"job {n}", replace_existing=True
        )
    seconds = time.perf_counter() - began
    peer.shutdown()
    return seconds


@measured
async def fill(location, jobs, task="count", schedule=None, **more):
    """Add jobs to any store. By default they are for tomorrow."""
    async with tickwork.connect(location) as client:
        for done in range(0, jobs, 50_000):
            batch = min(50_000, jobs - done)
            await client.add_many(_specs(schedule or after("1d"), batch, task, **more))


def first_run(location):
    """Seconds from start to the first run, and peak megabytes, of a new process on any store."""
    command = [sys.executable, "-m", "benchmarks.stores", location]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@measured
async def _first_run(location):
    started = asyncio.Event()

    async def first():
        started.set()

    began = time.perf_counter()
    scheduler = _with_task(location)
    scheduler.declare(first, every("1h"), run_on_start=True)
    async with scheduler:
        await started.wait()
        seconds = time.perf_counter() - began
    with open("/proc/self/status") as status:  # getrusage would count the parent's peak
        peak = next(line for line in status if line.startswith("VmHWM"))
    return seconds, int(peak.split()[1]) / 1024


@measured
async def listing(location):
    """Seconds for the first page of jobs: all, and by each state and a tag. On any store."""
    filters = [{}, {"tag": "rare"}, *({"state": state} for state in tickwork.State)]
    async with _with_task(location) as scheduler:
        began = time.perf_counter()
        for chosen in filters:
            await scheduler.jobs(limit=100, **chosen)
        return time.perf_counter() - began


@measured
async def lone_run(location, times=100):
    """Median seconds from `add` to the start of the run, beside a task that is full. Any store."""
    scheduler, started, release = _with_task(location), asyncio.Event(), asyncio.Event()

    @scheduler.task
    async def lone():
        started.set()

    @scheduler.task(name="full", max_running=1)
    async def full(customer):
        await release.wait()

    waits = []
    async with scheduler:
        for _ in range(times):
            started.clear()
            began = time.perf_counter()
            await scheduler.add(lone, after(0))
            await started.wait()
            waits.append(time.perf_counter() - began)
            await asyncio.sleep(0.002)
        release.set()
    return median(waits)


@measured
async def pickup(location, times=8):
    """The longest wait, in seconds, until a job that a client adds starts in a scheduler."""
    waits = []
    async with _with_task(location), tickwork.connect(location) as client:
        for _ in range(times):
            total, began = runs + 1, time.perf_counter()
            await client.add("count", after(0))
            await _until(total)
            waits.append(time.perf_counter() - began)
    return max(waits)


@measured
async def idle(location, seconds=4):
    """Percent of a core that a scheduler takes while nothing is due. On any store."""
    async with _with_task(location):
        await asyncio.sleep(0.5)
        before = time.process_time()
        await asyncio.sleep(seconds)
        return (time.process_time() - before) / seconds * 100


if __name__ == "__main__":
    print(json.dumps(_first_run(sys.argv[1])))
