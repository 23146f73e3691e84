"""When runs start."""

import time
from datetime import timedelta

import pytest

from tests.scheduler.probes import Listed, add, declare, moment, outcomes, seconds, state
from tickwork import Scheduler, after, at, continuously, cron, every


async def test_a_five_second_job_has_run_three_times_after_sixteen(scheduler, clock):
    job, probe = declare(scheduler, every("5s"))
    async with scheduler:
        await clock.advance("16s")
        status = await job.status()
    assert probe.starts == [5, 10, 15]
    assert (status.state, status.next_run, status.last_run) == ("scheduled", moment(20), moment(15))
    assert status.why == "Its next run is due in 4s, at 2027-03-01T00:00:20Z."


async def test_a_one_second_job_does_not_drift_in_a_day(clock):
    scheduler = Scheduler()
    _, probe = declare(scheduler, every("1s"), takes=0.3)
    async with scheduler:
        await clock.advance("1d")
    assert probe.starts == list(range(1, 86_401))


@pytest.mark.parametrize(
    ("schedule", "starts"),
    [
        (every("10s", start=0), [0, 10, 20, 30]),
        (every("10s", start="3s"), [3, 13, 23]),
        (every("10s", start=moment(17)), [17, 27]),
        (every("10s", start=moment(-95)), [5, 15, 25]),
        (every("10s", from_finish=True), [10, 22]),
        (after("7s"), [7]),
        (at(moment(9)), [9]),
        (at(moment(-3600)), [0]),
        (cron("*/15 * * * * *"), [15, 30]),
        (every("12s") | at(moment(5)), [5, 12, 24]),
    ],
    ids=str,
)
async def test_declared_and_added_jobs_keep_the_same_times(scheduler, clock, schedule, starts):
    async with scheduler:
        _, declared = declare(scheduler, schedule, takes=2, name="declared")
        _, added = await add(scheduler, schedule, takes=2)
        await clock.advance("30s")
    assert declared.starts == added.starts == starts


async def test_a_job_declared_later_counts_from_then(scheduler, clock):
    async with scheduler:
        await clock.advance("3s")
        _, probe = declare(scheduler, every("5s"))
        await clock.advance("11s")
    assert probe.starts == [8, 13]


async def test_continuously_runs_again_at_once_and_backs_off_after_failures(scheduler, clock):
    fails = lambda n: 3 <= n <= 10  # noqa: E731
    _, probe = declare(scheduler, continuously(), takes=1, fails=fails)
    async with scheduler:
        await clock.advance("200s")
    waits = [start - end for end, start in zip(probe.ends, probe.starts[1:], strict=False)]
    assert waits[:12] == [0, 0, 1, 2, 4, 8, 16, 32, 60, 60, 0, 0]


async def test_a_custom_schedule_runs_out(scheduler, clock):
    job, probe = declare(scheduler, Listed(2, 3, 50))
    async with scheduler:
        await clock.advance("1h")
        assert await state(job) == "finished"
    assert probe.starts == [2, 3, 50]


async def test_a_schedule_that_does_not_move_on_finishes_its_job(scheduler, clock):
    class Stuck:
        def next_after(self, instant):
            return moment(4)

    job, probe = declare(scheduler, Stuck())
    async with scheduler:
        await clock.advance("1m")
        assert await state(job) == "finished"
    assert probe.starts == [4]


async def test_a_schedule_that_raises_harms_only_its_job_and_only_meanwhile(
    scheduler, clock, caplog
):
    class Flaky:
        def next_after(self, instant):
            if 5 < seconds() < 100:
                raise OSError("the calendar is away")
            return instant + timedelta(seconds=1000 if seconds() else 10)

    job, flaky = declare(scheduler, Flaky())
    _, other = declare(scheduler, every("60s"), name="other")
    async with scheduler:
        await clock.advance("90s")
        status = await job.status()
        assert status.state == "orphaned"
        assert "the calendar is away" in status.why
        await clock.advance("90s")
        assert await state(job) == "scheduled"
    assert (flaky.scheduled, other.starts) == ([10], [60, 120, 180])
    assert caplog.text.count("cannot be planned") == 1


