"""The rules that set a job's next time."""

from zlib import crc32

from tickwork._jobs.detail import MANUAL, REGULAR, Detail, Occurrence
from tickwork._jobs.filing import file
from tickwork._jobs.row import REPLANNED, STOPPED, Row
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
    due, last = row.next_run, row.scheduled_for
    if not schedule.relative and not schedule.once:
        if due is not None and due <= now and schedule.following(due - 1, now) == due:
            cursor, first = due - 1, due  # it is owed under both schedules
        elif first is not None and last is not None and first <= last:
            cursor, first = last, schedule.following(last, now)  # the wall clock has gone back
    row.schedule, row.anchor, row.cursor, row.next_run = schedule.stored, now, cursor, first
    row.hold, row.problem, detail.former_plans = 0, None, None
    detail.waiting = [each for each in detail.waiting if each.kind == MANUAL or each.interrupted]
    if row.owner is not None:
        row.flags |= REPLANNED


def skip_pause(row: Row, detail: Detail, schedule: BaseSchedule, resumed_at: int) -> None:
    """Occurrences that passed in a pause are not made up, unless it was the only one."""
    due, paused_at, detail.paused_at = row.next_run, detail.paused_at, None
    if due is None or due >= resumed_at:
        return
    if paused_at is not None and due <= paused_at and not schedule.once:
        # It was waiting for jitter, a slot or a run. A pause in which nothing passed drops nothing.
        passing = schedule.following(paused_at, row.anchor)
        if schedule.rest is not None or passing is None or passing >= resumed_at:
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
