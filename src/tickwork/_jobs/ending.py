"""The rules for a claimed row: progress, the end of an attempt, retry, back-off and crashes."""

from tickwork._jobs.claim import Claim
from tickwork._jobs.detail import MANUAL, REGULAR, Detail, Occurrence
from tickwork._jobs.filing import file
from tickwork._jobs.ledger import Ledger
from tickwork._jobs.options import Options, doubled
from tickwork._jobs.planning import jittered, pass_over
from tickwork._jobs.records import Failure, Outcome
from tickwork._jobs.row import (
    ABANDONED,
    CANCEL,
    INHERITED,
    REPLANNED,
    STOPPED,
    SUPERSEDED,
    UNRESPONSIVE,
    Entry,
    Row,
)
from tickwork._schedules.base import BaseSchedule
from tickwork._schedules.intervals import Every
from tickwork._time.durations import MICROSECOND, MINUTE, SECOND, to_timedelta
from tickwork._time.instants import to_datetime

_OF_THE_RUN = ABANDONED | CANCEL | INHERITED | UNRESPONSIVE | REPLANNED | SUPERSEDED
_OK = Outcome.OK


def progress(
    row: Row, claim: Claim, notifications: list[tuple[int, str]], hung_at: str | None
) -> None:
    detail = Detail.salvaged(row)
    if claim.checkpoint is not None:
        detail.current = detail.running(row)._replace(checkpoint=claim.checkpoint)
    detail.notifications, detail.stack = notifications, hung_at
    row.detail = detail.text()
    if hung_at is not None:
        row.flags |= UNRESPONSIVE


def finish(
    row: Row, claim: Claim, schedule: BaseSchedule, options: Options, ledger: Ledger
) -> None:
    """Record the attempt and move the job on. Only a user's schedule can raise, and that last."""
    if row.flags and row.flags & INHERITED:
        release(row)
        return
    outcome, ended = claim.outcome, claim.finished_at
    if ended > ledger.now:
        ended = ledger.now
    row.last_outcome = word = "ok" if outcome is _OK else outcome.value
    entry = (
        row.name,
        claim.number,
        claim.scheduled_for,
        claim.started_at,
        ended,
        claim.attempt,
        word,
        claim.error,
        ledger.node,
        claim.serial,
        1,
    )
    ledger.entries.append(entry)
    row.owner = None
    if outcome is _OK:
        row.last_success = claim.started_at
    detail = None
    if outcome is _OK and row.detail is None and not row.flags:
        row.fail_count = 0
        _plan_next(row, ended, None, schedule, options, ledger)
    else:
        detail = _settle(row, claim, entry, schedule, options, ledger)
    if row.next_run is None:
        row.hold = _expiry(ended, options, ledger)
        if detail is not None and detail.answer is entry:
            row.hold = max(row.hold, ended + MINUTE)  # its caller has yet to read it
    else:
        row.hold = options.jitter and jittered(row.name, row.next_run, options.jitter)
    file(row, detail)


def expired(row: Row, options: Options | None, ledger: Ledger) -> bool:
    """Whether a finished added job has been kept for long enough. If not, it is refiled."""
    row.hold = row.hold or _expiry(ledger.now, options, ledger)
    file(row)
    return row.hold <= ledger.now


def _expiry(ended: int, options: Options | None, ledger: Ledger) -> int:
    keep = None if options is None else options.keep_finished
    return ended + (ledger.keep_finished if keep is None else keep)


