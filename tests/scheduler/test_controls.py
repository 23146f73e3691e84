"""The handle's methods: from every state, in the middle of a run, and from inside the job."""

import asyncio

import pytest

from tests.scheduler.probes import Probe, add, declare, moment, outcomes, seconds, state
from tickwork import DuplicateJob, JobError, Retry, UnknownJob, after, at, every

METHODS = ("pause", "resume", "stop", "start", "cancel", "run_now", "reschedule", "delete")
# For each state: the state after each of METHODS.
TABLE = {
    "scheduled": "paused scheduled stopped scheduled scheduled scheduled scheduled deleted",
    "running": "running running stopped running scheduled scheduled running deleted",
    "paused": "paused scheduled stopped paused paused paused paused deleted",
    "stopped": "stopped stopped stopped scheduled stopped stopped stopped deleted",
    "failed": "paused failed stopped failed failed failed failed deleted",
    "finished": "paused finished stopped scheduled finished finished scheduled deleted",
    "deleted": "- - deleted - deleted - - deleted",
}


@pytest.mark.parametrize("before", TABLE)
async def test_every_method_twice_from_every_state(scheduler, clock, before):
    async with scheduler:
        for method, expected in zip(METHODS, TABLE[before].split(), strict=True):
            schedule = after("100s") if before == "finished" else every("100s")
            fails = lambda n: before == "failed" and n == 1  # noqa: E731
            job, probe = await add(scheduler, schedule, takes=2, fails=fails, name=method)
            await clock.advance(101 if before == "running" else 103)
            if setup := {"paused": "pause", "stopped": "stop", "deleted": "delete"}.get(before):
                await getattr(job, setup)()
            assert await state(job) == before
            arguments = [every("1h")] if method == "reschedule" else []
            for _ in range(2):
                if expected == "-":
                    with pytest.raises(UnknownJob, match="deleted"):
                        await getattr(job, method)(*arguments)
                else:
                    await getattr(job, method)(*arguments)
                    assert await state(job) == expected, method
            assert probe.most_active == 1
            await job.delete()


async def test_a_pause_lets_the_run_finish_drops_what_passes_and_keeps_the_rhythm(scheduler, clock):
    job, probe = declare(scheduler, every("10s"), takes=2)
    async with scheduler:
        await clock.advance("11s")
        await job.pause()
        await clock.advance("32s")
        status = await job.status()
        assert (status.state, status.next_run) == ("paused", None)
        await job.resume()
        await clock.advance("20s")
    assert (probe.starts, probe.ends) == ([10, 50, 60], [12, 52, 62])


async def test_a_one_off_job_runs_on_resume_however_late(scheduler, clock):
    job, probe = declare(scheduler, after("10s"), missed="skip")
    async with scheduler:
        await job.pause()
        await clock.advance("1h")
        await job.resume()
        await clock.advance("1h")
        assert await state(job) == "finished"
    assert (probe.starts, probe.scheduled) == ([3600], [10])


async def test_a_pause_holds_a_retry_and_a_stop_drops_it(scheduler, clock):
    job, probe = declare(scheduler, every("100s"), fails=True, retry=Retry(first="10s"))
    async with scheduler:
        await clock.advance("101s")
        await job.pause()
        await clock.advance("20s")
        await job.resume()
        await clock.advance("1s")
        await job.stop()
        await job.start()
        await clock.advance("100s")
    assert list(zip(probe.starts, probe.attempts, strict=True)) == [(100, 1), (121, 2), (222, 1)]


async def test_stop_waits_for_clean_up_and_start_begins_afresh(scheduler, clock):
    events = []

    async def work():
        try:
            events.append(seconds())
            await asyncio.sleep(5)
        finally:
            await asyncio.sleep(2)

    job = scheduler.declare(work, every("10s"), retry=3)
    async with scheduler:
        await clock.advance("11s")
        await job.stop()
        assert (seconds(), await outcomes(job)) == (13, ["cancelled"])
        await clock.advance("1m")
        await job.start()
        await clock.advance("10s")
    assert events == [10, 83]


async def test_cancel_ends_only_the_run_and_is_no_failure(scheduler, clock):
    heard = []
    job, probe = declare(scheduler, every("10s"), takes=5, retry=3, on_error=heard.append)
    async with scheduler:
        await clock.advance("11s")
        await job.cancel()
        await clock.advance("15s")
        assert await outcomes(job) == ["cancelled", "ok"]
        assert "await asyncio.sleep(takes)" in (await job.history())[1].error
    assert (probe.starts, heard) == ([10, 20], [])


