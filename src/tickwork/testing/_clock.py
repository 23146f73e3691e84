"""The virtual clock: decides when time may move, and how far."""

import asyncio
from asyncio.selector_events import BaseSelectorEventLoop
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from datetime import datetime, timedelta
from math import inf
from types import CodeType, TracebackType
from typing import Any, NoReturn, Self

from tickwork._errors import VirtualTimeError
from tickwork._time.clock import (
    REAL_CLOCK,
    Alarm,
    Clock,
    Release,
    context_clock,
    loop_clocks,
    real_pollers,
)
from tickwork._time.durations import SECOND, Duration, to_micros, to_signed_micros
from tickwork._time.instants import (
    EARLIEST,
    LATEST,
    Instant,
    format_instant,
    to_datetime,
    to_instant,
)
from tickwork._time.wheel import follow_clock
from tickwork.testing import _tasks
from tickwork.testing._hangs import Hangs, OwnWait
from tickwork.testing._loop import DrivenLoop
from tickwork.testing._outside import Outside
from tickwork.testing._threads import OtherThreads

_Look = Callable[[], None]
_LONGEST_BLOCK = 0.1
_BETWEEN_LOOKS_AT_THREADS = 0.001


def virtual_time(
    start: Instant | None = None,
    *,
    patience: Duration = "1s",
    sockets: bool = False,
    hang_after: Duration = "5s",
) -> "VirtualClock":
    """Put the running loop on virtual time: `async with virtual_time() as clock`.

    The wall clock begins at `start`, or else at the present second. Time stands for up to
    `patience` of real time while a thread or child works, and with `sockets` also while a socket
    awaits an answer. A test that is stuck for `hang_after` gets a `VirtualTimeError`.
    """
    if not isinstance(sockets, bool):
        raise TypeError(f"sockets {sockets!r} must be True or False")
    return VirtualClock(
        REAL_CLOCK.wall() // SECOND * SECOND if start is None else to_instant(start, "start"),
        to_micros(patience, "patience") / SECOND,
        sockets,
        to_micros(hang_after, "hang_after", positive=True) / SECOND,
    )


