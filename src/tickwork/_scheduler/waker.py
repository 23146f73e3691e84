"""An engine's one timer, which is set in the store's time."""

from collections.abc import Callable

from tickwork._time.clock import Clock
from tickwork._time.durations import SECOND
from tickwork._time.wheel import Timer, TimerWheel

_A_MOMENT = 50


class Waker:
    def __init__(
        self, wheel: TimerWheel, clock: Clock, ring: Callable[[], None], soon: Callable[[], None]
    ) -> None:
        """The timer calls `ring`. For a time that has come already, `soon` is called instead."""
        #: When it will ring.
        self.at: int | None = None
        #: The store's clock, less ours.
        self.skew = 0
        self._wheel, self._wall, self._ring, self._soon = wheel, clock.wall, ring, soon
        self._virtual = clock.virtual
        self._timer: Timer | None = None

    def now(self) -> int:
        return self._wall() + self.skew

    def set(self, at: int, next_tick: bool = False) -> None:
        """With `next_tick`, a time that has only just come waits for the loop's next timer."""
        delay = at - self._wall() - self.skew
        if next_tick and delay < _A_MOMENT and not self._virtual:
            delay = _A_MOMENT
        elif delay <= 0:
            self.at = None
            self._soon()
            return
        self.at = at
        if self._timer is None:
            self._timer = self._wheel.call_later(delay / SECOND, self._rung)
        else:
            self._timer.reset(delay / SECOND)

    def clear(self) -> None:
        if self.at is not None and self._timer is not None:
            self._timer.cancel()
            self._timer = self.at = None

    def correct(self, skew: int) -> None:
        """The wall clock may have jumped, while the timer runs on the monotonic one."""
        self.skew = skew
        if self.at is not None:
            self.set(self.at)

    def _rung(self) -> None:
        self.at = None
        self._ring()