def _settle(
    row: Row, claim: Claim, entry: Entry, schedule: BaseSchedule, options: Options, ledger: Ledger
) -> Detail:
    detail = Detail.salvaged(row)
    occurrence = detail.end_run(row)._replace(checkpoint=claim.checkpoint)
    ended, exception, retry = entry[4], claim.exception, options.retry
    try:
        if lost := claim.outcome is Outcome.LOST:
            ledger.unfinished.append((row.task or row.name, "lost", 1))
        if lost or (claim.cut_short and claim.outcome is Outcome.CANCELLED):
            _interrupt(row, detail, occurrence, crashed=lost)
        elif occurrence.kind == MANUAL:
            detail.answer = entry
        elif (
            retry is not None
            and isinstance(exception, retry.on)
            and occurrence.failures + 1 < retry.attempts
            and not row.flags & (CANCEL | STOPPED | REPLANNED)
        ):
            failures = occurrence.failures + 1
            wait = doubled(retry.first // MICROSECOND, failures, retry.max // MICROSECOND)
            detail.waiting.append(occurrence._replace(failures=failures, not_before=ended + wait))
        else:
            if claim.outcome is _OK:
                row.fail_count, detail.first_failure_at = 0, None
            conclude(row, detail, occurrence, exception, ended, schedule, options, ledger)
    finally:
        row.flags &= ~_OF_THE_RUN
        row.detail = detail.text()
    return detail


def conclude(
    row: Row,
    detail: Detail,
    occurrence: Occurrence,
    exception: BaseException | None,
    ended: int,
    schedule: BaseSchedule,
    options: Options,
    ledger: Ledger,
) -> None:
    """An occurrence will not be tried again. It has failed if there is an `exception`."""
    wait = None
    if exception is not None:
        row.fail_count += 1
        if row.fail_count == 1 or detail.first_failure_at is None:
            detail.first_failure_at = ended
        period = cap = None
        if isinstance(schedule, Every):
            period, cap = schedule.step, options.backoff and max(options.backoff, schedule.step)
        elif schedule.rest == 0:
            period, cap = SECOND, MINUTE
        if period and cap:
            wait = doubled(period, row.fail_count, cap)
        periods = (to_timedelta(each) if each else None for each in (period, wait or period, cap))
        since = to_datetime(detail.first_failure_at)
        failure = Failure(row.name, exception, since, row.fail_count, *periods)
        ledger.events.append((row.task, failure))
    regular_owed = any(each.kind == REGULAR for each in detail.waiting)
    if not row.flags & (STOPPED | REPLANNED) and (occurrence.kind == REGULAR or not regular_owed):
        _plan_next(
            row, ended, wait if occurrence.kind == REGULAR else None, schedule, options, ledger
        )


def _plan_next(
    row: Row, ended: int, wait: int | None, schedule: BaseSchedule, options: Options, ledger: Ledger
) -> None:
    due = row.next_run
    if wait is not None:
        row.next_run, row.hold = ended + wait, 0
    elif due is None:
        if schedule.rest is not None:
            row.next_run, row.hold = ended + schedule.rest, 0
    elif due < ended and options.missed == "skip" and schedule.rest is None and not schedule.once:
        latest, passed, exact = schedule.catch_up(due, ended - 1, row.anchor)
        pass_over(row, schedule, latest)
        ledger.skipped(row, due, passed + 1, exact, "dropped: an earlier run was still going")


def lose(row: Row, node: str, why: str, ledger: Ledger) -> None:
    """Its owner, labelled `node`, is gone. This needs none of the job's code."""
    if row.flags & INHERITED:
        release(row)
        return
    crashed = not row.flags & ABANDONED
    occurrence = _disown(row, started=True, crashed=crashed)
    row.last_outcome = outcome = "lost" if crashed else "cancelled"
    if crashed:
        ledger.unfinished.append((row.task or row.name, "lost", 1))
    ledger.entries.append(
        (
            row.name,
            row.runs,
            occurrence.scheduled_for,
            row.started_at or 0,
            ledger.now,
            occurrence.attempt,
            outcome,
            why if crashed else "abandoned at shutdown: it ignored cancellation",
            node,
            occurrence.serial,
            1,
        )
    )


def release(row: Row) -> None:
    """Give back a claim whose run never started. It costs the job nothing."""
    _disown(row, started=False, crashed=False)


def _disown(row: Row, *, started: bool, crashed: bool) -> Occurrence:
    detail = Detail.salvaged(row)
    occurrence = detail.end_run(row)
    if row.flags & INHERITED:
        row.started_at = row.scheduled_for = None
    elif started or row.flags & (CANCEL | SUPERSEDED):
        _interrupt(row, detail, occurrence, crashed=crashed)
    else:
        detail.waiting.append(occurrence._replace(not_before=occurrence.scheduled_for))
    row.owner = None
    row.flags &= ~_OF_THE_RUN
    file(row, detail)
    return occurrence


def _interrupt(row: Row, detail: Detail, occurrence: Occurrence, *, crashed: bool) -> None:
    unwanted = bool(row.flags & CANCEL)
    if row.flags & SUPERSEDED and occurrence.kind != MANUAL:
        return
    if unwanted and (occurrence.kind == MANUAL or row.flags & (STOPPED | REPLANNED)):
        return
    detail.waiting.append(
        occurrence._replace(
            # A cancelled one does not run again, but a node with the code must plan the next.
            interrupted=True,
            cancelled=unwanted,
            crashes=occurrence.crashes + crashed,
            not_before=min(occurrence.scheduled_for, row.started_at or 0),
        )
    )
