"""Jobs that hang: `stall_timeout`, checkpoints, unresponsive runs and a blocked loop."""

import asyncio
import threading
import time
from contextlib import suppress

import pytest
import uvloop

from tests.running.helpers import forever, outcomes, run_once
from tests.waiting import until
from tickwork import (
    DeadManSwitch,
    Run,
    Scheduler,
    Stalled,
    after,
    connect,
    continuously,
    every,
    now,
)


async def test_a_hung_run_is_recorded_as_stalled_and_the_schedule_goes_on(clock, caplog):
    failures, calls = [], []
    scheduler = Scheduler(on_error=failures.append)

    @scheduler.job(every("1m"), stall_timeout="20s", name="sync")
    async def sync(run: Run):
        calls.append(now())
        run.notify("connected")
        if len(calls) == 2:
            await forever()

    async with scheduler:
        await clock.advance("3m1s")
        assert await outcomes(scheduler["sync"]) == ["ok", "stalled", "ok"]
        stalled = (await scheduler["sync"].history())[1]
    assert stalled.error.startswith("Stalled: no progress for 20s after 'connected', at ")
    assert "await forever()" in stalled.error and "await forever()" in caplog.text
    (failure,) = failures
    assert isinstance(failure.exception, Stalled)
    assert [tuple(each) for each in failure.exception.notifications] == [(calls[1], "connected")]


async def test_renewing_a_claim_is_not_progress(location):
    record = await run_once(forever, Scheduler(location), stall_timeout="200ms")
    assert record.outcome == "stalled"


async def test_a_long_run_that_reports_or_suspends_is_left_alone(clock):
    async def long(run: Run, switch: DeadManSwitch):
        for reporter in [run, switch] * 60:
            await asyncio.sleep(59)
            reporter.notify()
        with run.suspended():
            await asyncio.sleep(3600)

    assert (await run_once(long, stall_timeout="60s")).outcome == "ok"


@pytest.mark.virtual_time(patience="200ms")
@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("stored", [False, True])
async def test_a_crawl_that_freezes_at_page_412_resumes_there(clock, tmp_path, plain, stored):
    scheduler, fetched = Scheduler(tmp_path / "jobs.db" if stored else None), []

    def pages(run):
        for page in range(run.last_checkpoint or 1, 501):
            run.checkpoint(page)
            if (page, run.attempt) == (412, 1):
                yield
            fetched.append((run.attempt, page))

    async def crawl(run: Run):
        for _ in pages(run):
            await forever()

    def crawl_in_a_thread(run: Run):
        for _ in pages(run):
            while not run.cancelled:
                time.sleep(0.001)
            run.notify("raises")

    function = crawl_in_a_thread if plain else crawl
    job = scheduler.declare(function, after("1s"), stall_timeout="60s", retry=3, cancel_grace="1h")
    async with scheduler:
        while len(await outcomes(job)) < 2:
            await clock.advance("30s")
        assert await outcomes(job) == ["stalled", "ok"]
    assert fetched == [(1 if page < 412 else 2, page) for page in range(1, 501)]


async def test_a_checkpoint_lasts_for_its_occurrence_only(clock):
    scheduler, seen = Scheduler(), []

    @scheduler.job(every("1h"), retry=3)
    async def job(run: Run):
        seen.append(run.last_checkpoint)
        if run.attempt == 1:
            state = {"done": [1]}
            run.checkpoint(state)
            state["done"].append("too late")
            assert run.last_checkpoint is None
        if run.attempt < 3:
            raise OSError

    async with scheduler:
        await clock.advance("2h30m")
    assert seen == [None, {"done": [1]}, {"done": [1]}] * 2


async def test_a_bad_checkpoint_is_refused_and_the_last_good_one_stays(clock):
    scheduler, seen = Scheduler(), []

    @scheduler.job(after(0), retry=2)
    async def job(run: Run):
        seen.append(run.last_checkpoint)
        run.checkpoint("good")
        with pytest.raises(TypeError, match="a checkpoint must be JSON"):
            run.checkpoint(now())
        run.checkpoint(float("nan"))

    async with scheduler:
        await clock.advance("1m")
    assert seen == [None, "good"]


async def test_progress_is_stored_within_a_second(clock, tmp_path):
    scheduler = Scheduler(tmp_path / "jobs.db", shutdown_grace=0)

    @scheduler.job(after(0), name="job")
    async def job(run: Run):
        run.notify("listing")
        run.checkpoint(7)
        await forever()

    async with scheduler, connect(tmp_path / "jobs.db") as client:
        await clock.advance("1s")
        status = await client["job"].status()
    assert [text for _, text in status.notifications] == ["listing", "checkpoint 7"]


