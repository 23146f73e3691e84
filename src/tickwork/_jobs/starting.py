"""The rules for a row that is due: what runs now, and what is merged, dropped or put off."""

from tickwork._errors import JobError
from tickwork._jobs.adopting import adopt
from tickwork._jobs.claim import Claim
from tickwork._jobs.detail import MANUAL, Detail, Occurrence
from tickwork._jobs.ending import conclude
from tickwork._jobs.filing import HALTED, file
from tickwork._jobs.ledger import Ledger
from tickwork._jobs.options import Options
from tickwork._jobs.planning import jittered
from tickwork._jobs.row import OUTDATED, Row
from tickwork._schedules.base import BaseSchedule
from tickwork._time.durations import format_micros

_MOST_RERUNS = 3


def begin(
    row: Row,
    schedule: BaseSchedule,
    options: Options,
    node: str,
    full_since: int | None,
    ledger: Ledger,
) -> Claim | None:
    """Claim the row for `node`, or refile it if nothing is to run after all.

    `full_since` is when the node ran out of slots for this job, if it has been short since.
    """
    if row.flags or row.detail is not None or row.problem is not None:
        detail = Detail.of(row)
        if row.flags & OUTDATED:
            adopt(row, schedule, ledger.now, contested=True)
            return None
        if row.problem is not None:
            row.problem, row.hold = None, 0
        soonest = detail.soonest(bool(row.flags & HALTED))
        if soonest is not None and soonest.not_before <= ledger.now:
            return _begin_waiting(row, detail, soonest, schedule, options, node, ledger)
        if row.flags & HALTED or detail.owed():
            file(row)
            return None

    due, now = row.next_run, ledger.now
    if due is None or due > now:
        file(row)
        return None
    if options.jitter:
        start = jittered(row.name, due, options.jitter)
        if start > now:
            row.hold = start
            file(row)
            return None
        now -= start - due  # a wait that was asked for is not lateness

    # A schedule that counts from the end of a run has no next time until then.
    following = schedule.following(due, row.anchor) if schedule.rest is None else None
    first, passed, exact = due, 0, True
    if following is not None and following <= now and options.missed != "all":
        due, passed, exact = schedule.catch_up(due, now, row.anchor)
        following = schedule.following(due, row.anchor)
    row.cursor, row.next_run, row.hold = due, following, 0

    if options.missed == "skip":
        able_since = now if full_since is None else min(now, full_since)
        if able_since - max(due, row.anchor) > options.grace and schedule.rest != 0:
            why = f"dropped: more than {format_micros(options.grace)} late"
            ledger.skipped(row, first, passed + 1, exact, why)
            if schedule.rest is not None:
                row.next_run = ledger.now + schedule.rest
            file(row)
            return None
    if passed:
        why = "merged into the next run" if options.missed == "once" else "dropped: overtaken"
        ledger.skipped(row, first, passed, exact, why)
    row.scheduled_for = due
    return _claim(row, due, node, ledger.now)


def _claim(row: Row, scheduled_for: int, node: str, now: int) -> Claim:
    row.owner, row.started_at, row.due_at = node, now, None
    row.runs = number = row.runs + 1
    return Claim(row.name, row.task, number, scheduled_for, now, row.last_success)


def _begin_waiting(
    row: Row,
    detail: Detail,
    occurrence: Occurrence,
    schedule: BaseSchedule,
    options: Options,
    node: str,
    ledger: Ledger,
) -> Claim | None:
    # The node that found the crash may not have had the job's code, so `on_crash` applies here.
    given_up = occurrence.cancelled or (occurrence.interrupted and options.on_crash == "skip")
    detail.waiting.remove(occurrence)
    if given_up or occurrence.crashes > _MOST_RERUNS:
        if occurrence.kind != MANUAL:
            failure = JobError(
                f"job {row.name!r} lost its process in {occurrence.crashes} attempts at one run"
            )
            exception = None if given_up else failure
            conclude(row, detail, occurrence, exception, ledger.now, schedule, options, ledger)
        file(row, detail)
        return None
    detail.current = occurrence._replace(interrupted=False)
    claim = _claim(row, occurrence.scheduled_for, node, ledger.now)
    claim.serial, claim.attempt = occurrence.serial, occurrence.attempt
    claim.checkpoint = occurrence.checkpoint
    file(row, detail)
    return claim
