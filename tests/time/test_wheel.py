"""The wheel in real time, on asyncio and on uvloop. Lateness is checked in virtual time."""

import asyncio
import contextvars
import functools
import gc
import random
import time
import tracemalloc
import weakref
from datetime import timedelta

import pytest
import uvloop

from tickwork._errors import WheelClosed, WrongLoop
from tickwork._time.wheel import TimerWheel
from tickwork.testing import virtual_time

flavour = contextvars.ContextVar("flavour", default="none")


def on_both_loops(test):
    """Runs `test(wheel)` on asyncio's loop and on uvloop; no error may reach the loop unseen."""

    @pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
    def wrapper(run):
        async def main():
            asyncio.get_running_loop().set_exception_handler(lambda _, info: errors.append(info))
            with TimerWheel() as wheel:
                async with asyncio.timeout(60):
                    await test(wheel)

        errors = []
        run(main())
        assert errors == []

    return wrapper


def loop_timers():
    return [timer for timer in asyncio.get_running_loop()._scheduled if not timer.cancelled()]


class Payload:
    pass


@on_both_loops
async def test_a_timer_calls_back_with_its_arguments(wheel):
    calls = []
    timer = wheel.call_later(0.001, lambda *args: calls.append(args), 1, "two")
    assert timer.pending
    await wheel.sleep(0.002)
    assert calls == [(1, "two")]
    assert not timer.pending


@on_both_loops
async def test_no_timer_fires_early(_):
    chance = random.Random(1)
    lateness = []

    def note(due):
        lateness.append(time.monotonic() - due)

    for resolution in ("1us", "100us", "7ms"):
        with TimerWheel(resolution) as wheel:
            for _ in range(100):
                micros = chance.randrange(30_000)
                seconds = micros / 1e6
                for delay in (seconds, f"{micros}us", timedelta(seconds=seconds)):
                    wheel.call_later(delay, note, time.monotonic() + seconds)
            await wheel.sleep(0.031)
    assert len(lateness) == 900
    assert min(lateness) >= 0


@on_both_loops
async def test_the_loops_stale_time_does_not_shorten_a_delay(wheel):
    time.sleep(0.03)
    began = time.monotonic()
    await wheel.sleep(0.02)
    assert time.monotonic() - began >= 0.02


@on_both_loops
async def test_cancel_tells_whether_it_stopped_the_timer(wheel):
    calls = []
    stopped, fired = wheel.call_later(0, calls.append, 1), wheel.call_later(0, calls.append, 2)
    assert stopped.cancel() is True
    assert stopped.cancel() is False
    await wheel.sleep(0)
    assert fired.cancel() is False
    assert calls == [2]


@on_both_loops
async def test_reset_moves_a_timer_either_way_and_restarts_a_fired_one(wheel):
    calls = []
    sooner = wheel.call_later("1h", calls.append, "sooner")
    later = wheel.call_later(0, calls.append, "later")
    sooner.reset(0)
    later.reset("1h")
    await wheel.sleep(0)
    sooner.reset(0)
    await wheel.sleep(0)
    assert calls == ["sooner", "sooner"]
    later.cancel()
    with pytest.raises(RuntimeError, match="cancelled timer"):
        later.reset(1)


@on_both_loops
async def test_a_refused_reset_leaves_the_timer_as_it_was(wheel):
    fired = asyncio.Event()
    timer = wheel.call_later(0.002, fired.set)
    with pytest.raises(ValueError, match="negative"):
        timer.reset(-1)
    assert wheel.pending == 1
    await fired.wait()


@on_both_loops
async def test_a_cancelled_timer_lets_go_at_once(wheel):
    payload = Payload()
    alive = weakref.ref(payload)
    timer = wheel.call_later(30, functools.partial(print, payload), payload)
    del payload
    timer.cancel()
    assert alive() is None


async def test_memory_stays_flat_while_timers_come_and_go():
    chance = random.Random(2)
    gc.disable()
    tracemalloc.start()
    try:
        with TimerWheel("1us") as wheel:
            heartbeat = wheel.call_later(0.5, print)
            for _ in range(20_000):
                wheel.call_later(chance.uniform(0, 1e7), print).cancel()
                heartbeat.reset(chance.random())
            only_ours = [tracemalloc.Filter(True, "*/tickwork/*")]
            traces = tracemalloc.take_snapshot().filter_traces(only_ours).traces
    finally:
        tracemalloc.stop()
        gc.enable()
    assert sum(trace.size for trace in traces) < 20_000


async def test_one_loop_timer_serves_all_and_an_idle_wheel_has_none():
    with TimerWheel() as wheel:
        timers = [wheel.call_later(500 - number, print) for number in range(400)]
        assert len(loop_timers()) == 1
        for timer in timers:
            timer.cancel()
        await asyncio.sleep(0)
        assert loop_timers() == []
        await wheel.sleep(0.001)
        assert loop_timers() == []
        wheel.call_later(5, print)
    assert loop_timers() == []


