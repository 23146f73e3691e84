"""`Run`: what a job knows of its own attempt, and how it reports progress."""

import asyncio
import json
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from tickwork._jobs.claim import Claim, run_key
from tickwork._jobs.limits import json_text
from tickwork._running.switch import DeadManSwitch
from tickwork._time.clock import Clock
from tickwork._time.instants import to_datetime
from tickwork._time.wheel import Timer, TimerWheel

KEPT_NOTIFICATIONS = 10
_REPORT_SECONDS = 0.45
_SHOWN_OF_CHECKPOINT = 200


class RunSwitch(DeadManSwitch):
    """An attempt's switch. It keeps notifications even without a timeout.

    The first notification after a report starts a timer for the next report. The others, until
    that fires, cost no more than a plain switch's.
    """

    def __init__(self, timeout: int | None) -> None:
        self._prepare(timeout or 0, KEPT_NOTIFICATIONS)
        self._attention = True
        self._report_due = False
        self._report_timer: Timer | None = None
        self._on_stall: Callable[[], None] | None = None
        self._on_progress: Callable[[], None] | None = None
        self.cancelled = False
        #: The newest checkpoint of this attempt, as JSON.
        self.checkpoint: str | None = None

    def watch(
        self,
        wheel: TimerWheel,
        clock: Clock,
        on_stall: Callable[[], None],
        on_progress: Callable[[], None],
    ) -> None:
        self._wheel, self._on_stall, self._on_progress = wheel, on_stall, on_progress
        self._start(asyncio.get_running_loop(), wheel, clock)

    def close(self) -> None:
        self._stop()
        if self._report_timer is not None:
            self._report_timer.cancel()
        self._on_stall = self._on_progress = self._report_timer = None

    def cancel(self) -> None:
        self.cancelled = self._attention = True
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def save(self, checkpoint: str) -> None:
        self.checkpoint = checkpoint
        self.notify(f"checkpoint {checkpoint[:_SHOWN_OF_CHECKPOINT]}")

    def allow(self, seconds: float) -> None:
        """Silence counts only from this long after now."""
        self._since = self._monotonic() + seconds

    def notifications(self) -> list[tuple[int, str]]:
        return self._recent()

    @property
    def stalled(self) -> bool:
        return self.cancelled

    def _trigger(self, progressed: bool) -> None:
        if self._on_stall is not None:
            self._on_stall()

    def _attend(self) -> None:
        # In this order, another thread's `cancel` or `_report` cannot be overwritten.
        self._attention = False
        loop, running = self._loop, asyncio._get_running_loop()
        if loop is not None and not self._report_due:
            self._report_due = True
            if running is loop:
                self._plan_report()
            else:
                with suppress(RuntimeError):  # a thread may outlive the loop
                    loop.call_soon_threadsafe(self._plan_report)
        if self.cancelled:
            self._attention = True
            if running is None or running is not self._wheel._loop:
                raise asyncio.CancelledError("the run has been cancelled")

    def _plan_report(self) -> None:
        if self._on_progress is not None:
            self._report_timer = self._wheel.call_later(_REPORT_SECONDS, self._report)

    def _report(self) -> None:
        self._report_due = False
        self._attention = True
        if self._on_progress is not None:
            self._on_progress()


class Run:
    """One attempt at one occurrence. A job gets it by a parameter annotated `Run`."""

    __slots__ = (
        *("_checkpoint", "_last_success", "_scheduled_for", "_serial", "_switch"),
        *("attempt", "name", "notify"),
    )

    def __init__(self, claim: Claim, switch: RunSwitch) -> None:
        #: The job's name.
        self.name = claim.name
        #: Which attempt at this occurrence; the first is 1.
        self.attempt = claim.attempt
        self._scheduled_for = claim.scheduled_for
        self._serial = claim.serial
        self._last_success = claim.last_success
        self._checkpoint = claim.checkpoint
        self._switch = switch
        # The switch's own method: a second call would add half to the cost.
        self.notify = switch.notify  # type: ignore[method-assign]

    if TYPE_CHECKING:

        def notify(self, message: object = "") -> None:
            """Report progress. In a thread, it raises `CancelledError` once `cancelled`."""

    @property
    def scheduled_for(self) -> datetime:
        """The occurrence's time, however late the attempt started."""
        return to_datetime(self._scheduled_for)

    @property
    def last_success(self) -> datetime | None:
        """When the job last succeeded, if ever."""
        return None if self._last_success is None else to_datetime(self._last_success)

    @property
    def key(self) -> str:
        """The same for every attempt at this occurrence: an idempotency key."""
        return run_key(self.name, self._scheduled_for, self._serial)

    @property
    def last_checkpoint(self) -> Any:
        """Where the earlier attempts at this occurrence got to, or None."""
        return None if self._checkpoint is None else json.loads(self._checkpoint)

    @property
    def cancelled(self) -> bool:
        """Whether the run has been asked to end. Thread jobs poll this."""
        return self._switch.cancelled

    def checkpoint(self, value: object) -> None:
        """Keep a JSON value for the next attempt's `last_checkpoint`, and notify."""
        self._switch.save(json_text(value, "a checkpoint"))

    def suspended(self) -> AbstractContextManager[None]:
        """A block in which silence is no stall."""
        return self._switch.suspended()

    def __repr__(self) -> str:
        return f"<Run {self.key} attempt {self.attempt}>"
