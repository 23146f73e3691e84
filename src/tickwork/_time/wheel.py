"""The timer wheel: any number of timers on one timer of the event loop.

Time is cut into ticks of one resolution. The timers of a tick share a bucket, and a heap holds
the ticks in use, so idle time is skipped. Distant timers, most of which are cancelled before they
fire, share one bucket for a whole span of ticks, and move nearer when that span begins.
"""

import asyncio
from asyncio import _get_running_loop
from collections.abc import Callable, Iterator
from contextvars import Context, copy_context
from datetime import timedelta
from heapq import heappop, heappush
from math import ceil, inf
from operator import attrgetter
from threading import get_ident
from types import CoroutineType
from typing import Any, Self
from weakref import WeakSet

from tickwork._errors import WheelClosed, WrongLoop
from tickwork._time.clock import REAL_CLOCK, Alarm, Clock, current_clock
from tickwork._time.durations import SECOND, Duration, format_micros, to_micros
from tickwork._time.timers import Countdown, Timeout, Timer

__all__ = ["Countdown", "Timeout", "Timer", "TimerWheel", "follow_clock"]

# Beyond a second, timers share spans of about 0.2 s; beyond 100 s, spans 32 times as long.
_DISTANT = 1.0
_REMOTE = 100.0
# Seconds that not even virtual time can pass, as the calendar ends first.
_FOR_EVER = 10**12
_NO_LOOP: Any = object()
_by_deadline = attrgetter("_deadline")
_bound_wheels: "WeakSet[TimerWheel]" = WeakSet()


class _Bucket:
    """The head of a ring of timers."""

    __slots__ = ("_next", "_previous", "tick")
    _next: Any
    _previous: Any
    tick: int

    def __iter__(self) -> Iterator[Any]:
        timer = self._next
        while timer is not self:
            yield timer
            timer = timer._next


