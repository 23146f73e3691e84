"""`background()`: a scheduler or client on a thread of its own, with calls that block."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AsyncExitStack
from contextvars import copy_context
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from tickwork._errors import JobError, WrongLoop
from tickwork._scheduler.adding import JobSpec, store_drafts
from tickwork._scheduler.health import Health
from tickwork._scheduler.job import Job
from tickwork._scheduler.manager import Manager
from tickwork._scheduler.registry import Function
from tickwork._schedules.base import Schedule
from tickwork._time.clock import current_clock
from tickwork._time.durations import Duration

P = ParamSpec("P")
T = TypeVar("T")


class Background:
    """Entering it raises whatever keeps the scheduler from starting; leaving it shuts down."""

    def __init__(self, manager: Manager) -> None:
        self.manager = manager
        self._loop: asyncio.AbstractEventLoop | None = None
        #: How many jobs and tasks the store is known to have heard of.
        self._stored = -1
        #: Calls under way that do not wait for a run, and so end in bounded time.
        self._calls: set[object] = set()

    def __enter__(self) -> "BlockingJobs":
        started: Future[None] = Future()
        self._stopped: Future[None] = Future()
        self._leave: Future[None] = Future()
        self._thread = threading.Thread(
            target=copy_context().run, args=(self._main, started), name="tickwork", daemon=True
        )
        self._thread.start()
        try:
            started.result()
        except BaseException:
            self._leave.set_result(None)
            self._thread.join()
            raise
        return BlockingJobs(self, self.manager)

    def __exit__(self, *exc_info: object) -> None:
        # In a forked child the thread is gone, and the parent's scheduler is not ours to stop.
        if self._thread.is_alive() and not self._leave.done():
            self._leave.set_result(None)
            self._thread.join()
            self._stopped.result()

    def _main(self, started: Future[None]) -> None:
        async def serve() -> None:
            async with AsyncExitStack() as exits:
                for desk in self.manager._desks:
                    desk.for_threads = await exits.enter_async_context(desk.opened())
                exits.push_async_callback(self._drain)
                await exits.enter_async_context(self.manager)
                self._loop = asyncio.get_running_loop()
                started.set_result(None)
                await asyncio.wrap_future(self._leave)

        try:
            asyncio.run(serve())
        except BaseException as error:
            (self._stopped if started.done() else started).set_exception(error)
        else:
            self._stopped.set_result(None)

    async def _drain(self) -> None:
        self._loop = None
        while self._calls:
            await asyncio.sleep(0.001)

    def wait_for(self, call: Callable[[], Awaitable[T]], *, waits: bool = False) -> T:
        """Unless it `waits`, it is made on this thread if it can be: two hand-overs cost more."""
        if not waits:
            self._calls.add(call)
        try:
            return self._make(call, waits)
        finally:
            self._calls.discard(call)

    def _make(self, call: Callable[[], Awaitable[T]], waits: bool) -> T:
        loop = self._loop
        if threading.current_thread() is self._thread:
            raise WrongLoop(
                "a blocking call would stop the scheduler's own loop; in an async job or "
                "handler, await the scheduler's method instead"
            )
        if loop is None or not self._thread.is_alive():
            raise JobError(
                "background() is not running in this process: its block has ended, or it was "
                "entered before a fork; enter it in each worker"
            )
        given, here = 0, not waits and asyncio._get_running_loop() is None
        for desk in self.manager._own_desks():
            given += desk.given
            # State changes must reach their handlers in order, which only the loop can see to.
            if desk.registry.watching or not desk.for_threads or desk.for_threads.loop is not loop:
                here = False
        if here and given == self._stored:
            try:
                next(call().__await__())
            except StopIteration as done:
                return cast(T, done.value)
            raise AssertionError("a call that was not to wait has waited")

        async def on_the_loop() -> T:
            for desk in self.manager._own_desks() if given != self._stored else ():
                await desk.read(lambda transaction: None)  # it comes after what was declared
            return await call()

        answer = asyncio.run_coroutine_threadsafe(on_the_loop(), loop)
        either: list[Future[Any]] = [answer, self._stopped]
        wait(either, return_when=FIRST_COMPLETED)
        if not answer.done() or answer.cancelled():
            raise JobError("background() ended while this call waited for the job's run")
        self._stored = given
        return answer.result()


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]], *, waits: bool = False
) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        background: Background = self._background
        return background.wait_for(lambda: method(self._target, *args, **kwargs), waits=waits)

    return call


class BlockingJob:
    """As `Job`, with methods that block."""

    def __init__(self, background: Background, job: Job) -> None:
        self.name = job.name
        self._background, self._target = background, job

    def __repr__(self) -> str:
        return f"<BlockingJob {self.name!r}>"

    pause = _blocking(Job.pause)
    resume = _blocking(Job.resume)
    stop = _blocking(Job.stop, waits=True)
    start = _blocking(Job.start)
    cancel = _blocking(Job.cancel, waits=True)
    delete = _blocking(Job.delete, waits=True)
    reschedule = _blocking(Job.reschedule)
    run_now = _blocking(Job.run_now, waits=True)
    run_soon = _blocking(Job.run_soon)
    status = _blocking(Job.status)
    history = _blocking(Job.history)
    upcoming = _blocking(Job.upcoming)


class BlockingJobs:
    """The management calls, for any thread but the scheduler's."""

    def __init__(self, background: Background, manager: Manager) -> None:
        self._background, self._target = background, manager

    def __getitem__(self, name: str) -> BlockingJob:
        return BlockingJob(self._background, self._target[name])

    __iter__ = None
    jobs = _blocking(Manager.jobs)
    history = _blocking(Manager.history)

    def health(self, *, overdue_after: Duration = "60s") -> Health:
        # On a loop of its own, so that it can tell when the scheduler's is blocked.
        with ThreadPoolExecutor(1) as elsewhere:
            check = self._target.health(overdue_after=overdue_after)
            return elsewhere.submit(asyncio.run, check).result()

    def add(
        self,
        task: Function | str,
        schedule: Schedule,
        *,
        name: str | None = None,
        kwargs: Mapping[str, Any] | None = None,
        tags: Iterable[str] = (),
        replace: bool = False,
        connection: Any = None,
    ) -> BlockingJob:
        spec = JobSpec(task, schedule, name=name, kwargs=kwargs, tags=tags)
        return self.add_many((spec,), replace=replace, connection=connection)[0]

    def add_many(
        self, specs: Iterable[JobSpec], *, replace: bool = False, connection: Any = None
    ) -> list[BlockingJob]:
        # The specs may come lazily from the caller's database, and its connection is bound to
        # the caller's thread: both are used here, and not on the loop.
        manager = self._target
        desk, drafts = manager._own_desks()[0], manager._drafts(specs, replace)
        work = partial(store_drafts, drafts, replace)
        if connection is None:
            self._background.wait_for(lambda: desk.edit(work))
        else:
            desk.store.within(connection, work, current_clock())
        return [BlockingJob(self._background, job) for job in manager._handles(drafts)]
