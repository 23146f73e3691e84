"""Rows and history as users see them."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from tickwork._jobs.claim import run_key
from tickwork._jobs.detail import MANUAL, Detail
from tickwork._jobs.filing import HALTED, state_of
from tickwork._jobs.lanes import why_orphaned
from tickwork._jobs.limits import read_tags
from tickwork._jobs.records import JobStatus, Outcome, RunRecord, State
from tickwork._jobs.row import CANCEL, Entry, Node, Row
from tickwork._schedules.codec import describe_stored
from tickwork._time.durations import SECOND, format_roughly
from tickwork._time.instants import format_instant, to_datetime


def record_of(entry: Entry) -> RunRecord:
    name, _, scheduled_for, started, finished, attempt, outcome, error, node, serial, count = entry
    key = run_key(name, scheduled_for, serial)
    return RunRecord(
        name,
        to_datetime(scheduled_for),
        to_datetime(started),
        to_datetime(finished),
        attempt,
        Outcome(outcome),
        error,
        node,
        key,
        count,
    )


class Outlook:
    """Who is there to run jobs. `at_hand` tells those that the asker could run, once started."""

    def __init__(self, now: int, nodes: list[Node], at_hand: Callable[[Row], bool]) -> None:
        self.now = now
        self.labels = {node.id: node.label for node in nodes if node.alive}
        self._nodes = nodes
        self.at_hand = at_hand
        self._reasons: dict[str, str | None] = {}

    def why_orphaned(self, lane: str) -> str | None:
        if lane not in self._reasons:
            self._reasons[lane] = why_orphaned(lane, self._nodes)
        return self._reasons[lane]

    def state(self, row: Row) -> State:
        """Only a job that is to run again can be an orphan."""
        state = state_of(row)
        if row.owner is not None:
            gone = row.owner not in self.labels and state is not State.DELETED
            return State.ORPHANED if gone else state
        waits = state in (State.SCHEDULED, State.FAILED) and row.due_at is not None
        if waits and self.why_orphaned(row.lane) and not self.at_hand(row):
            return State.ORPHANED
        return state


def status_of(row: Row, outlook: Outlook) -> JobStatus:
    try:
        detail = Detail.of(row)
        state = outlook.state(row)
        next_run = min((each.not_before for each in detail.owed()), default=row.next_run)
        return JobStatus(
            name=row.name,
            state=state,
            why=_why(row, detail, state, outlook),
            next_run=None if row.flags & HALTED else _optional(next_run),
            last_run=_optional(row.started_at),
            last_outcome=Outcome(row.last_outcome) if row.last_outcome else None,
            last_success=_optional(row.last_success),
            fail_count=row.fail_count,
            tags=read_tags(row.tags),
            schedule=describe_stored(row.schedule),
            task=row.task,
            kwargs=None if row.task is None else _arguments(row),
            stack=detail.stack,
            notifications=tuple((to_datetime(at), text) for at, text in detail.notifications),
        )
    except (ValueError, TypeError, AttributeError, OverflowError) as problem:
        why = f"Its row cannot be read ({problem}); replace or delete the job."
        return JobStatus(row.name, State.ORPHANED, why, task=row.task)


def deleted_status(name: str) -> JobStatus:
    return JobStatus(
        name, State.DELETED, "It was deleted, or the transaction that adds it is not committed."
    )


def _arguments(row: Row) -> dict[str, Any] | None:
    try:
        return dict(json.loads(row.kwargs or "{}"))
    except (ValueError, TypeError):
        return None  # `why` tells of it, once a process has tried to run the job


def _optional(micros: int | None) -> datetime | None:
    return None if micros is None else to_datetime(micros)


def _why(row: Row, detail: Detail, state: State, outlook: Outlook) -> str:
    now, owner = outlook.now, outlook.labels.get(row.owner or "", "a process that is gone")
    running_for = format_roughly(now - (row.started_at or now))
    failures = f"{row.fail_count} failure{'s' * (row.fail_count != 1)} in a row"
    match state:
        case State.DELETED:
            return f"It was deleted, and its last run on {owner} is ending."
        case State.UNRESPONSIVE:
            return (
                f"Its run on {owner} started {running_for} ago and ignores cancellation; "
                "no other starts until it ends or that process does."
            )
        case State.RUNNING:
            ending = ", and is being cancelled" if row.flags & CANCEL else ""
            return f"It has been running on {owner} for {running_for}{ending}."
        case State.STOPPED:
            return "It was stopped; start it to begin its schedule afresh."
        case State.PAUSED:
            return "It is paused; resume it to go on."
        case State.ORPHANED if row.owner is not None:
            return "The process that was running it is gone; the next scheduler recovers the run."
        case State.ORPHANED if row.problem is not None:
            return f"It cannot be planned or read, and is tried every minute: {row.problem}"
        case State.ORPHANED:
            alone = "" if outlook.labels else ": no scheduler is running at all"
            return f"It is kept but cannot run, because {outlook.why_orphaned(row.lane)}{alone}."
        case State.FINISHED if row.last_outcome in ("lost", "cancelled"):
            return f"Its last run was {row.last_outcome}, and its schedule has no more times."
        case State.FINISHED if row.runs and row.last_outcome is None:
            return "It was skipped, and its schedule has no more times."
        case State.FINISHED:
            return "Its schedule has no more times."
        case State.FAILED if row.due_at is None:
            return f"It ended on {failures}, and its schedule has no more times."
        case State.FAILED:
            return f"After {failures}, {_wait(row, detail, outlook)}."
    wait = _wait(row, detail, outlook)
    return f"{wait[0].upper()}{wait[1:]}."


def _wait(row: Row, detail: Detail, outlook: Outlook) -> str:
    now = outlook.now
    what, due_at = "its next run", row.due_at or now
    soonest = detail.soonest(halted=False)
    if soonest is not None and soonest.not_before <= due_at:
        what = "a manual run" if soonest.kind == MANUAL else f"attempt {soonest.attempt}"
    if outlook.why_orphaned(row.lane):
        return f"{what} waits for the scheduler to be started"
    if due_at > now:
        at = format_instant(due_at - due_at % SECOND)
        return f"{what} is due in {format_roughly(due_at - now)}, at {at}"
    if now - due_at < SECOND:
        return f"{what} is due now"
    late = format_roughly(now - due_at)
    return f"{what} has been due for {late}, and waits for a free slot, or for a blocked process"
