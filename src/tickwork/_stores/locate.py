"""From what a user gives as `store` to the store, importing only the driver that it needs."""

import os
import re
from collections.abc import Callable
from functools import partial

from tickwork._stores.memory import MemoryStore
from tickwork._stores.protocol import Store

StoreLocation = str | os.PathLike[str] | None

_KINDS = "give a SQLite path, a sqlite:/// or postgresql:// URL, or None for memory"


def locate(location: StoreLocation) -> Store:
    return store_maker(location)()


def store_maker(location: StoreLocation) -> Callable[[], Store]:
    """It does no I/O. A relative path is fixed here, so that `os.chdir` cannot move the store."""
    if location is None:
        return MemoryStore
    if not isinstance(location, str | os.PathLike):
        raise TypeError(f"a store cannot be of type {type(location).__name__}; {_KINDS}")
    path = os.fspath(location).strip()
    if url := re.match(r"(\w+)(?:\+\w+)?:(?=//)(.*)", path, re.DOTALL):
        scheme, rest = url[1].lower(), url[2]
        if scheme in ("postgres", "postgresql"):
            from tickwork._stores.postgres import postgres_store

            return partial(postgres_store, f"postgresql:{rest}")
        if scheme != "sqlite":
            raise ValueError(f"there is no store for {scheme}:// URLs; {_KINDS}")
        if rest != "//" and not rest.startswith("///"):
            raise ValueError("a SQLite URL is sqlite:///relative.db or sqlite:////absolute.db")
        path, _, query = rest[3:].partition("?")
        if query:
            raise ValueError(f"a SQLite store takes no URL options, but got {query!r}")
        path = path or ":memory:"
    elif re.search(r"://|^postgres(ql)?:|\b(host|dbname|password|pwd)=", path, re.IGNORECASE):
        raise ValueError(f"the store looks like a connection string, but not a valid one; {_KINDS}")
    if path == ":memory:":
        return MemoryStore
    if not path or "\x00" in path:
        raise ValueError(f"store {path!r} is not a path; {_KINDS}")

    from tickwork._stores.sqlite import SqliteStore

    return partial(SqliteStore, os.path.abspath(os.path.expanduser(path)))
