"""What the SQL stores share."""

import sys
from typing import Any

from tickwork._stores.protocol import Selection


def name_range(selection: Selection) -> tuple[str, str | None]:
    """`after` and `prefix` as a range for an index: `low <= name`, and `name < high` if any.

    Neither LIKE nor its wildcards are involved, so a prefix is only ever text.
    """
    prefix = selection.prefix or ""
    # No name holds NUL, so this is the least name above `after`.
    low = prefix if selection.after is None else max(prefix, selection.after + "\x01")
    stem = prefix.rstrip(chr(sys.maxunicode))
    if not stem:
        return low, None
    following = ord(stem[-1]) + 1
    return low, stem[:-1] + chr(0xE000 if following == 0xD800 else following)  # past surrogates


def _is(value: object, module: str, *classes: str) -> bool:
    """`isinstance` that imports nothing: whoever has such a value has imported its module."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def driver_connection(connection: Any) -> Any:
    """The driver's connection under a SQLAlchemy session or connection; anything else as it is."""
    if _is(connection, "sqlalchemy.orm", "Session", "scoped_session"):
        connection = connection.connection()
    if _is(connection, "sqlalchemy.engine", "Connection"):
        if not connection.in_transaction():
            connection.begin()  # or its commit() would not reach the driver
        return connection.connection.driver_connection
    return connection


async def driver_connection_async(connection: Any) -> Any:
    """As `driver_connection`, for SQLAlchemy's asynchronous sessions and connections too."""
    if _is(connection, "sqlalchemy.ext.asyncio", "AsyncSession", "async_scoped_session"):
        connection = await connection.connection()
    if _is(connection, "sqlalchemy.ext.asyncio", "AsyncConnection"):
        return await connection.run_sync(driver_connection)
    return driver_connection(connection)