class TimerWheel:
    """Timers that never fire early, and at most one `resolution` late on a free loop.

    With `buckets`, a delay above `buckets * resolution` is refused. A wheel belongs to the
    event loop on which it is first used.
    """

    def __init__(self, resolution: Duration = "100us", buckets: int | None = None) -> None:
        self._resolution = to_micros(resolution, "resolution", positive=True)
        if buckets is not None and (not isinstance(buckets, int) or isinstance(buckets, bool)):
            raise TypeError(f"buckets {buckets!r} is not a whole number; give one, or None")
        if buckets is not None and buckets < 1:
            raise ValueError(f"buckets {buckets!r} must be at least 1, or None for no limit")
        self._longest = inf if buckets is None else buckets * self._resolution
        self._ticks_per_second = SECOND / self._resolution
        self._distant_mask = -1 << (SECOND // 8 // self._resolution).bit_length()
        self._remote_mask = -1 << (4 * SECOND // self._resolution).bit_length()
        self._context = copy_context()
        self._closed = False
        self._loop: asyncio.AbstractEventLoop = _NO_LOOP
        # With is_running, it tells that the caller is on the loop: get_running_loop is slower.
        self._thread: int | None = None  # None also once closed
        self._clock = REAL_CLOCK
        self._monotonic = REAL_CLOCK.monotonic
        self._origin = 0  # tick 0, in the clock's microseconds
        self._origin_ticks = 0.0
        self._float_limit = -1.0  # the longest delay that may be reckoned in floats
        self._buckets: dict[int, _Bucket] = {}
        self._ticks: list[int] = []  # a heap, which may hold ticks whose bucket has gone
        self._spare: _Bucket | None = None
        self._alarm: Alarm | None = None
        self._alarm_tick: float = inf
        self._due: list[Any] = []
        self._taken = _Bucket()  # the neighbour on both sides of a timer in `_due`

    def call_later(
        self,
        delay: Duration,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> Timer:
        """Call `callback(*args)` after `delay`, in `context` or else the wheel's own."""
        if not callable(callback):
            raise TypeError(f"callback {callback!r} is not callable")
        timer = Timer()
        timer._wheel = self
        if context is None:
            timer._callback = callback
            timer._args = args
        elif isinstance(context, Context):
            timer._callback = context.run
            timer._args = (callback, *args)
        else:
            raise TypeError(f"context {context!r} is not a contextvars.Context")
        self._start(timer, delay)
        return timer

    async def sleep(self, delay: Duration) -> None:
        """Wait for `delay`."""
        await Countdown(self, delay).start()

    def timer(self, delay: Duration) -> Countdown:
        """A wait of `delay` that begins with `await timer.start()`."""
        self._read_delay(delay)
        return Countdown(self, delay)

    def timeout(self, delay: Duration | None) -> Timeout:
        """As `asyncio.timeout`: cancel the block after `delay`, and raise `TimeoutError`."""
        timeout = Timeout()
        timeout._wheel = self
        timeout._state = "new"
        if delay:
            self._start(timeout, delay)
        else:
            timeout._next = None
            timeout._set(delay)
        return timeout

    def close(self) -> None:
        """Cancel every timer, and wake whoever waits on one with `WheelClosed`."""
        if self._closed:
            return
        if self._loop is not _NO_LOOP:
            self._require_own_or_stopped_loop()
        self._closed = True
        self._thread = None
        for timer in self._pending():
            timer._abandon()
        self._buckets.clear()
        self._ticks.clear()
        self._spare = None
        self._arm()

    @property
    def closed(self) -> bool:
        return self._closed

    @property
    def pending(self) -> int:
        """How many timers are still to fire. It counts them, so keep it off hot paths."""
        return len(self._pending())

    def __enter__(self) -> Self:
        self._require_open()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<TimerWheel {format_micros(self._resolution)}{' closed' * self._closed}>"

    def _require_open(self) -> None:
        if self._closed:
            raise WheelClosed("the timer wheel is closed")

    def _require_own_or_stopped_loop(self) -> None:
        """Clean-up may come from outside once the loop no longer runs."""
        if self._loop.is_running() and _get_running_loop() is not self._loop:
            raise _wrong_loop()

    def _bind(self) -> None:
        self._require_open()
        loop = _get_running_loop()
        if self._loop is _NO_LOOP:
            if loop is None:
                raise WrongLoop("a timer wheel starts timers only inside a running event loop")
            self._loop = loop
            self._done = loop.create_future()
            self._done.set_result(None)
            self._use_clock(current_clock(), 0)
            _bound_wheels.add(self)
        elif loop is not self._loop:
            raise _wrong_loop()
        self._thread = get_ident()

    def _use_clock(self, clock: Clock, elapsed: int) -> None:
        self._clock = clock
        self._monotonic = clock.monotonic
        self._origin = clock.monotonic_micros() - elapsed
        self._origin_ticks = self._origin / self._resolution
        # Virtual time lands exactly on ticks, where a float's last bit would decide the tick.
        self._float_limit = -1.0 if clock.virtual else min(self._longest / SECOND, 1e9)

    def _read_delay(self, delay: Duration) -> int:
        self._require_open()
        try:
            micros = to_micros(delay, "delay")
        except ValueError:
            seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
            if isinstance(seconds, str) or not 0 < seconds < inf:
                raise
            micros = ceil(min(seconds, _FOR_EVER) * SECOND)
        if micros > self._longest:
            raise ValueError(
                f"delay {delay!r} is above this wheel's limit, buckets x resolution = "
                f"{format_micros(int(self._longest))}; raise either, or leave buckets out"
            )
        return micros

    def _start(self, timer: Any, delay: Any) -> None:
        """The hot path. It repeats the common case of `_file`, to save a call."""
        if get_ident() != self._thread or not self._loop.is_running():
            self._bind()
        if type(delay) is not float:
            if type(delay) is not int or delay < 0 or delay > 1_000_000:
                return self._start_exactly(timer, delay)
            delay += 0.0  # the interpreter is quickest when it compares like with like
        if not (delay >= 0.0 and delay <= self._float_limit):
            return self._start_exactly(timer, delay)
        monotonic = self._monotonic  # quicker than to call it as a method
        deadline = (monotonic() + delay) * self._ticks_per_second - self._origin_ticks
        timer._deadline = deadline
        tick = ceil(deadline)
        if delay > _DISTANT:
            tick &= self._remote_mask if delay > _REMOTE else self._distant_mask
        bucket = self._buckets.get(tick)
        if bucket is None:
            return self._file(timer, delay)
        last = timer._previous = bucket._previous
        timer._next = bucket
        last._next = bucket._previous = timer

    def _start_exactly(self, timer: Any, delay: Duration) -> None:
        micros = self._read_delay(delay)
        clock = self._clock
        # The real clock's microseconds are rounded down, so one more keeps it from being early.
        start = clock.monotonic_micros() - self._origin + (not clock.virtual)
        timer._deadline = (start + micros) / self._resolution
        self._file(timer, micros / SECOND)

    def _seconds_until(self, deadline: float) -> float:
        elapsed = self._clock.monotonic_micros() - self._origin
        return (deadline * self._resolution - elapsed) / SECOND

    def _file(self, timer: Any, seconds_left: float) -> None:
        buckets = self._buckets
        tick = ceil(timer._deadline)
        # A lone timer would gain only a wake-up by sharing. In virtual time deadlines are often
        # equal, and only one bucket keeps those in order.
        if buckets and seconds_left > _DISTANT and not self._clock.virtual:
            tick &= self._remote_mask if seconds_left > _REMOTE else self._distant_mask
        bucket = buckets.get(tick)
        if bucket is None:
            last = bucket = buckets[tick] = _Bucket()
            bucket.tick = tick
            heappush(self._ticks, tick)
        else:
            last = bucket._previous
        timer._previous = last
        timer._next = bucket
        last._next = bucket._previous = timer
        if tick < self._alarm_tick:
            self._arm()

    def _retire(self, bucket: _Bucket) -> None:
        """Keep an emptied bucket until the loop's next turn: a new timer often wants it."""
        if bucket is self._taken:
            bucket._next = bucket._previous = None
            return
        if self._spare is not None:
            self._drop_spare()
        elif not self._loop.is_closed():
            self._loop.call_soon(self._tidy, context=self._context)
        self._spare = bucket

    def _drop_spare(self) -> None:
        spare, buckets = self._spare, self._buckets
        self._spare = None
        if spare is not None and spare is spare._next:
            del buckets[spare.tick]
            spare._next = spare._previous = None
            if len(self._ticks) > 2 * len(buckets) + 64:
                self._ticks[:] = sorted(buckets)

    def _tidy(self) -> None:
        self._drop_spare()
        if not self._buckets:
            self._arm()

    def _arm(self) -> None:
        """Set the loop's timer for the first tick in use, if any."""
        if self._alarm is not None:
            self._alarm.cancel()
        ticks = self._ticks
        while ticks and ticks[0] not in self._buckets:
            heappop(ticks)
        if ticks:
            tick = self._alarm_tick = ticks[0]
            when = self._origin + tick * self._resolution
            self._alarm = self._clock.alarm(self._loop, when, self._ring, self._context)
        else:
            self._alarm = None
            self._alarm_tick = inf

    def _take_due(self) -> None:
        """Fill `_due`, in order, and move nearer the timers whose shared span has begun."""
        present = (self._clock.monotonic_micros() - self._origin) // self._resolution
        limit, taken = present + 0.0, self._taken
        ticks, buckets, due = self._ticks, self._buckets, self._due
        latest, in_order = 0.0, True
        while ticks and ticks[0] <= present:
            bucket = buckets.pop(heappop(ticks), None)
            if bucket is None:
                continue
            timer, bucket._next, bucket._previous = bucket._next, None, None
            while timer is not bucket:
                following = timer._next
                deadline = timer._deadline
                if deadline <= limit:
                    if deadline < latest:
                        in_order = False
                    latest = deadline
                    timer._next = timer._previous = taken
                    due.append(timer)
                else:
                    self._file(timer, (deadline - limit) / self._ticks_per_second)
                timer = following
        if not in_order:
            due.sort(key=_by_deadline)

    def _ring(self) -> None:
        self._alarm = None
        self._alarm_tick = -inf  # callbacks need not arm: that is done once, at the end
        # Taken off first: a timer that a callback sets for now waits for the loop's next turn.
        self._take_due()
        due, taken = self._due, self._taken
        try:
            for timer in due:
                if timer._next is taken:  # unless an earlier callback cancelled or reset it
                    timer._next = None
                    try:
                        result = timer._callback(*timer._args)
                        if result is not None and type(result) is CoroutineType:
                            _refuse(result)
                    except (SystemExit, KeyboardInterrupt):
                        raise
                    except BaseException as error:
                        self._loop.call_exception_handler(
                            {"message": "Exception in a timer's callback", "exception": error}
                        )
        except BaseException:
            for timer in due:
                if timer._next is taken:
                    self._file(timer, 0)
            raise
        finally:
            due.clear()
            self._arm()

    def _pending(self) -> list[Any]:
        due = [timer for timer in self._due if timer._next is self._taken]
        return due + [timer for bucket in self._buckets.values() for timer in bucket]


def _refuse(coroutine: Any) -> None:
    """Found when it fires: to look for an `async def` at the start would double that cost."""
    coroutine.close()
    raise TypeError(
        f"the timer's callback {coroutine.__qualname__} is async, so it did not run; "
        f"pass a plain function that calls asyncio.create_task"
    )


def _wrong_loop() -> WrongLoop:
    return WrongLoop(
        "this timer wheel belongs to another thread or event loop; "
        "reach it with loop.call_soon_threadsafe, or make a wheel for each loop"
    )


def follow_clock(loop: asyncio.AbstractEventLoop, clock: Clock) -> None:
    """Move the wheels of `loop` to `clock`. Their timers keep the time that they have left."""
    for wheel in list(_bound_wheels):
        if wheel._loop is loop and not loop.is_closed():
            elapsed = wheel._clock.monotonic_micros() - wheel._origin
            wheel._use_clock(clock, elapsed - elapsed % wheel._resolution)
            wheel._arm()