@pytest.mark.parametrize(
    ("missed", "starts", "scheduled", "skipped"),
    [
        ("once", [10, 45, 50], [10, 40, 50], [2]),
        ("all", [10, 45, 45, 45, 50], [10, 20, 30, 40, 50], []),
        ("skip", [10, 50], [10, 50], [3]),
    ],
)
async def test_a_run_that_outlasts_its_period(scheduler, clock, missed, starts, scheduled, skipped):
    job, probe = declare(scheduler, every("10s"), takes=lambda n: 35 * (n == 1), missed=missed)
    async with scheduler:
        await clock.advance("55s")
        history = await job.history()
    assert (probe.starts, probe.scheduled, probe.most_active) == (starts, scheduled, 1)
    assert [each.count for each in history if each.outcome == "skipped"] == skipped


@pytest.mark.parametrize(
    ("missed", "late", "scheduled", "skipped"),
    [
        ("once", 90, [1800], [2]),
        ("all", 90, [600, 1200, 1800], []),
        ("skip", 90, [], [3]),
        ("skip", 30, [1800], [2]),
    ],
)
async def test_a_jump_forward_follows_missed(scheduler, clock, missed, late, scheduled, skipped):
    job, probe = declare(scheduler, every("10m"), missed=missed)
    async with scheduler:
        clock.jump(1800 + late)
        await clock.advance("5s")
        history = await job.history()
        assert (await job.status()).next_run == moment(2400)
    assert probe.scheduled == scheduled
    assert [each.count for each in history if each.outcome == "skipped"] == skipped


@pytest.mark.parametrize("schedule", [every("1s"), cron("* * * * * *")], ids=str)
async def test_years_of_missed_seconds_are_one_line_of_history(scheduler, clock, schedule):
    job, probe = declare(scheduler, schedule)
    async with scheduler:
        clock.jump("1000d")
        await clock.advance(0)
        assert await outcomes(job) == ["skipped", "ok"]
    assert probe.scheduled == [1000 * 86_400]


async def test_a_jump_back_repeats_nothing_even_if_the_job_is_started_afresh(scheduler, clock):
    job, probe = declare(scheduler, cron("* * * * *"))
    async with scheduler:
        await clock.advance("150s")
        clock.jump("-140s")
        await clock.advance("60s")
        await job.stop()
        await job.start()
        await clock.advance("120s")
    assert probe.scheduled == [60, 120, 180]


async def test_a_past_instant_runs_even_with_skip(scheduler, clock):
    async with scheduler:
        _, probe = await add(scheduler, at(moment(-86_400)), missed="skip")
        await clock.advance(0)
    assert probe.starts == [0]


async def test_jitter_is_later_bounded_spread_and_stable(scheduler, clock):
    async with scheduler:
        _, probe = await add(scheduler, every("100s"), jitter="90s", missed="skip", grace="1s")
        await clock.advance("3099s")
    delays = [start - due for start, due in zip(probe.starts, probe.scheduled, strict=True)]
    assert probe.scheduled == list(range(100, 3001, 100))
    assert 0 <= min(delays) < 20
    assert 70 < max(delays) <= 90

    clock.jump(-3099)
    other = Scheduler()
    _, again = declare(other, every("100s"), jitter="90s")
    async with other:
        await clock.advance("3099s")
    assert again.starts == probe.starts


async def test_run_on_start_leaves_the_regular_time(scheduler, clock):
    job, probe = declare(scheduler, every("10s"), run_on_start=True)
    async with scheduler:
        await clock.advance("4s")
    async with scheduler:
        await clock.advance("7s")
        await job.pause()
    async with scheduler:
        await job.resume()
        await clock.advance("1s")
    assert probe.starts == [0, 4, 10]


async def test_a_finished_added_job_is_removed_after_a_week_and_a_failed_one_stays(
    scheduler, clock
):
    declare(scheduler, after("1s"), name="declared")
    async with scheduler:
        await add(scheduler, after("1s"), name="done")
        await add(scheduler, after("1s"), name="brief", keep_finished="1h")
        await add(scheduler, after("1s"), name="failed", fails=True)

        async def listing():
            return {each.name: each.state for each in await scheduler.jobs()}

        await clock.advance("7d")
        assert await listing() == {"declared": "finished", "done": "finished", "failed": "failed"}
        await clock.advance("1s")
        assert await listing() == {"declared": "finished", "failed": "failed"}


async def test_the_hosts_zone_changes_nothing(scheduler, clock, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "Pacific/Chatham")
            time.tzset()
            _, probe = declare(scheduler, cron("0 9 * * *", tz="Europe/Oslo") | cron("0 9 * * *"))
            async with scheduler:
                await clock.advance("1d")
    finally:
        time.tzset()
    assert probe.starts == [8 * 3600, 9 * 3600]
