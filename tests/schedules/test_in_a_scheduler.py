"""Calendar schedules as jobs, in virtual time."""

import holidays
import pytest

from tickwork import Run, Scheduler, at, cron, rrule
from tickwork.testing import virtual_time

OSLO = "Europe/Oslo"


def recorder():
    seen = []

    async def job(run: Run):
        seen.append(f"{run.scheduled_for:%m-%d %H:%M}")

    return job, seen


async def test_a_year_of_nights_runs_each_once():
    scheduler, (job, seen) = Scheduler(), recorder()
    scheduler.declare(job, cron("30 2 * * *", tz=OSLO))
    async with virtual_time(start="2027-01-01T00:00Z") as clock, scheduler:
        await clock.advance_to("2028-01-01T00:00Z")
    assert len({time[:5] for time in seen}) == len(seen) == 365
    assert {"03-28 01:00", "10-31 00:30"} <= set(seen)


async def test_an_added_job_keeps_its_zone_and_holidays_over_a_restart(tmp_path):
    job, seen = recorder()
    schedule = rrule("FREQ=DAILY", start="2020-01-01T09:00", tz=OSLO).excluding(holidays.NO())
    first, second = Scheduler(tmp_path / "jobs.db"), Scheduler(tmp_path / "jobs.db")
    async with virtual_time(start="2027-05-15T00:00Z") as clock:
        first.task(job)
        second.task(job)
        async with first:
            await first.add(job, schedule)
        async with second:
            await clock.advance("4d")
    assert seen == ["05-15 07:00", "05-18 07:00"]


async def test_a_past_instant_in_a_union_runs_once():
    scheduler, (job, seen) = Scheduler(), recorder()
    scheduler.declare(job, at("2020-01-01T00:00Z") | cron("0 12 * * *"), missed="all")
    async with virtual_time(start="2027-01-01T00:00Z") as clock, scheduler:
        await clock.advance("1d")
    assert seen == ["01-01 00:00", "01-01 12:00"]


async def test_a_job_whose_schedule_has_run_out_is_finished():
    scheduler, (job, seen) = Scheduler(), recorder()
    handle = scheduler.declare(job, cron("@daily").between(end="2026-01-01T00:00Z"))
    async with virtual_time(start="2027-01-01T00:00Z") as clock, scheduler:
        await clock.advance("2d")
        assert ((await handle.status()).state, seen) == ("finished", [])


async def test_what_cannot_run_or_be_stored_is_refused():
    scheduler, (job, _) = Scheduler(), recorder()
    with pytest.raises(ValueError, match="can never occur"):
        scheduler.declare(job, cron("0 0 30 2 *"))
    scheduler.task(job)
    async with scheduler:
        with pytest.raises(ValueError, match="can never occur"):
            await scheduler.add(job, cron("0 0 30 2 *"))
        with pytest.raises(TypeError, match="no JSON form"):
            await scheduler.add(job, cron("@daily").excluding(holidays.NO() + holidays.SE()))
