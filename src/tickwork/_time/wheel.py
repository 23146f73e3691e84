"""The timer wheel: any number of timers on one timer of the event loop.

Time is cut into ticks of one resolution. The timers of a tick share a bucket, and a heap holds
the ticks in use, so idle time is skipped. Distant timers, most of which are cancelled before they
fire, share one bucket for each quarter of a second, and move to their own ticks when it begins.
"""

import asyncio
from asyncio import _get_running_loop
from collections.abc import Callable, Iterator
from contextvars import Context, copy_context
from heapq import heappop, heappush
from math import ceil, inf
from operator import attrgetter
from typing import Any, Self
from weakref import WeakSet

from tickwork._errors import WheelClosed, WrongLoop
from tickwork._time.clock import REAL_CLOCK, Alarm, Clock, current_clock
from tickwork._time.durations import SECOND, Duration, format_micros, to_micros
from tickwork._time.timers import AT_ONCE, Countdown, Timeout, Timer

__all__ = ["Countdown", "Timeout", "Timer", "TimerWheel", "follow_clock"]

_DISTANT_SECONDS = 1.0
_FEW_BUCKETS = 16  # so few that sharing would save nothing, and cost a wake-up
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
        self._context = copy_context()
        self._closed = False
        self._loop: asyncio.AbstractEventLoop = _NO_LOOP
        self._open_loop = _NO_LOOP  # the same until closed, so that one comparison checks both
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
        self._firing: list[Any] = []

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
        else:
            timer._callback = context.run
            timer._args = (callback, *args)
        self._file(timer, self._deadline_after(delay))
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
        if delay is None:
            self._bind()
            timeout._deadline = None
        else:
            deadline = self._deadline_after(delay)
            timeout._deadline = deadline if delay else AT_ONCE
        timeout._wheel = self
        timeout._state = "new"
        timeout._next = None
        return timeout

    def close(self) -> None:
        """Cancel every timer, and wake whoever waits on one with `WheelClosed`."""
        if self._closed:
            return
        if self._loop is not _NO_LOOP and _get_running_loop() is not self._loop:
            self._require_stopped_loop()
        self._closed = True
        self._open_loop = _NO_LOOP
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

    def _require_stopped_loop(self) -> None:
        """Clean-up may come from outside once the loop no longer runs."""
        if self._loop.is_running():
            raise _wrong_loop()

    def _bind(self) -> None:
        self._require_open()
        loop = _get_running_loop()
        if loop is self._loop:
            return
        if self._loop is not _NO_LOOP:
            raise _wrong_loop()
        if loop is None:
            raise WrongLoop("a timer wheel starts timers only inside a running event loop")
        self._loop = self._open_loop = loop
        self._use_clock(current_clock(), 0)
        _bound_wheels.add(self)

    def _use_clock(self, clock: Clock, elapsed: int) -> None:
        self._clock = clock
        self._monotonic = clock.monotonic
        self._origin = clock.monotonic_micros() - elapsed
        self._origin_ticks = self._origin / self._resolution
        # Virtual time lands exactly on ticks, where a float's last bit would decide the tick.
        self._float_limit = -1.0 if clock.virtual else min(self._longest / SECOND, 1e9)

    def _read_delay(self, delay: Duration) -> int:
        self._require_open()
        micros = to_micros(delay, "delay")
        if micros > self._longest:
            raise ValueError(
                f"delay {delay!r} is above this wheel's limit, buckets x resolution = "
                f"{format_micros(int(self._longest))}; raise either, or leave buckets out"
            )
        return micros

    def _deadline_after(self, delay: Any) -> float:
        if _get_running_loop() is not self._open_loop:
            self._bind()
        if (type(delay) is float or type(delay) is int) and 0 <= delay <= self._float_limit:
            return (self._monotonic() + delay) * self._ticks_per_second - self._origin_ticks
        clock = self._clock
        # The real clock's microseconds are rounded down, so one more keeps it from being early.
        start = clock.monotonic_micros() - self._origin + (not clock.virtual)
        return (start + self._read_delay(delay)) / self._resolution

    def _seconds_until(self, deadline: float) -> float:
        elapsed = self._clock.monotonic_micros() - self._origin
        return (deadline * self._resolution - elapsed) / SECOND

    def _file(self, timer: Any, deadline: float) -> None:
        timer._deadline = deadline
        tick = ceil(deadline)
        bucket = self._buckets.get(tick)
        if bucket is None:
            bucket = self._open(tick)
        last = timer._previous = bucket._previous
        timer._next = bucket
        last._next = bucket._previous = timer

    def _open(self, tick: int) -> _Bucket:
        bucket = self._buckets[tick] = _Bucket()
        bucket._next = bucket._previous = bucket
        bucket.tick = tick
        heappush(self._ticks, tick)
        if tick < self._alarm_tick:
            self._arm()
        return bucket

    def _retire(self, bucket: _Bucket) -> None:
        """Keep an emptied bucket until the loop's next turn: a new timer often wants it."""
        if self._spare is not None:
            self._drop_spare()
        elif not self._loop.is_closed():
            self._loop.call_soon(self._tidy, context=self._context)
        self._spare = bucket

    def _drop_spare(self) -> None:
        spare, buckets = self._spare, self._buckets
        self._spare = None
        if spare is None or spare._next is not spare:
            return
        if buckets.get(spare.tick) is spare:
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

    def _ring(self) -> None:
        self._alarm = None
        self._alarm_tick = -inf  # callbacks need not arm: that is done once, at the end
        present = (self._clock.monotonic_micros() - self._origin) // self._resolution
        ticks, buckets, due = self._ticks, self._buckets, self._firing
        while ticks and ticks[0] <= present:
            bucket = buckets.pop(heappop(ticks), None)
            if bucket is not None:
                due += bucket
        due.sort(key=_by_deadline)
        try:
            for timer in due:
                if timer._next is not None and timer._deadline <= present:
                    timer._next._previous = timer._previous
                    timer._previous._next = timer._next
                    timer._next = timer._previous = None
                    try:
                        timer._callback(*timer._args)
                    except (SystemExit, KeyboardInterrupt):
                        raise
                    except BaseException as error:
                        self._loop.call_exception_handler(
                            {"message": "Exception in a timer's callback", "exception": error}
                        )
        finally:
            due.clear()
            self._arm()

    def _pending(self) -> list[Any]:
        filed = [timer for bucket in self._buckets.values() for timer in bucket]
        return list(dict.fromkeys(filed + [each for each in self._firing if each._next]))


def _wrong_loop() -> WrongLoop:
    return WrongLoop(
        "this timer wheel belongs to another thread or event loop; "
        "reach it with loop.call_soon_threadsafe, or make a wheel for each loop"
    )


def follow_clock(loop: asyncio.AbstractEventLoop, clock: Clock) -> None:
    """Move the wheels of `loop` to `clock`. Their timers keep the time that they have left."""
    for wheel in list(_bound_wheels):
        if wheel._open_loop is loop and not loop.is_closed():
            elapsed = wheel._clock.monotonic_micros() - wheel._origin
            wheel._use_clock(clock, elapsed - elapsed % wheel._resolution)
            wheel._arm()
