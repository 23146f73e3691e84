"""The claim-run-record loop of one node on one store. It is callbacks on the loop, not a task."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from itertools import chain

from tickwork._errors import StoreError
from tickwork._jobs.records import Outcome
from tickwork._jobs.row import Entry
from tickwork._jobs.status import record_of
from tickwork._running.attempt import Attempt
from tickwork._running.runtime import Runtime
from tickwork._scheduler.exchange import Exchange, Report, Run
from tickwork._scheduler.gateway import Gateway
from tickwork._scheduler.worker import UNLIMITED, Worker
from tickwork._time.durations import SECOND
from tickwork._time.wheel import Timer, TimerWheel

log = logging.getLogger("tickwork")

_LARGEST_BATCH = 1000
#: With other nodes about, batches start at this size and double, so that a burst is shared.
_FIRST_SHARED_BATCH = 8
#: Microseconds to wait when rows are due but another transaction has them locked.
_CONTENDED = 20_000
CUT_OFF = "this process lost touch with the store, so another may take the run over"


class Engine:
    def __init__(
        self,
        worker: Worker,
        gateway: Gateway,
        runtime: Runtime,
        wheel: TimerWheel,
        committed: Callable[[Exchange], None],
    ) -> None:
        self.worker = worker
        self.gateway = gateway
        self.runtime = runtime
        self.running: dict[str, Attempt] = {}
        #: Runs that an earlier start of this scheduler gave up on.
        self.abandoned: dict[str, Attempt] = {}
        self.claiming = False
        #: It shares the store with other live nodes.
        self.has_company = False
        #: The engine that it shares its slots with.
        self.sibling: Engine | None = None
        #: The store's clock, less ours.
        self.skew = 0
        #: Why the last exchange failed.
        self.trouble: BaseException | None = None
        #: Called when a run ends or hangs, or an exchange is over. Shutdown waits on it.
        self.on_progress: Callable[[], None] | None = None
        self.strays: set[str] = set()
        self._wheel = wheel
        self._wall = gateway.clock.wall
        self._committed = committed
        self._context = copy_context()
        self._ended: list[Run] = []
        self._reporting: set[Attempt] = set()
        #: Claimed, but the slot has gone to a local job, or an older run of the job lingers.
        self._held_back: list[Run] = []
        self._exchange: Exchange | None = None
        self._woken = self._halted = False
        self._timer: Timer | None = None
        self._wake_at: int | None = None
        self._batch = _FIRST_SHARED_BATCH
        self._retry_in = self._patience = 0
        #: Exchanges whose news is to be told again shortly.
        self._postponed: dict[int, list[Run]] = {}
        self._since_trim = 0

    def now(self) -> int:
        return self._wall() + self.skew

    @property
    def settled(self) -> bool:
        """All that it has to tell the store has been stored."""
        return not (self._ended or self._reporting or self._exchange or self._postponed)

    def known_claims(self) -> set[str]:
        runs = (*self._held_back, *self._unrecorded())
        return {*self.running, *(claim.name for claim, _ in runs)}

    def _unrecorded(self) -> list[Run]:
        in_flight = self._exchange.ended if self._exchange else ()
        return [*in_flight, *chain(*self._postponed.values()), *self._ended]

    # When to exchange

    def wake(self) -> None:
        if not self._woken:
            self._woken = True
            if self._exchange is None:
                self.gateway.loop.call_soon(self._pump, context=self._context)

    def expect(self, lane: str, due_at: int | None) -> None:
        """A row was filed by this process."""
        sooner = due_at is not None and (self._wake_at is None or due_at < self._wake_at)
        if sooner and due_at is not None and self.claiming and self.worker.room_in(lane):
            self._set_timer(due_at)

    def aim(self, heads: Mapping[str, int], not_before: int = 0) -> None:
        """Wake for the earliest job that there is room for. A full task wakes it by a run's end."""
        earliest, worker = None, self.worker
        if self.claiming and worker.slots.free:
            for lane, due_at in heads.items():
                if (earliest is None or due_at < earliest) and worker.room_in(lane):
                    earliest = due_at
        if earliest is not None:
            if not_before and earliest < not_before:
                earliest = not_before
            if earliest != self._wake_at:
                self._set_timer(earliest)
        elif self._wake_at is not None and self._timer is not None:
            self._timer.cancel()
            self._timer = self._wake_at = None

    def reset_clock(self, skew: int) -> None:
        """The wall clock may have jumped, while the timer runs on the monotonic one."""
        self.skew = skew
        if self._wake_at is not None:
            self._set_timer(self._wake_at)

    def _set_timer(self, due_at: int) -> None:
        delay = due_at - self._wall() - self.skew
        if delay <= 0:
            self._wake_at = None
            self.wake()
            return
        self._wake_at = due_at
        if self._timer is None:
            self._timer = self._wheel.call_later(delay / SECOND, self._ring)
        else:
            self._timer.reset(delay / SECOND)

    def _ring(self) -> None:
        self._wake_at = None
        if self._exchange is not None:
            self._woken = True
        elif not self._woken:
            self._pump()

    # The exchange

    def _pump(self) -> None:
        self._woken = False
        strays = [*self.strays - self.known_claims()] if self.strays else ()
        reports: Sequence[Report] = ()
        if self._reporting:
            reports = [(a.claim, a.notifications(), a.unresponsive) for a in self._reporting]
        limit = self._batch if self.has_company else _LARGEST_BATCH
        if not (self.claiming and self.gateway.store.present()):
            limit = 0
        if (limit or self._ended or reports or strays) and not self._halted:
            self._exchange = exchange = Exchange(self.worker, self._ended, reports, strays, limit)
            self._ended = []
            if reports or self.strays:
                self._reporting, self.strays = set(), set()
            self.gateway.submit(exchange.run, True, self._exchanged)

    def _exchanged(self, _: None, error: BaseException | None) -> None:
        exchange = self._exchange
        assert exchange is not None
        if self._halted:
            return
        if error is not None:
            self._failed(exchange, error)
            return
        if self.trouble is not None:
            log.warning("%s works again", self.gateway.store.label)
            self.trouble, self._retry_in = None, 0
        worker, ledger, looked_at = self.worker, exchange.ledger, exchange.looked_at
        if exchange.claimed:
            self._start(exchange.claimed, ledger.now)
        if exchange.refused or exchange.set_aside:
            _log_mishaps(exchange)
        drained = not looked_at or looked_at < exchange.limit
        self._batch = _FIRST_SHARED_BATCH if drained else min(self._batch * 2, _LARGEST_BATCH)
        if worker.full_since:
            worker.note_relief(exchange.heads, ledger.now)
        if exchange.busy:
            self._put_off(exchange, exchange.busy, 5 * _CONTENDED)
        if ledger.entries:
            if log.isEnabledFor(logging.DEBUG):
                _log_records(ledger.entries)
            self._since_trim += len(ledger.entries)
            if self._since_trim > worker.settings.history_total // 20:
                self.trim_history()
        self._committed(exchange)

        self._exchange = None
        if self._woken:
            self.gateway.loop.call_soon(self._pump, context=self._context)
        elif looked_at == 0:
            self._patience = min(self._patience * 2 or _CONTENDED, SECOND // 2)
            self.aim(exchange.heads, ledger.now + self._patience)
        else:
            self._patience = 0
            self.aim(exchange.heads)
        if self.on_progress is not None:
            self.on_progress()

    def _failed(self, exchange: Exchange, error: BaseException) -> None:
        """Nothing is dropped. It stays busy meanwhile, so that nothing else hammers the store."""
        if self.trouble is None:
            report_trouble(error)
        self.trouble = error
        self._retry_in = min(self._retry_in * 2 or SECOND // 20, SECOND)
        self._wheel.call_later(self._retry_in / SECOND, self._retry, exchange)
        if self.on_progress is not None:
            self.on_progress()

    def _retry(self, failed: Exchange) -> None:
        self._exchange, self._woken = None, False
        self._tell_again(failed.ended, [claim.name for claim, _, _ in failed.reports])

    def _put_off(self, exchange: Exchange, names: Sequence[str], wait: int) -> None:
        ended = [run for run in exchange.ended if run[0].name in names]
        self._postponed[id(ended)] = ended
        self._wheel.call_later(wait / SECOND, self._tell_again, ended, names)

    def _tell_again(self, ended: Sequence[Run], reporting: Sequence[str]) -> None:
        """Strays need no telling: the lookout finds them again."""
        self._postponed.pop(id(ended), None)
        self._ended[:0] = ended
        self._reporting.update(self.running[name] for name in reporting if name in self.running)
        self.wake()
        if self.on_progress is not None:
            self.on_progress()

    def trim_history(self) -> None:
        keep, most = self.worker.settings.history_total, 2 * self._since_trim + 1000
        self._since_trim = 0
        self.gateway.submit(lambda each: each.trim_total(keep, most), True, _ignore)

    # Runs

    def _start(self, runs: list[Run], now: int) -> None:
        running, runtime, worker = self.running, self.runtime, self.worker
        slots, room, abandoned = worker.slots, worker.room, self.abandoned
        if not (self.claiming and self.gateway.store.present()):
            self.strays.update(claim.name for claim, _ in runs)
            return
        for run in runs:
            claim, work = run
            name, task = claim.name, claim.task
            lingers = name in running or (name in abandoned and abandoned[name].alive())
            if lingers or not slots.free or not room[task or UNLIMITED]:
                self._held_back.append(run)
                continue
            slots.free -= 1
            if task is not None:
                room[task] -= 1
                if not room[task]:
                    worker.full_since.setdefault(task, worker.full_since.get(None, now))
            running[name] = Attempt(runtime, claim, work, self)
        if not slots.free:
            worker.full_since.setdefault(None, now)
            if self.sibling is not None:
                self.sibling.worker.full_since.setdefault(None, self.sibling.now())

    def start_held_back(self) -> None:
        if self._held_back:
            runs, self._held_back = self._held_back, []
            self._start(runs, self.now())

    def drop_held_back(self, keep: Callable[[str], bool]) -> None:
        self._held_back = [run for run in self._held_back if keep(run[0].name)]

    def halt(self) -> tuple[dict[str, Attempt], list[Run]]:
        """Tell the store no more. Gives the runs that go on, and those ended but not recorded."""
        unrecorded = self._unrecorded()
        going, self.running = self.running, {}
        self._ended, self._postponed, self._reporting, self.strays = [], {}, set(), set()
        self._halted = True
        return going, unrecorded

    def cancel_all(self, reason: str) -> None:
        self._held_back = []
        for attempt in list(self.running.values()):
            attempt.cancel(Outcome.LOST, reason)

    def ended(self, attempt: Attempt) -> None:
        claim, running, worker = attempt.claim, self.running, self.worker
        if running.pop(claim.name, None) is None:
            return  # it was abandoned
        claim.finished_at = self._wall() + self.skew
        self._ended.append((claim, attempt.work))
        if self._reporting:
            self._reporting.discard(attempt)
        if claim.task is not None:
            worker.room[claim.task] += 1
        worker.slots.free += 1
        if self._held_back:
            self.start_held_back()
        if worker.slots.free == 1 and self.sibling is not None:
            self.sibling.start_held_back()
            self.sibling.wake()
        if self.on_progress is not None:
            self.on_progress()
        if self._woken:
            return
        if running or self._exchange is not None:
            self.wake()
        else:
            self._pump()  # no other run could join the batch, so save a turn of the loop

    def progressed(self, attempt: Attempt) -> None:
        if self.running.get(attempt.claim.name) is attempt:
            self._reporting.add(attempt)
            self.wake()

    def hung(self, attempt: Attempt) -> None:
        self.progressed(attempt)
        if self.on_progress is not None:
            self.on_progress()


def report_trouble(error: BaseException) -> None:
    expected = isinstance(error, StoreError)
    log.error("%s; trying again", error, exc_info=None if expected else error)


def _log_records(entries: list[Entry]) -> None:
    for record in map(record_of, entries):
        took = (record.finished_at - record.started_at).total_seconds()
        extra = {"job": record.name, "key": record.key, "attempt": record.attempt}
        log.debug("job %r: %s, after %.3f s", record.name, record.outcome, took, extra=extra)


def _log_mishaps(exchange: Exchange) -> None:
    for claim in exchange.refused:
        log.warning(
            "job %r ended (%s) when its claim was gone, so this process did not record it",
            claim.name,
            claim.outcome.value,
            extra={"job": claim.name, "key": claim.key, "attempt": claim.attempt},
        )
    for name, problem in exchange.set_aside:
        log.error(
            "job %r cannot be planned or read; it is kept, and tried every minute",
            name,
            exc_info=problem,
            extra={"job": name},
        )


def _ignore(result: object, error: BaseException | None) -> None:
    """For a call that can wait until next time; the exchanges report a store that fails."""
