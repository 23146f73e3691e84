"""`Runtime`: what the attempts of one started scheduler share."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import copy_context
from typing import Any

from tickwork._errors import JobError
from tickwork._jobs.claim import Claim
from tickwork._jobs.options import Handler
from tickwork._running.handlers import Handlers
from tickwork._running.providers import Providers
from tickwork._running.shared import Shared
from tickwork._running.threads import Threads
from tickwork._running.watchdog import Watchdog
from tickwork._running.work import Work
from tickwork._time.clock import Clock, context_clock
from tickwork._time.wheel import TimerWheel

log = logging.getLogger("tickwork")

Observer = Callable[[Claim], AbstractContextManager[object]]


class Runtime:
    #: Set while an application is imported only for its definitions: why no scheduler may start.
    refusal: str | None = None

    def __init__(self, providers: Providers, wheel: TimerWheel, clock: Clock) -> None:
        if Runtime.refusal is not None:
            raise JobError(f'{Runtime.refusal}; start it under `if __name__ == "__main__":`')
        self.providers = providers
        self.wheel = wheel
        self.clock = clock
        self.loop = asyncio.get_running_loop()
        #: Each attempt runs in a fresh copy.
        self.context = copy_context()
        self.context.run(context_clock.set, clock)
        #: Entered around each job, in its task. The claim has its outcome when that exits.
        self.observer: Observer | None = None
        self.shared = Shared(providers, self.context)
        self.threads = Threads()
        self._handlers = Handlers(self)
        self._watchdog: Watchdog | None = None

    def check(self, work: Work) -> None:
        work.check(self.providers)

    def check_handler(self, handler: Handler) -> None:
        self._handlers.work(handler).check(self.providers)

    async def open(self) -> None:
        self._watchdog = Watchdog(self)

    async def close(self) -> None:
        """Every attempt must have ended or been abandoned, and the wheel must still be open."""
        try:
            with self.clock.waiting("handlers and dependencies, at shutdown"):
                await self._handlers.close()
                await self.shared.close()
            await asyncio.sleep(0)  # what has just been abandoned lets go of its thread
        finally:
            if self._watchdog is not None:
                self._watchdog.stop()
            self.threads.close()

    def emit(self, handler: Handler, event: Any) -> None:
        """Queue `handler(event)` behind the other events of the job `event.name`."""
        try:
            self._handlers.emit(handler, event)
        except Exception:
            log.exception("handler %r could not be called", handler)
