"""Each kind of job, and each way in, beside APScheduler doing the nearest thing."""

import asyncio
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context

from benchmarks import memory
from benchmarks.harness import Result, named, take_turns
from benchmarks.memory import Tally, cpu_for_a_run, on_apscheduler, on_tickwork
from tickwork import Run, Scheduler, after, connect, cron, every


class Session:
    pass


async def open_session():
    yield Session()


def in_a_thread():
    Tally.runs += 1


async def with_session(session: Session):
    Tally.runs += 1


async def with_progress(run: Run):
    run.notify()
    Tally.runs += 1


async def with_own_timeout():
    async with asyncio.timeout(60):
        Tally.runs += 1


async def hear(event):
    pass


def listen(peer):
    from apscheduler.events import EVENT_JOB_EXECUTED, EVENT_JOB_SUBMITTED

    peer.add_listener(lambda event: None, EVENT_JOB_SUBMITTED | EVENT_JOB_EXECUTED)


def kinds():
    """For each: our options, the peer's, and the target, where both do the same work."""
    from apscheduler.triggers.cron import CronTrigger

    zone = "America/New_York"
    yield "interval", {}, {}, 2
    yield (
        "cron",
        {"schedule": cron("* * * * * *", tz=zone)},
        {"trigger": CronTrigger(second="*", timezone=zone)},
        2,
    )
    yield "in a thread", {"function": in_a_thread}, {"function": in_a_thread}, 2
    yield "with a timeout", {"timeout": "60s"}, {"function": with_own_timeout}, 2
    yield "with on_state", {"on_state": hear}, {"prepare": listen}, None
    yield (
        "with a switch",
        {"function": with_progress, "stall_timeout": "60s"},
        {"function": with_own_timeout},
        None,
    )
    provide = lambda scheduler: scheduler.provide(Session, open_session)  # noqa: E731
    yield "with a dependency", {"function": with_session, "prepare": provide}, {}, None


def blocking_calls(make, count=2000):
    """Microseconds to add a job, pause it and read it back, from a thread with no loop."""
    with make() as (add, pause, read):
        began = time.perf_counter()
        for number in range(count):
            add(f"job{number}")
            pause(f"job{number}")
            read(f"job{number}")
        return (time.perf_counter() - began) / count * 1e6


def nothing():
    pass


@contextmanager
def ours_blocking(how):
    with tempfile.TemporaryDirectory() as folder:
        manager = Scheduler(None if how == "memory" else f"{folder}/jobs.db")
        manager.task(nothing)
        with (connect(f"{folder}/jobs.db") if how == "client" else manager).background() as jobs:
            yield (
                lambda name: jobs.add("nothing", every("1h"), name=name),
                lambda name: jobs[name].pause(),
                lambda name: jobs[name].status(),
            )


@contextmanager
def theirs_blocking(how):
    from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore

    peer = memory.apscheduler("background")
    with tempfile.TemporaryDirectory() as folder:
        if how != "memory":
            store = SQLAlchemyJobStore(f"sqlite:///{folder}/jobs.db")
            with store.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            peer.add_jobstore(store)
        peer.start(paused=how == "client")
        yield (
            lambda name: peer.add_job(nothing, "interval", hours=1, id=name),
            peer.pause_job,
            peer.get_job,
        )
        peer.shutdown()


def process_run(count=5):
    async def measure():
        async with Scheduler() as scheduler:
            job = scheduler.declare(nothing, after("1h"), executor="process")
            await job.run_now()
            began = time.perf_counter()
            for _ in range(count):
                assert (await job.run_now()).outcome == "ok"
            return (time.perf_counter() - began) / count * 1000

    return asyncio.run(measure())


def fresh_process(count=5):
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(nothing).result()
        began = time.perf_counter()
        for _ in range(count):
            pool.submit(nothing).result()
        return (time.perf_counter() - began) / count * 1000


def results():
    aps = named("apscheduler")
    for count in (100, 5000):
        for kind, our_options, their_options, target in kinds():
            if count == 100 and kind not in ("interval", "cron", "in a thread"):
                continue
            run = partial(cpu_for_a_run, count=count, spread=1, seconds=1)
            ours, theirs = take_turns(
                partial(run, on_tickwork, **our_options),
                partial(run, on_apscheduler, **their_options),
                rounds=3,
            )
            yield Result(f"CPU for a run, {count:,} jobs: {kind}", aps, theirs, ours, "µs", target)

    for how, words in (
        ("memory", "background(), in memory"),
        ("sqlite", "background(), on SQLite"),
        ("client", "connect(), on SQLite"),
    ):
        sides = (partial(side, how) for side in (ours_blocking, theirs_blocking))
        ours, theirs = take_turns(*(partial(blocking_calls, side) for side in sides), rounds=3)
        yield Result(f"add, pause and read a job: {words}", aps, theirs, ours, "µs", 2)

    ours, theirs = take_turns(process_run, fresh_process, rounds=3)
    yield Result("a run in a process of its own", "ProcessPoolExecutor", theirs, ours, "ms")