async def test_a_continuous_job_backs_off_after_stalls(clock):
    scheduler, began, starts = Scheduler(), now(), []

    @scheduler.job(continuously(), stall_timeout="10s")
    async def listen():
        starts.append(round((now() - began).total_seconds()))
        await forever()

    async with scheduler:
        await clock.advance("40s")
    assert starts == [0, 11, 23, 37]


async def test_a_run_that_ignores_cancellation_is_unresponsive_and_not_doubled(clock, caplog):
    scheduler, starts, release = Scheduler(), [], asyncio.Event()

    async def stubborn():
        starts.append(now())
        while not release.is_set():
            with suppress(asyncio.CancelledError):
                await release.wait()

    job = scheduler.declare(stubborn, every("1m"), stall_timeout="20s", name="job")
    async with scheduler:
        await clock.advance("1m29s")
        assert (await job.status()).state == "running"
        await clock.advance("2s")
        assert (await job.status()).state == "unresponsive"
        assert "job 'job' is unresponsive" in caplog.text and "release.wait()" in caplog.text
        assert not (await scheduler.health()).ok
        await clock.advance("1000d")
        assert len(starts) == 1
        release.set()
        await clock.advance(0)
        assert (await outcomes(job))[0] == "stalled"
        assert len(starts) == 2
    assert caplog.text.count("is unresponsive") == 1


async def test_clean_up_that_hangs_too_gets_its_grace_and_is_then_cancelled_again(clock):
    scheduler = Scheduler()

    async def doubly_stuck():
        try:
            await forever()
        finally:
            await forever()

    job = scheduler.declare(doubly_stuck, after(0), stall_timeout="3s")
    async with scheduler:
        await clock.advance("15s")
        assert (await job.status()).state == "unresponsive"
        await clock.advance("2s")
        assert await outcomes(job) == ["stalled"]


async def test_a_stuck_thread_is_unresponsive_until_its_next_notify_raises(caplog):
    scheduler, release, steps = Scheduler(), threading.Event(), []

    def stuck(run: Run):
        release.wait()  # the stuck line
        with suppress(Exception):
            run.checkpoint("kept")
        steps.append("went on")

    def resumed(run: Run):
        return steps.append(run.last_checkpoint) if run.attempt > 1 else stuck(run)

    async def unresponsive():
        return (await job.status()).state == "unresponsive"

    job = scheduler.declare(resumed, after(0), stall_timeout=0.5, cancel_grace=0.05, retry=2)
    async with scheduler:
        await until(unresponsive)
        assert "# the stuck line" in caplog.text
        release.set()
        await until(lambda: steps)
        assert "# the stuck line" in (await job.history())[-1].error
    assert steps == ["kept"]


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_job_that_blocks_the_loop_is_named_while_it_blocks(caplog, run):
    def block_until_reported():
        deadline = time.monotonic() + 30
        while "blocked the event loop" not in caplog.text:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        time.sleep(0.3)

    async def subtask():
        block_until_reported()

    async def job():
        await asyncio.gather(subtask())

    assert run(run_once(job)).outcome == "ok"
    (report,) = [each for each in caplog.records if each.name == "tickwork"]
    assert report.job == "job" and "job 'job' has blocked" in report.message
    assert "in block_until_reported" in report.message and "run_forever" not in report.message


async def test_blocking_the_loop_for_longer_than_a_lease_starts_no_second_copy(
    shared_location, caplog
):
    starts = []

    async def blocker():
        starts.append(now())
        time.sleep(4)

    schedulers = [Scheduler(shared_location, lease="3s") for _ in range(2)]
    for scheduler in schedulers:
        scheduler.declare(blocker, after("200ms"), name="blocker")
    with schedulers[0].background(), schedulers[1].background() as jobs:
        history = await until(jobs["blocker"].history)
    assert ([record.outcome for record in history], len(starts)) == (["ok"], 1)
    assert caplog.text.count("job 'blocker' has blocked the event loop") == 1


async def test_a_busy_but_fair_job_and_the_application_are_not_blamed(caplog):
    async def fair():
        for _ in range(75):
            time.sleep(0.02)
            await asyncio.sleep(0)

    scheduler = Scheduler()
    job = scheduler.declare(fair, every("1d"))
    async with scheduler:
        await job.run_now()
        time.sleep(1.4)
    assert "blocked the event loop" not in caplog.text