async def test_run_now_follows_the_current_run_and_moves_nothing(scheduler, clock):
    job, probe = declare(scheduler, every("100s"), takes=5, fails=lambda n: n == 2, retry=3)
    async with scheduler:
        await clock.advance("101s")
        first, second = await asyncio.gather(job.run_now(), job.run_now())
        status = await job.status()
    assert (probe.starts, probe.most_active) == ([100, 105, 110], 1)
    assert (first.outcome, first.started_at, first.finished_at) == (
        "error",
        *map(moment, (105, 110)),
    )
    assert (second.outcome, second.key) == ("ok", probe.keys[2])
    assert (status.state, status.next_run, status.fail_count) == ("scheduled", moment(200), 0)


async def test_run_now_does_not_wait_for_a_retry_or_disturb_it(scheduler, clock):
    job, probe = declare(scheduler, after("1s"), fails=lambda n: n == 1, retry=Retry(first="1m"))
    async with scheduler:
        await clock.advance("2s")
        await job.run_now()
        await clock.advance("2m")
    assert (probe.starts, probe.attempts) == ([1, 2, 61], [1, 1, 2])


async def test_run_now_without_a_live_process_fails_and_is_kept_once(scheduler, clock):
    job, probe = declare(scheduler, every("1h"))
    for _ in range(3):
        with pytest.raises(JobError, match="no running process declares it"):
            await job.run_now()
    async with scheduler:
        await clock.advance("1s")
    assert probe.starts == [0]


async def test_waits_end_in_an_error_when_the_run_is_unresponsive(scheduler, clock):
    release, starts = asyncio.Event(), []

    async def stubborn():
        starts.append(seconds())
        while not release.is_set():
            try:  # noqa: SIM105
                await release.wait()
            except asyncio.CancelledError:
                pass

    job = scheduler.declare(stubborn, every("5s"), name="stubborn")
    async with scheduler:
        await clock.advance("5s")
        for method in (job.cancel, job.stop, job.run_now, job.delete):
            with pytest.raises(JobError, match="unresponsive"):
                await method()
            if method == job.cancel:
                assert (seconds(), await state(job)) == (15, "unresponsive")
                assert "await release.wait()" in (await job.status()).stack
                assert (await scheduler.health()).unresponsive == ("stubborn",)
        release.set()
        await clock.advance("1m")
        assert await scheduler.jobs() == []
    assert starts == [5]


@pytest.mark.parametrize(
    ("method", "runs", "then"),
    [("pause", 1, "paused"), ("stop", 1, "stopped"), ("delete", 1, "deleted")]
    + [(method, 3, "scheduled") for method in ("cancel", "resume", "start")],
)
async def test_a_job_can_steer_itself(scheduler, clock, method, runs, then):
    returned = []

    async def work():
        await getattr(job, method)()
        returned.append(seconds())
        await asyncio.sleep(1)

    job = scheduler.declare(work, every("5s"))
    async with scheduler:
        await clock.advance("17s")
        assert await state(job) == then
    assert returned == [5, 10, 15][:runs]


async def test_a_job_cannot_wait_for_itself(scheduler, clock):
    async def work():
        await job.run_now()

    job = scheduler.declare(work, after("1s"))
    async with scheduler:
        await clock.advance("1m")
        (record,) = await job.history()
    assert record.error.startswith("JobError")


@pytest.mark.parametrize("how", ["after", "at", "reschedule", "delete"])
async def test_a_one_off_job_can_add_itself_again(scheduler, clock, how):
    starts = []

    @scheduler.task
    async def remind():
        starts.append(seconds())
        if len(starts) == 3:
            return
        if how == "reschedule":
            await scheduler["reminder"].reschedule(after("5s"))
            return
        schedule = at(moment(seconds() + 5)) if how == "at" else after("5s")
        again = scheduler.add(remind, schedule, name="reminder", replace=how != "delete")
        if how == "delete":
            await asyncio.shield(asyncio.ensure_future(replace_whole(again)))
        else:
            await again

    async def replace_whole(again):
        await scheduler["reminder"].delete()
        await again

    async with scheduler:
        job = await scheduler.add(remind, after("5s"), name="reminder")
        await clock.advance("1m")
        assert await state(job) == "finished"
    assert starts == [5, 10, 15]


async def test_an_edit_during_a_run_wins_over_its_back_off_and_retry(scheduler, clock):
    async with scheduler:
        job, probe = await add(scheduler, every("10s"), takes=2, fails=True, backoff="1h", retry=3)
        await clock.advance("11s")
        await job.reschedule(every("100s"))
        await clock.advance("100s")
    assert probe.starts == [10, 111]


