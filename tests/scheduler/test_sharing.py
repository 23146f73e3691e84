"""Several schedulers and clients on one store, in virtual time."""

from contextlib import AsyncExitStack

import pytest

from tests.scheduler.probes import Listed, Probe, add, declare, moment, outcomes, state
from tickwork import DuplicateJob, JobError, Scheduler, after, connect, cron, every


@pytest.fixture
def version(shared_location, clock):
    def make(schedule, **options):
        scheduler = Scheduler(shared_location)
        scheduler.probe = declare(scheduler, schedule, **options)[1]
        return scheduler

    return make


async def test_five_workers_make_one_run_for_each_occurrence_and_one_at_start(
    shared_location, clock
):
    shared, local = Probe(), Probe()
    async with AsyncExitStack() as workers:
        for _ in range(5):
            worker = Scheduler(shared_location)
            worker.declare(shared, every("5s"), name="shared", run_on_start=True)
            worker.declare(local, every("10s"), name="local", local=True)
            await workers.enter_async_context(worker)
        await clock.advance("16s")
        assert [each.name for each in await connect(shared_location).jobs()] == ["shared"]
    assert (shared.starts, local.starts) == ([0, 5, 10, 15], [10] * 5)


async def test_a_changed_schedule_takes_effect_and_a_changed_option_moves_no_time(version, clock):
    for scheduler, next_run in [
        (version(every("100s")), 100),
        (version(every("100s"), retry=3, timeout="5s"), 100),
        (version(every("50s")), 70),
        (version(Listed(500, 900)), 500),
        (version(Listed(500, 900)), 500),
        (version(Listed(400)), 400),
    ]:
        async with scheduler:
            assert (await scheduler["job"].status()).next_run == moment(next_run)
            await clock.advance("10s")


async def test_a_rolling_deploy_and_its_rollback(version, clock):
    old, restarted, new = version(every("10s")), version(every("10s")), version(every("7s"))
    async with old:
        await clock.advance("11s")
        async with new:
            await clock.advance("8s")
            async with restarted:
                await clock.advance("7s")
        await clock.advance("21s")
    assert (old.probe.starts, restarted.probe.starts) == ([10, 30, 40], [])
    assert new.probe.starts == [18, 25]


async def test_a_job_removed_from_the_code_is_orphaned_and_catches_up(
    version, shared_location, clock
):
    async with version(every("10s")):
        pass
    async with Scheduler(shared_location) as without:
        await clock.advance("10m")
        (status,) = await without.jobs(state="orphaned")
        assert "no running process declares it" in status.why
        assert await without.jobs(state="scheduled") == []
        assert await without.health()
        async with version(every("10s")) as back:
            await clock.advance(0)
    assert back.probe.scheduled == [600]


@pytest.mark.parametrize("keywords", [False, True])
async def test_arguments_that_no_longer_fit_are_kept_flagged_and_repairable(
    shared_location, clock, keywords
):
    calls = []

    async def before(user: str = "", user_id: int = 0): ...
    async def before_open(**kwargs): ...
    async def changed(user_id: int):
        calls.append(user_id)

    old, new = Scheduler(shared_location), Scheduler(shared_location)
    old.task(before_open if keywords else before, name="mail")
    new.task(changed, name="mail")
    await old.add("mail", after("1s"), name="stale", kwargs={"user": "x"})
    await old.add("mail", after("2s"), name="fine", kwargs={"user_id": 1})
    async with new:
        await clock.advance("1m")
        (status,) = await new.jobs(state="orphaned")
        assert status.name == "stale"
        assert "no argument 'user'" in status.why
        await new.add("mail", after("1s"), name="stale", kwargs={"user_id": 2}, replace=True)
        await clock.advance(0)
    assert calls == [1, 2]


async def test_an_old_node_leaves_a_job_that_it_has_no_code_for(shared_location, clock):
    old, new, probe = Scheduler(shared_location), Scheduler(shared_location), Probe()
    new.task(probe, name="fresh")
    async with old, connect(shared_location) as client:
        job = await client.add("fresh", after("1s"))
        await clock.advance("1m")
        assert await state(job) == "orphaned"
        with pytest.raises(JobError, match="no running process has the task 'fresh'"):
            await job.run_now()
        async with new:
            await clock.advance(0)
            assert await outcomes(job) == ["ok", "ok"]


async def test_a_client_steers_a_job_whose_schedule_only_the_code_has(
    version, shared_location, clock
):
    worker = version(Listed(10, 20, 30, 40, 50, 60), takes=5)
    async with worker, connect(shared_location) as client:
        job = client["job"]
        await clock.advance("11s")
        await job.stop()
        await clock.advance("10s")
        await job.start()
        await clock.advance("15s")
        await job.pause()
        await clock.advance("15s")
        await job.resume()
        assert (await job.run_now()).outcome == "ok"
        await clock.advance("1m")
    assert (worker.probe.starts, worker.probe.cancelled) == ([10, 30, 51, 60], [11])


async def test_a_declared_job_cannot_take_an_added_jobs_name(version, shared_location):
    job = await connect(shared_location).add("task", after("1h"), name="job")
    with pytest.raises(DuplicateJob, match="added job"):
        await version(every("1s")).__aenter__()
    assert (await job.status()).task == "task"


async def test_a_worker_that_comes_and_goes_neither_starves_nor_repeats_a_job(version, clock):
    old = version(every("1d"))
    _, once = declare(old, after("1s"), name="once")
    async with old:
        await clock.advance("1h")
        new = version(every("12h"))
        declare(new, after("30d"), name="once")
        for _ in range(8):
            async with new:
                await clock.advance("5h")
            await clock.advance("1h")
    assert once.starts == [1]
    assert [start / 3600 for start in new.probe.scheduled] == [13, 25, 37]


async def test_a_start_that_fails_disturbs_no_other_worker(version, shared_location, clock):
    await connect(shared_location).add("task", after("1h"), name="taken")
    live, broken = version(every("7d")), version(every("8d"))
    declare(broken, every("1s"), name="taken")
    async with live:
        await clock.advance("6d")
        with pytest.raises(DuplicateJob):
            await broken.__aenter__()
        await clock.advance("1d")
    assert live.probe.starts == [7 * 86_400]


async def test_an_occurrence_in_both_schedules_survives_the_deploy_between_them(version, clock):
    async with version(cron("0 9 * * *")):
        await clock.advance("8h59m50s")
    await clock.advance("30s")
    async with version(cron("0 9,21 * * *")) as new:
        await clock.advance(0)
    assert new.probe.scheduled == [9 * 3600]


async def test_a_changed_custom_schedule_governs_a_rolling_deploy(version, clock):
    async with version(Listed(10)) as old, version(Listed(10, 20, 30)) as new:
        await clock.advance("1m")
    assert (old.probe.starts, new.probe.starts) == ([], [10, 20, 30])


async def test_a_client_deletes_a_running_job(version, shared_location, clock):
    async with version(after(0), takes=100) as worker, connect(shared_location) as client:
        await clock.advance("1s")
        await client["job"].delete()
        assert (worker.probe.cancelled, await client.jobs()) == ([1], [])


async def test_finished_jobs_of_a_removed_task_expire(shared_location, clock):
    async with Scheduler(shared_location) as old:
        await add(old, after(0))
        await clock.advance(0)
    async with Scheduler(shared_location) as new:
        await clock.advance("7d")
        assert await new.jobs() == []
