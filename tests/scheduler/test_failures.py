"""Back-off, retry, timeouts and the handlers that hear of them."""

import asyncio
import gc
import sys
import weakref
from datetime import timedelta

import pytest

from tests.scheduler.probes import add, declare, moment, outcomes, seconds, state
from tickwork import Failure, Retry, Scheduler, after, every


async def test_the_back_off_table(scheduler, clock):
    heard = []

    async def on_error(failure: Failure):
        heard.append((seconds(), failure))

    declare(scheduler, every("5s", from_finish=True), fails=True, backoff="75s", on_error=on_error)
    async with scheduler:
        await clock.advance("160s")
    assert [at for at, _ in heard] == [5, 10, 20, 40, 80, 155]
    assert [each.current_period.total_seconds() for _, each in heard] == [5, 10, 20, 40, 75, 75]
    assert [each.count for _, each in heard] == [1, 2, 3, 4, 5, 6]
    last = heard[-1][1]
    assert (last.name, last.first_failure_at, str(last.exception)) == (
        "job",
        moment(5),
        "failure 6",
    )
    assert (last.period, last.max_period) == (timedelta(seconds=5), timedelta(seconds=75))


async def test_success_resets_back_off_and_returns_to_the_rhythm(scheduler, clock):
    job, probe = declare(scheduler, every("10s"), takes=1, fails=lambda n: n <= 3, backoff="1m")
    async with scheduler:
        await clock.advance("50s")
        status = await job.status()
        assert (status.state, status.fail_count, status.next_run) == ("failed", 3, moment(83))
        await clock.advance("55s")
        status = await job.status()
    assert probe.starts == [10, 21, 42, 83, 90, 100]
    assert (status.state, status.fail_count, status.last_success) == ("scheduled", 0, moment(100))


async def test_the_two_thousandth_failure_waits_for_the_cap(clock, caplog):
    caplog.set_level("CRITICAL", "tickwork")
    scheduler = Scheduler()
    job, probe = declare(scheduler, every("1s"), fails=True, backoff="1m")
    async with scheduler:
        await clock.advance("35h")
        assert (await job.status()).fail_count == len(probe.starts) > 2000
        assert len(await job.history(10_000)) <= 120
    assert probe.starts[-1] - probe.starts[-2] == 60


async def test_a_failure_is_logged_and_stops_nothing(scheduler, clock, caplog):
    job, failing = declare(scheduler, every("5s"), fails=True)
    _, other = declare(scheduler, every("5s"), name="other")
    async with scheduler:
        await clock.advance("10s")
        record = (await job.history())[0]
    assert failing.starts == other.starts == [5, 10]
    assert record.error.startswith("ConnectionError: failure 2\nTraceback")
    assert [type(each.exc_info[1]) for each in caplog.records] == [ConnectionError] * 2


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit])
async def test_a_runs_own_exit_is_only_a_failure(scheduler, clock, error):
    async def leave():
        raise error

    job = scheduler.declare(leave, every("5s"))
    async with scheduler:
        await clock.advance("10s")
        assert await outcomes(job) == ["error", "error"]
        assert (await job.status()).fail_count == 2


async def test_retries_repeat_one_occurrence_and_only_the_last_is_a_failure(scheduler, clock):
    heard = []
    retry = Retry(attempts=4, first="1s", max="3s")
    job, probe = declare(scheduler, every("20s"), fails=True, retry=retry, on_error=heard.append)
    async with scheduler:
        await clock.advance("22s")
        status = await job.status()
        assert (status.state, status.fail_count, status.next_run) == ("scheduled", 0, moment(23))
        assert status.why.startswith("Attempt 3 is due in 1s")
        await clock.advance("18s")
        assert [each.attempt for each in await job.history()] == [1, 4, 3, 2, 1]
        assert {each.key for each in await job.history()} == set(probe.keys)
    assert probe.starts == [20, 21, 23, 26, 40]
    assert probe.scheduled == [20, 20, 20, 20, 40]
    assert len(set(probe.keys[:4])) == 1 != len(set(probe.keys))
    assert [each.count for each in heard] == [1]


async def test_retry_is_only_for_the_exceptions_named(scheduler, clock):
    job, probe = declare(scheduler, after("1s"), fails=True, retry=Retry(on=KeyError))
    async with scheduler:
        await clock.advance("1h")
        assert await state(job) == "failed"
    assert probe.starts == [1]


@pytest.mark.parametrize(
    ("missed", "scheduled"), [("once", [10, 10, 30]), ("all", [10, 10, 20, 30]), ("skip", [10, 10])]
)
async def test_occurrences_during_a_retry_follow_missed(scheduler, clock, missed, scheduled):
    retry = Retry(first="25s")
    _, probe = declare(scheduler, every("10s"), fails=lambda n: n == 1, retry=retry, missed=missed)
    async with scheduler:
        await clock.advance("39s")
    assert probe.scheduled == scheduled


async def test_a_job_that_counts_from_its_end_goes_on_after_a_retry(scheduler, clock):
    async with scheduler:
        schedule = every("10s", from_finish=True)
        _, probe = await add(scheduler, schedule, fails=lambda n: n == 1, retry=2)
        await clock.advance("35s")
    assert probe.starts == [10, 11, 21, 31]


async def test_a_timeout_cancels_the_run_and_is_retried(scheduler, clock):
    job, probe = declare(scheduler, after("1s"), takes=lambda n: 99 / n**5, timeout="5s", retry=2)
    async with scheduler:
        await clock.advance("1m")
        assert await outcomes(job) == ["timeout", "ok"]
    assert (probe.cancelled, probe.starts) == ([6], [1, 7])


async def test_on_state_hears_every_change_in_order(location, clock):
    own, all_jobs = [], []

    async def note(change):
        own.append((change.previous, change.state, seconds(change.at), change.exception is None))

    scheduler = Scheduler(location, on_state=all_jobs.append)
    job, _ = declare(scheduler, every("5s"), takes=1, fails=lambda n: n == 1, on_state=note)
    await job.pause()
    async with scheduler:
        await job.resume()
        await clock.advance("12s")
        await job.stop()
        await job.stop()
        await job.start()
        await job.delete()
    assert own == [
        ("scheduled", "paused", 0, True),
        ("paused", "scheduled", 0, True),
        ("scheduled", "running", 5, True),
        ("running", "failed", 6, False),
        ("failed", "running", 10, True),
        ("running", "scheduled", 11, True),
        ("scheduled", "stopped", 12, True),
        ("stopped", "scheduled", 12, True),
        ("scheduled", "deleted", 12, True),
    ]
    assert [each.state for each in all_jobs] == [each[1] for each in own]


async def test_old_failures_pin_no_frames(scheduler, clock, caplog):
    caplog.set_level("CRITICAL", "tickwork")
    payloads = weakref.WeakSet()

    class Payload:
        pass

    async def fail():
        payload = Payload()
        payloads.add(payload)
        raise ValueError

    scheduler.declare(fail, every("1s"))
    async with scheduler:
        await clock.advance("20s")
        gc.collect()
        assert len(payloads) == 0


async def test_memory_stays_flat_while_a_job_keeps_failing(clock, caplog):
    caplog.set_level("CRITICAL", "tickwork")
    scheduler, blocks = Scheduler(), []

    async def fail():
        raise ConnectionError

    scheduler.declare(fail, every("1s"))
    async with scheduler:
        for _ in range(3):
            await clock.advance("1h")
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    # History's log swings by 1,200 entries of 5 blocks. Keeping each run's would add 36,000.
    assert blocks[2] - blocks[0] < 7200
