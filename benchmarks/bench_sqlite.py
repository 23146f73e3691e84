"""The SQLite store against APScheduler's, both in WAL mode with `synchronous=FULL`."""

import tempfile
from itertools import count

import sqlalchemy

from benchmarks import stores
from benchmarks.harness import Result, named, take_turns
from tickwork import after

PEER = named("apscheduler")


def results():
    with tempfile.TemporaryDirectory() as folder:
        numbers = count()

        def file():
            return f"{folder}/{next(numbers)}.db"

        yield from against_the_peer(file)
        yield from at_scale(file)


def engine_for(path):
    engine = sqlalchemy.create_engine(f"sqlite:///{path}")
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
    return engine


def against_the_peer(file):
    """Where the figure is a rate, the peer may get fewer jobs, which saves time and suits it."""

    def rate(work, theirs, ours, target):
        figures = take_turns(lambda: theirs(engine_for(file())), lambda: ours(file()), rounds=3)
        return Result(f"SQLite: {work}", PEER, *figures, "/s", target, higher_is_better=True)

    for jobs in (100, 2_000):
        yield rate(
            f"sustained runs, {jobs:,} recurring jobs",
            lambda engine, jobs=jobs: stores.peer_recurring(engine, jobs, 1),
            lambda path, jobs=jobs: stores.recurring(path, jobs, 1),
            10,
        )
    for limit, target in ((1000, 10), (20, None)):
        yield rate(
            f"sustained runs, a backlog of one-off jobs, max_running={limit}",
            lambda engine: stores.peer_backlog(engine, 2_000),
            lambda path, limit=limit: stores.backlog(path, 20_000, max_running=limit),
            target,
        )
    for work, jobs, target in (("10,000 with add_many", 10_000, 10), ("one by one", 2_000, 1)):
        yield rate(
            f"adding jobs, {work}",
            lambda engine: stores.peer_adding(engine, 2_000),
            lambda path, jobs=jobs: stores.adding(path, jobs, together=jobs == 10_000),
            target,
        )
    theirs, ours = file(), file()
    restarts = (
        lambda: stores.peer_restart(engine_for(theirs), 10_000),
        lambda: stores.restart(ours, 10_000),
    )
    take_turns(*restarts, rounds=1)
    work = "SQLite: restart that declares 10,000 unchanged jobs"
    yield Result(work, PEER, *take_turns(*restarts, rounds=1), "s", 10)


def at_scale(file):
    def compared(work, baseline, measure, small, large, unit, scale):
        figures = take_turns(lambda: measure(small) * scale, lambda: measure(large) * scale)
        return Result(f"SQLite: {work}", baseline, *figures, unit, 1.5, at_most=True)

    small, large = file(), file()
    for path, jobs in ((small, 10_000), (large, 1_000_000)):
        stores.fill(path, jobs)
        stores.fill(path, 100, tags=["rare"])
    for work, measure, unit, scale in (
        ("start to first run", lambda path: stores.first_run(path)[0], "ms", 1000),
        ("memory", lambda path: stores.first_run(path)[1], "MB", 1),
        ("listing by each state and a tag", stores.listing, "ms", 1000),
    ):
        yield compared(
            f"{work}, 1,000,000 jobs", "ours, 10,000", measure, small, large, unit, scale
        )
    idle = stores.idle(large)
    yield Result("SQLite: idle, 1,000,000 jobs", "the limit", 0.5, idle, "% CPU", 1, at_most=True)

    empty, crowded = file(), file()
    stores.fill(crowded, 100_000, "unknown", after(0))
    stores.fill(crowded, 100_000, "full", after(0))
    work = "add to start, beside 100,000 orphans and a backlog of 100,000"
    yield compared(work, "ours, empty", stores.lone_run, empty, crowded, "ms", 1000)
    work, wait = "SQLite: longest wait for a job that a client adds", stores.pickup(empty)
    yield Result(work, "the limit", 1, wait, "s", 1, at_most=True)
