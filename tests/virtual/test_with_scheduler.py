"""Virtual time under the production scheduler."""

import asyncio
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from tickwork import Scheduler, after, continuously, cron, every, now
from tickwork.testing import VirtualTimeError, virtual_time

START = datetime(2027, 3, 13, tzinfo=UTC)
pytestmark = pytest.mark.virtual_time(start=START, patience="60s")


@pytest.fixture(params=["memory", "sqlite"])
def scheduler(request, tmp_path):
    return Scheduler(tmp_path / "jobs.db" if request.param == "sqlite" else None)


def elapsed():
    return (now() - START).total_seconds()


async def test_an_advance_includes_its_end(clock, scheduler):
    seen = []
    scheduler.declare(lambda: seen.append(elapsed()), every("5s"), name="ping")
    async with scheduler:
        await clock.advance("14999999us")
        assert seen == [5, 10]
        await clock.advance("1us")
        assert seen == [5, 10, 15]


async def test_years_can_be_advanced(clock, scheduler):
    seen = []

    @scheduler.job(cron("0 0 1 1 *"))
    async def new_year():
        await asyncio.sleep(0.1)
        seen.append(now())

    async with scheduler:
        await clock.advance_to("2078-01-01T00:00Z")
        await clock.advance(0.1)
    assert seen == [datetime(year, 1, 1, 0, 0, 0, 100_000, UTC) for year in range(2028, 2079)]


async def test_thread_jobs_and_handlers_see_virtual_time_stand(clock, scheduler):
    seen = []

    def slowly_note(*_):
        time.sleep(0.01)
        seen.append(elapsed())

    @scheduler.job(every("1h"), on_error=lambda failure: slowly_note())
    def failing():
        slowly_note()
        raise OSError

    async with scheduler:
        await clock.advance("2h")
        assert seen == [3600, 3600, 7200, 7200]


async def test_the_order_is_the_same_on_every_run(scheduler):
    async def trace():
        seen, copy = [], scheduler.copy()

        def job(number):
            async def work():
                await asyncio.sleep(number % 3)
                seen.append((elapsed(), number))

            return work

        for number in range(30):
            copy.declare(job(number), every(3 + number % 4), name=f"job-{number}")
        async with virtual_time(START) as clock, copy:
            await clock.advance("2m")
            return list(seen)

    first = await trace()
    assert len(first) > 500
    assert first == await trace() == sorted(first, key=lambda entry: entry[0])


async def test_a_jump_is_noticed_by_the_next_advance(clock, scheduler):
    seen = []
    scheduler.declare(lambda: seen.append(elapsed()), cron("0 9 * * *"), name="morning")
    async with scheduler:
        clock.jump("10h")
        await clock.advance(0)
        assert seen == [36000]
        clock.jump("-2h")
        await clock.advance("3h")
        assert seen == [36000]


async def test_time_moves_for_run_now_and_shutdown(clock, scheduler):
    @scheduler.job(every("1d"))
    async def slow():
        await asyncio.sleep(600)

    async with scheduler:
        await scheduler[slow.__qualname__].run_now()
        assert elapsed() == 600
        await clock.advance_to(START + timedelta(days=1))
    assert elapsed() == 86400 + 15


@pytest.mark.virtual_time(start=START, patience="50ms")
async def test_a_hung_thread_job_holds_up_no_other(clock):
    scheduler, over, ticks = Scheduler(), threading.Event(), []
    scheduler.declare(lambda: over.wait(), after(1), name="hung")

    @scheduler.job(every(1))
    async def tick():
        ticks.append(1)

    async with scheduler:
        await clock.advance("3h")
        over.set()
    assert len(ticks) == 3 * 3600


@pytest.mark.virtual_time(hang_after="100ms")
async def test_a_continuous_job_that_never_waits_is_named(clock, scheduler):
    @scheduler.job(continuously(), name="drain")
    async def drain():
        pass

    with pytest.raises(VirtualTimeError, match="time cannot move") as caught:
        async with scheduler:
            await clock.advance(1)
    assert "drain" in str(caught.value).partition("Tasks:")[0]


@pytest.mark.virtual_time(hang_after="200ms")
@pytest.mark.parametrize("company", [False, True])
async def test_a_run_now_that_never_ends_is_explained(clock, company):
    scheduler = Scheduler()

    @scheduler.job(every("36500d"), name="stuck")
    async def stuck():
        await asyncio.Event().wait()

    if company:
        scheduler.declare(lambda: None, every(1), name="tick")
    async with scheduler:
        with pytest.raises(VirtualTimeError, match=r"waiting for .*stuck") as caught:
            await scheduler["stuck"].run_now()
    assert "await asyncio.Event().wait()" in str(caught.value)


async def test_a_scheduler_that_was_started_first_is_refused():
    scheduler = Scheduler()
    async with scheduler:
        with pytest.raises(VirtualTimeError, match="start virtual time first"):
            await virtual_time().__aenter__()
    async with virtual_time(), scheduler:
        pass
