"""Runs SQL so that a whole batch is one step, on our connection or on the application's.

sqlite3 gives up the GIL for every row, and while the event loop is busy, getting it back takes
milliseconds. So batches go in and come out as one JSON text, and SQLite works through them
while the loop runs. Results are blobs, which no `text_factory` or converter alters.
"""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
#: Characters of JSON in one statement. SQLite takes no value above 1 GB.
LARGEST_BATCH = 50_000_000


class Statements:
    def __init__(self, connection: sqlite3.Connection) -> None:
        cursor = connection.cursor()
        cursor.row_factory = None
        self.run = cursor.execute
        #: Until this is called, its last statement keeps even a closed connection's file open.
        self.close = cursor.close

    def select(self, columns: str, query: str, *values: object) -> list[Any]:
        """The `columns` of each row of `query`, in its order."""
        try:
            whole = f"CAST(json_group_array(json_array({columns})) AS BLOB) AS batch"
            return _decode(self.run(f"SELECT {whole} FROM ({query})", values).fetchone()[0])
        except sqlite3.DataError:  # too much for one value
            each = f"CAST(json_array(json_array({columns})) AS BLOB) AS batch"
            found = self.run(f"SELECT {each} FROM ({query})", values)
            return [_decode(batch)[0] for (batch,) in found]

    def write(self, statement: str, columns: Mapping[str, Sequence[object]]) -> int:
        """Run `statement` over a batch, given by column; return the number of rows changed.

        In it, `{column}` stands for that value of each row of the table `{batch}`. What is the
        same in all rows is passed only once, and in a batch of runs that is most columns.
        """
        terms: dict[str, str] = {}
        values: list[object] = []
        varying: list[Sequence[object]] = []
        for name, column in columns.items():
            if column[0] == column[-1] and column.count(column[0]) == len(column):
                values.append(column[0])
                terms[name] = f"?{len(values)}"
            else:
                terms[name] = f"json_extract(batch.value, '$[{len(varying)}]')"
                varying.append(column)
        size = len(column)
        batch = to_json(list(zip(*varying, strict=True)) or [0] * size)
        if len(batch) > LARGEST_BATCH and size > 1:
            return sum(
                self.write(statement, {name: column[half] for name, column in columns.items()})
                for half in (slice(size // 2), slice(size // 2, None))
            )
        values.append(batch)
        terms["batch"] = f"json_each(?{len(values)}) AS batch"
        return self.run(statement.format_map(terms), values).rowcount


def _decode(batch: bytes) -> list[list[Any]]:
    rows: list[list[Any]]
    try:
        rows = json.loads(batch.decode())
    except UnicodeDecodeError:
        rows = json.loads(batch.decode(errors="surrogateescape"))
        rows = [[_printable(value) for value in row] for row in rows]
    return rows


def _printable(value: object) -> object:
    """Bytes that are not UTF-8 become `\\xff`. JSON has no such escape, so no job runs on them."""
    if isinstance(value, str):
        return value.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return value
