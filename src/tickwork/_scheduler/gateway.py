"""The way from an event loop to a store. Calls are made, and answered, in the order given."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from tickwork._errors import JobError
from tickwork._stores.protocol import Store, T, Transaction
from tickwork._time.clock import Clock, Release, context_clock

#: Gets the result and None, or None and the error, on the loop.
Done = Callable[[Any, BaseException | None], None]


class Gateway:
    """A shared store gets a thread, so that it never blocks the loop. Memory is called in place."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self.store = store
        self.clock = clock
        self.loop = asyncio.get_running_loop()
        #: If set, `close` leaves the store open for as long as this says so.
        self.linger: Callable[[], bool] | None = None
        self._calls: SimpleQueue[tuple[Callable[[], object], Done, Release] | None] = SimpleQueue()
        #: Held for each call, and until its answer is on its way, so that answers keep order.
        self._turn = threading.RLock()
        self._in_a_call = False
        self._thread = None
        if store.shared:
            self._thread = threading.Thread(target=self._serve, name="tickwork-store", daemon=True)
            self._thread.start()

    def submit(self, work: Callable[[Transaction], object], write: bool, done: Done) -> None:
        if self._thread is not None:
            call = partial(self.store.transact, work, write=write)
            self._calls.put((call, done, self.clock.hold()))
            return
        try:
            with self._turn:
                result = self.store.transact(work, write=write)
        except Exception as error:
            done(None, error)
        else:
            done(result, None)

    async def transact(
        self, work: Callable[[Transaction], T], write: bool, then: Callable[[T], None] | None = None
    ) -> T:
        """`then` follows a commit even if the caller has been cancelled meanwhile."""
        if self._thread is not None:
            return await self.call(partial(self.store.transact, work, write=write), then)
        with self._turn:
            result = self.store.transact(work, write=write)
        if then is not None:
            then(result)
        return result

    async def transact_here(
        self, work: Callable[[Transaction], T], write: bool, then: Callable[[T], None] | None
    ) -> T:
        """On the caller's own thread, which has no loop. It blocks, and never suspends.

        `then` is called on that thread too.
        """
        with self._turn:
            if self._in_a_call:
                raise JobError(
                    "a blocking call was made in the middle of another on the same thread, as "
                    "from a signal handler; make it from another thread"
                )
            try:
                self._in_a_call = True
                result = self.store.transact(work, write=write)
            finally:
                self._in_a_call = False
            if then is not None:
                then(result)
        return result

    def call(
        self, function: Callable[[], T], then: Callable[[T], None] | None = None
    ) -> asyncio.Future[T]:
        answer: asyncio.Future[T] = self.loop.create_future()

        def done(result: T, error: BaseException | None) -> None:
            if not answer.done():
                answer.set_result(result) if error is None else answer.set_exception(error)
            if error is None and then is not None:
                then(result)

        if self._thread is None:
            done(function(), None)
        else:
            self._calls.put((function, done, self.clock.hold()))
        return answer

    async def close(self) -> None:
        lingers = self.linger is not None and self._thread is not None
        closed = self.call(_nothing if lingers else self.store.close)
        self._calls.put(None)
        await closed
        if self._thread is not None and not lingers:
            self._thread.join()  # it has nothing left to do but return

    def from_any_thread(self, callback: Callable[..., None], *args: object) -> None:
        with suppress(RuntimeError):  # the loop has closed, and nobody is left to tell
            self.loop.call_soon_threadsafe(callback, *args)

    def _serve(self) -> None:
        context_clock.set(self.clock)
        while self._serve_one():
            pass
        if self.linger is not None:
            while self.linger():
                threading.Event().wait(0.05)
            self.store.close()

    def _serve_one(self) -> bool:
        if (item := self._calls.get()) is None:
            return False
        function, done, release = item
        with self._turn:
            try:
                self.from_any_thread(_deliver, done, release, function(), None)
            except BaseException as error:
                self.from_any_thread(_deliver, done, release, None, error)
        return True


def _deliver(done: Done, release: Release, result: object, error: BaseException | None) -> None:
    try:
        done(result, error)
    finally:
        release()


def _nothing() -> None:
    pass
