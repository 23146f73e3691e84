"""The applications that workers run. Each is a function that puts jobs on a scheduler."""

import asyncio
import random
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from tickwork import DuplicateJob, Retry, Run, StoreUnavailable, after, every

#: The storm's recurring jobs, with their periods in milliseconds.
PERIODS = {"instant": 50, "feeder": 100, "thread": 200, "short": 200, "long": 500, "flaky": 300}


def millis(instant):
    return (instant - datetime.fromtimestamp(0, UTC)) // timedelta(milliseconds=1)


@contextmanager
def logged(log, run, **more):
    facts = {"job": run.name, "due": millis(run.scheduled_for), "attempt": run.attempt, **more}
    log.write("start", key=run.key, checkpoint=run.last_checkpoint, **facts)
    try:
        yield
    except BaseException as problem:
        log.write("end", outcome="error" if type(problem) is Flake else "cancelled", **facts)
        raise
    log.write("end", outcome="ok", **facts)


class Flake(Exception):
    """A failure on purpose."""


def tasks(scheduler, log):
    @scheduler.task(name="nap")
    async def nap(run: Run, seconds: float = 0):
        with logged(log, run):
            await asyncio.sleep(seconds)

    @scheduler.task(name="gated")
    async def gated(run: Run):
        """It runs until the test makes the file `gate`."""
        with logged(log, run):
            run.checkpoint(run.attempt)
            while not log.path.with_name("gate").exists():
                await asyncio.sleep(0.01)


def storm(scheduler, log, start):
    """Jobs of every kind, in step from `start`. Every occurrence is owed a run."""
    tasks(scheduler, log)

    async def instant(run: Run):
        with logged(log, run):
            pass

    async def short(run: Run):
        with logged(log, run):
            await asyncio.sleep(random.uniform(0, 0.1))

    async def long(run: Run):
        with logged(log, run):
            await asyncio.sleep(random.uniform(0.1, 0.3))

    def thread(run: Run):
        with logged(log, run):
            time.sleep(random.uniform(0, 0.1))

    async def flaky(run: Run):
        with logged(log, run):
            if run.attempt == 1:
                raise Flake

    async def feeder(run: Run):
        with logged(log, run):
            name, kwargs = f"fed {millis(run.scheduled_for)}", {"seconds": random.uniform(0, 0.4)}
            while True:
                with suppress(StoreUnavailable):
                    with suppress(DuplicateJob):  # an earlier attempt got this far
                        await scheduler.add("nap", after("10ms"), name=name, kwargs=kwargs)
                    break
                await asyncio.sleep(0.1)
            log.write("added", job=name)

    for job in (instant, short, long, thread, flaky, feeder):
        name, first = job.__name__, datetime.fromtimestamp(start, UTC)
        options = {"retry": Retry(2, first="10ms")} if job is flaky else {}
        schedule = every(f"{PERIODS[name]}ms", start=first)
        scheduler.declare(job, schedule, name=name, missed="all", **options)


def release(scheduler, log, version, jobs, with_tasks=False):
    """One version of an application: `jobs` maps names to periods."""

    async def job(run: Run):
        with logged(log, run, version=version):
            pass

    for name, period in jobs.items():
        scheduler.declare(job, every(period), name=name)
    if with_tasks:
        tasks(scheduler, log)
