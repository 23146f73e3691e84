"""A node's place among the others: joining, and watching for what they and the clock do."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from tickwork._errors import DuplicateJob
from tickwork._jobs.ledger import Ledger
from tickwork._jobs.records import Outcome
from tickwork._jobs.row import CANCEL, Node
from tickwork._jobs.status import record_of
from tickwork._scheduler import membership
from tickwork._scheduler.engine import CUT_OFF, Engine
from tickwork._scheduler.journal import report_trouble
from tickwork._scheduler.registry import Declaration
from tickwork._stores.protocol import Transaction
from tickwork._time.clock import Release

log = logging.getLogger("tickwork")


class _Sight(NamedTuple):
    skew: int
    nodes: list[Node]
    claims: dict[str, int]
    heads: dict[str, int]


class Lookout:
    """It only reads, unless it sees something to do. It is also the store's `Listener`."""

    def __init__(self, engine: Engine, committed: Callable[[Ledger], None]) -> None:
        self.engine = engine
        self.loop = engine.gateway.loop
        #: Why the last look failed.
        self.trouble: BaseException | None = None
        self._gateway, self._worker = engine.gateway, engine.worker
        self._committed = committed
        self._stop_polling: Release | None = None
        self._looking = self._look_again = self._mending = False
        #: Declarations made since the start that the store has yet to hear of.
        self._news: dict[str, Declaration] | None = None

    async def join(self) -> None:
        gateway, worker = self._gateway, self._worker
        worker.learn_tasks()
        declared = dict(worker.registry.declared)

        # One call, so that a handle which is used meanwhile comes after it and finds its job.
        def attend_and_join() -> membership.Joined:
            gateway.store.attend(worker.id, worker.settings.lease, self)
            return gateway.store.transact(
                lambda transaction: membership.join(transaction, worker, declared, True), write=True
            )

        joined = await gateway.call(attend_and_join)
        worker.joined_at = joined.ledger.now
        self._note(joined.ledger)
        self._take_in(await gateway.transact(self._survey, False))

    def start(self) -> None:
        self._stop_polling = self._gateway.clock.poll(self._gateway.store.poll_interval, self.look)
        self.engine.claiming = True
        self.engine.wake()
        self.engine.trim_history()
        self.publish()

    def stop(self) -> None:
        if self._stop_polling is not None:
            self._stop_polling()
            self._stop_polling = None

    def hint(self) -> None:
        self._gateway.from_any_thread(self.look)

    def cut_off(self) -> None:
        self._gateway.from_any_thread(self.engine.cancel_all, CUT_OFF)

    def tell(self, declared: dict[str, Declaration]) -> None:
        """The registry has grown, by these jobs or by a task. A burst is stored together."""
        if self._news is None:
            self._news = {}
            self._gateway.loop.call_soon(self.publish)
        self._news.update(declared)

    def untold(self) -> dict[str, Declaration]:
        return self._news or {}

    def publish(self) -> None:
        if self._news is not None and self.engine.claiming:
            news, self._news = self._news, None
            self._worker.learn_tasks()
            self._join_with(news, starting=True)

    def _join_with(self, declared: dict[str, Declaration], *, starting: bool) -> None:
        def joined(result: membership.Joined, error: BaseException | None) -> None:
            self._mending = False
            if error is not None:
                self._report(error)
                if starting:
                    self._news = declared | (self._news or {})  # the next look tries again
                return
            for name, problem in result.problems.items():
                log.error("job %r cannot run", name, exc_info=problem, extra={"job": name})
                if isinstance(problem, DuplicateJob):
                    current.pop(name, None)
            self._note(result.ledger)
            self.engine.wake()

        current = self._worker.registry.declared
        declared = {name: each for name, each in declared.items() if current.get(name) is each}
        self._gateway.submit(
            lambda each: membership.join(each, self._worker, declared, starting), True, joined
        )

    def look(self) -> None:
        if self._looking:
            self._look_again = True
        elif self._stop_polling is not None:
            self._looking = True
            self._gateway.submit(self._survey, False, self._looked)

    def _survey(self, transaction: Transaction) -> _Sight:
        now, gateway = transaction.now, self._gateway
        skew = now - gateway.clock.wall() if gateway.store.own_clock else 0
        claims = transaction.claims(self._worker.id)
        return _Sight(skew, transaction.nodes(), claims, transaction.heads())

    def _looked(self, sight: _Sight, error: BaseException | None) -> None:
        self._looking = False
        if error is not None:
            self._report(error)
        elif self._stop_polling is not None:
            self.trouble = None
            self._take_in(sight)
            self.publish()
        if self._look_again:
            self._look_again = False
            self.look()

    def _take_in(self, sight: _Sight) -> None:
        engine, claims, node = self.engine, sight.claims, self._worker.id
        engine.waker.correct(sight.skew)
        engine.has_company = len(sight.nodes) > 1
        for name, attempt in list(engine.running.items()):
            if name not in claims:
                attempt.cancel(Outcome.LOST, CUT_OFF)
            elif claims[name] & CANCEL:
                attempt.cancel_on_request()
        engine.drop_held_back(lambda name: not claims.get(name, CANCEL) & CANCEL)
        engine.start_held_back()
        if strays := claims.keys() - engine.known_claims():
            engine.strays |= strays
            engine.wake()
        engine.aim(sight.heads)
        if self._mending or not engine.claiming:
            return
        if not any(each.id == node and each.alive for each in sight.nodes):
            log.warning("this process was taken for dead; joining the store again")
            self._mending = True
            self._join_with(dict(self._worker.registry.declared), starting=False)
        elif not all(each.alive for each in sight.nodes):
            self._mending = True
            self._gateway.submit(membership.reap, True, self._reaped)

    def _reaped(self, ledger: Ledger, error: BaseException | None) -> None:
        self._mending = False
        if error is not None:
            self._report(error)
        else:
            self._note(ledger)
            self.engine.wake()

    def _note(self, ledger: Ledger) -> None:
        for run in map(record_of, ledger.entries):
            extra = {"job": run.name, "key": run.key, "attempt": run.attempt}
            log.warning("job %r on %s: %s", run.name, run.node, run.error, extra=extra)
        self._committed(ledger)

    def _report(self, error: BaseException) -> None:
        if self.trouble is None and self.engine.trouble is None:
            report_trouble(error)
        self.trouble = error