@on_both_loops
async def test_after_a_blocked_loop_everything_overdue_fires_in_order(_):
    fired = []
    with TimerWheel("10ms") as wheel:
        delays = random.Random(3).sample(range(50), 50)
        bounds = {}
        for delay in delays:
            before = time.monotonic()
            wheel.call_later(delay / 1000, fired.append, delay)
            bounds[delay] = (before + delay / 1000, time.monotonic() + delay / 1000)
        time.sleep(0.07)
        await wheel.sleep(0)
    assert sorted(fired) == list(range(50))
    assert all(bounds[fired[n]][0] <= bounds[fired[n + 1]][1] for n in range(49))


@on_both_loops
async def test_a_callback_that_raises_goes_to_the_handler_and_stops_nothing(wheel):
    seen, calls = [], []
    asyncio.get_running_loop().set_exception_handler(lambda _, info: seen.append(info["exception"]))

    def fail(error):
        raise error

    errors = [ValueError("no"), asyncio.CancelledError()]
    for error in errors:
        wheel.call_later(0, fail, error)
        wheel.call_later(0, calls.append, "after")
    await wheel.sleep(0.001)
    assert seen == errors
    assert calls == ["after", "after"]


def test_an_interrupt_in_a_callback_loses_no_other_timer():
    calls = []

    def interrupt():
        raise KeyboardInterrupt

    async def start():
        wheel.call_later(0, interrupt)
        wheel.call_later(0, calls.append, 1)
        time.sleep(0.002)
        await asyncio.sleep(60)

    with asyncio.Runner() as runner, TimerWheel() as wheel:
        with pytest.raises(KeyboardInterrupt):
            runner.run(start())
        runner.run(wheel.sleep(0))
    assert calls == [1]


@on_both_loops
async def test_a_callback_may_cancel_or_reset_a_timer_that_is_due_with_it(wheel):
    calls = []
    wheel.call_later(0, lambda: (calls.append(second.cancel()), third.reset("1h")))
    second = wheel.call_later(0, calls.append, "second")
    third = wheel.call_later(0, calls.append, "third")
    wheel.call_later(0, calls.append, "fourth")
    time.sleep(0.002)
    await wheel.sleep(0)
    assert calls == [True, "fourth"]
    assert wheel.pending == 1


@on_both_loops
async def test_a_timer_that_keeps_restarting_does_not_starve_the_loop(wheel):
    timer = wheel.call_later(0, lambda: timer.reset(0))
    await asyncio.sleep(0.01)
    assert timer.cancel()


@on_both_loops
async def test_callbacks_run_in_the_wheels_context_or_the_one_given(_):
    seen = []
    flavour.set("maker")
    with TimerWheel() as wheel:
        flavour.set("given")
        given = contextvars.copy_context()
        flavour.set("caller")
        wheel.call_later(0, lambda: seen.append(flavour.get()))
        wheel.call_later(0, lambda end: seen.append(flavour.get() + end), "!", context=given)
        wheel.call_later(0.002, lambda: seen.append(flavour.get()))
        await wheel.sleep(0.003)
    assert seen == ["maker", "given!", "maker"]


@on_both_loops
async def test_a_timer_is_made_first_and_started_later_once(wheel):
    timer = wheel.timer("10ms")
    await asyncio.sleep(0.02)
    began = time.monotonic()
    await timer.start()
    assert time.monotonic() - began >= 0.01
    with pytest.raises(RuntimeError, match="started already"):
        await timer.start()
    with pytest.raises(RuntimeError, match="has ended"):
        timer.reset(1)


@on_both_loops
async def test_a_made_timer_can_be_reset_and_cancelled(wheel):
    early, running, cancelled, unused = (wheel.timer("1h") for _ in range(4))
    early.reset(0)
    tasks = [asyncio.create_task(timer.start()) for timer in (early, running, cancelled)]
    await asyncio.sleep(0)
    running.reset(0)
    assert cancelled.cancel()
    await asyncio.wait(tasks)
    assert [task.cancelled() for task in tasks] == [False, False, True]
    assert (unused.cancel(), unused.cancel()) == (True, False)
    with pytest.raises(RuntimeError, match="cancelled before"):
        await unused.start()


@on_both_loops
async def test_a_cancelled_sleep_leaves_no_timer(wheel):
    task = asyncio.create_task(wheel.sleep("1h"))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert wheel.pending == 0


