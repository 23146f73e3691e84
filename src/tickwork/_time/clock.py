"""The one place that reads the time. `tickwork.testing` subclasses `Clock` to make it virtual."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import Context, ContextVar
from datetime import datetime
from typing import Protocol
from weakref import WeakKeyDictionary

from tickwork._time.instants import to_datetime

Release = Callable[[], None]


class Alarm(Protocol):
    def cancel(self) -> None: ...


def _nothing() -> None:
    pass


class Clock:
    """Real time. The hooks tell a virtual clock when it may move, and do nothing here."""

    virtual = False
    #: Seconds that never go back. Safe from any thread.
    monotonic: Callable[[], float] = staticmethod(time.monotonic)

    def monotonic_micros(self) -> int:
        """As `monotonic`, in whole microseconds, which stay exact however far time has moved."""
        return time.monotonic_ns() // 1000

    def alarm(
        self, loop: asyncio.AbstractEventLoop, when: int, ring: Callable[[], None], context: Context
    ) -> Alarm:
        """One loop timer, for `when` in `monotonic_micros`. It may ring a little early."""
        seconds = (when - self.monotonic_micros()) / 1e6
        if seconds > 0:
            # uvloop rounds to the nearest millisecond, so it would spin on a shorter wait;
            # Linux lets a wait overrun by a thousandth, so a long one stops short.
            seconds = max(seconds * 0.998 if seconds > 0.1 else seconds, 0.00051)
        return loop.call_later(seconds, ring, context=context)

    def wall(self) -> int:
        """Microseconds since the Unix epoch. Safe from any thread."""
        return time.time_ns() // 1000

    def hold(self) -> Release:
        """A store call is under way: time stands until the result is called, on the loop."""
        return _nothing

    def working(self) -> Release:
        """A thread or child works: as `hold`, but only for the virtual clock's patience."""
        return _nothing

    def waiting(self, what: str) -> AbstractContextManager[None]:
        """One of tickwork's own waits, which time may move for. `what` explains a hang."""
        return nullcontext()

    def poll(self, seconds: float, look: Callable[[], None]) -> Release:
        """Call `look` on the loop whenever the world may have changed, until released.

        Real time cannot know when that is, so it looks every `seconds`. Virtual time looks when
        a test starts to advance, after a jump, and on `nudge`.
        """
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def tick() -> None:
            nonlocal timer
            timer = loop.call_later(seconds, tick)
            look()

        def release() -> None:
            timer.cancel()
            polling.discard(token)

        timer = loop.call_later(seconds, tick)
        polling, token = real_pollers.setdefault(loop, set()), object()
        polling.add(token)
        return release

    def nudge(self, source: Callable[[], None] | None = None) -> None:
        """A shared store was written: every poller but `source` should look soon."""


REAL_CLOCK = Clock()
#: The loops that virtual time is driving.
loop_clocks: dict[asyncio.AbstractEventLoop, Clock] = {}
#: A token for each of a loop's pollers in real time, which virtual time could not take over.
real_pollers: WeakKeyDictionary[asyncio.AbstractEventLoop, set[object]] = WeakKeyDictionary()
#: Carries a loop's clock into the threads that work for it.
context_clock: ContextVar[Clock] = ContextVar("tickwork_clock", default=REAL_CLOCK)


def current_clock() -> Clock:
    if not loop_clocks:
        return REAL_CLOCK
    try:
        return loop_clocks.get(asyncio.get_running_loop(), REAL_CLOCK)
    except RuntimeError:
        # A thread that was handed no context can only mean one clock, if there is only one.
        clocks = list(loop_clocks.values())
        carried = context_clock.get(None)
        if carried is REAL_CLOCK or carried in clocks:
            return carried
        return clocks[0] if len(clocks) == 1 else REAL_CLOCK


def now() -> datetime:
    """The present, in UTC. It follows virtual time."""
    return to_datetime(current_clock().wall())
