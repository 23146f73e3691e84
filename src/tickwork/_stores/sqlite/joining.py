"""`add(connection=)`: our writes as a part of the application's own transaction."""

import os
import sqlite3
from collections.abc import Callable

from tickwork._stores.protocol import T, Transaction
from tickwork._stores.sqlite import schema
from tickwork._stores.sqlite.failures import explain
from tickwork._stores.sqlite.presence import Presence
from tickwork._stores.sqlite.statements import Statements
from tickwork._stores.sqlite.transaction import SqliteTransaction
from tickwork._time.clock import Clock


def join(connection: object, path: str, work: Callable[[Transaction], T], clock: Clock) -> T:
    if not isinstance(connection, sqlite3.Connection):
        kind = f"{type(connection).__module__}.{type(connection).__qualname__}"
        raise TypeError(
            f"connection= must be a sqlite3 or aiosqlite connection to {path}, or a SQLAlchemy "
            f"session or connection over one, not a {kind}"
        )
    try:
        sql = Statements(connection)
        _check_file(connection, sql, path)
        if connection.in_transaction:
            begin, end = "SAVEPOINT tickwork", ["RELEASE tickwork"]
            undo = ["ROLLBACK TO tickwork", *end]
        else:
            # As for the application's own INSERT: sqlite3 opens a transaction and leaves it open,
            # unless the connection is set to commit each statement.
            begin, undo = "BEGIN IMMEDIATE", ["ROLLBACK"]
            autocommit = getattr(connection, "autocommit", None)
            end = ["COMMIT"] if connection.isolation_level is None or autocommit is True else []
        sql.run(begin)
        try:
            _prepare(sql, path)
            result = work(SqliteTransaction(sql, Presence(os.path.realpath(path)), clock.wall()))
            for statement in end:
                sql.run(statement)
        except BaseException:
            if connection.in_transaction:  # a full disk may have ended it
                for statement in undo:
                    sql.run(statement)
            raise
    except sqlite3.ProgrammingError as error:  # it is closed, or belongs to another thread
        raise ValueError(f"connection= cannot be used: {error}") from None
    except sqlite3.Error as error:
        raise explain(error, path) from error
    return result


def _check_file(connection: sqlite3.Connection, sql: Statements, path: str) -> None:
    # The pragma's table form would start a read: see `_prepare`.
    theirs, connection.text_factory = connection.text_factory, os.fsdecode
    try:
        file = sql.run("PRAGMA database_list").fetchall()[0][2]
    finally:
        connection.text_factory = theirs
    if not (os.path.exists(file) and os.path.exists(path) and os.path.samefile(file, path)):
        raise ValueError(
            f"connection= is to {file or 'a database in memory'}, but the store is {path}; "
            "a transaction can hold a job only if both are in one file"
        )


def _prepare(sql: Statements, path: str) -> None:
    """Write before reading: SQLite waits for the lock only in a transaction that has not read."""
    try:
        sql.run("UPDATE tickwork_format SET version = version WHERE false")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:  # anything but a missing table
            raise
    else:
        if schema.read_version(sql, path) == len(schema.MIGRATIONS):
            return
    schema.migrate(sql, path)
