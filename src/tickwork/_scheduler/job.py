"""`Job`: the handle by which one job is watched and steered."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Literal

from tickwork._errors import JobError, UnknownJob
from tickwork._jobs import controls
from tickwork._jobs.claim import Claim
from tickwork._jobs.filing import HALTED, state_of
from tickwork._jobs.ledger import Ledger
from tickwork._jobs.limits import check_count
from tickwork._jobs.records import JobStatus, RunRecord
from tickwork._jobs.row import DELETED, UNRESPONSIVE, Row
from tickwork._jobs.status import deleted_status, record_of, status_of
from tickwork._running.attempt import current_attempt
from tickwork._scheduler import manual, membership
from tickwork._scheduler.adding import check_storable
from tickwork._scheduler.desk import Desk, Edit
from tickwork._scheduler.lookup import outlook_of, unknown
from tickwork._schedules.base import BaseSchedule, Schedule
from tickwork._schedules.codec import read_stored
from tickwork._schedules.custom import to_schedule
from tickwork._stores.protocol import Transaction
from tickwork._time.instants import to_datetime

#: Changes a row, and may give the caller something.
_Change = Callable[[Row, Transaction], object]


class Job:
    """Every method can be repeated safely. Each commits its request, and then waits if it must."""

    __slots__ = ("_declared", "_find_desk", "_seen", "name")

    def __init__(
        self, find_desk: Callable[[str], Desk], name: str, *, seen: bool, declared: bool = False
    ) -> None:
        self.name = name
        self._declared = declared
        self._find_desk = find_desk
        #: It is known to have existed, so if it is gone it was deleted, and not mistyped.
        self._seen = seen

    def __repr__(self) -> str:
        return f"<Job {self.name!r}>"

    @property
    def _desk(self) -> Desk:
        return self._find_desk(self.name)

    async def pause(self) -> None:
        """Start no more runs until `resume`. A current run finishes."""
        await self._edit(lambda row, transaction: controls.pause(row, transaction.now))

    async def resume(self) -> None:
        """Go on in the same rhythm. Only a one-off job makes up what passed meanwhile."""
        await self._plan(controls.resume)

    async def stop(self, *, wait: bool = True) -> None:
        """Cancel a current run, wait for it to end, and start no more until `start`."""
        await self._interrupt(controls.stop, "stop", wait)

    async def start(self) -> None:
        """Begin afresh the schedule of a job that is stopped or has run out."""
        await self._plan(controls.start)

    async def cancel(self, *, wait: bool = True) -> None:
        """Cancel the current run, if there is one, and wait for it to end."""
        await self._interrupt(controls.cancel, "cancel", wait)

    async def delete(self, *, wait: bool = True) -> None:
        """As `stop`; then the job and its history are forgotten."""
        await self._interrupt(controls.delete, "delete", wait)

    async def reschedule(self, schedule: Schedule) -> None:
        """Give an added job another schedule."""
        wanted, tasks = to_schedule(schedule), self._desk.registry.tasks

        def change(row: Row, transaction: Transaction) -> None:
            if row.task is None:
                raise JobError(f"job {self.name!r} is declared: change its schedule in the code")
            check_storable(wanted)
            if row.task in tasks:
                tasks[row.task].work.options.check_fits(wanted)
            controls.reschedule(row, wanted, transaction.now)

        await self._edit(change)

    async def run_now(self) -> RunRecord:
        """Make one extra run, after any current one, and give its record whatever the outcome."""
        desk, serial = self._desk, await self._request_run(_own_claim())

        def check() -> Awaitable[RunRecord | None]:
            return desk.read(lambda each: manual.answer(each, self.name, serial))

        return await desk.at_home(desk.wait(self.name, f"run_now() of job {self.name!r}", check))

    async def run_soon(self) -> None:
        """As `run_now`, without the wait. A job may call it on itself."""
        await self._request_run(None)

    async def _request_run(self, own: Claim | None) -> int:
        serial = membership.new_serial()

        def request(row: Row, transaction: Transaction) -> tuple[int, JobError | None]:
            if _is_under(row, own):
                raise JobError(f"job {self.name!r} cannot wait for its own run; use run_soon()")
            refusal = manual.obstacle(transaction, row)
            return controls.request_run(row, serial, not refusal, transaction.now), refusal

        asked, refusal = (await self._edit(request)).result
        if refusal is not None:
            raise refusal
        return int(asked)

    async def status(self) -> JobStatus:
        desk = self._desk

        def read(transaction: Transaction) -> JobStatus:
            row = self._load(transaction)
            if row is None:
                return deleted_status(self.name)
            return status_of(row, outlook_of(transaction, desk.registry, bool(desk.lookout)))

        return await desk.read(read)

    async def history(self, limit: int = 20) -> list[RunRecord]:
        """Its attempts, and what it skipped, newest first."""
        check_count(limit, "limit", 0)

        def read(transaction: Transaction) -> list[RunRecord]:
            self._load(transaction)
            return [record_of(entry) for entry in transaction.history(self.name, limit)]

        return await self._desk.read(read)

    async def upcoming(self, n: int = 5) -> list[datetime]:
        """Its next regular times, as far as they can be known here."""
        check_count(n, "n", 0)
        desk = self._desk

        def read(transaction: Transaction) -> list[datetime]:
            row, times = self._load(transaction), list[datetime]()
            if row is None or row.flags & HALTED:
                return times
            schedule, due = _stored_schedule(row, desk), row.next_run
            while due is not None and len(times) < n:
                times.append(to_datetime(due))
                if schedule is None or schedule.rest is not None:
                    break
                due = schedule.following(max(due, transaction.now), row.anchor)
            return times

        return await desk.read(read)

    def _load(self, transaction: Transaction) -> Row | None:
        row = transaction.load([self.name]).get(self.name)
        if row is not None:
            if self._declared and row.task is not None:
                raise membership.name_clash(self.name)
            self._seen = True
        elif not self._seen:
            raise unknown(transaction, self.name, self._desk.registry)
        return row

    async def _edit(self, change: _Change, *, if_deleted: bool = False) -> Edit:
        def work(transaction: Transaction) -> Edit:
            ledger, row = Ledger(transaction.now, "", 0), self._load(transaction)
            if (row is None or row.flags & DELETED) and not if_deleted:
                raise UnknownJob(f"job {self.name!r} was deleted")
            if row is None:
                return Edit(ledger, [])
            previous = state_of(row)
            result = change(row, transaction)
            ledger.changed(row, previous)
            if row.flags & DELETED and row.owner is None:
                transaction.delete([row.name])
            else:
                transaction.rewrite([row])
            transaction.announce()
            return Edit(ledger, [row], result)

        return await self._desk.edit(work)

    async def _plan(self, rule: Callable[[Row, BaseSchedule | None, int], None]) -> None:
        desk = self._desk
        await self._edit(lambda row, each: rule(row, _stored_schedule(row, desk), each.now))

    async def _interrupt(self, rule: Callable[[Row], None], verb: str, wait: bool) -> None:
        desk, own, attempt = self._desk, _own_claim(), current_attempt()
        if attempt is not None and attempt.claim.name == self.name:
            attempt.wish_to_end()

        def change(row: Row, _: Transaction) -> tuple[str, int] | None:
            rule(row)
            return None if row.owner is None or _is_under(row, own) else (row.owner, row.runs)

        def over(transaction: Transaction) -> Literal["ended", "dead"] | None:
            row = transaction.load([self.name]).get(self.name)
            if row is None or (row.owner, row.runs) != claim:
                return "ended"
            if not any(node.alive and node.id == row.owner for node in transaction.nodes()):
                return "dead"
            if row.flags & UNRESPONSIVE:
                raise JobError(
                    f"the run of job {self.name!r} is unresponsive: it ignores cancellation. "
                    f"The request to {verb} is kept, and takes effect when that run ends."
                )
            return None

        claim = (await self._edit(change, if_deleted=True)).result
        if claim is not None and wait:
            what = f"{verb}() of job {self.name!r}"
            if await desk.at_home(desk.wait(self.name, what, lambda: desk.read(over))) == "dead":
                await desk.edit(lambda each: Edit(membership.reap(each), []))


def _own_claim() -> Claim | None:
    attempt = current_attempt()
    return None if attempt is None else attempt.claim


def _is_under(row: Row, claim: Claim | None) -> bool:
    if claim is None or row.owner is None:
        return False
    return (claim.name, claim.number, claim.started_at) == (row.name, row.runs, row.started_at)


def _stored_schedule(row: Row, desk: Desk) -> BaseSchedule | None:
    """The one that governs; None if it takes code that is not here."""
    declared = desk.registry.declared.get(row.name)
    if declared is not None and declared.schedule.stored == row.schedule:
        return declared.schedule
    try:
        return read_stored(row.schedule)
    except ValueError:
        return None
