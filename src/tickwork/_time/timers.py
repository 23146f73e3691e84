"""What a wheel hands out: timers, countdowns and timeouts."""

import asyncio
from asyncio import CancelledError, current_task
from collections.abc import Awaitable, Callable
from math import inf
from threading import get_ident
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from tickwork._errors import WheelClosed
from tickwork._time.durations import Duration

if TYPE_CHECKING:
    from tickwork._time.wheel import TimerWheel


class Timer:
    """A call that a wheel will make. `TimerWheel.call_later` makes one."""

    # The timers of a bucket form a ring, which costs a third of a dict's memory.
    # The wheel fills the slots itself: an __init__ would add a fifth to the cost of a start.
    __slots__ = ("_args", "_callback", "_deadline", "_next", "_previous", "_wheel")
    _wheel: "TimerWheel"
    _callback: Callable[..., object] | None
    _args: tuple[Any, ...]
    _deadline: float  # in ticks, not yet rounded up
    _next: Any  # None unless pending
    _previous: Any

    @property
    def pending(self) -> bool:
        """Whether it is still to fire."""
        return self._next is not None

    def cancel(self) -> bool:
        """Stop it for good and let go of its callback. False if it was not pending."""
        following = self._next
        if following is None:
            return False
        wheel = self._wheel
        if get_ident() != wheel._thread:
            wheel._require_own_or_stopped_loop()
        previous = self._previous
        previous._next = following
        following._previous = previous
        self._next = self._previous = self._callback = None
        self._args = ()
        if previous is following and previous is not wheel._spare:
            wheel._retire(previous)
        return True

    def reset(self, delay: Duration) -> None:
        """Fire `delay` from now instead. A timer that has fired will fire again."""
        wheel = self._wheel
        if get_ident() != wheel._thread or not wheel._loop.is_running():
            wheel._bind()
        if self._callback is None:
            raise RuntimeError("a cancelled timer cannot be reset; start a new one")
        if self._next is None:
            return wheel._start(self, delay)
        self._unlink()
        try:
            wheel._start(self, delay)
        except (TypeError, ValueError):
            wheel._file(self, 0)
            raise

    def _unlink(self) -> None:
        previous, following = self._previous, self._next
        previous._next = following
        following._previous = previous
        self._next = self._previous = None
        if previous is following and previous is not self._wheel._spare:
            self._wheel._retire(previous)

    def _abandon(self) -> None:
        """The wheel is closing."""
        self._next = self._previous = self._callback = None
        self._args = ()

    def __repr__(self) -> str:
        state = "pending" if self.pending else "not pending"
        return f"<{type(self).__name__} {state}>"


class Countdown(Timer):
    """A wait that is made first and started later, once. `TimerWheel.timer` makes one."""

    __slots__ = ("_delay", "_waiter")

    def __init__(self, wheel: "TimerWheel", delay: Duration) -> None:
        self._wheel = wheel
        self._delay = delay
        self._waiter: asyncio.Future[None] | None = None
        self._next = None
        self._callback = Countdown._wake

    async def start(self) -> None:
        """Wait for the delay. `cancel` ends the wait with `CancelledError`."""
        wheel = self._wheel
        wheel._bind()
        if self._waiter is not None:
            raise RuntimeError("this timer has been started already; make a new one")
        if self._callback is None:
            raise RuntimeError("this timer was cancelled before it started; make a new one")
        self._waiter = wheel._loop.create_future()
        self._args = (self._waiter,)
        wheel._start(self, self._delay)
        try:
            await self._waiter
        finally:
            Timer.cancel(self)

    def cancel(self) -> bool:
        if self._waiter is None:
            was_usable, self._callback = self._callback is not None, None
            return was_usable
        return super().cancel() and self._waiter.cancel()

    def reset(self, delay: Duration) -> None:
        """Before the start, change the delay; during the wait, begin it again with `delay`."""
        self._wheel._read_delay(delay)
        if self._waiter is None:
            self._delay = delay
        elif self.pending:
            super().reset(delay)
        else:
            raise RuntimeError("this timer has ended; make a new one")

    @staticmethod
    def _wake(waiter: asyncio.Future[None]) -> None:
        if not waiter.done():
            waiter.set_result(None)

    def _abandon(self) -> None:
        super()._abandon()
        if self._waiter and not self._waiter.done() and not self._wheel._loop.is_closed():
            self._waiter.set_exception(WheelClosed("the timer wheel was closed during the wait"))


class Timeout:
    """A limit on a block, as `asyncio.Timeout`. `TimerWheel.timeout` makes one."""

    # A link in a ring as a Timer is, so that a timeout is a single object.
    __slots__ = ("_cancelling", "_deadline", "_next", "_previous", "_state", "_task", "_wheel")
    _wheel: "TimerWheel"
    _deadline: Any  # as a Timer's, or None for no limit
    _state: str  # new, active, then exited, or else expired or closed
    _task: Any
    _next: Any
    _previous: Any
    _args = ()
    _unlink: Any = Timer._unlink

    async def __aenter__(self) -> Self:
        wheel = self._wheel
        if self._state != "new":
            raise RuntimeError("this timeout has been entered already; make a new one")
        if get_ident() != wheel._thread or not wheel._loop.is_running():
            wheel._bind()
        task = self._task = current_task(wheel._loop)
        if task is None:
            raise RuntimeError("a timeout must be used inside a task")
        self._cancelling = task.cancelling()
        self._state = "active"
        if self._next is None and self._deadline is not None:
            wheel._loop.call_soon(self._expire_if_overdue)
        return self

    def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> Awaitable[None]:
        if self._next is not None:
            self._unlink()
        task, self._task = self._task, None
        if self._state == "active":
            self._state = "exited"
        elif task.uncancel() <= self._cancelling and isinstance(error, CancelledError):
            if self._state == "closed":
                raise WheelClosed("the timer wheel was closed during the timeout") from error
            raise TimeoutError from error
        return self._wheel._done  # cheaper to await than a new coroutine

    def expired(self) -> bool:
        """Whether the time ran out inside the block."""
        return self._state == "expired"

    def when(self) -> float | None:
        """The deadline, as `loop.time()` counts; None if there is no limit."""
        if self._deadline is None:
            return None
        return self._wheel._loop.time() + self._wheel._seconds_until(self._deadline)

    def reschedule(self, when: float | None) -> None:
        """Move the deadline to `when`, as `loop.time()` counts; None lifts the limit."""
        if self._state != "active":
            raise RuntimeError(f"a timeout that is {self._state} cannot be rescheduled")
        loop = self._wheel._loop
        self._set(None if when is None or when == inf else max(when - loop.time(), 0))
        loop.call_soon(self._expire_if_overdue)

    def _set(self, delay: Duration | None) -> None:
        """With no time left it stays off the wheel, to expire at the block's next await."""
        wheel = self._wheel
        wheel._bind()
        micros = None if delay is None else wheel._read_delay(delay)
        if self._next is not None:
            self._unlink()
        self._deadline = None
        if delay is not None:
            wheel._start(self, delay)
            if not micros:
                self._unlink()

    def _callback(self, state: str = "expired") -> None:
        if self._state == "active":
            self._state = state
            self._task.cancel()

    def _expire_if_overdue(self) -> None:
        if self._next is None and self._deadline is not None:
            self._callback()

    def _abandon(self) -> None:
        self._next = self._previous = self._deadline = None
        if not self._wheel._loop.is_closed():
            # Not at once: the task that closes the wheel may leave the block without an await.
            self._wheel._loop.call_soon(self._callback, "closed")

    def __repr__(self) -> str:
        return f"<Timeout {self._state}>"
