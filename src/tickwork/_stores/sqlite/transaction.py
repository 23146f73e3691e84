"""The queries. A write transaction has the whole file to itself, so nothing locks rows."""

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from tickwork._jobs.row import COLUMNS, ENTRY_COLUMNS, STATE_COLUMNS, Entry, Node, Row
from tickwork._stores.protocol import Selection
from tickwork._stores.sqlite.pages import page_query
from tickwork._stores.sqlite.presence import Presence
from tickwork._stores.sqlite.statements import Statements, Values, to_json


def _insert_into(table: str, columns: Sequence[str]) -> str:
    values = ", ".join(f"{{{column}}}" for column in columns)
    return f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM {{batch}} WHERE true"


_ROW = ", ".join((*COLUMNS, "id"))
_ENTRY = ", ".join(ENTRY_COLUMNS)
_HISTORY_COLUMNS = ("job_id", *ENTRY_COLUMNS[1:])
_INSERT = _insert_into("tickwork_jobs", COLUMNS) + " ON CONFLICT (name) DO NOTHING"
_INSERT_ONE = f"""INSERT INTO tickwork_jobs ({", ".join(COLUMNS)})
    VALUES ({", ".join("?" * len(COLUMNS))}) ON CONFLICT (name) DO NOTHING"""
_RECORD = _insert_into("tickwork_history", _HISTORY_COLUMNS)
_NAMED = """SELECT job.* FROM json_each(?) AS batch
    CROSS JOIN tickwork_jobs AS job INDEXED BY tickwork_jobs_name ON job.name = batch.value"""
_NUMBERED = """SELECT job.* FROM json_each(?) AS batch
    CROSS JOIN tickwork_jobs AS job ON job.id = batch.value"""
_FRONT = """SELECT * FROM tickwork_jobs INDEXED BY tickwork_jobs_due
    WHERE lane = ? AND due_at <= ? ORDER BY due_at LIMIT ?"""
# Hops from each lane to the next in the index, where GROUP BY would read every row.
_HEADS = """WITH RECURSIVE lanes(lane) AS (
        SELECT min(lane) FROM tickwork_jobs INDEXED BY tickwork_jobs_due WHERE due_at IS NOT NULL
        UNION ALL
        SELECT (SELECT min(lane) FROM tickwork_jobs INDEXED BY tickwork_jobs_due
                WHERE due_at IS NOT NULL AND lane > lanes.lane)
        FROM lanes WHERE lane IS NOT NULL)
    SELECT lane, (SELECT min(due_at) FROM tickwork_jobs INDEXED BY tickwork_jobs_due
                  WHERE due_at IS NOT NULL AND lane = lanes.lane) AS head
    FROM lanes WHERE lane IS NOT NULL"""
_FOREVER = 2**63 - 1
_values_of = attrgetter(*COLUMNS)


class Known(NamedTuple):
    """What the file holds for the rows that a transaction has read, by name."""

    ids: dict[str, int]
    #: In the order of `COLUMNS`.
    values: dict[str, Sequence[Any]]


