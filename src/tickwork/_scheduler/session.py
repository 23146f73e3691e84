"""One start of a scheduler, through to the end of its shutdown."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress

from tickwork._errors import StoreError
from tickwork._jobs.records import Outcome
from tickwork._running.attempt import Attempt
from tickwork._running.runtime import Runtime
from tickwork._running.work import Work
from tickwork._scheduler import membership
from tickwork._scheduler.desk import Desk
from tickwork._scheduler.engine import CUT_SHORT, Engine
from tickwork._scheduler.gateway import Gateway
from tickwork._scheduler.lookout import Lookout
from tickwork._scheduler.settings import Settings
from tickwork._scheduler.worker import Slots, Worker
from tickwork._time.clock import current_clock
from tickwork._time.durations import SECOND
from tickwork._time.wheel import TimerWheel

log = logging.getLogger("tickwork")

#: How long shutdown tries to record ended runs in a store that fails.
_LAST_TRIES = 10 * SECOND


class Session:
    def __init__(self, desks: tuple[Desk, ...], settings: Settings) -> None:
        self.pid = os.getpid()
        self.loop = asyncio.get_running_loop()
        self.clock = current_clock()
        # Its ticks are as fine as the times that jobs have, so rounding makes nothing late.
        self.wheel = TimerWheel(resolution="1us")
        self.runtime = Runtime(desks[0].registry.providers, self.wheel, self.clock)
        self._desks = desks
        self._settings = settings
        self._slots = Slots(settings.max_running)
        self._lookouts: dict[Desk, Lookout] = {}
        self._exits = AsyncExitStack()
        self._progress = asyncio.Event()
        self._hurry = 0
        self._host = asyncio.current_task()
        self._host_cancellations = self._host.cancelling() if self._host else 0

    def check(self, work: Work) -> None:
        self.runtime.check(work)
        for handler in (work.options.on_error, work.options.on_state):
            if handler is not None:
                self.runtime.check_handler(handler)

    async def start(self, attachments: Iterable["Attachment"]) -> None:
        """If it raises, no job has run and nothing is left open."""
        try:
            await self._start()
            for attachment in attachments:
                await self._exits.enter_async_context(attachment(self))
        except BaseException:
            await self.stop()
            raise
        for lookout in self._lookouts.values():
            lookout.start()

    async def _start(self) -> None:
        self._exits.callback(self.wheel.close)
        for desk in self._desks:
            registry = desk.registry
            for work, _ in (*registry.declared.values(), *registry.tasks.values()):
                self.check(work)
            for handler in filter(None, (registry.on_error, registry.on_state)):
                self.runtime.check_handler(handler)
        gateways = [await self._exits.enter_async_context(each.opened()) for each in self._desks]
        self._exits.callback(self._part)
        self._exits.push_async_callback(self.runtime.close)
        await self.runtime.open()
        self._exits.push_async_callback(self._wind_down)
        for desk, gateway in zip(self._desks, gateways, strict=True):
            await self._join(desk, gateway)
        main, local = (lookout.engine for lookout in self._lookouts.values())
        main.sibling, local.sibling = local, main

    async def _join(self, desk: Desk, gateway: Gateway) -> None:
        worker = Worker(desk.registry, self._settings, self._slots)
        engine = Engine(
            worker, gateway, self.runtime, self.wheel, desk.exchanged, self._host_is_cancelled
        )
        desk.abandoned = {name: run for name, run in desk.abandoned.items() if run.alive()}
        engine.abandoned = desk.abandoned
        desk.lookout = self._lookouts[desk] = lookout = Lookout(engine, desk.committed)
        await lookout.join()
        desk.unstored = {}

    def _host_is_cancelled(self) -> bool:
        """The host is the task that entered the scheduler."""
        return self._host is not None and self._host.cancelling() > self._host_cancellations

    def _part(self) -> None:
        for desk, lookout in self._lookouts.items():
            desk.lookout = None
            desk.unstored = lookout.untold()

    def hurry(self) -> None:
        """Give up the wait that shutdown is in: first the grace, then the clean-up."""
        self._hurry += 1
        self._progress.set()

    async def stop(self) -> None:
        """Cancelling it only hurries it, for a shutdown that stopped halfway would leak."""
        for lookout in self._lookouts.values():
            lookout.engine.claiming = False
        closing, cancelled = asyncio.ensure_future(self._exits.aclose()), None
        while not closing.done():
            try:
                await asyncio.wait([closing])
            except asyncio.CancelledError as error:
                cancelled = error
                self._hurry = max(self._hurry, 1)
                self._progress.set()
        closing.result()
        if cancelled is not None:
            raise cancelled

    async def _wind_down(self) -> None:
        engines = [lookout.engine for lookout in self._lookouts.values()]

        def attempts() -> list[Attempt]:
            return [attempt for engine in engines for attempt in engine.running.values()]

        def all_over() -> bool:
            return all(run.unresponsive for engine in engines for run in engine.running.values())

        for engine in engines:
            engine.on_progress = self._progress.set
        for attempt in attempts():
            if attempt.claim.schedule.rest == 0:
                _cut_short(attempt)
        grace = self._settings.shutdown_grace
        await self._until(lambda: self._hurry > 0 or all_over(), grace, "runs to end, at shutdown")
        for attempt in attempts():
            _cut_short(attempt)
        await self._until(lambda: self._hurry > 1 or all_over(), None, "cancelled runs to end")
        for desk, lookout in self._lookouts.items():
            await self._leave(desk, lookout)

    async def _leave(self, desk: Desk, lookout: Lookout) -> None:
        engine = lookout.engine
        await self._until(lambda: engine.settled or self._hurry > 2, _LAST_TRIES, "the store")
        lookout.stop()
        abandoned, unrecorded = engine.halt()
        for attempt in abandoned.values():
            attempt.report(logging.ERROR, "ignores cancellation, and is abandoned")
            attempt.abandon()
        if abandoned:
            desk.abandoned |= abandoned
            engine.gateway.linger = lambda: any(each.alive() for each in abandoned.values())
        try:
            ledger = await engine.gateway.transact(
                lambda each: membership.leave(each, engine.worker, abandoned, unrecorded), True
            )
        except StoreError as error:
            log.error("%s; this scheduler's last runs will be recorded as lost", error)
        else:
            desk.committed(ledger)

    async def _until(self, done: Callable[[], bool], limit: int | None, what: str) -> None:
        with self.clock.waiting(what), suppress(TimeoutError):
            async with self.wheel.timeout(None if limit is None else limit / SECOND):
                while not done():
                    self._progress.clear()
                    await self._progress.wait()


#: Something that lasts from just before the first run until shutdown begins, such as telemetry.
Attachment = Callable[[Session], AbstractAsyncContextManager[object]]


def _cut_short(attempt: Attempt) -> None:
    attempt.claim.cut_short = True
    attempt.cancel(Outcome.CANCELLED, CUT_SHORT)
