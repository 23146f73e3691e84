"""What a wheel hands out: timers, countdowns and timeouts."""

import asyncio
from asyncio import CancelledError, _get_running_loop, current_task
from collections.abc import Callable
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
        if _get_running_loop() is not wheel._loop:
            wheel._require_stopped_loop()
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
        deadline = wheel._deadline_after(delay)
        if self._next is not None:
            self._unlink()
        elif self._callback is None:
            raise RuntimeError("a cancelled timer cannot be reset; start a new one")
        wheel._file(self, deadline)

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
        deadline = wheel._deadline_after(self._delay)
        if self._waiter is not None:
            raise RuntimeError("this timer has been started already; make a new one")
        if self._callback is None:
            raise RuntimeError("this timer was cancelled before it started; make a new one")
        self._waiter = wheel._loop.create_future()
        self._args = (self._waiter,)
        wheel._file(self, deadline)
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
        if _get_running_loop() is not wheel._open_loop:
            wheel._bind()
        task = self._task = current_task(wheel._loop)
        if task is None:
            raise RuntimeError("a timeout must be used inside a task")
        self._cancelling = task.cancelling()
        self._state = "active"
        deadline = self._deadline
        if deadline is not None:
            if deadline is AT_ONCE:
                wheel._loop.call_soon(self._expire_if_due_at_once)
            else:
                wheel._file(self, deadline)
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._next is not None:
            self._unlink()
        task, self._task = self._task, None
        if self._state == "active":
            self._state = "exited"
        elif task.uncancel() <= self._cancelling and isinstance(error, CancelledError):
            if self._state == "closed":
                raise WheelClosed("the timer wheel was closed during the timeout") from error
            raise TimeoutError from error

    def expired(self) -> bool:
        """Whether the time ran out inside the block."""
        return self._state == "expired"

    def when(self) -> float | None:
        """The deadline, as `loop.time()` counts; None if there is no limit."""
        if self._deadline is None:
            return None
        left = 0.0 if self._deadline is AT_ONCE else self._wheel._seconds_until(self._deadline)
        return self._wheel._loop.time() + left

    def reschedule(self, when: float | None) -> None:
        """Move the deadline to `when`, as `loop.time()` counts; None lifts the limit."""
        if self._state != "active":
            raise RuntimeError(f"a timeout that is {self._state} cannot be rescheduled")
        wheel = self._wheel
        left = None if when is None else max(when - wheel._loop.time(), 0)
        deadline = wheel.timeout(left)._deadline
        if self._next is not None:
            self._unlink()
        self._deadline = deadline
        if deadline is AT_ONCE:
            wheel._loop.call_soon(self._expire_if_due_at_once)
        elif deadline is not None:
            wheel._file(self, deadline)

    def _callback(self, state: str = "expired") -> None:
        if self._state == "active":
            self._state = state
            self._task.cancel()

    def _expire_if_due_at_once(self) -> None:
        if self._deadline is AT_ONCE:
            self._callback()

    def _abandon(self) -> None:
        self._next = self._previous = None
        if not self._wheel._loop.is_closed():
            # Not at once: the task that closes the wheel may leave the block without an await.
            self._wheel._loop.call_soon(self._callback, "closed")

    def __repr__(self) -> str:
        return f"<Timeout {self._state}>"


#: The deadline of a timeout with no time left, which expires at the block's first await.
AT_ONCE = object()
