"""Moving virtual time, and what follows it."""

import asyncio
import gc
import time
import weakref
from datetime import UTC, datetime, timedelta

import anyio
import pytest
import uvloop

from tickwork._time.clock import REAL_CLOCK, current_clock, now
from tickwork._time.wheel import TimerWheel
from tickwork.testing import VirtualTimeError, virtual_time

START = datetime(2027, 3, 13, tzinfo=UTC)
pytestmark = pytest.mark.virtual_time(start=START)


def elapsed():
    return (now() - START).total_seconds()


async def test_it_starts_where_told_and_stands_still(clock):
    time.sleep(0.002)
    await asyncio.sleep(0)
    assert clock.now() == now() == START


async def test_without_a_start_it_begins_at_the_present_second():
    before = datetime.now(UTC).replace(microsecond=0)
    async with virtual_time() as clock:
        assert before <= clock.now() <= datetime.now(UTC)
        assert clock.now().microsecond == 0


async def test_advance_runs_what_is_due_in_order_up_to_and_including_the_end(clock):
    seen = []

    async def sleeper(delay):
        await asyncio.sleep(delay)
        for _ in range(200):
            await asyncio.sleep(0)
        seen.append(elapsed())

    tasks = [asyncio.create_task(sleeper(delay)) for delay in (5, 0.1, 5.000001, 3)]
    await clock.advance("5s")
    assert (seen, elapsed()) == ([0.1, 3, 5], 5)
    await clock.advance("1us")
    assert all(task.done() for task in tasks)


async def test_equal_times_run_in_the_order_in_which_they_were_set(clock):
    seen = []
    for number in range(1000):
        asyncio.get_running_loop().call_later(1, seen.append, number)
    await clock.advance(1)
    assert seen == list(range(1000))


@pytest.mark.parametrize("years", [0, 1, 30])
async def test_fractions_of_a_second_do_not_creep(clock, years):
    counts = {"sleep": 0, "timeout": 0, "anyio": 0}

    async def repeat(kind):
        while True:
            if kind == "sleep":
                await asyncio.sleep(0.1)
            elif kind == "anyio":
                with anyio.move_on_after(0.1):
                    await anyio.sleep_forever()
            else:
                with pytest.raises(TimeoutError):
                    async with asyncio.timeout(0.1):
                        await asyncio.Event().wait()
            counts[kind] += 1

    await clock.advance(f"{years * 365}d")
    tasks = [asyncio.create_task(repeat(kind)) for kind in counts]
    await clock.advance("99999999us")
    assert set(counts.values()) == {999}
    await clock.advance("1us")
    assert set(counts.values()) == {1000}
    for task in tasks:
        task.cancel()


async def test_advance_to(clock):
    await clock.advance_to("2031-01-01T01:00:00+01:00")
    await clock.advance_to(clock.now())
    assert now() == datetime(2031, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("step", "seconds"), [("1h", 3600), ("-1h", -3600), (-timedelta(days=1), -86400), (-0.5, -0.5)]
)
async def test_jump_moves_the_wall_clock_alone(clock, step, seconds):
    loop = asyncio.get_running_loop()
    began, fired = loop.time(), []
    loop.call_later(10, fired.append, True)
    clock.jump(step)
    await clock.advance(9)
    assert (elapsed(), loop.time() - began, fired) == (seconds + 9, 9, [])
    await clock.advance_to(START + timedelta(seconds=seconds + 10))
    assert fired


async def test_bad_steps_are_refused_and_move_nothing(clock):
    with pytest.raises(ValueError, match="negative"):
        await clock.advance("-1s")
    with pytest.raises(ValueError, match=r"backwards.*jump"):
        await clock.advance_to("2020-01-01T00:00Z")
    with pytest.raises(ValueError, match="naive"):
        await clock.advance_to("2030-01-01")
    with pytest.raises(ValueError, match="not a duration"):
        clock.jump("back")
    assert now() == START
    await clock.advance_to("9999-01-01T00:00Z")
    with pytest.raises(ValueError, match="9999"):
        await clock.advance("400d")


