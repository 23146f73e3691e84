import pytest

from tickwork import JobSpec, Scheduler, connect, every

HOURLY = every("1h")


async def idle():
    pass


async def walk(scheduler, **wanted):
    found = []
    while page := await scheduler.jobs(limit=3, after=found[-1] if found else None, **wanted):
        found += [status.name for status in page]
    return found


@pytest.mark.parametrize("started", [False, True])
async def test_a_state_is_found_however_the_names_lie(shared_location, started):
    tasks = ["gone"] * 20 + ["kept"] * 30 + ["gone", "kept", "kept"] * 5 + ["lost"] * 5
    await connect(shared_location).add_many(
        JobSpec(task, HOURLY, name=f"{n:02}", tags=["even"] * (n % 2 == 0))
        for n, task in enumerate(tasks)
    )
    scheduler = Scheduler(shared_location)
    scheduler.task(name="kept")(idle)

    async def check():
        for state, is_kept in (("scheduled", True), ("orphaned", False)):
            names = [f"{n:02}" for n, task in enumerate(tasks) if (task == "kept") == is_kept]
            assert await walk(scheduler, state=state) == names
            even = [name for name in names if int(name) % 2 == 0]
            assert await walk(scheduler, state=state, tag="even") == even

    if started:
        async with scheduler:
            await check()
    else:
        await check()
