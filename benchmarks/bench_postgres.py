"""The PostgreSQL store, on a throw-away server with PostgreSQL's default, durable settings."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from statistics import quantiles

import asyncpg
import sqlalchemy
from pgqueuer import AsyncpgDriver, Queries, QueueManager
from pgqueuer.types import QueueExecutionMode

import tickwork
from benchmarks import stores
from benchmarks.harness import Result, named, take_turns
from tests.postgres.cluster import Bouncer, Cluster, sql
from tests.postgres.tools import new_database
from tickwork import Scheduler, after, every

ROUNDS = 3


def results():
    with Cluster(settings={}) as cluster:
        yield from _running(cluster)
        yield from _adding(cluster)
        yield from _latency(cluster)
        yield from _nodes(cluster)
        yield from _growth(cluster)


def _rate(work, peer, theirs, ours, unit="runs/s", target=None):
    return Result(f"PostgreSQL: {work}", peer, theirs, ours, unit, target, higher_is_better=True)


def _running(cluster):
    def peer(measure, jobs):
        engine = sqlalchemy.create_engine(new_database(cluster).replace("://", "+psycopg://"))
        try:
            return measure(engine, jobs)
        finally:
            engine.dispose()

    # The peers have no limit on runs at once. A task's default, 20, is also the size of a batch.
    def compared(work, measure, jobs, peers):
        *theirs, free, limited = take_turns(
            *(each for each, _ in peers.values()),
            lambda: measure(new_database(cluster), jobs),
            lambda: measure(new_database(cluster), jobs, max_running=20),
            rounds=ROUNDS,
        )
        for figure, (name, (_, target)) in zip(theirs, peers.items(), strict=True):
            yield _rate(work, named(name), figure, free, target=target)
            yield _rate(f"{work}, max_running=20", named(name), figure, limited, target=target)

    for jobs in (100, 2000):
        peers = {"apscheduler": (partial(peer, stores.peer_recurring, jobs), 10)}
        yield from compared(f"{jobs:,} recurring jobs", stores.recurring, jobs, peers)
    peers = {
        "apscheduler": (partial(peer, stores.peer_backlog, 1000), 10),
        "pgqueuer": (lambda: _queue_backlog(new_database(cluster), 10_000), None),
    }
    yield from compared("a backlog of one-off jobs", stores.backlog, 10_000, peers)


def _adding(cluster):
    for jobs in (1000, 20_000):
        theirs, ours = take_turns(
            lambda jobs=jobs: _queue_adding(new_database(cluster), jobs),
            lambda jobs=jobs: stores.adding(new_database(cluster), jobs, together=True),
            rounds=ROUNDS,
        )
        yield _rate(f"add_many of {jobs:,}", named("pgqueuer"), theirs, ours, "jobs/s", 2)


async def _fill_queue(url, jobs, delays=None):
    connection = await asyncpg.connect(url)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    began = time.perf_counter()
    payloads = [json.dumps({"customer": n}).encode() for n in range(jobs)]
    await queries.enqueue(["count"] * jobs, payloads, [0] * jobs, execute_after=delays)
    return connection, queries, jobs / (time.perf_counter() - began)


@stores.measured
async def _queue_adding(url, jobs):
    delays = [timedelta(days=1, seconds=n * 7919 % jobs) for n in range(jobs)]
    connection, _, rate = await _fill_queue(url, jobs, delays)
    await connection.close()
    return rate


@stores.measured
async def _queue_backlog(url, jobs):
    connection, queries, _ = await _fill_queue(url, jobs)
    manager, times = QueueManager(queries), []

    @manager.entrypoint("count")
    async def count(job):
        times.append(time.perf_counter())

    began = time.perf_counter()
    await manager.run(batch_size=300, mode=QueueExecutionMode.drain)
    await connection.close()
    return len(times) / (times[-1] - began)


def _spawn(stack, *arguments):
    command = [sys.executable, "-m", "benchmarks.bench_postgres", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return stack.enter_context(subprocess.Popen(command, text=True, **pipes))


def _latency(cluster):
    with Bouncer(cluster) as bouncer:
        for how, url in (("", new_database(cluster)), (", through PgBouncer", bouncer.url)):
            with ExitStack() as stack:
                (node := _spawn(stack, url)).stdout.readline()
                _add_stamped(url)
                waits = _ask(node)["waits"]
            work = f"PostgreSQL: from add to the start in another process{how}, p99"
            yield Result(work, "", None, quantiles(waits, n=100)[98] * 1000, "ms")


@stores.measured
async def _add_stamped(url):
    async with tickwork.connect(url) as client:
        for _ in range(300):
            await client.add("stamped", after(0), kwargs={"added": time.time()})
            await asyncio.sleep(0.01)
    await asyncio.sleep(0.5)


def _nodes(cluster):
    for count in (1, 2, 4):
        stores.fill(url := new_database(cluster), 10_000, schedule=every("50ms"))
        with ExitStack() as stack:
            nodes = [_spawn(stack, url) for _ in range(count)]
            for node in nodes:
                node.stdout.readline()
            time.sleep(0.5)
            before, began = _runs(nodes), time.perf_counter()
            time.sleep(3)
            rate = (_runs(nodes) - before) / (time.perf_counter() - began)
        yield _rate(f"10,000 recurring jobs, {count} node{'s' * (count > 1)}", "", None, rate)


def _runs(nodes):
    return sum(_ask(node)["runs"] for node in nodes)


def _ask(node):
    print(file=node.stdin, flush=True)
    return json.loads(node.stdout.readline())


def _growth(cluster):
    def holding(jobs):
        url = new_database(cluster)
        stores.fill(url, 10_000)
        # The rest are copies: adding them one by one would take most of this benchmark's time.
        sql(
            url,
            "INSERT INTO tickwork_jobs SELECT (jsonb_populate_record(job, jsonb_build_object("
            "'name', name || '-' || copy, 'due_at', due_at + copy))).* "
            f"FROM tickwork_jobs job, generate_series(2, {jobs // 10_000}) copy",
        )
        sql(url, "CHECKPOINT")
        return url

    small, large = holding(10_000), holding(1_000_000)
    few, many = take_turns(
        lambda: 1e6 / stores.backlog(small, 5000), lambda: 1e6 / stores.backlog(large, 5000)
    )
    work = "PostgreSQL: a claim and its run, among 1,000,000 jobs"
    yield Result(work, "our own, among 10,000", few, many, "µs", 1.5, at_most=True)


async def _node(url):
    """Reports for each line of its standard input, and runs until that ends."""
    scheduler, waits = Scheduler(url), []
    scheduler.task(name="count", max_running=1000)(stores.count)

    @scheduler.task(name="stamped")
    async def stamped(added):
        waits.append(time.time() - added)

    async with scheduler:
        print("ready", flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps({"runs": stores.runs, "waits": waits}), flush=True)


if __name__ == "__main__":
    asyncio.run(_node(sys.argv[1]))
