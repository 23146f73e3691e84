"""The one transaction of a working node: it records what has ended, and claims what is due."""

import json
from collections.abc import Sequence

from tickwork._jobs import ending
from tickwork._jobs.claim import Claim
from tickwork._jobs.filing import file, set_aside, state_of
from tickwork._jobs.lanes import EXPIRING, task_lane
from tickwork._jobs.ledger import Ledger
from tickwork._jobs.row import DELETED, OUTDATED, Row
from tickwork._jobs.starting import begin
from tickwork._running.work import Work
from tickwork._scheduler.worker import UNLIMITED, Worker
from tickwork._schedules.codec import read_stored
from tickwork._stores.protocol import Transaction

#: A claim, with the work that it is for.
Run = tuple[Claim, Work]
#: A claim, its last notifications, and where it is if it is unresponsive.
Report = tuple[Claim, list[tuple[int, str]], str | None]


class Exchange:
    """Made on the loop and run on the store's thread, again if the store says so."""

    __slots__ = (
        "busy",
        "claimed",
        "ended",
        "gone",
        "heads",
        "ledger",
        "limit",
        "looked_at",
        "refused",
        "reports",
        "set_aside",
        "strays",
        "worker",
    )

    def __init__(
        self,
        worker: Worker,
        ended: Sequence[Run],
        reports: Sequence[Report],
        strays: Sequence[str],
        limit: int,
    ) -> None:
        self.worker = worker
        self.ended = ended
        self.reports = reports
        #: Claims that the store holds for this node, but whose runs it never started.
        self.strays = strays
        self.limit = limit

    def run(self, transaction: Transaction) -> None:
        worker, now = self.worker, transaction.now
        self.ledger = ledger = Ledger(now, worker.label, worker.settings.keep_finished)
        self.claimed: list[Run] = []
        self.gone: list[str] = []
        #: Jobs whose news must wait, because another transaction has their row.
        self.busy: tuple[str, ...] = ()
        #: Ended runs whose claim had been taken away.
        self.refused: tuple[Claim, ...] = ()
        self.set_aside: tuple[tuple[str, Exception], ...] = ()
        #: How many due rows the store handed over; None if none was asked for.
        self.looked_at: int | None = None
        if self.reports or self.strays:
            self._update(transaction)
        if self.ended:
            self._finish(transaction)

        self.heads = transaction.heads()
        limit, free, quotas, all_room = self.limit, worker.slots.free, {}, 0
        if free < limit:
            limit = free
        for lane, due_at in self.heads.items():
            if due_at <= now and (room := worker.room_in(lane)):
                quotas[lane] = room
                all_room += room
        if quotas and limit:
            rows = transaction.due(worker.id, quotas, limit)
            self.looked_at = len(rows)
            if self._claim(rows):
                transaction.rewrite(rows)
            else:
                transaction.save(rows)
        if ledger.entries:
            record(transaction, ledger, worker.settings.history_per_job)
        if self.gone:
            transaction.delete(self.gone)
        # After a full batch the first heads serve: they say to look again when there is room.
        if self.looked_at and self.looked_at < limit and self.looked_at < all_room:
            self.heads = transaction.heads()

    @property
    def changed_others(self) -> bool:
        """It may have changed a row other than by starting or ending its run."""
        passed_by = (self.looked_at or 0) > len(self.claimed)
        return bool(self.strays or self.reports or passed_by)

    def _update(self, transaction: Transaction) -> None:
        node, ledger = self.worker.id, self.ledger
        rows, busy = transaction.try_load({*self.strays, *(each[0].name for each in self.reports)})
        self.busy += tuple(busy)
        rows = {name: row for name, row in rows.items() if row.owner == node}
        before = [(row, state_of(row)) for row in rows.values()]
        for claim, notifications, hung_at in self.reports:
            if (row := rows.get(claim.name)) and row.runs == claim.number:
                ending.progress(row, claim, notifications, hung_at)
        for name in self.strays:
            if name in rows and rows[name].flags & DELETED:
                self.gone.append(name)
            elif name in rows:
                ending.release(rows[name])
        for row, previous in before:
            ledger.changed(row, previous)
        transaction.save([*rows.values()])

    def _finish(self, transaction: Transaction) -> None:
        node, ledger, watching = self.worker.id, self.ledger, self.worker.registry.watching
        rows, busy = transaction.try_load([claim.name for claim, _ in self.ended])
        if busy:
            self.busy += tuple(busy)
        finished = []
        for claim, work in self.ended:
            row = rows.get(claim.name)
            # The fence: the row must still hold this very claim.
            if row is None or row.owner != node or row.runs != claim.number:
                if claim.name not in busy:
                    self.refused += (claim,)
            elif row.flags & DELETED:
                self.gone.append(row.name)
            else:
                previous = state_of(row) if watching else None
                try:
                    ending.finish(row, claim, claim.schedule, work.options, ledger)
                except Exception as problem:
                    self._set_aside(row, problem, False)
                if previous:
                    ledger.changed(row, previous, claim.exception)
                finished.append(row)
        transaction.save(finished)

    def _claim(self, rows: list[Row]) -> bool:
        """True if a row may have been given another schedule."""
        worker, ledger, claimed, flags = self.worker, self.ledger, self.claimed, 0
        registry, node, full = worker.registry, worker.id, worker.full_since
        taken: dict[str, int] = {}
        for row in rows:
            previous = state_of(row) if registry.watching else None
            known, task, kwargs = row.problem is not None, row.task, None
            flags |= row.flags
            try:
                if task is None:
                    work, schedule = registry.declared[row.name]
                else:
                    if row.lane[:1] == EXPIRING:
                        self._expire(row, task)
                        continue
                    work = registry.tasks[task].work
                    # One task can have several lanes, each of which was offered all its room.
                    taken[task] = count = taken.get(task, 0) + 1
                    if count > worker.room[task]:
                        continue
                    schedule = read_stored(row.schedule)
                    kwargs = None if row.kwargs is None else json.loads(row.kwargs)
                    if not self._fits(row, task, kwargs):
                        continue
                full_since = (full.get(task or UNLIMITED) or full.get(None)) if full else None
                claim = begin(row, schedule, work.options, node, full_since, ledger)
            except Exception as problem:
                self._set_aside(row, problem, known)
            else:
                if claim is not None:
                    claim.schedule = schedule
                    if kwargs:
                        claim.kwargs = kwargs
                    claimed.append((claim, work))
            if previous:
                ledger.changed(row, previous)
        return bool(flags & OUTDATED)

    def _expire(self, row: Row, task: str) -> None:
        known = self.worker.registry.tasks.get(task)
        if ending.expired(row, None if known is None else known.work.options, self.ledger):
            self.gone.append(row.name)

    def _fits(self, row: Row, task: str, kwargs: object) -> bool:
        """If not, the row moves to a lane that says what it needs, for a node that has that."""
        if kwargs is not None and not isinstance(kwargs, dict):
            raise TypeError("its kwargs are not a JSON object")
        misfit = self.worker.signatures[task].misfit(kwargs or ())
        if misfit is None:
            return True
        lane = task_lane(task, tuple(kwargs or ()), None)
        if lane == row.lane:
            raise TypeError(f"its arguments do not fit the task {task!r}: {misfit}")
        row.lane = lane
        file(row)
        return False

    def _set_aside(self, row: Row, problem: Exception, known: bool) -> None:
        set_aside(row, problem, self.ledger.now)
        if not known:
            self.set_aside += ((row.name, problem),)


def record(transaction: Transaction, ledger: Ledger, keep: int) -> None:
    """Each job's history is cut back now and then, not at every run."""
    transaction.record(ledger.entries)
    step = keep // 5 or 1
    cuts = []
    for entry in ledger.entries:
        if entry[1] > keep and not entry[1] % step:
            cuts.append((entry[0], entry[1] - keep))
    if cuts:
        transaction.trim(cuts)
