"""The rule for a process that has a job's governing schedule: bring the row's plan into line."""

from tickwork._jobs.detail import Detail
from tickwork._jobs.filing import file
from tickwork._jobs.planning import plan_afresh, skip_pause
from tickwork._jobs.row import OUTDATED, STOPPED, Row
from tickwork._schedules.base import BaseSchedule

_MOST_FORMER_PLANS = 3


def adopt(row: Row, schedule: BaseSchedule, now: int, *, contested: bool) -> None:
    """An unchanged schedule moves no time. `contested`: the one that it displaces may be back."""
    changed = row.schedule != schedule.stored
    if not changed and not schedule.storable and not row.flags & STOPPED:
        # Its text does not tell whether its code has changed, but its answer does.
        changed = schedule.following(row.cursor, row.anchor) != row.next_run
        changed = changed and schedule.first(row.anchor) != row.next_run
    detail = Detail.salvaged(row) if changed or row.detail is not None else None
    if detail is not None:
        if detail.restarted_at is not None:
            row.next_run = None
            plan_afresh(row, detail, schedule, detail.restarted_at)
        elif changed:
            _change(row, detail, schedule, now, contested)
        elif detail.resumed_at is not None:
            skip_pause(row, detail, schedule, detail.resumed_at)
        detail.resumed_at = detail.restarted_at = None
    row.flags &= ~OUTDATED
    if row.problem is not None:
        row.hold = 0
    file(row, detail)


def _change(row: Row, detail: Detail, schedule: BaseSchedule, now: int, contested: bool) -> None:
    """A schedule that governs again goes on where it was, so that taking turns starves neither."""
    plans = dict(detail.former_plans or {}) if contested else {}
    former = (detail.former_plans or {}).get(schedule.stored)
    plans.pop(schedule.stored, None)
    if contested and row.schedule != schedule.stored:
        plans[row.schedule] = [row.anchor, row.next_run]
    plan_afresh(row, detail, schedule, now)
    if row.flags & STOPPED:
        return
    detail.former_plans = dict([*plans.items()][-_MOST_FORMER_PLANS:]) or None
    if former is None or not schedule.storable:
        return
    (anchor, due), last = former, row.scheduled_for
    if anchor is None or (due is None and schedule.rest is not None):
        return
    if due is not None and last is not None and due <= last and not schedule.once:
        due = schedule.following(last, anchor)
    row.anchor, row.next_run = anchor, due
