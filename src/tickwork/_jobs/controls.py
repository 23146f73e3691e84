"""The rules for what people ask of a job. Each can be repeated, and none needs the job's code.

A `schedule` of None is one that only the job's code has: a process with that code is left to plan.
"""

from tickwork._jobs.detail import MANUAL, Detail, Occurrence
from tickwork._jobs.filing import file
from tickwork._jobs.planning import plan_afresh, skip_pause
from tickwork._jobs.row import (
    CANCEL,
    COLUMNS,
    DELETED,
    INHERITED,
    OUTDATED,
    PAUSED,
    REPLANNED,
    STOPPED,
    SUPERSEDED,
    Row,
)
from tickwork._schedules.base import BaseSchedule

_MOST_MANUAL_RUNS = 100


def pause(row: Row, now: int) -> None:
    detail = Detail.salvaged(row)
    if not row.flags & PAUSED and row.next_run is not None and row.next_run <= now:
        detail.paused_at = now
    row.flags |= PAUSED
    file(row, detail)


def resume(row: Row, schedule: BaseSchedule | None, now: int) -> None:
    if not row.flags & PAUSED:
        return
    detail, due = Detail.salvaged(row), row.next_run
    if schedule is not None:
        skip_pause(row, detail, schedule, now)
    elif due is not None and due < now:
        detail.resumed_at = now
        row.flags |= OUTDATED
    row.flags &= ~PAUSED
    file(row, detail)


def cancel(row: Row) -> None:
    if row.owner is not None:
        row.flags |= CANCEL


def stop(row: Row) -> None:
    cancel(row)
    detail = Detail.salvaged(row)
    detail.waiting = [each for each in detail.waiting if each.kind == MANUAL]
    row.flags |= STOPPED
    row.next_run = detail.restarted_at = None
    file(row, detail)


def start(row: Row, schedule: BaseSchedule | None, now: int) -> None:
    """Begin afresh a job that was stopped or has run out. One that is going is left alone."""
    detail = Detail.salvaged(row)
    if not row.flags & STOPPED and (row.next_run is not None or row.owner or detail.owed()):
        return
    flags = row.flags
    row.flags &= ~STOPPED
    if schedule is None:
        row.next_run = detail.restarted_at = now
        row.flags |= OUTDATED | (REPLANNED if row.owner else 0)
    else:
        try:
            plan_afresh(row, detail, schedule, now)
        except BaseException:
            row.flags = flags
            raise
    row.fail_count, detail.first_failure_at = 0, None
    file(row, detail)


def delete(row: Row) -> None:
    stop(row)
    row.flags |= DELETED


def revive(row: Row, fresh: Row) -> None:
    """Make a deleted row, whose last run is still ending, into the `fresh` job of its name."""
    for column in COLUMNS:
        if column not in ("owner", "flags", "runs", "started_at", "scheduled_for"):
            setattr(row, column, getattr(fresh, column))
    row.flags = row.flags & ~(DELETED | STOPPED | PAUSED) | REPLANNED | INHERITED
    file(row)


def reschedule(row: Row, schedule: BaseSchedule, now: int) -> None:
    """`after` counts from now even if it is the same delay: that is how a deadline is put off."""
    _change(row, schedule, now, afresh=schedule.once and schedule.relative, other_work=False)


def replace(row: Row, fresh: Row, schedule: BaseSchedule, now: int) -> None:
    other_work = (row.task, row.kwargs) != (fresh.task, fresh.kwargs)
    row.task, row.kwargs, row.tags, row.lane = fresh.task, fresh.kwargs, fresh.tags, fresh.lane
    _change(row, schedule, now, afresh=False, other_work=other_work)


def _change(row: Row, schedule: BaseSchedule, now: int, *, afresh: bool, other_work: bool) -> None:
    """An equal schedule keeps its next time, and an instant that has run well does not repeat."""
    detail, running = Detail.salvaged(row), row.owner is not None
    if row.next_run is None and not detail.owed() and not (running and schedule.rest is not None):
        afresh = afresh or schedule.relative or (other_work if running else row.fail_count > 0)
    if afresh or row.schedule != schedule.stored:
        plan_afresh(row, detail, schedule, now)
        if other_work:  # a rerun would pair the old key and checkpoint with the new arguments
            detail.waiting = [each for each in detail.waiting if each.kind == MANUAL]
            row.flags |= SUPERSEDED if running else 0
    elif row.problem is not None:
        row.problem, row.hold = None, 0
    file(row, detail)


def request_run(row: Row, serial: int, runnable: bool, now: int) -> int:
    """Ask for one manual run, and give its serial. Asking in vain piles nothing up."""
    detail = Detail.salvaged(row)
    asked = [each for each in detail.waiting if each.kind == MANUAL]
    if len(asked) >= (_MOST_MANUAL_RUNS if runnable else 1):
        return asked[-1].serial
    detail.waiting.append(Occurrence(MANUAL, now, serial, now))
    file(row, detail)
    return serial
