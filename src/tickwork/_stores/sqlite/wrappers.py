"""Finds the driver's connection inside what an application holds."""

import sys
from typing import Any


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` that imports nothing: whoever has such a value has imported its module."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def driver_connection(connection: Any) -> Any:
    """The driver's connection under a SQLAlchemy session or connection; anything else as it is."""
    if is_a(connection, "sqlalchemy.orm", "Session", "scoped_session"):
        connection = connection.connection()
    if is_a(connection, "sqlalchemy.engine", "Connection"):
        if not connection.in_transaction():
            connection.begin()  # or its commit() would not reach the driver
        return connection.connection.driver_connection
    return connection


async def driver_connection_async(connection: Any) -> Any:
    """As `driver_connection`, for SQLAlchemy's asynchronous sessions and connections too."""
    if is_a(connection, "sqlalchemy.ext.asyncio", "AsyncSession", "async_scoped_session"):
        connection = await connection.connection()
    if is_a(connection, "sqlalchemy.ext.asyncio", "AsyncConnection"):
        return await connection.run_sync(driver_connection)
    return driver_connection(connection)
