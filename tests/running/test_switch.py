"""The dead man's switch, alone."""

import asyncio
import gc
import pickle
import threading
import time
import weakref
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise

import pytest
import uvloop

from tests.running.helpers import forever
from tickwork import DeadManSwitch, Stalled, TickworkError, now, run_forever


async def seconds_taken(clock, work, limit="1h"):
    """Runs the work in virtual time; gives how long it took, and what it raised."""
    began, result = now(), []

    async def timed():
        try:
            await work
            error = None
        except BaseException as raised:
            error = raised
        result.extend([pytest.approx((now() - began).total_seconds(), abs=0.01), error])

    task = asyncio.create_task(timed())
    await clock.advance(limit)
    assert task.done()
    return result


async def test_notifications_keep_work_alive(clock):
    async def work():
        async with DeadManSwitch("10s") as switch:
            for _ in range(100):
                await asyncio.sleep(9)
                switch.notify()

    assert await seconds_taken(clock, work()) == [900, None]


async def test_silence_raises_stalled_after_the_clean_up(clock):
    began, steps = now(), []

    async def work():
        async with DeadManSwitch("60s", keep=3) as switch:
            for page in range(1, 6):
                await asyncio.sleep(7)
                switch.notify(f"page {page}")
            try:
                await forever()
            finally:
                await asyncio.sleep(2)
                steps.append("cleaned up")

    taken, error = await seconds_taken(clock, work())
    assert taken == 35 + 60 + 2
    assert steps == ["cleaned up"]
    assert isinstance(error, Stalled)
    assert isinstance(error, TimeoutError) and isinstance(error, TickworkError)
    assert [(each.at - began, each.message) for each in error.notifications] == [
        (timedelta(seconds=7 * page), f"page {page}") for page in (3, 4, 5)
    ]
    headline, *details = str(error).splitlines()
    assert headline.startswith("no progress for 1m after 'page 5', at ")
    assert headline.endswith("in forever")
    assert error.stack.rstrip() in str(error)
    assert "'page 3'" in details[1] and "'page 5'" in details[3]
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.notifications) == (str(error), error.notifications)


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_it_works_in_real_time(run):
    async def work():
        began = time.monotonic()
        with pytest.raises(Stalled, match="in forever"):
            async with DeadManSwitch("50ms"):
                await forever()
        assert time.monotonic() - began >= 0.05
        assert asyncio.current_task().cancelling() == 0

    run(work())


async def test_a_thread_can_notify_and_suspend(clock):
    def in_thread(switch, step):
        thread = threading.Thread(target=step, args=(switch,))
        thread.start()
        thread.join()

    async def work():
        async with DeadManSwitch("10s") as switch:
            await asyncio.sleep(8)
            in_thread(switch, DeadManSwitch.notify)
            await asyncio.sleep(8)
            in_thread(switch, DeadManSwitch.suspend)
            await asyncio.sleep(100)
            in_thread(switch, DeadManSwitch.resume)
            await forever()

    taken, error = await seconds_taken(clock, work())
    assert (taken, type(error)) == (126, Stalled)


async def test_suspended_blocks_nest_and_the_last_restarts_the_full_timeout(clock):
    async def work():
        async with DeadManSwitch("10s") as switch:
            await asyncio.sleep(9)
            with switch.suspended():
                with switch.suspended():
                    await asyncio.sleep(100)
                switch.resume()  # undoes only `suspend`
                await asyncio.sleep(100)
            with suppress(KeyError), switch.suspended():
                await asyncio.sleep(1)
                raise KeyError
            await forever()

    taken, error = await seconds_taken(clock, work())
    assert (taken, type(error)) == (220, Stalled)


async def test_a_suspended_switch_does_not_tick(clock):
    async with DeadManSwitch("1ms") as switch:
        with switch.suspended():
            await clock.advance("3650d")
    assert not switch.stalled


async def test_cancellation_from_outside_stays_a_cancellation(clock):
    async def work(swallow):
        async with DeadManSwitch("10s"):
            try:
                await forever()
            except asyncio.CancelledError:
                with suppress(*swallow):
                    await asyncio.sleep(5)
                if not swallow:
                    raise

    before, during, swallowed = (
        asyncio.create_task(work(swallow)) for swallow in ((), (), (asyncio.CancelledError,))
    )
    await clock.advance(1)
    before.cancel()
    await clock.advance(11)  # the other two have stalled, and are cleaning up
    during.cancel()
    swallowed.cancel()
    await clock.advance(10)
    assert before.cancelled() and during.cancelled() and swallowed.cancelled()


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [
        (lambda: asyncio.timeout(5), lambda: DeadManSwitch(9), [5, "outer", TimeoutError]),
        (lambda: asyncio.timeout(9), lambda: DeadManSwitch(5), [5, "inner", Stalled]),
        (lambda: DeadManSwitch(5), lambda: asyncio.timeout(9), [5, "outer", Stalled]),
        (lambda: DeadManSwitch(9), lambda: asyncio.timeout(5), [5, "inner", TimeoutError]),
        (lambda: DeadManSwitch(5), lambda: DeadManSwitch(9), [5, "outer", Stalled]),
        (lambda: DeadManSwitch(9), lambda: DeadManSwitch(5), [5, "inner", Stalled]),
        (lambda: DeadManSwitch(5), lambda: DeadManSwitch(5), [5, "outer", Stalled]),
    ],
)
async def test_it_nests(clock, outer, inner, expected):
    caught = []

    async def work():
        try:
            async with outer():
                try:
                    async with inner():
                        await forever()
                except TimeoutError as error:
                    caught.extend(["inner", type(error)])
        except TimeoutError as error:
            caught.extend(["outer", type(error)])
        assert asyncio.current_task().cancelling() == 0

    taken, error = await seconds_taken(clock, work())
    assert error is None
    assert [taken, *caught] == expected


