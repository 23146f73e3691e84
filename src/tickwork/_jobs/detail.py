"""The part of a row that most jobs lack, kept as JSON so that a plain run never touches it."""

import json
from typing import Any, NamedTuple, Self

from tickwork._jobs.row import Entry, Row

REGULAR = "regular"
ON_START = "start"
MANUAL = "manual"
_PLAIN_FIELDS = (
    "first_failure_at",
    "paused_at",
    "resumed_at",
    "restarted_at",
    "former_plans",
    "stack",
)


class Occurrence(NamedTuple):
    """A run that is owed apart from `Row.next_run`: a retry, a rerun, or an extra one."""

    kind: str
    scheduled_for: int
    serial: int
    not_before: int = 0
    failures: int = 0
    crashes: int = 0
    #: Its last attempt was cut short, and `on_crash` has yet to say whether it runs again.
    interrupted: bool = False
    #: Somebody had cancelled that attempt, so it does not.
    cancelled: bool = False
    checkpoint: str | None = None

    @property
    def attempt(self) -> int:
        return 1 + self.failures + self.crashes


class Detail:
    def __init__(self) -> None:
        self.waiting: list[Occurrence] = []
        #: The running occurrence, unless the row's own columns say all about it.
        self.current: Occurrence | None = None
        self.notifications: list[tuple[int, str]] = []
        #: Where the current run is, once it is unresponsive.
        self.stack: str | None = None
        self.first_failure_at: int | None = None
        self.paused_at: int | None = None
        #: When it was resumed, or started afresh, by a process that lacked its schedule.
        self.resumed_at: int | None = None
        self.restarted_at: int | None = None
        #: The anchor and next time of schedules that were displaced in a rolling deploy.
        self.former_plans: dict[str, list[int | None]] | None = None
        #: The last manual run, for a caller who looks only after history has moved on.
        self.answer: Entry | None = None

    @classmethod
    def of(cls, row: Row) -> Self:
        detail = cls()
        if row.detail is not None:
            form = json.loads(row.detail)
            detail.waiting = [Occurrence(**each) for each in form.get("waiting", ())]
            detail.current = Occurrence(**form["current"]) if "current" in form else None
            detail.notifications = [(at, text) for at, text in form.get("notifications", ())]
            for name in _PLAIN_FIELDS:
                setattr(detail, name, form.get(name))
            detail.answer = tuple(form["answer"]) if "answer" in form else None
        return detail

    @classmethod
    def salvaged(cls, row: Row) -> Self:
        """For changes that must go through, such as a repair, even if this part is damaged."""
        try:
            return cls.of(row)
        except (ValueError, TypeError, AttributeError):
            return cls()

    def text(self) -> str | None:
        form: dict[str, Any] = {
            "waiting": [each._asdict() for each in self.waiting] or None,
            "current": self.current and self.current._asdict(),
            "notifications": self.notifications or None,
            "answer": self.answer,
        }
        for name in _PLAIN_FIELDS:
            form[name] = getattr(self, name)
        present = {name: value for name, value in form.items() if value is not None}
        return json.dumps(present, separators=(",", ":")) if present else None

    def running(self, row: Row) -> Occurrence:
        return self.current or Occurrence(REGULAR, row.scheduled_for or 0, row.runs)

    def end_run(self, row: Row) -> Occurrence:
        """Forget all about the current run, and give its occurrence."""
        occurrence = self.running(row)
        self.current, self.notifications, self.stack = None, [], None
        return occurrence

    def owed(self) -> list[Occurrence]:
        """What must be done with before the schedule goes on. A manual run holds nothing up."""
        return [each for each in self.waiting if each.kind != MANUAL]

    def soonest(self, halted: bool) -> Occurrence | None:
        """The waiting occurrence to run next. Only manual ones run while paused or stopped."""
        eligible = (each for each in self.waiting if not halted or each.kind == MANUAL)
        return min(eligible, key=lambda each: each.not_before, default=None)
