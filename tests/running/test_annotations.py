"""Annotations that are text, and names that exist only for type checkers."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal as Amount
from typing import TYPE_CHECKING, Annotated

import pytest

from tests.running.helpers import run_once
from tickwork import DependencyError, Run, Scheduler, after

if TYPE_CHECKING:
    from decimal import Decimal


def database() -> Iterator[Annotated[Database, "main"]]:
    yield Database()


class Database:
    pass


@dataclass
class Service:
    database: Annotated[Database, "main"]


def logged(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return await function(*args, **kwargs)

    return wrapper


async def test_text_annotations_are_read_through_wrappers_and_classes():
    scheduler, seen = Scheduler(), []
    scheduler.provide(database)
    scheduler.provide(Service)

    @logged
    async def job(run: Run, service: Service, unused: Decimal | None = None) -> Decimal:
        seen.extend([run.name, type(service.database), unused])

    await run_once(job, scheduler)
    assert seen == ["job", Database, None]


async def required(amount: Decimal):
    pass


async def optional(amount: Decimal | None = None):
    pass


@pytest.mark.parametrize("function", [required, optional])
async def test_a_name_imported_for_type_checkers_only_gets_a_clear_error(function):
    scheduler = Scheduler()
    scheduler.provide(Amount, lambda: Amount(1))
    with pytest.raises(DependencyError, match=r"'amount'.*Decimal must be.*TYPE_CHECKING"):
        await run_once(function, scheduler)


def test_so_does_a_factorys_return_annotation():
    def factory() -> Iterator[Decimal]:
        yield Amount(1)

    with pytest.raises(DependencyError, match=r"factory factory.*TYPE_CHECKING"):
        Scheduler().provide(factory)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from 3.14")
async def test_lazy_annotations_get_the_same_error():
    namespace = {"Run": Run}
    source = "async def job(run: Run, amount: Decimal | None) -> Missing: ..."
    exec(compile(source, "lazy.py", "exec", dont_inherit=True), namespace)
    scheduler = Scheduler()
    scheduler.declare(namespace["job"], after(0))
    with pytest.raises(DependencyError, match=r"'amount'.*Decimal must be.*TYPE_CHECKING"):
        async with scheduler:
            pass
