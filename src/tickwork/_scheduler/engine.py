"""The claim-run-record loop of one node on one store. It is callbacks on the loop, not a task."""

import logging
from asyncio import CancelledError
from collections.abc import Callable, Sequence
from contextvars import copy_context
from itertools import chain

from tickwork._jobs.records import Outcome
from tickwork._running.attempt import Attempt
from tickwork._running.runtime import Runtime
from tickwork._scheduler.exchange import Exchange, Report, Run
from tickwork._scheduler.gateway import Gateway
from tickwork._scheduler.journal import log, log_mishaps, log_records, report_trouble
from tickwork._scheduler.waker import Waker
from tickwork._scheduler.worker import UNLIMITED, Worker
from tickwork._time.durations import SECOND
from tickwork._time.wheel import TimerWheel

_LARGEST_BATCH = 500
#: With other nodes about, batches start at this size and double, so that a burst is shared.
_FIRST_SHARED_BATCH = 8
#: Microseconds to wait when rows are due but another transaction has them locked.
_CONTENDED = 20_000
#: Microseconds that it waits for a sibling's exchange before it takes the free slots itself.
_LONGEST_COURTESY = 250_000
CUT_SHORT = "cut short by shutdown"
CUT_OFF = "this process lost touch with the store, so another may take the run over"


class Engine:
    def __init__(
        self,
        worker: Worker,
        gateway: Gateway,
        runtime: Runtime,
        wheel: TimerWheel,
        committed: Callable[[Exchange], None],
        host_is_cancelled: Callable[[], bool],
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
        self.waker = Waker(wheel, gateway.clock, self._ring, self.wake)
        #: Why the last exchange failed.
        self.trouble: BaseException | None = None
        #: Called when a run ends or hangs, or an exchange is over. Shutdown waits on it.
        self.on_progress: Callable[[], None] | None = None
        self.strays: set[str] = set()
        self._wheel = wheel
        # A memory store answers so quickly that it would otherwise claim dense jobs one by one.
        self._in_ticks = not gateway.store.shared
        self._committed = committed
        self._host_is_cancelled = host_is_cancelled
        self._context = copy_context()
        self._ended: list[Run] = []
        self._reporting: set[Attempt] = set()
        #: Claimed, but the slot has gone to a local job, or an older run of the job lingers.
        self._held_back: list[Run] = []
        self._exchange: Exchange | None = None
        self._woken = self._halted = False
        #: Until when it lets its sibling go first.
        self._gives_way_until: int | None = None
        self._heads: dict[str, int] = {}
        self._batch = _FIRST_SHARED_BATCH
        self._retry_in = self._patience = 0
        #: Exchanges whose news is to be told again shortly.
        self._postponed: dict[int, list[Run]] = {}
        self._since_trim = 0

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
        if due_at is None or not self.claiming:
            return
        if due_at < self._heads.get(lane, due_at + 1):
            self._heads[lane] = due_at
        if (self.waker.at is None or due_at < self.waker.at) and self.worker.room_in(lane):
            self.waker.set(due_at)

    def aim(self, heads: dict[str, int], seen_at: int | None = None) -> None:
        """Wake for the earliest job that there is room for. A full task wakes it by a run's end.

        `seen_at` is the time of the exchange that gave the heads, if one did.
        """
        self._heads = heads
        earliest = self._earliest() if self.worker.slots.free else None
        if earliest is None:
            self.waker.clear()
        elif self._patience and seen_at is not None and earliest <= seen_at:
            self.waker.set(seen_at + self._patience)
        elif earliest != self.waker.at:
            self.waker.set(earliest, self._in_ticks and seen_at is not None and earliest > seen_at)

    def _earliest(self) -> int | None:
        earliest = None
        if self.claiming:
            for lane, due_at in self._heads.items():
                if (earliest is None or due_at < earliest) and self.worker.room_in(lane):
                    earliest = due_at
        return earliest

    def _gives_way(self) -> bool:
        """When slots are short, stored and local jobs take them oldest first."""
        other = self.sibling
        if other is None or None not in self.worker.full_since or not self.worker.slots.free:
            return False
        if other.trouble or other._patience or not other.gateway.store.present():
            return False
        theirs, ours = other._earliest(), self._earliest()
        if theirs is None or (overdue := other.waker.now() - theirs) < 0:
            return False
        if ours is not None and self.waker.now() - ours >= overdue:
            return False
        if self._gives_way_until is None:
            self._gives_way_until = self.waker.now() + _LONGEST_COURTESY
        elif self._gives_way_until <= self.waker.now() + 1000:
            return False  # its store is slow or locked
        self.waker.set(self._gives_way_until)
        other.wake()
        return True

    def _ring(self) -> None:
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
            reports = [
                (run.claim, run.notifications(), run.whereabouts if run.unresponsive else None)
                for run in self._reporting
            ]
        limit = self._batch if self.has_company else _LARGEST_BATCH
        able = self.claiming and self.gateway.store.present()
        if self._ended and self._in_ticks and self.waker.at is not None:
            able = False  # the timer is about to claim, and `aim` sees to anything sooner
        if not able or (self.worker.full_since and self._gives_way()):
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
        if self.sibling is not None and self.sibling._gives_way_until is not None:
            self.sibling._gives_way_until = None
            self.sibling.wake()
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
            log_mishaps(exchange)
        if self.has_company:
            drained = not looked_at or looked_at < exchange.limit
            self._batch = _FIRST_SHARED_BATCH if drained else min(self._batch * 2, _LARGEST_BATCH)
        if worker.full_since:
            worker.note_relief(exchange.heads, ledger.now)
        if exchange.busy:
            self._put_off(exchange, exchange.busy, 5 * _CONTENDED)
        if ledger.entries:
            if log.isEnabledFor(logging.DEBUG):
                log_records(ledger.entries)
            self._since_trim += len(ledger.entries)
            if self._since_trim > worker.settings.history_total // 20:
                self.trim_history()
        self._committed(exchange)

        self._exchange, self._heads = None, exchange.heads
        self._patience = (
            min(self._patience * 2 or _CONTENDED, SECOND // 10) if looked_at == 0 else 0
        )
        if self._woken:
            self.gateway.loop.call_soon(self._pump, context=self._context)
        else:
            self.aim(exchange.heads, ledger.now)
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
                self.sibling.worker.full_since.setdefault(None, self.sibling.waker.now())

    def start_held_back(self) -> None:
        if self._held_back:
            runs, self._held_back = self._held_back, []
            self._start(runs, self.waker.now())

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
        claim.finished_at = self.waker.now()
        if claim.exception is not None and self._torn_down(attempt):
            claim.outcome, claim.exception = Outcome.CANCELLED, None
            claim.error, claim.cut_short = CUT_SHORT, True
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

    def _torn_down(self, attempt: Attempt) -> bool:
        """A loop that ends cancels every task, the scheduler's too. That is no job's failure."""
        if not (isinstance(attempt.claim.exception, CancelledError) and attempt.task.cancelling()):
            return False
        return not self.claiming or self._host_is_cancelled()

    def progressed(self, attempt: Attempt) -> None:
        if self.running.get(attempt.claim.name) is attempt:
            self._reporting.add(attempt)
            self.wake()

    def hung(self, attempt: Attempt) -> None:
        self.progressed(attempt)
        if self.on_progress is not None:
            self.on_progress()


def _ignore(result: object, error: BaseException | None) -> None:
    """For a call that can wait until next time; the exchanges report a store that fails."""