class VirtualClock(Clock):
    """What `virtual_time` gives. Once that has ended, it runs on in real time."""

    _driven: DrivenLoop

    def __init__(self, start: int, patience: float, sockets: bool, hang_after: float) -> None:
        self._stopped_at = start
        self._patience = patience
        self._sockets = sockets
        self._hang_after = hang_after
        self._used = False
        self._owner: asyncio.Task[Any] | None = None
        self._test_code: CodeType | None = None
        self._selected_at = 0.0
        self._target = 0
        self._arrival: asyncio.Future[None] | None = None
        self._waits: list[OwnWait] = []
        self._pollers: dict[object, tuple[float, _Look]] = {}
        self._real_pollers: dict[object, Release] = {}
        self._nudges: list[_Look | None] = []
        self._undelivered: VirtualTimeError | None = None

    def now(self) -> datetime:
        """The virtual present, in UTC; after the end, the instant at which it ended."""
        return to_datetime(self.wall() if self.virtual else self._stopped_at)

    async def advance(self, duration: Duration) -> None:
        """Run everything that is due within `duration`, its end included, in time order."""
        await self._advance(to_micros(duration))

    async def advance_to(self, instant: Instant) -> None:
        """As `advance`, until the wall clock shows `instant`."""
        target = to_instant(instant)
        self._require_own_loop()
        if target < self.wall():
            raise ValueError(
                f"cannot advance backwards, from {format_instant(self.wall())} to "
                f"{format_instant(target)}; jump() sets the wall clock back"
            )
        await self._advance(target - self.wall())

    def jump(self, duration: Duration) -> None:
        """Set the wall clock forwards, or back with a negative duration. No timer moves."""
        micros = to_signed_micros(duration)
        self._require_in_range(micros)
        if self.virtual:
            self._wall_offset += micros
            self.nudge()
        elif self._used:
            self._require_own_loop()
        else:
            self._stopped_at += micros

    async def __aenter__(self) -> Self:
        if self._used:
            raise VirtualTimeError("this clock has been used; call virtual_time() for a new one")
        self._attach(asyncio.get_running_loop())
        self._owner = asyncio.current_task()
        context_clock.set(self)
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._detach()
        owner, self._owner = self._owner, None
        if self._undelivered and isinstance(error, asyncio.CancelledError):
            if owner:
                owner.uncancel()
            raise self._undelivered from None

    def __enter__(self) -> NoReturn:
        raise TypeError(
            "virtual time needs a running event loop: write `async with virtual_time() as clock:` "
            "in an async test, or in a function that you give to asyncio.run"
        )

    def __exit__(self, *exc_info: object) -> None:
        """Without it, Python would not call `__enter__`."""

    def __repr__(self) -> str:
        return f"<VirtualClock {self.now().isoformat()}>"

    # The hooks of Clock.

    def monotonic(self) -> float:
        return self._driven.time()

    def monotonic_micros(self) -> int:
        return self._driven.micros if self.virtual else int(self._driven.time() * SECOND)

    def wall(self) -> int:
        return self._driven.micros + self._wall_offset if self.virtual else super().wall()

    def alarm(
        self, loop: asyncio.AbstractEventLoop, when: int, ring: Callable[[], None], context: Context
    ) -> Alarm:
        return self._driven.alarm(when, ring, context)

    def hold(self) -> Release:
        return self._outside.hold()

    def working(self) -> Release:
        return self._outside.working()

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        wait = OwnWait(what)
        self._waits.append(wait)
        try:
            yield
        finally:
            self._waits.remove(wait)

    def poll(self, seconds: float, look: _Look) -> Release:
        if not self.virtual:
            return REAL_CLOCK.poll(seconds, look)
        token = object()
        self._pollers[token] = (seconds, look)

        def release() -> None:
            self._pollers.pop(token, None)
            if token in self._real_pollers:
                self._real_pollers.pop(token)()

        return release

    def nudge(self, source: _Look | None = None) -> None:
        if self.virtual and source not in self._nudges:
            self._nudges.append(source)

    # Taking the loop and giving it back.

    def _attach(self, loop: asyncio.AbstractEventLoop) -> None:
        if not isinstance(loop, BaseSelectorEventLoop):
            raise VirtualTimeError(_cannot_drive(loop))
        if loop in loop_clocks:
            raise VirtualTimeError(
                "this loop is on virtual time already, which cannot be nested; use the clock "
                "that you have (the `clock` fixture starts one too)"
            )
        if real_pollers.get(loop):
            raise VirtualTimeError(
                "a scheduler on this loop is running in real time already; start virtual time "
                "first: `async with virtual_time() as clock, scheduler:`"
            )
        driven = self._driven = DrivenLoop(loop, self._when_idle, self._now_and_then)
        self._outside = Outside(driven, self._patience, self._sockets)
        self._threads = OtherThreads(driven, self._patience)
        self._hangs = Hangs(driven, self._hang_after, self._test)
        self._wall_offset = self._stopped_at - driven.micros
        self.virtual = self._used = True
        loop_clocks[loop] = self
        follow_clock(loop, self)

    def _detach(self) -> None:
        if not self.virtual:
            return
        loop = self._driven.loop
        self._stopped_at = self.wall()
        follow_clock(loop, REAL_CLOCK)
        del loop_clocks[loop]
        self._threads.close()
        self._driven.hand_back()
        self.virtual = False
        if loop.is_running():
            self._real_pollers = {key: REAL_CLOCK.poll(*how) for key, how in self._pollers.items()}
            self._end_advance(VirtualTimeError("virtual time ended during this advance"))

    def _drives(self, loop: asyncio.AbstractEventLoop) -> bool:
        return loop_clocks.get(loop) is self

    def _require_own_loop(self) -> None:
        loop = asyncio._get_running_loop()
        if loop is not None and not isinstance(loop, BaseSelectorEventLoop):
            raise VirtualTimeError(_cannot_drive(loop))
        if not self.virtual:
            raise VirtualTimeError(
                "virtual time is not running; use the clock inside `async with virtual_time()`"
            )
        if loop is not self._driven.loop:
            raise VirtualTimeError("this clock drives another event loop; advance it from there")

    def _require_in_range(self, step: int) -> None:
        if not EARLIEST <= (self.wall() if self.virtual else self._stopped_at) + step <= LATEST:
            raise ValueError(
                f"{timedelta(0, 0, step)} from {self.now()} is outside the years 1 to 9999"
            )

    # Moving time.

    async def _advance(self, micros: int) -> None:
        self._require_own_loop()
        self._require_in_range(micros)
        if self._arrival is not None:
            raise VirtualTimeError(
                "the clock is being advanced already; only one task at a time can advance it"
            )
        self._target = self._driven.micros + micros
        arrival = self._arrival = self._driven.loop.create_future()
        self.nudge()
        try:
            await arrival
        finally:
            self._arrival = None

    def _end_advance(self, error: Exception) -> bool:
        if self._arrival is None or self._arrival.done():
            return False
        self._arrival.set_exception(error)
        return True

    def _when_idle(self) -> None:
        driven, outside = self._driven, self._outside
        if len(driven.watched) > 1 or outside.awaited:
            outside.select(0)
            if driven.ready:
                return
        if outside.held:
            self._block()
        elif self._nudges:
            self._look()
        elif outside.awaited and (patience := outside.patience_left()):
            outside.select(min(patience, _LONGEST_BLOCK))
        elif (
            self._threads.followed and (self._arrival or self._waits) and self._threads.hold_time()
        ):
            outside.select(_BETWEEN_LOOKS_AT_THREADS)
        elif driven.ready:
            pass  # a thread has just answered
        elif self._arrival is not None:
            due: Any = driven.next_timer()
            if due <= self._target:
                driven.move_to(due)
            else:
                driven.move_to(self._target)
                self._arrival.set_result(None)
        elif self._waits and (due := driven.next_timer()) < inf:
            if self.wall() + due - driven.micros > LATEST:
                self._block()
            elif why := self._hangs.moving_for(self._waits[0]):
                self._fail(why)
            else:
                driven.move_to(due)
        else:
            self._block()

    def _now_and_then(self) -> None:
        # With no sockets only signals can come. To look for them more often would starve threads:
        # each brief release of the GIL restarts their wait for it.
        present = REAL_CLOCK.monotonic()
        if len(self._driven.watched) > 1 or present - self._selected_at > 0.02:
            self._selected_at = present
            self._outside.select(0)
        if self._nudges:  # the loop may never be idle
            self._look()
        if why := self._hangs.busy():
            self._driven.loop.call_soon(self._fail_soon, why)

    def _look(self) -> None:
        sources, self._nudges = self._nudges, []
        for token, (_, look) in self._pollers.items():
            if sources != [look]:
                self._driven.loop.call_soon(self._look_if_polling, token)

    def _look_if_polling(self, token: object) -> None:
        if token in self._pollers:
            self._pollers[token][1]()

    def _block(self) -> None:
        """Nothing can run and time cannot move: wait for the world outside."""
        outside = self._outside
        held = bool(outside.held)
        elsewhere = held or outside.in_progress() or bool(self._threads.busy())
        wait = self._waits[0] if self._waits else None
        if why := self._hangs.blocked(held=held, outside=elsewhere, wait=wait):
            return self._fail(why)
        longest = min(_LONGEST_BLOCK, self._hang_after / 4)
        began = REAL_CLOCK.monotonic()
        outside.select(longest)
        # Anything more was a debugger or a suspend.
        self._hangs.waited(min(REAL_CLOCK.monotonic() - began, longest))

    def _test(self) -> asyncio.Task[Any] | None:
        if self._owner is not None and not self._owner.done():
            return self._owner
        return _tasks.find_test(self._driven.loop, self._test_code)

    def _fail_soon(self, why: str) -> None:
        if self.virtual:
            self._fail(why)

    def _fail(self, why: str) -> None:
        error = VirtualTimeError(why)
        test = self._test()
        if test is None:
            if not self._end_advance(error):
                raise error
        elif not _tasks.throw(test, error):
            self._undelivered = error
            test.cancel(why)


def _cannot_drive(loop: asyncio.AbstractEventLoop) -> str:
    kind = type(loop)
    return (
        f"virtual time cannot drive {kind.__module__}.{kind.__name__}; run this test on "
        f"asyncio's own loop, asyncio.SelectorEventLoop"
    )
