"""Where management calls reach a store, whether or not a scheduler is running on it."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, NamedTuple

from tickwork._errors import JobError
from tickwork._jobs.ledger import Ledger
from tickwork._jobs.row import DELETED, Row
from tickwork._running.attempt import Attempt
from tickwork._running.runtime import Runtime
from tickwork._running.work import Work
from tickwork._scheduler import membership
from tickwork._scheduler.exchange import Exchange
from tickwork._scheduler.gateway import Gateway
from tickwork._scheduler.lookout import Lookout
from tickwork._scheduler.registry import Declaration, Registry
from tickwork._schedules.base import BaseSchedule
from tickwork._stores.protocol import Store, T, Transaction
from tickwork._time.clock import current_clock
from tickwork._time.durations import SECOND
from tickwork._time.wheel import TimerWheel

_WAITER_POLL_SECONDS = 0.05


class Edit(NamedTuple):
    """What an editing transaction did."""

    ledger: Ledger
    rows: list[Row]
    #: For the caller.
    result: Any = None


class _Opening:
    def __init__(self, gateway: Gateway, create: bool) -> None:
        self.gateway = gateway
        self.users = 0
        self.done = gateway.call(lambda: gateway.store.open(gateway.clock, create=create))


class Desk:
    """The store is open on a loop for as long as anything there is using it."""

    def __init__(
        self, make_store: Callable[[], Store], registry: Registry, *, create: bool = True
    ) -> None:
        #: If it is shared, each loop opens one of its own instead, which also makes forking safe.
        self.store = make_store()
        self._make_store = make_store
        self.registry = registry
        #: Declarations that no running scheduler has stored.
        self.unstored: dict[str, Declaration] = {}
        self.abandoned: dict[str, Attempt] = {}
        #: Hears of lost runs and skipped occurrences: the task or declared job, outcome and count.
        self.on_unfinished: Callable[[str, str, int], None] | None = None
        #: Within `background()`, the gateway that threads without a loop use.
        self.for_threads: Gateway | None = None
        #: How many jobs and tasks it has been given.
        self.given = 0
        self.copies_running = 0
        self._create = create
        self._lookout: Lookout | None = None
        self._pid = 0
        self._openings: dict[asyncio.AbstractEventLoop, _Opening] = {}
        self._waiters: dict[str, set[asyncio.Event]] = {}

    @property
    def lookout(self) -> Lookout | None:
        """Set while a scheduler runs on it, in this process and not its parent."""
        return self._lookout if self._lookout is not None and self._pid == os.getpid() else None

    @lookout.setter
    def lookout(self, lookout: Lookout | None) -> None:
        self._lookout, self._pid = lookout, os.getpid()
        self._wake_waiters(self._waiters)

    def _lookout_here(self) -> Lookout | None:
        """Set if a scheduler runs on it on the caller's loop."""
        lookout = self._lookout
        return lookout if lookout and lookout.loop is asyncio._get_running_loop() else None

    def declare(self, name: str, work: Work, schedule: BaseSchedule) -> None:
        declaration = self.registry.declare(name, work, schedule)
        if not self._tell({name: declaration}):
            self.unstored[name] = declaration

    def add_task(self, name: str, work: Work, max_running: int) -> None:
        self.registry.add_task(name, work, max_running)
        self._tell({})

    def _tell(self, declared: dict[str, Declaration]) -> bool:
        self.given += 1
        if (lookout := self._lookout_here()) is not None:
            lookout.tell(declared)
        elif (lookout := self.lookout) is not None:
            lookout.loop.call_soon_threadsafe(lookout.tell, declared)
        return lookout is not None

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Gateway]:
        loop = asyncio.get_running_loop()
        opening = self._openings.get(loop)
        if opening is None:
            store = self._make_store() if self.store.shared else self.store
            gateway = Gateway(store, current_clock())
            opening = self._openings[loop] = _Opening(gateway, self._create)
        opening.users += 1
        try:
            await asyncio.shield(opening.done)
            yield opening.gateway
        finally:
            opening.users -= 1
            if not opening.users:
                del self._openings[loop]
                await opening.gateway.close()

    def at_home(self, call: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """A call from another loop is made on the running scheduler's."""
        lookout = self.lookout
        if lookout is None or lookout.loop is asyncio.get_running_loop():
            return call
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, lookout.loop))

    def read(self, work: Callable[[Transaction], T]) -> Awaitable[T]:
        return self._transact(work, False, None)

    def edit(self, work: Callable[[Transaction], Edit]) -> Awaitable[Edit]:
        return self._transact(work, True, self._edited)

    def _transact(
        self, work: Callable[[Transaction], T], write: bool, then: Callable[[T], None] | None
    ) -> Awaitable[T]:
        if (lookout := self._lookout_here()) is not None:
            lookout.publish()  # so that this call finds what was declared before it
            return lookout.engine.gateway.transact(work, write, then)
        if self.for_threads is not None and asyncio._get_running_loop() is None:
            return self.for_threads.transact_here(work, write, then and self._edited_elsewhere)
        return self.at_home(self._transact_from_outside(work, write, then))

    async def _transact_from_outside(
        self, work: Callable[[Transaction], T], write: bool, then: Callable[[T], None] | None
    ) -> T:
        if self._lookout_here() is not None:
            return await self._transact(work, write, then)
        if write and self.store.shared and self.copies_running:
            raise JobError(
                f"a copy of this scheduler is running in memory, but this call would change "
                f"{self.store.label}; call the copy, or test with scheduler.use_store(None)"
            )
        if write and not self.store.shared and self._lookout is not None and self.lookout is None:
            raise JobError(
                "this process was forked from a running scheduler, and nothing runs its copy of "
                "the memory store; start the scheduler after the fork, or use a SQLite store"
            )
        async with self.opened() as gateway:
            if declared := dict(self.unstored):
                await gateway.transact(lambda each: membership.introduce(each, declared), True)
                for name in declared:
                    self.unstored.pop(name, None)
            result = await gateway.transact(work, write, then)
        if isinstance(result, Edit) and result.ledger.events and not self._lookout_here():
            await self._emit_unstarted(result.ledger)
        return result

    def _edited(self, edit: Edit) -> None:
        self.committed(edit.ledger)
        if (lookout := self._lookout_here()) is not None:
            for row in edit.rows:
                if row.owner is None:
                    lookout.engine.expect(row.lane, row.due_at)
                else:
                    lookout.look()
        if self._waiters:
            self._wake_waiters(row.name for row in edit.rows)
        for row in edit.rows:
            if row.flags & DELETED:
                self.registry.declared.pop(row.name, None)

    def _edited_elsewhere(self, edit: Any) -> None:
        """The loop is woken only for what its next look at the store would find too late."""
        if self._lookout is None or self.for_threads is None:
            return
        soon = edit.ledger.now + 3 * self.store.poll_interval * SECOND
        if any(row.owner or (row.due_at is not None and row.due_at < soon) for row in edit.rows):
            self.for_threads.from_any_thread(self._edited, edit)

    def exchanged(self, exchange: Exchange) -> None:
        ledger = exchange.ledger
        if ledger.events or ledger.unfinished:
            self.committed(ledger)
        elif self.store.shared and self._lookout and (exchange.ended or exchange.changed_others):
            current_clock().nudge(self._lookout.look)
        if self._waiters:
            ended = (claim.name for claim, _ in exchange.ended)
            self._wake_waiters(self._waiters if exchange.changed_others else ended)

    def committed(self, ledger: Ledger) -> None:
        lookout = self._lookout
        if self.store.shared:
            current_clock().nudge(lookout.look if lookout else None)
        if self.on_unfinished is not None:
            for each in ledger.unfinished:
                self.on_unfinished(*each)
        if ledger.events and (lookout := self._lookout_here()) is not None:
            self._emit(lookout.engine.runtime, ledger)

    def _emit(self, runtime: Runtime, ledger: Ledger) -> None:
        for task, event in ledger.events:
            for handler in self.registry.handlers(task, event):
                runtime.emit(handler, event)

    async def _emit_unstarted(self, ledger: Ledger) -> None:
        if any(self.registry.handlers(task, event) for task, event in ledger.events):
            with TimerWheel() as wheel:
                runtime = Runtime(self.registry.providers, wheel, current_clock())
                self._emit(runtime, ledger)
                await runtime.close()

    async def wait(self, name: str, what: str, check: Callable[[], Awaitable[T | None]]) -> T:
        """Check, whenever the job may have changed, until there is an answer."""
        clock = current_clock()
        async with self.opened():
            with self._watching(name) as changed, clock.waiting(what):
                while True:
                    changed.clear()
                    if (answer := await check()) is not None:
                        return answer
                    await changed.wait()

    @contextmanager
    def _watching(self, name: str) -> Iterator[asyncio.Event]:
        changed = asyncio.Event()
        self._waiters.setdefault(name, set()).add(changed)
        stop_polling = current_clock().poll(_WAITER_POLL_SECONDS, changed.set)
        try:
            yield changed
        finally:
            stop_polling()
            self._waiters[name].discard(changed)
            if not self._waiters[name]:
                del self._waiters[name]

    def _wake_waiters(self, names: Iterable[str]) -> None:
        for name in names:
            for changed in self._waiters.get(name, ()):
                changed.set()