@on_both_loops
async def test_closing_cancels_timers_and_wakes_waiters(wheel):
    async def limited():
        async with wheel.timeout("1h"):
            await asyncio.Event().wait()

    calls = []
    waits = (wheel.sleep("1h"), wheel.timer("1h").start(), limited())
    tasks = [asyncio.create_task(wait) for wait in waits]
    await asyncio.sleep(0)
    timer, unstarted = wheel.call_later(0, calls.append, 1), wheel.timer(1)
    wheel.close()
    wheel.close()
    await asyncio.wait(tasks)
    assert [type(task.exception()) for task in tasks] == [WheelClosed] * 3
    await asyncio.sleep(0.005)
    assert (calls, timer.cancel(), wheel.pending, wheel.closed) == ([], False, 0, True)
    for use in (
        lambda: wheel.call_later(1, print),
        lambda: wheel.timer(1),
        lambda: wheel.timeout(1),
        lambda: wheel.timeout(None),
        lambda: timer.reset(1),
        wheel.__enter__,
    ):
        with pytest.raises(WheelClosed):
            use()
    for wait in (wheel.sleep(1), unstarted.start()):
        with pytest.raises(WheelClosed):
            await wait


@on_both_loops
async def test_a_callback_may_close_the_wheel(wheel):
    calls = []
    wheel.call_later(0, wheel.close)
    wheel.call_later(0, calls.append, 1)
    with pytest.raises(WheelClosed):
        await wheel.sleep(0)
    assert calls == []


@on_both_loops
async def test_closing_inside_a_timeout_leaves_no_cancellation_behind(wheel):
    async with wheel.timeout(5):
        wheel.close()
    await asyncio.sleep(0.001)
    assert asyncio.current_task().cancelling() == 0


@on_both_loops
async def test_use_from_another_thread_is_refused_and_harms_nothing(wheel):
    timer = wheel.call_later("1h", print)
    for use in (
        lambda: wheel.call_later(1, print),
        lambda: wheel.timeout(1),
        lambda: timer.reset(1),
        lambda: asyncio.run(wheel.sleep(0)),
        timer.cancel,
        wheel.close,
    ):
        with pytest.raises(WrongLoop, match="another thread or event loop"):
            await asyncio.to_thread(use)
    assert wheel.pending == 1


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_a_wheel_made_outside_a_loop_belongs_to_the_first_that_uses_it(run):
    async def start():
        return wheel.call_later(5, print)

    with TimerWheel() as wheel:
        with pytest.raises(WrongLoop, match="inside a running event loop"):
            wheel.call_later(1, print)
        timer = run(start())
        with pytest.raises(WrongLoop):
            run(start())
        assert timer.cancel()


@pytest.mark.parametrize(
    "delay", [-1, -0.001, float("nan"), float("inf"), -(10**400), True, None, "soon", "1M", [1]]
)
async def test_a_bad_delay_is_refused(delay):
    with TimerWheel() as wheel:
        uses = [lambda: wheel.call_later(delay, print), lambda: wheel.timer(delay)]
        for use in uses + [lambda: wheel.timeout(delay)] * (delay is not None):
            with pytest.raises((TypeError, ValueError), match="delay"):
                use()
        assert wheel.pending == 0


@pytest.mark.parametrize(
    "options",
    [{"resolution": 0}, {"resolution": "x"}, {"buckets": 0}, {"buckets": 1.5}, {"buckets": True}],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        TimerWheel(**options)


async def test_a_bad_callback_or_context_is_refused():
    async def coroutine():
        pass

    with TimerWheel() as wheel:
        with pytest.raises(TypeError, match="not callable"):
            wheel.call_later(1, None)
        with pytest.raises(TypeError, match=r"contextvars\.Context"):
            wheel.call_later(1, print, context={})
        reported = asyncio.get_running_loop().create_future()
        reported.get_loop().set_exception_handler(lambda _, info: reported.set_result(info))
        wheel.call_later(0, coroutine)
        assert "create_task" in str((await reported)["exception"])


async def test_buckets_limit_the_delay():
    with TimerWheel("10ms", buckets=30) as wheel:
        for delay in (0.3, 0.1 + 0.2, "300ms"):
            timer = wheel.call_later(delay, print)
        for use in (lambda: wheel.call_later(0.301, print), lambda: timer.reset(1)):
            with pytest.raises(ValueError, match=r"above this wheel's limit.*300ms"):
                use()
        assert wheel.pending == 3


@on_both_loops
async def test_a_delay_may_be_of_any_length(wheel):
    for delay in (4e10, 10**11, 1e308, 10**400, timedelta.max):
        timer = wheel.call_later(delay, pytest.fail)
        timer.reset(delay)
        wheel.timer(delay)
        async with wheel.timeout(delay):
            await wheel.sleep(0.001)
        assert timer.cancel()
    with pytest.raises(ValueError, match="above this wheel's limit"):
        TimerWheel(buckets=10).call_later(1e308, print)


async def test_a_delay_of_millennia_is_kept_to_the_second():
    fired = []
    async with virtual_time(start="2000-01-01T00:00Z") as clock:
        with TimerWheel() as wheel:
            wheel.call_later(6e10, fired.append, "due")
            wheel.call_later(1e300, fired.append, "never")
            for step in (3e10, 3e10 - 1):
                await clock.advance(step)
            assert fired == []
            await clock.advance(1)
            assert fired == ["due"]
