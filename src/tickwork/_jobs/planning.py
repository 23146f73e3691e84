"""The rules that set a job's next time."""

from zlib import crc32

from tickwork._jobs.detail import MANUAL, REGULAR, Detail, Occurrence
from tickwork._jobs.filing import file
from tickwork._jobs.row import OUTDATED, REPLANNED, STOPPED, Row
from tickwork._schedules.base import BaseSchedule


def new_row(
    name: str,
    task: str | None,
    kwargs: str | None,
    tags: str | None,
    lane: str,
    schedule: BaseSchedule,
    now: int,
) -> Row:
    row = Row(name, task, kwargs, tags, schedule.stored, None, lane)
    row.anchor = row.cursor = now
    row.next_run = schedule.first(now)
    file(row)
    return row


def plan_afresh(row: Row, detail: Detail, schedule: BaseSchedule, now: int) -> None:
    """Begin a schedule from now. Retries under the old plan go; interrupted runs are still owed."""
    cursor, first = now, None if row.flags & STOPPED else schedule.first(now)
    last = row.scheduled_for
    # The wall clock may have gone back over occurrences that have already run.
    repeats = first is not None and last is not None and first <= last
    if repeats and last is not None and not schedule.relative and not schedule.once:
        cursor, first = last, schedule.following(last, now)
    row.schedule, row.anchor, row.cursor, row.next_run = schedule.stored, now, cursor, first
    row.hold, row.problem = 0, None
    detail.waiting = [each for each in detail.waiting if each.kind == MANUAL or each.interrupted]
    if row.owner is not None:
        row.flags |= REPLANNED


def adopt(row: Row, schedule: BaseSchedule, now: int) -> None:
    """Put a declared job on its governing schedule. An unchanged one moves no time."""
    changed = row.schedule != schedule.stored
    if not changed and not schedule.storable and not row.flags & STOPPED:
        # Its text does not tell whether its code has changed, but its answer does.
        changed = schedule.following(row.cursor, row.anchor) != row.next_run
        changed = changed and schedule.first(row.anchor) != row.next_run
    detail = Detail.salvaged(row) if changed or row.detail is not None else None
    if detail is not None:
        if changed:
            plan_afresh(row, detail, schedule, now)
        elif detail.resumed_at is not None:
            skip_pause(row, detail, schedule, detail.resumed_at)
        detail.resumed_at = None
    row.flags &= ~OUTDATED
    if row.problem is not None:
        row.hold = 0
    file(row, detail)


def skip_pause(row: Row, detail: Detail, schedule: BaseSchedule, resumed_at: int) -> None:
    """Occurrences that passed in a pause are not made up, unless it was the only one."""
    due = row.next_run
    if due is None or due >= resumed_at:
        return
    if schedule.once or (not row.runs and schedule.following(due, row.anchor) is None):
        detail.waiting.append(Occurrence(REGULAR, due, row.runs + 1, resumed_at))
        row.cursor, row.next_run = due, None
    else:
        pass_over(row, schedule, resumed_at - 1)


def pass_over(row: Row, schedule: BaseSchedule, until: int) -> None:
    """Move the next time past `until`, in the same rhythm."""
    if schedule.rest and row.next_run is not None:
        row.next_run = until + schedule.rest - (until - row.next_run) % schedule.rest
    else:
        row.next_run = schedule.following(until, row.anchor)
    row.cursor, row.hold = until, 0


def jittered(name: str, occurrence: int, jitter: int) -> int:
    """When the occurrence may start: the same in every process, and evenly spread."""
    # A checksum alone is linear, which would keep similarly named jobs in step.
    mixed = (crc32(name.encode()) + occurrence) * 0x9E3779B97F4A7C15 % 2**64
    mixed = (mixed ^ mixed >> 31) * 0xBF58476D1CE4E5B9 % 2**64
    return occurrence + ((mixed ^ mixed >> 29) * jitter >> 64)
