"""A test that would hang says why, and one that is only busy is left alone."""

import asyncio
import re
import sys
import threading
import time

import pytest

from tickwork.testing import VirtualTimeError, virtual_time

pytestmark = pytest.mark.virtual_time(hang_after="50ms")


async def ticker():
    while True:
        await asyncio.sleep(1)


async def spinner():
    while True:
        await asyncio.sleep(0)


async def test_a_sleep_with_nobody_advancing(clock):
    with pytest.raises(VirtualTimeError, match=r"nobody is advancing.* due in 1m30s") as caught:
        await asyncio.sleep(90)
    assert __file__ in str(caught.value)
    assert "await asyncio.sleep(90)" in str(caught.value)
    await clock.advance(90)


async def test_an_event_that_nobody_sets_names_every_task_and_its_line():
    async def worker():
        await event.wait()

    event = asyncio.Event()
    async with virtual_time(hang_after="50ms"):
        task = asyncio.create_task(worker(), name="newsletter")
        with pytest.raises(VirtualTimeError, match="no timer is pending") as caught:
            await task
        event.set()
        await task
    assert "task 'newsletter'" in str(caught.value)
    assert re.search(r"line \d+, in worker\s+await event.wait", str(caught.value))


async def test_a_thread_that_pings_the_loop_does_not_hide_a_hang(clock):
    loop, over = asyncio.get_running_loop(), threading.Event()

    def ping():
        while not over.wait(0.01):
            loop.call_soon_threadsafe(int)

    thread = threading.Thread(target=ping)
    thread.start()
    try:
        with pytest.raises(VirtualTimeError, match="would hang"):
            await asyncio.sleep(1)
    finally:
        over.set()
        thread.join()


async def test_an_own_wait_that_nothing_can_end(clock):
    expected = "waiting for the run of 'ping', and no timer"
    with pytest.raises(VirtualTimeError, match=expected), clock.waiting("the run of 'ping'"):
        await asyncio.Event().wait()


async def test_an_own_wait_during_which_timers_tick_for_ever(clock):
    task = asyncio.create_task(ticker())
    expected = r"still waiting for shutdown after .* of virtual time"
    with pytest.raises(VirtualTimeError, match=expected), clock.waiting("shutdown"):
        await asyncio.Event().wait()
    task.cancel()


async def test_a_store_call_that_never_returns(clock):
    clock.hold()
    with pytest.raises(VirtualTimeError, match="a store call has not returned"):
        await clock.advance(1)


async def test_a_thread_that_never_returns():
    over = threading.Event()
    async with virtual_time(hang_after="20ms", patience="10ms"):
        with pytest.raises(VirtualTimeError, match="thread, child process or socket"):
            await asyncio.to_thread(over.wait)
        over.set()


async def test_a_task_that_never_waits(clock):
    task = asyncio.create_task(spinner(), name="drain")
    with pytest.raises(VirtualTimeError, match=r"Busiest:\n  task 'drain'\n.*, in spinner"):
        await clock.advance(1)
    task.cancel()
    await clock.advance(1)


@pytest.mark.parametrize("period", [1, 2, 3, 7])
async def test_short_tasks_that_follow_each_other_for_ever(clock, period):
    async def run():
        for _ in range(period - 1):
            await asyncio.sleep(0)

    def again(_=None):
        if going:
            asyncio.create_task(run(), name="drain").add_done_callback(again)

    going = True
    again()
    with pytest.raises(VirtualTimeError) as caught:
        await clock.advance(1)
    going = False
    assert "task 'drain'" in str(caught.value).partition("Tasks:")[0]


async def test_a_test_that_spins_until_time_has_passed():
    with pytest.raises(VirtualTimeError, match="time cannot move"):
        async with virtual_time(hang_after="20ms"):
            await spinner()
    assert asyncio.current_task().cancelling() == 0


@pytest.mark.virtual_time(hang_after="1s")
async def test_100_000_runs_at_one_instant_are_no_hang(clock):
    async def one_by_one():
        for number in range(100_000):
            await asyncio.create_task(asyncio.sleep(0), name=f"job-{number}")

    task = asyncio.create_task(one_by_one())
    await clock.advance(1)
    assert task.done()


@pytest.mark.virtual_time(hang_after="5ms")
async def test_a_test_that_gets_on_with_its_own_work_is_no_hang(clock):
    start = clock.now()
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        await asyncio.create_task(asyncio.sleep(0))
    assert clock.now() == start


@pytest.mark.virtual_time(hang_after="1s", patience=0)
async def test_a_child_that_is_slower_than_hang_after_is_no_hang(clock):
    program = "import time; time.sleep(1.2)"
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", program)
    assert await child.wait() == 0
