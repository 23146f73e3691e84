"""More is due than can be started."""

import asyncio

import pytest

from tests.scheduler.probes import Probe, declare, moment, seconds
from tickwork import Scheduler, after, at, continuously, every


async def test_the_rest_waits_oldest_first_and_waiting_is_not_lateness(location, clock):
    scheduler, order = Scheduler(location, max_running=2), []

    async def work(number: int):
        order.append((seconds(), number))
        await asyncio.sleep(100)

    for task in ("odd", "even"):
        scheduler.task(work, name=task, missed="skip")
    async with scheduler:
        for number in (5, 2, 6, 1, 4, 3):
            task = "odd" if number % 2 else "even"
            await scheduler.add(
                task, at(moment(number)), name=f"j{number}", kwargs={"number": number}
            )
        await clock.advance("90s")
        assert "waits for a free slot" in (await scheduler["j3"].status()).why
        assert (await scheduler.health()).overdue == ("j3", "j4", "j5", "j6")
        await clock.advance("1h")
        assert await scheduler.health()
    assert order == [(1, 1), (2, 2), (101, 3), (102, 4), (201, 5), (202, 6)]


async def test_a_full_task_delays_no_other(scheduler, clock):
    slow, quick = Probe(takes=100), Probe()
    scheduler.task(slow, name="slow", max_running=3, missed="skip")
    scheduler.task(quick, name="quick")
    async with scheduler:
        for _ in range(10):
            await scheduler.add(slow, after(0))
        await scheduler.add(quick, after("5s"))
        await clock.advance("1h")
    assert quick.starts == [5]
    assert slow.starts == [0, 0, 0, 100, 100, 100, 200, 200, 200, 300]


async def test_a_tasks_limit_holds_across_its_kinds_of_arguments(scheduler, clock):
    starts = []

    @scheduler.task(max_running=2)
    async def work(a: int = 0, b: int = 0):
        starts.append(seconds())
        await asyncio.sleep(10)

    async with scheduler:
        for kwargs in ({}, {"a": 1}, {"b": 1}, {"a": 1}, {"a": 1, "b": 1}):
            await scheduler.add(work, after("1s"), kwargs=kwargs)
        await clock.advance("1m")
    assert starts == [1, 1, 11, 11, 21]


async def test_local_jobs_share_the_slots(location, clock):
    scheduler, probe = Scheduler(location, max_running=2), Probe(takes=10)
    for number in range(6):
        scheduler.declare(probe, after("1s"), name=f"job{number}", local=number % 2 == 0)
    async with scheduler:
        await clock.advance("1m")
    assert probe.starts == [1, 1, 11, 11, 21, 21]


async def test_a_healthy_long_run_is_not_started_again(scheduler, clock):
    _, probe = declare(scheduler, every("1m"), takes=lambda n: 7200 * (n == 1))
    async with scheduler:
        await clock.advance("2h")
    assert probe.starts == [60]


async def test_editing_one_job_leaves_the_others_on_time(scheduler, clock):
    probe = Probe()
    scheduler.task(probe, name="work")
    async with scheduler:
        edited = await scheduler.add(probe, every("1h"))
        for _ in range(5):
            await scheduler.add(probe, every("50s"))
        for number in range(100):
            await edited.reschedule(every(3601 + number))
            await clock.advance("1s")
    assert probe.starts == [50] * 5 + [100] * 5


@pytest.mark.parametrize("busy_is_local", [True, False])
async def test_neither_local_nor_stored_jobs_starve_the_other(location, clock, busy_is_local):
    scheduler = Scheduler(location, max_running=2)
    for name in "ab":
        declare(scheduler, continuously(), takes=1, name=name, local=busy_is_local)
    _, probe = declare(scheduler, every("10s"), local=not busy_is_local)
    async with scheduler:
        await clock.advance("52s")
    assert probe.scheduled == [10, 20, 30, 40, 50]


async def test_a_worker_that_joins_does_not_take_a_backlog_for_lateness(shared_location, clock):
    probe, workers = Probe(takes=100), [Scheduler(shared_location, max_running=1) for _ in "ab"]
    for worker in workers:
        worker.task(probe, name="work", missed="skip")
    async with workers[0]:
        for _ in range(8):
            await workers[0].add(probe, after(0))
        await clock.advance("250s")
        async with workers[1]:
            await clock.advance("1h")
    assert probe.starts == [0, 100, 200, 250, 300, 350, 400, 450]
