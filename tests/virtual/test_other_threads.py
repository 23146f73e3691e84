"""Time stands for threads that belong to a library or to a job."""

import asyncio
import queue
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import aiosqlite
import anyio.to_thread
import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

from tickwork import Scheduler, every
from tickwork.testing import _parked, virtual_time

SLOW_QUERY = (
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000) "
    "select count(*) from n"
)


async def assert_daily_runs_take_no_time(work, store=None, days=30):
    """A parked thread that was taken for busy would cost an hour."""
    scheduler = Scheduler(store)
    scheduler.job(every("1d"), name="daily", timeout="10m")(work)
    async with virtual_time(patience="1h") as clock, scheduler:
        await clock.advance(f"{days}d")
        runs = await scheduler["daily"].history(days)
    assert Counter((run.outcome, run.finished_at == run.scheduled_for) for run in runs) == {
        ("ok", True): days
    }


async def test_aiosqlite_with_a_connection_for_each_run():
    async def work():
        async with aiosqlite.connect(":memory:") as db:
            await db.execute_fetchall(SLOW_QUERY)

    await assert_daily_runs_take_no_time(work)


async def test_aiosqlite_with_a_connection_from_before_virtual_time():
    async with aiosqlite.connect(":memory:") as db:

        async def work():
            await db.execute_fetchall("select 1")

        await assert_daily_runs_take_no_time(work, days=100)


@pytest.mark.parametrize("on_disk", [False, True])
async def test_sqlalchemy_over_aiosqlite(tmp_path, on_disk):
    engine = create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/shop.db")

    async def work():
        async with AsyncSession(engine) as session, session.begin():
            await session.execute(text("select 1"))

    try:
        await assert_daily_runs_take_no_time(work, tmp_path / "jobs.db" if on_disk else None)
    finally:
        await engine.dispose()


async def test_anyios_workers():
    async def work():
        await asyncio.gather(*(anyio.to_thread.run_sync(time.sleep, s) for s in (0, 0.002, 0)))

    await assert_daily_runs_take_no_time(work)


async def test_a_pool_of_the_applications_own():
    with ThreadPoolExecutor(2) as pool:

        async def work():
            await asyncio.wrap_future(pool.submit(time.sleep, 0.002))

        await assert_daily_runs_take_no_time(work)


@pytest.mark.parametrize("kind", ["sleep", "timer", "grandchild"])
async def test_a_thread_that_a_job_starts(kind):
    async def work():
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def answer():
            time.sleep(0.002)
            loop.call_soon_threadsafe(done.set)

        {
            "sleep": threading.Thread(target=answer),
            "timer": threading.Timer(0.002, answer),
            "grandchild": threading.Thread(target=threading.Thread(target=answer).start),
        }[kind].start()
        await done.wait()

    await assert_daily_runs_take_no_time(work, days=10)


@pytest.mark.parametrize("habit", ["sleeps", "spins", "naps", "beats"])
async def test_a_thread_that_never_parks_costs_its_patience_once(habit):
    """At every step, it would cost the test more than a quarter of an hour."""
    loop, stop, ticks = asyncio.get_running_loop(), threading.Event(), []
    step = {
        "sleeps": lambda: time.sleep(0.01),
        "spins": lambda: None,
        "naps": lambda: stop.wait(0.01),
        "beats": lambda: (time.sleep(0.01), loop.call_soon_threadsafe(int)),
    }[habit]

    def live():
        while not stop.is_set():
            step()

    thread = threading.Thread(target=live)
    async with virtual_time(patience="100ms") as clock:
        thread.start()
        for second in range(10_000):
            loop.call_later(second, ticks.append, second)
        began = time.monotonic()
        try:
            await clock.advance("3h")
        finally:
            stop.set()
            thread.join()
    assert time.monotonic() - began >= 0.1
    assert len(ticks) == 10_000


async def test_each_answer_renews_the_patience():
    async def many(db):
        for _ in range(12):
            await db.execute_fetchall("select nap()")

    async with virtual_time() as clock, aiosqlite.connect(":memory:") as db:
        await db.create_function("nap", 0, lambda: time.sleep(0.1))
        task = asyncio.create_task(many(db))
        await clock.advance(1)
        assert task.done()


@pytest.mark.parametrize("kind", [queue.Queue, queue.SimpleQueue])
async def test_a_parked_thread_is_not_waited_for_where_the_system_does_not_tell(kind, monkeypatch):
    def no_such_file(*_):
        raise FileNotFoundError

    monkeypatch.setattr(_parked, "_ask_kernel", no_such_file)
    work = kind()
    thread = threading.Thread(target=lambda: work.get())
    async with virtual_time(patience="1h") as clock:
        thread.start()
        try:
            await clock.advance("1h")
            assert thread.is_alive()
        finally:
            work.put(None)


async def test_threads_start_as_ever_afterwards():
    start = threading.Thread.start
    async with virtual_time():
        pass
    assert threading.Thread.start is start


def test_a_plain_with_is_told_the_right_form():
    with pytest.raises(TypeError, match="write `async with virtual_time"), virtual_time():
        pass