async def test_it_nests_with_task_groups(clock):
    async def watched():
        async with DeadManSwitch(5):
            await forever()

    async def inside_a_group():
        async with asyncio.TaskGroup() as group:
            group.create_task(watched())
            group.create_task(forever())

    async def around_a_group():
        async with DeadManSwitch(5), asyncio.TaskGroup() as group:
            group.create_task(forever())

    taken, error = await seconds_taken(clock, inside_a_group())
    assert (taken, [type(each) for each in error.exceptions]) == (5, [Stalled])
    taken, error = await seconds_taken(clock, around_a_group())
    assert (taken, type(error)) == (5, Stalled)


async def test_work_that_swallows_a_trigger_is_cancelled_again(clock, caplog):
    async def first_hang():
        await forever()

    async def work():
        async with DeadManSwitch(5):
            with suppress(asyncio.CancelledError):
                await first_hang()
            await forever()

    taken, error = await seconds_taken(clock, work())
    assert (taken, type(error)) == (10, Stalled)
    assert "first_hang" in error.stack
    assert "did not end when its dead man's switch cancelled it" in caplog.text


@pytest.mark.parametrize("then", [None, ConnectionError()])
async def test_a_stall_is_raised_however_the_work_ends(clock, then):
    async def work():
        async with DeadManSwitch(5):
            with suppress(asyncio.CancelledError):
                await forever()
            if then:
                raise then

    _, error = await seconds_taken(clock, work())
    assert isinstance(error, Stalled)
    assert error.__cause__ is then


async def test_work_is_not_blamed_for_a_loop_that_something_else_blocked():
    ready = asyncio.Event()

    def block():
        time.sleep(0.7)
        asyncio.get_running_loop().call_soon(ready.set)

    async with DeadManSwitch("200ms") as switch:
        asyncio.get_running_loop().call_soon(block)
        await ready.wait()
    assert not switch.stalled


async def test_messages_of_any_kind_stay_text(clock):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    async def work():
        async with DeadManSwitch(5) as switch:
            for message in (412, Unprintable(), "x" * 10**6, "a\0\ud800", "two\nlines\x1b[2J"):
                switch.notify(message)
            await forever()

    _, error = await seconds_taken(clock, work())
    number, unprintable, long, odd, _ = (each.message for each in error.notifications)
    assert (number, len(long), odd) == ("412", 503, "a\\x00\\ud800")
    assert "Unprintable" in unprintable
    assert "\x1b" not in str(error) and "lines" in str(error).splitlines()[0]


async def test_a_switch_can_be_used_again_but_not_twice_at_once(clock):
    switch = DeadManSwitch(5, keep=0)

    async def work(seconds):
        async with switch:
            switch.notify("not kept")
            with pytest.raises(RuntimeError, match="running already"):
                await switch.__aenter__()
            await asyncio.sleep(seconds)

    _, error = await seconds_taken(clock, work(9))
    assert error.notifications == [] and switch.stalled
    assert await seconds_taken(clock, work(4)) == [4, None]


def test_a_finished_switch_holds_on_to_no_loop():
    async def work():
        async with DeadManSwitch(5):
            return weakref.ref(asyncio.get_running_loop())

    loop = asyncio.run(work())
    gc.collect()
    assert loop() is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0,), "longer than zero"),
        ((None,), "not a duration"),
        (("soon",), "not a duration"),
        ((5, -1), "keep -1 is negative"),
        ((5, "10"), "keep '10' is not a whole number"),
    ],
)
def test_bad_values_are_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DeadManSwitch(*arguments)


async def test_run_forever_backs_off_after_stalls_and_not_after_success(clock, caplog):
    began, starts = now(), []

    async def worker(switch):
        starts.append(round((now() - began).total_seconds()))
        await (asyncio.sleep(3) if len(starts) == 9 else forever())

    task = asyncio.create_task(run_forever(worker, timeout="10s"))
    await clock.advance(290)
    gaps = [later - earlier for earlier, later in pairwise(starts)]
    assert gaps == [11, 12, 14, 18, 26, 42, 70, 70, 3, 11, 12]
    assert "worker stalled, and starts again in 1s: no progress for 10s" in caplog.text
    task.cancel()
    await clock.advance(0)
    assert task.cancelled()
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.parametrize("error", [KeyError(), TimeoutError(), Stalled("an inner switch's")])
async def test_any_other_exception_ends_run_forever(error):
    async def worker(switch):
        raise error

    with pytest.raises(type(error)):
        await run_forever(worker, timeout="10s")


async def test_a_worker_cannot_swallow_the_cancellation_of_run_forever(clock):
    async def worker(switch):
        with suppress(asyncio.CancelledError):
            await forever()

    task = asyncio.create_task(run_forever(worker, timeout="10s"))
    await clock.advance(1)
    task.cancel()
    await clock.advance(0)
    assert task.cancelled()


async def test_run_forever_survives_a_task_group_that_failed_before_the_stall(clock):
    """Before Python 3.13, such a group leaves its task marked as being cancelled."""
    starts = []

    async def fail():
        raise KeyError

    async def worker(switch):
        starts.append(now())
        with suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
        await forever()

    task = asyncio.create_task(run_forever(worker, timeout="10s"))
    await clock.advance(12)
    assert len(starts) == 2
    task.cancel()


async def test_run_forever_refuses_what_it_cannot_await():
    with pytest.raises(TypeError, match="async def"):
        await run_forever(lambda switch: None, timeout=1)
    with pytest.raises(TypeError, match="not callable"):
        await run_forever(None, timeout=1)
