"""Work inside the application's own transaction, which is left as it was found.

A savepoint keeps our failures from aborting it, and the settings that we change are put back.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Generic

import psycopg
from psycopg.pq import PipelineStatus, TransactionStatus
from psycopg.rows import tuple_row

from tickwork._errors import StoreError, StoreUnavailable
from tickwork._stores.postgres import settings, tables
from tickwork._stores.postgres.address import Address
from tickwork._stores.postgres.failures import refusal
from tickwork._stores.postgres.literals import literal
from tickwork._stores.postgres.outbox import Outbox, Reply
from tickwork._stores.postgres.transaction import NOW, PostgresTransaction
from tickwork._stores.protocol import T, Transaction
from tickwork._time.clock import Clock

Execute = Callable[[str], list[Any]]

_ABORTED = "25P02"
_PSYCOPG = (psycopg.Connection, psycopg.AsyncConnection)


class Visit(Generic[T]):
    def __init__(
        self,
        address: Address,
        work: Callable[[Transaction], T],
        clock: Clock,
        create: Callable[[], None],
    ) -> None:
        self._address, self._work, self._clock, self._create = address, work, clock, create
        self._cancelled = False

    def make(self, connection: Any) -> T:
        if isinstance(connection, psycopg.AsyncConnection) or _has(connection, "run_sync"):
            raise TypeError("an asynchronous connection needs `await add(...)`")
        return self._bound(connection)()

    async def make_async(self, connection: Any) -> T:
        if isinstance(connection, psycopg.AsyncConnection):
            loop = asyncio.get_running_loop()

            async def execute(statement: str) -> list[Any]:
                async with psycopg.AsyncCursor(connection, row_factory=tuple_row) as cursor:
                    await cursor.execute(statement.encode(connection.info.encoding), prepare=False)
                    return await cursor.fetchall() if cursor.description is not None else []

            return await self._in_thread(
                lambda: self._do(
                    lambda text: asyncio.run_coroutine_threadsafe(execute(text), loop).result(),
                    connection,
                )
            )
        if _has(connection, "registry") and callable(connection):
            connection = connection()  # a scoped session
        if _has(connection, "run_sync"):
            result: T = await connection.run_sync(self.make)
            return result
        # Not on the loop: the lock that it waits for may be another task's.
        return await self._in_thread(self._bound(connection))

    async def _in_thread(self, call: Callable[[], T]) -> T:
        """If cancelled, it waits until the work is undone: the connection is about to be used."""
        future = asyncio.ensure_future(asyncio.to_thread(call))
        try:
            return await asyncio.shield(future)
        except asyncio.CancelledError:
            self._cancelled = True
            while not future.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([future])
            if not future.cancelled():
                future.exception()  # or asyncio would log it
            raise

    def _bound(self, connection: Any) -> Callable[[], T]:
        if isinstance(connection, psycopg.Connection):

            def execute(statement: str) -> list[Any]:
                with psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
                    cursor.execute(statement.encode(connection.info.encoding), prepare=False)
                    return cursor.fetchall() if cursor.description is not None else []

            return lambda: self._do(execute, connection)
        if _has(connection, "get_bind"):
            connection = connection.connection()
        if not _has(connection, "exec_driver_sql") or connection.dialect.name != "postgresql":
            raise TypeError(
                f"connection= got a {type(connection).__module__}.{type(connection).__name__}, but "
                f"{self._address.label} needs a psycopg 3 connection, or a SQLAlchemy session or "
                "connection on PostgreSQL"
            )

        # Through SQLAlchemy, so that it knows of the transaction, and any of its drivers will do.
        def execute_under(statement: str) -> list[Any]:
            result = connection.exec_driver_sql(statement, None, {"no_parameters": True})
            return [tuple(row) for row in result] if result.returns_rows else []

        driver = connection.connection.driver_connection
        if not isinstance(driver, _PSYCOPG):
            driver = connection.connection.dbapi_connection
        return lambda: self._do(execute_under, driver)

    def _do(self, execute: Execute, driver: Any) -> T:
        def run(statements: Sequence[str]) -> list[Any]:
            try:
                return [execute(statement) for statement in statements][-1] if statements else []
            except Exception as error:
                raise self._explained(error) from error

        def send(statements: Sequence[str]) -> Reply:
            return run(statements).copy

        undo, end = ["ROLLBACK TO tickwork", "RELEASE tickwork"], ["RELEASE tickwork"]
        if _commits_each_statement(driver):
            undo, end = ["ROLLBACK"], ["COMMIT"]
            run(["BEGIN ISOLATION LEVEL READ COMMITTED"])
        else:
            run(["SAVEPOINT tickwork"])
        try:
            ours = settings.COMMON | settings.waits(self._address.call_timeout)
            ours["client_encoding"] = "UTF8"
            asked = ",".join(f"current_setting('{name}')" for name in ours)
            [(now, database, *theirs)] = run([f"SELECT {NOW}, current_database()::text, {asked}"])
            self._check_database(database, driver)
            run([settings.set_local(ours)])
            self._check_format(run)
            now = self._clock.wall() if self._clock.virtual else now
            transaction = PostgresTransaction(Outbox(send), self._address.schema, now, write=True)
            result = self._work(transaction)
            transaction.finish(settings.set_local(dict(zip(ours, theirs, strict=True))))
            if self._cancelled:
                raise StoreError("cancelled")
        except BaseException:
            with suppress(StoreError):
                run(undo)
            raise
        run(end)
        return result

    def _check_database(self, database: str, driver: Any) -> None:
        # A pooler may know the database by another name.
        alias = getattr(getattr(driver, "info", None), "dbname", database)
        if self._address.options.get("dbname", database) not in (database, alias):
            raise ValueError(
                f"connection= is connected to the database {database!r}, "
                f"but the store is {self._address.label}"
            )

    def _check_format(self, run: Callable[[Sequence[str]], list[Any]]) -> None:
        table = f"{tables.table_prefix(self._address.schema)}format"
        [(there,)] = run([f"SELECT to_regclass({literal(table)}) IS NOT NULL"])
        found = run([f"SELECT coalesce(max(version), 0) FROM {table}"])[0][0] if there else 0
        tables.check_version(found, self._address.label)
        if found < tables.VERSION:
            self._create()

    def _explained(self, error: Exception) -> Exception:
        cause = getattr(error, "orig", None) or error  # SQLAlchemy wraps the driver's
        code = getattr(cause, "sqlstate", None) or getattr(cause, "pgcode", None)
        text = str(cause).partition("\n")[0]
        if code == _ABORTED:
            return StoreError("the transaction of connection= has failed already; roll it back")
        if code:
            return refusal(code, text, self._address.label)
        return StoreUnavailable(f"connection= cannot be used: {text}")


def _has(connection: Any, name: str) -> bool:
    return hasattr(type(connection), name) or name in getattr(connection, "__dict__", ())


def _commits_each_statement(driver: Any) -> bool:
    if isinstance(driver, _PSYCOPG):
        if driver.closed:
            raise ValueError("connection= is closed")
        if driver.pgconn.pipeline_status != PipelineStatus.OFF:
            raise ValueError("connection= cannot be used in pipeline mode")
        return driver.autocommit and driver.info.transaction_status == TransactionStatus.IDLE
    return bool(getattr(driver, "autocommit", False))