@pytest.mark.parametrize(
    "options", [{"start": "2027-03-13"}, {"patience": -1}, {"sockets": "no"}, {"hang_after": 0}]
)
def test_a_bad_option_is_refused_at_the_call(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        virtual_time(**options)


async def test_only_one_task_advances_at_a_time(clock):
    first, second = await asyncio.gather(clock.advance(1), clock.advance(5), return_exceptions=True)
    assert (first, elapsed()) == (None, 1)
    assert isinstance(second, VirtualTimeError)
    assert "being advanced already" in str(second)


async def test_a_cancelled_advance_stops_where_it_is(clock):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(3):
            await clock.advance(10)
    await clock.advance(1)
    assert elapsed() == 4


async def test_it_cannot_be_nested(clock):
    with pytest.raises(VirtualTimeError, match="nested"):
        async with virtual_time():
            pass
    await clock.advance(1)
    assert elapsed() == 1


async def test_a_clock_works_only_inside_its_block_and_on_its_loop():
    clock = virtual_time(START)
    with pytest.raises(VirtualTimeError, match="not running"):
        await clock.advance(1)
    async with clock:
        with pytest.raises(VirtualTimeError, match="another event loop"):
            await asyncio.to_thread(asyncio.run, clock.advance(1))
        unfinished = asyncio.create_task(clock.advance(1))
        await asyncio.sleep(0)
    with pytest.raises(VirtualTimeError, match="ended during"):
        await unfinished
    with pytest.raises(VirtualTimeError, match="not running"):
        clock.jump(1)
    with pytest.raises(VirtualTimeError, match="has been used"):
        await clock.__aenter__()
    assert clock.now() == START


def test_on_uvloop_it_says_so():
    async def main():
        async with virtual_time():
            pass

    with pytest.raises(VirtualTimeError, match=r"cannot drive uvloop\.Loop.*asyncio's own loop"):
        uvloop.run(main())


async def test_another_loop_stays_on_real_time(clock):
    async def elsewhere():
        await asyncio.sleep(0.001)
        return current_clock()

    assert await asyncio.to_thread(asyncio.run, elsewhere()) is REAL_CLOCK


async def test_timers_pending_at_the_start_follow_virtual_time():
    fired = []
    with TimerWheel() as wheel:
        asyncio.get_running_loop().call_later(3600, fired.append, "loop")
        wheel.call_later(7200, fired.append, "wheel")
        async with virtual_time() as clock:
            await clock.advance("58m")
            assert fired == []
            await clock.advance("2m")
            assert fired == ["loop"]
            await clock.advance("1h 1ms")
            assert fired == ["loop", "wheel"]


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("advanced", ["0s", "1h", "36500d"])
def test_timers_pending_at_the_end_run_on_in_real_time(advanced, debug):
    async def scoped():
        with anyio.move_on_after(0.02):
            await anyio.sleep_forever()

    async def main():
        loop = asyncio.get_running_loop()
        for _ in range(2):
            with TimerWheel() as wheel:
                async with virtual_time(START) as clock:
                    await clock.advance(advanced)
                    waits = asyncio.gather(asyncio.sleep(0.02), wheel.sleep(0.02), scoped())
                    await clock.advance(0)
                    last, began = loop.time(), time.monotonic()
                assert loop.time() >= last
                await waits
                assert time.monotonic() - began >= 0.019
                await wheel.sleep(0.001)
                assert abs(now() - datetime.now(UTC)) < timedelta(minutes=1)

    asyncio.run(main(), debug=debug)


def test_nothing_keeps_the_loop_alive_afterwards():
    async def main():
        async with virtual_time() as clock:
            TimerWheel().call_later(5, print)
            await clock.advance(1)
        return weakref.ref(asyncio.get_running_loop())

    loop = asyncio.run(main())
    gc.collect()
    assert loop() is None


async def test_cancelled_timers_do_not_pile_up(clock):
    loop = asyncio.get_running_loop()
    handles = weakref.WeakSet()
    for _ in range(10_000):
        handles.add(handle := loop.call_later(3600, print))
        handle.cancel()
    assert len(handles) < 1000