class SqliteTransaction:
    """`before` is what the last transaction knew, if nobody has written to the file since.

    A short run ends in the transaction after its claim, which then need not read its row again.
    """

    def __init__(
        self, sql: Statements, presence: Presence, now: int, before: Known | None = None
    ) -> None:
        self.now = now
        self._sql = sql
        self._presence = presence
        self._before = before
        self.known = self._ids, self._stored = Known({}, {})

    def _rows(self, query: str, values: Values) -> list[Row]:
        rows, stored, ids = [], self._stored, self._ids
        for found in self._sql.select(_ROW, query, values):
            ids[found[0]] = found.pop()
            stored[found[0]] = found
            rows.append(Row(*found))
        return rows

    def _ids_of(self, names: Sequence[str]) -> list[int]:
        try:
            return list(map(self._ids.__getitem__, names))
        except KeyError:  # this transaction inserted them
            self.load(set(names).difference(self._ids))
            return list(map(self._ids.__getitem__, names))

    def load(self, names: Collection[str]) -> dict[str, Row]:
        if not names:
            return {}
        before, self._before = self._before, None
        if before and not self._stored and all(map(before.ids.__contains__, names)):
            self._ids.update(zip(names, map(before.ids.__getitem__, names), strict=True))
            self._stored.update(zip(names, map(before.values.__getitem__, names), strict=True))
            return {name: Row(*values) for name, values in self._stored.items()}
        return {row.name: row for row in self._rows(_NAMED, [to_json(list(names))])}

    def try_load(self, names: Collection[str]) -> tuple[dict[str, Row], Collection[str]]:
        return self.load(names), ()

    def heads(self) -> dict[str, int]:
        return dict(self._sql.select("lane, head", _HEADS))

    def due(self, node: str, quotas: Mapping[str, int], limit: int) -> list[Row]:
        if not self._sql.run("SELECT 1 FROM tickwork_nodes WHERE id = ?", (node,)).fetchall():
            return []
        wanted = [(lane, self.now, max(0, min(quota, limit))) for lane, quota in quotas.items()]
        if len(wanted) == 1:
            return self._rows(_FRONT, wanted[0])
        fronts = [pair for each in wanted for pair in self._sql.select("due_at, id", _FRONT, each)]
        return self._rows(_NUMBERED, [to_json([pair[1] for pair in sorted(fronts)[:limit]])])

    def front(self, lane: str, limit: int) -> list[Row]:
        return self._rows(_FRONT, (lane, _FOREVER, limit))

    def page(self, selection: Selection, limit: int) -> list[Row]:
        return self._rows(*page_query(selection, limit))

    def claims(self, node: str) -> dict[str, int]:
        query = "SELECT * FROM tickwork_jobs INDEXED BY tickwork_jobs_owned WHERE owner = ?"
        return dict(self._sql.select("name, flags", query, [node]))

    def held(self) -> list[str]:
        query = "SELECT * FROM tickwork_jobs INDEXED BY tickwork_jobs_held WHERE holders NOT NULL"
        return [name for (name,) in self._sql.select("name", query)]

    def insert(self, rows: Sequence[Row]) -> Collection[str]:
        if not rows:
            return ()
        if len(rows) == 1:  # the usual `add`, for which a batch's temporary table would be dear
            return (
                () if self._sql.run(_INSERT_ONE, _values_of(rows[0])).rowcount else [rows[0].name]
            )
        columns = dict(zip(COLUMNS, zip(*map(_values_of, rows), strict=True), strict=True))
        added = self._sql.write(_INSERT, columns)
        if added == len(rows):
            return ()
        query = "SELECT name FROM tickwork_jobs ORDER BY id DESC LIMIT ?"
        return set(columns["name"]).difference(*self._sql.select("name", query, [added]))

    def save(self, rows: Sequence[Row]) -> None:
        self._update(rows, COLUMNS.index(STATE_COLUMNS[0]))

    def rewrite(self, rows: Sequence[Row]) -> None:
        self._update(rows, 1)

    def _update(self, rows: Sequence[Row], first: int) -> None:
        """Set only the columns that changed: SQLite redoes the indexes of all that are named."""
        if not rows:
            return
        values = list(map(_values_of, rows))
        new = list(zip(*values, strict=True))
        names = new[0]
        ids = self._ids_of(names)
        old = list(zip(*map(self._stored.__getitem__, names), strict=True))
        changed = {COLUMNS[i]: new[i] for i in range(first, len(COLUMNS)) if new[i] != old[i]}
        if changed:
            settings = ", ".join(f"{column} = {{{column}}}" for column in changed)
            self._sql.write(
                f"UPDATE tickwork_jobs AS job SET {settings} FROM {{batch}} WHERE job.id = {{id}}",
                {"id": ids, **changed},
            )
            if new[:first] != old[:first]:  # they differ in what was not to be written
                values = list(zip(*old[:first], *new[first:], strict=True))
            self._stored.update(zip(names, values, strict=True))

    def delete(self, names: Collection[str]) -> None:
        if names:
            self._sql.run(
                "DELETE FROM tickwork_jobs WHERE id IN (SELECT value FROM json_each(?))",
                (to_json(self._ids_of(list(names))),),
            )
            for name in names:
                self._ids.pop(name, None)

    def record(self, entries: Sequence[Entry]) -> None:
        if entries:
            names, *others = zip(*entries, strict=True)
            columns = zip(_HISTORY_COLUMNS, (self._ids_of(names), *others), strict=True)
            self._sql.write(_RECORD, dict(columns))

    def trim(self, cuts: Sequence[tuple[str, int]]) -> None:
        if cuts:
            names, numbers = zip(*cuts, strict=True)
            self._sql.write(
                """DELETE FROM tickwork_history WHERE id IN (SELECT entry.id FROM {batch}
                CROSS JOIN tickwork_history AS entry INDEXED BY tickwork_history_job
                ON job_id = {job_id} AND number <= {number})""",
                {"job_id": self._ids_of(names), "number": numbers},
            )

    def trim_total(self, keep: int, most: int) -> None:
        (count,) = self._sql.run("SELECT count(*) FROM tickwork_history").fetchone()
        if count > keep:
            self._sql.run(
                """DELETE FROM tickwork_history
                WHERE id IN (SELECT id FROM tickwork_history ORDER BY id LIMIT ?)""",
                (min(count - keep, most),),
            )

    def history(self, name: str | None, limit: int) -> list[Entry]:
        if name is None:
            query = """SELECT name AS job, entry.* FROM tickwork_history AS entry
                CROSS JOIN tickwork_jobs ON tickwork_jobs.id = job_id
                ORDER BY entry.id DESC LIMIT :limit"""
        else:
            query = """SELECT :name AS job, * FROM tickwork_history INDEXED BY tickwork_history_job
                WHERE job_id = (SELECT id FROM tickwork_jobs WHERE name = :name)
                ORDER BY number DESC, id DESC LIMIT :limit"""
        return list(map(tuple, self._sql.select(_ENTRY, query, {"name": name, "limit": limit})))

    def nodes(self) -> list[Node]:
        found = self._sql.select("id, label, tasks", "SELECT * FROM tickwork_nodes")
        return [Node(id, label, tasks, self._presence.is_alive(id)) for id, label, tasks in found]

    def lock_nodes(self) -> None:
        pass

    def put_node(self, node: Node) -> None:
        self._sql.run("INSERT OR REPLACE INTO tickwork_nodes VALUES (?, ?, ?)", node[:3])
        self._presence.is_alive(node.id)  # which puts back a lock file that someone has removed

    def drop_node(self, node: str) -> None:
        self._sql.run("DELETE FROM tickwork_nodes WHERE id = ?", (node,))
        self._presence.sweep()

    def announce(self) -> None:
        pass
