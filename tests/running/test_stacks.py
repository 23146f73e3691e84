"""`Stalled.stack` follows the await chain to the line that hung, whatever lies between."""

import asyncio
import threading
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
import pytest
import uvloop

from tickwork import DeadManSwitch, Stalled


async def the_hang():
    await asyncio.Event().wait()  # this very line


async def rows():
    yield await the_hang()


async def through_async_for():
    async for _ in rows():
        pass


async def through_anext():
    await anext(rows(), None)


@asynccontextmanager
async def hangs_on(side):
    if side == "entry":
        await the_hang()
    try:
        yield
    finally:
        await the_hang()


async def through_entering():
    async with hangs_on("entry"):
        pass


async def through_leaving():
    async with hangs_on("exit"):
        raise KeyError


async def through_an_exit_stack():
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(hangs_on("exit"))


async def through_an_awaitable():
    class Query:
        def __await__(self):
            return the_hang().__await__()

    class Generated:
        def __await__(self):
            yield from Query().__await__()

    await Generated()


async def through_a_task():
    await asyncio.create_task(the_hang())


async def through_gather():
    await asyncio.gather(asyncio.sleep(0), asyncio.gather(through_a_task()))


async def through_wait():
    await asyncio.wait([asyncio.create_task(the_hang())])


async def through_wait_for():
    await asyncio.wait_for(the_hang(), 1000)


async def through_as_completed():
    for result in asyncio.as_completed([the_hang()]):
        await result


async def through_shield():
    await asyncio.shield(the_hang())


async def through_a_task_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(through_async_for())


async def through_a_task_group_whose_body_waits():
    async with asyncio.TaskGroup() as group:
        group.create_task(the_hang())
        await asyncio.Queue().get()


async def through_anyio():
    async with anyio.create_task_group() as group:
        group.start_soon(the_hang)


async def stall_of(work, timeout=0.02):
    with pytest.raises(Stalled) as caught:
        async with DeadManSwitch(timeout) as switch:
            task = asyncio.current_task()
            with switch.suspended():  # until every task has had its first steps
                asyncio.get_running_loop().call_soon(hold, switch, 10)
            await work()
    assert task.cancelling() == 0
    return caught.value


def hold(switch, turns):
    if turns:
        switch.suspend()
        asyncio.get_running_loop().call_soon(hold, switch, turns - 1)
    else:
        switch.resume()


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("name", [name for name in dir() if name.startswith("through_")])
def test_the_stack_reaches_the_line_that_hung(name, run):
    error = run(stall_of(globals()[name]))
    assert error.stack.index(f"in {name}") < error.stack.index("# this very line")
    assert str(error).splitlines()[0].endswith("in the_hang")


async def test_it_goes_on_into_a_thread():
    release = threading.Event()

    def blocking_call():
        release.wait()

    try:
        error = await stall_of(lambda: asyncio.to_thread(blocking_call), timeout=0.5)
    finally:
        release.set()
    assert str(error).splitlines()[0].endswith("in blocking_call")


async def test_a_crowd_of_tasks_is_summed_up():
    error = await stall_of(lambda: asyncio.gather(*(the_hang() for _ in range(3000))))
    assert error.stack.count("# this very line") == 1
    assert "and 998 more at the same place" in error.stack
    assert "waiting for 2001 more tasks" in error.stack


async def test_tasks_that_wait_for_each_other_are_shown_once():
    async def deadlock():
        me = asyncio.current_task()

        async def other():
            await asyncio.wait([me])

        await asyncio.create_task(other(), name="the other")

    error = await stall_of(deadlock)
    assert error.stack.count("waiting for task") == error.stack.count("'the other'") == 1