async def test_a_job_added_under_a_deleted_ones_name_waits_for_its_last_run(scheduler, clock):
    events = []

    @scheduler.task
    async def work():
        events.append(("start", seconds()))
        try:
            await asyncio.sleep(1)
        except asyncio.CancelledError:
            await asyncio.sleep(3)
        events.append(("end", seconds()))

    async with scheduler:
        job = await scheduler.add(work, after(0), name="job")
        await clock.advance(0)
        deleting = asyncio.ensure_future(job.delete())
        while await state(job) != "deleted":
            await asyncio.sleep(0)
        await scheduler.add(work, after(0), name="job")
        await deleting
        await clock.advance("1m")
        assert await outcomes(job) == ["ok"]
    assert events == [("start", 0), ("end", 3), ("start", 3), ("end", 4)]


async def test_a_declared_job_is_not_rescheduled_but_can_be_deleted_and_declared_again(
    scheduler, clock
):
    job, first = declare(scheduler, every("5s"))
    async with scheduler:
        with pytest.raises(JobError, match="in the code"):
            await job.reschedule(every("1s"))
        await clock.advance("6s")
        await job.delete()
        second = Probe()
        again = scheduler.declare(second, every("7s"), name="job")
        await clock.advance("8s")
        assert await outcomes(again) == ["ok"]
    assert (first.starts, second.starts) == ([5], [13])


async def test_an_unknown_name_gets_a_suggestion(scheduler):
    declare(scheduler, every("5s"), name="newsletter")
    for method in ("status", "history", "pause", "stop", "delete", "run_now"):
        with pytest.raises(UnknownJob, match="'newsleter'; did you mean 'newsletter'"):
            await getattr(scheduler["newsleter"], method)()


async def test_upcoming_continues_from_the_stored_time(scheduler, clock):
    async with scheduler:
        job, _ = await add(scheduler, every("10s"))
        await clock.advance("13s")
        assert await job.upcoming(3) == [moment(20), moment(30), moment(40)]
        await job.pause()
        assert await job.upcoming() == []


async def test_requests_need_not_be_waited_for(scheduler, clock):
    job, probe = declare(scheduler, every("1h"), takes=100)
    async with scheduler:
        await job.run_soon()
        await clock.advance("1s")
        await job.run_soon()
        await job.cancel(wait=False)
        await clock.advance("200s")
    assert (probe.starts, probe.cancelled, probe.ends) == ([0, 1], [1], [101])


async def test_rescheduling_puts_a_deadline_off(scheduler, clock, caplog):
    caplog.set_level("DEBUG", "tickwork")
    async with scheduler:
        job, probe = await add(scheduler, after("30s"))
        await clock.advance("10s")
        await job.reschedule(after("30s"))
        await clock.advance("1m")
    assert probe.starts == [40]
    assert caplog.messages == ["job 'job': ok, after 0.000 s"]


async def test_a_pause_in_which_nothing_passes_drops_nothing(scheduler, clock):
    job, probe = declare(scheduler, every("1d"), jitter="6h")
    async with scheduler:
        await clock.advance("1d")
        await job.pause()
        await clock.advance("1m")
        await job.resume()
        await clock.advance("7h")
    assert probe.scheduled == [86_400]


async def test_a_job_can_add_itself_for_the_same_instant_with_other_arguments(scheduler, clock):
    pages = []

    @scheduler.task
    async def crawl(page: int):
        pages.append(page)
        if page < 3:
            await put(page + 1)

    async def put(page):
        await scheduler.add(crawl, at(moment(0)), name="c", kwargs={"page": page}, replace=True)

    async with scheduler:
        await put(1)
        await clock.advance("1s")
    assert pages == [1, 2, 3]


async def test_a_manual_run_is_answered_even_if_finished_jobs_are_not_kept(scheduler, clock):
    async with scheduler:
        job, _ = await add(scheduler, after("1s"), takes=2, keep_finished=0)
        await clock.advance("2s")
        assert (await job.run_now()).outcome == "ok"
        await clock.advance("1m")
        assert await state(job) == "deleted"


async def test_the_handle_of_a_refused_declaration_cannot_touch_the_added_job(scheduler, clock):
    async with scheduler:
        added, _ = await add(scheduler, after("1h"))
        refused, _ = declare(scheduler, every("1s"))
        with pytest.raises(DuplicateJob, match="added job"):
            await refused.delete()
        assert (await state(added), dict(scheduler.declared)) == ("scheduled", {})
