"""Values as SQL text. A batch travels as one array for each column, in one statement.

Statements carry their values, rather than parameters, so that several can share one message: the
server then never holds locks while it waits for the rest of what a frozen node meant to send.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def literal(value: str | int | None) -> str:
    if value is None:
        return "NULL"
    if not isinstance(value, str):
        return f"{value:d}"
    if "\x00" in value:
        raise ValueError(f"PostgreSQL cannot hold the character '\\x00', as in {value[:100]!r}")
    # Between dollar quotes no character is special, whatever the server's settings.
    quote, closed = "$_$", value + "$"
    while quote in closed:
        quote = f"${quote[1:-1] * 2}$"
    return "".join((quote, value, quote))


def array(values: Sequence[Any], kind: str = "text") -> str:
    # JSON is fast to make, and is array syntax too unless it has escapes other than \" and \\.
    items = _to_json(values)[1:-1]
    if "\\" in items and "\\" in items.replace("\\\\", "").replace('\\"', ""):
        items = ",".join(
            "NULL"
            if each is None
            else '"{}"'.format(each.replace("\\", "\\\\").replace('"', '\\"'))
            for each in values
        )
    return f"{literal('{' + items + '}')}::{kind}[]"


def relation(kinds: Mapping[str, str], columns: Iterable[Sequence[Any]]) -> str:
    """A SELECT that yields the rows in order. Most columns have one value, which is sent once."""
    return "SELECT " + ",".join(
        f"{literal(values[0])}::{kind} AS {name}"
        if place and values.count(values[0]) == len(values)
        else f"unnest({array(values, kind)}) AS {name}"
        for place, ((name, kind), values) in enumerate(zip(kinds.items(), columns, strict=True))
    )
