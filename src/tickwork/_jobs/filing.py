"""What follows from a row's facts: its state, and the columns that stores find it by."""

from tickwork._jobs.detail import Detail
from tickwork._jobs.lanes import EXPIRING
from tickwork._jobs.limits import error_text
from tickwork._jobs.records import State
from tickwork._jobs.row import DELETED, OUTDATED, PAUSED, STOPPED, UNRESPONSIVE, Row
from tickwork._time.durations import MINUTE

HALTED = PAUSED | STOPPED
_STANDINGS = {state.value: state for state in State}


def file(row: Row, detail: Detail | None = None) -> None:
    """Every rule ends with this, passing the detail if it has read it."""
    if detail is not None:
        row.detail = detail.text()
    elif row.detail is not None:
        detail = Detail.salvaged(row)
    flags, due_at = row.flags, row.next_run
    has_work = due_at is not None or row.owner is not None
    if flags & HALTED:
        due_at = None
    elif due_at is not None and row.hold and row.hold > due_at:
        due_at = row.hold
    if detail is not None and detail.waiting:
        if detail.owed():
            has_work, due_at = True, None
        soonest = detail.soonest(bool(flags & HALTED))
        if soonest is not None and (due_at is None or soonest.not_before < due_at):
            due_at = soonest.not_before

    if flags & HALTED:
        row.standing = "stopped" if flags & STOPPED else "paused"
    elif row.problem is not None:
        row.standing = "orphaned"
    elif row.fail_count:
        row.standing = "failed"
    else:
        row.standing = "scheduled" if has_work else "finished"

    if row.lane[:1] == EXPIRING:
        row.lane = row.lane[1:]
    if row.owner is not None:
        due_at = None
    elif row.problem is not None:
        due_at = row.hold
    elif flags & OUTDATED:
        due_at = 0
    elif due_at is None and row.task is not None and row.standing == "finished":
        row.lane, due_at = EXPIRING + row.lane, row.hold
    row.due_at = due_at


def state_of(row: Row) -> State:
    """As far as the row can tell: whether any process can run it is another matter."""
    if row.flags & DELETED:
        return State.DELETED
    if row.owner is not None:
        return State.UNRESPONSIVE if row.flags & UNRESPONSIVE else State.RUNNING
    return _STANDINGS.get(row.standing, State.ORPHANED)


def set_aside(row: Row, problem: Exception, now: int) -> None:
    """Keep a job that cannot be planned or read as it is, and look again in a minute."""
    row.problem = error_text(f"{type(problem).__name__}: {problem}"[:1000])
    row.hold = now + MINUTE
    file(row)
