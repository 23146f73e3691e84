"""The management calls that a scheduler and a client have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

from tickwork._errors import DuplicateJob, StoreError, StoreUnavailable
from tickwork._jobs.ledger import Ledger
from tickwork._jobs.limits import LONGEST_TAG, check_count, check_name
from tickwork._jobs.options import check_flag
from tickwork._jobs.records import JobStatus, RunRecord, State
from tickwork._jobs.status import record_of, status_of
from tickwork._scheduler.adding import Draft, JobSpec, draft, store_drafts
from tickwork._scheduler.desk import Desk, Edit
from tickwork._scheduler.health import Health, examine, judge
from tickwork._scheduler.job import Job
from tickwork._scheduler.lookup import find, outlook_of
from tickwork._scheduler.registry import Function
from tickwork._schedules.base import Schedule
from tickwork._stores.protocol import Selection, Transaction
from tickwork._time.clock import current_clock
from tickwork._time.durations import Duration, to_micros

_HEALTH_SECONDS = 5

#: In the jobs of a scheduler's copy, the original stands for the copy, so that a job which uses
#: the module-level scheduler does not reach the real store from a test.
stand_ins: ContextVar[Mapping["Manager", "Manager"] | None] = ContextVar("stand_ins", default=None)


class Manager(ABC):
    #: The store's desk; then, for a scheduler, that of its local jobs.
    _desks: tuple[Desk, ...]
    _has_tasks = False

    def _own_desks(self) -> tuple[Desk, ...]:
        copies = stand_ins.get()
        return (self if copies is None else copies.get(self, self))._desks

    def _desk_for(self, name: str) -> Desk:
        desks = self._own_desks()
        return desks[-1] if name in desks[-1].registry.declared else desks[0]

    @property
    def store_label(self) -> str:
        """Where the jobs are kept, for people. It never holds a password."""
        return self._desks[0].store.label

    @abstractmethod
    async def __aenter__(self) -> Self: ...

    @abstractmethod
    async def __aexit__(self, *exc_info: object) -> None: ...

    def __getitem__(self, name: str) -> Job:
        """A job's handle. An unknown name raises `UnknownJob` when the handle is used."""
        return Job(self._desk_for, check_name(name), seen=False)

    # Without this, `in` and `for` would try every number as a name.
    __iter__ = None

    async def add(
        self,
        task: Function | str,
        schedule: Schedule,
        *,
        name: str | None = None,
        kwargs: Mapping[str, Any] | None = None,
        tags: Iterable[str] = (),
        replace: bool = False,
        connection: Any = None,
    ) -> Job:
        """Store a job that calls `task(**kwargs)`. It is durable when this returns.

        With `connection`, it is part of the application's own open transaction instead.
        """
        spec = JobSpec(task, schedule, name=name, kwargs=kwargs, tags=tags)
        return (await self.add_many((spec,), replace=replace, connection=connection))[0]

    async def add_many(
        self, specs: Iterable[JobSpec], *, replace: bool = False, connection: Any = None
    ) -> list[Job]:
        """As `add`, for all of the jobs or none."""
        desk, drafts = self._own_desks()[0], self._drafts(specs, replace)
        work = partial(store_drafts, drafts, replace)
        if connection is None:
            await desk.edit(work)
        else:
            await desk.store.within_async(connection, work, current_clock())
        return self._handles(drafts)

    def _drafts(self, specs: Iterable[JobSpec], replace: bool) -> list[Draft]:
        desks = self._own_desks()
        drafts: dict[str, Draft] = {}
        registry, alone = desks[0].registry, not desks[0].store.shared
        if replace is not False:
            check_flag("replace", replace)
        for spec in specs:
            if not isinstance(spec, JobSpec):
                raise TypeError(f"add_many takes JobSpec values, but got {spec!r:.100}")
            each = draft(spec, registry, has_tasks=self._has_tasks, alone=alone)
            name = each[0]
            if name in registry.declared or name in desks[-1].registry.declared:
                raise DuplicateJob(f"{name!r} is the name of a declared job; choose another name=")
            if drafts.setdefault(name, each) is not each:
                raise DuplicateJob(f"add_many was given the name {name!r} twice")
        return [*drafts.values()]

    def _handles(self, drafts: list[Draft]) -> list[Job]:
        desk_for = self._desk_for
        return [Job(desk_for, each[0], seen=True) for each in drafts]

    async def jobs(
        self,
        *,
        state: State | str | None = None,
        tag: str | None = None,
        prefix: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> list[JobStatus]:
        """A page of jobs, by name. For the next page, pass the last name as `after`."""
        wanted = None if state is None else _read_state(state)
        check_count(limit, "limit")
        selection = Selection(
            after=_fragment(after, "after"),
            prefix=_fragment(prefix, "prefix"),
            tag=None if tag is None else check_name(tag, "tag", LONGEST_TAG),
        )

        def read(desk: Desk, transaction: Transaction) -> list[JobStatus]:
            registry, started = desk.registry, desk.lookout is not None
            outlook = outlook_of(transaction, registry, started)
            has_code = not started and bool(registry.declared or registry.tasks)
            rows = find(transaction, outlook, selection, wanted, limit, has_code)
            return [status_of(row, outlook) for row in rows]

        found = [each for desk in self._in_use() for each in await desk.read(partial(read, desk))]
        return sorted(found, key=lambda status: status.name)[:limit]

    async def history(self, limit: int = 20) -> list[RunRecord]:
        """The latest attempts of all jobs, newest first."""
        check_count(limit, "limit", 0)
        entries = []
        for desk in self._in_use():
            entries += await desk.read(lambda transaction: transaction.history(None, limit))
        records = sorted(map(record_of, entries), key=lambda each: each.finished_at, reverse=True)
        return records[:limit]

    async def health(self, *, overdue_after: Duration = "60s") -> Health:
        """Whether jobs are being run. It answers within seconds, even if the store does not."""
        late = to_micros(overdue_after, "overdue_after")
        desk = self._own_desks()[0]
        lookout = desk.lookout
        not_ticking = "The scheduler is not running." if self._has_tasks and not lookout else None
        trouble = lookout and (lookout.engine.trouble or lookout.trouble)
        overdue, hung, nodes = list[str](), list[str](), list[str]()

        def read(transaction: Transaction) -> tuple[list[str], list[str], list[str]]:
            return examine(transaction, outlook_of(transaction, desk.registry, True), late)

        answering = False
        try:
            async with asyncio.timeout(_HEALTH_SECONDS):
                await desk.at_home(asyncio.sleep(0))
                answering = True
                for each in () if trouble else self._in_use():
                    found = await each.read(read)
                    overdue, hung, nodes = overdue + found[0], hung + found[1], nodes or found[2]
                if not self._has_tasks:  # a scheduler knows from its own writes
                    await _try_writing(desk)
        except StoreError as error:
            trouble = error
        except TimeoutError:
            if answering:
                trouble = StoreError(
                    f"{desk.store.label} is locked or silent for {_HEALTH_SECONDS} s"
                )
            else:
                not_ticking = f"The scheduler's loop has been blocked for {_HEALTH_SECONDS} s."
        if not (nodes or trouble or not_ticking):
            not_ticking = "No scheduler is running on the store."
        if lookout is not None:
            hung += [name for name, run in list(lookout.engine.running.items()) if run.unresponsive]
        store_trouble = f"The store cannot be used: {trouble}" if trouble else None
        return judge(not_ticking, store_trouble, overdue, hung, nodes)

    def _in_use(self) -> list[Desk]:
        main, *local = self._own_desks()
        return [main, *(desk for desk in local if desk.registry.declared)]


async def _try_writing(desk: Desk) -> None:
    """A locked store can still be read, though no job can start or end."""
    try:
        await desk.edit(lambda transaction: Edit(Ledger(transaction.now, "", 0), []))
    except StoreUnavailable:
        raise
    except StoreError:
        pass  # this user may only read


def _read_state(state: State | str) -> State:
    try:
        return State(state.strip().lower())
    except (ValueError, AttributeError):
        raise ValueError(f"state {state!r} must be one of: {', '.join(State)}") from None


def _fragment(text: str | None, what: str) -> str | None:
    """Part of a name. Unlike a whole one, it may be blank."""
    if text is None or text == "":
        return None
    return text if isinstance(text, str) and not text.strip(" ") else check_name(text, what)
