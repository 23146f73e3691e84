"""Costs are counted in the rows and pages that the server touches, never in time."""

import pytest

from tests.postgres.cluster import sql
from tests.postgres.tools import attend, new_database
from tests.stores.helpers import NOW, claim, entry, put, record, row, write
from tickwork._stores.protocol import Selection

JOBS = 5000
TOUCHED = """SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class
    WHERE relname LIKE 'tickwork%'"""


def change(how):
    def work(tx):
        rows = list(tx.load(["job 0100", "job 4000"]).values())
        for each in rows:
            each.runs, each.tags = 9, '["other"]'
        getattr(tx, how)(rows)

    return work


OPERATIONS = {
    "save": change("save"),
    "rewrite": change("rewrite"),
    "try_load": lambda tx: tx.try_load(["job 0200", "missing"]),
    "heads": lambda tx: tx.heads(),
    "due": lambda tx: tx.due("node", {"a": 5}, 5),
    "due in two lanes": lambda tx: tx.due("node", {"a": 5, "b": 5}, 5),
    "front": lambda tx: tx.front("b", 5),
    "claims": lambda tx: tx.claims("node"),
    "held": lambda tx: tx.held(),
    "history of one": lambda tx: tx.history("job 0300", 5),
    "history of all": lambda tx: tx.history(None, 5),
    "trim": lambda tx: tx.trim([("job 0400", 1), ("job 0401", 1)]),
    "trim_total": lambda tx: tx.trim_total(10, 10),
    "delete": lambda tx: tx.delete(tx.load(["job 0500"])),
}
for selection in (
    Selection(),
    Selection(after="job 4000"),
    Selection(prefix="job 49"),
    Selection(tag="rare"),
    Selection(tag="common", after="job 4000"),
    Selection(tag="common", owned=True),
    Selection(tag="common", standing="paused"),
    Selection(tag="rare", standing="scheduled"),
    Selection(standing="paused"),
    Selection(standing="scheduled"),
    Selection(owned=True),
):
    OPERATIONS[selection] = lambda tx, selection=selection: tx.page(selection, 5)


@pytest.mark.parametrize("statistics", ["none", "of one row", "of dead rows", "true"])
def test_no_operation_reads_a_whole_table(postgres_cluster, open_store, statistics):
    attend(store := open_store(url := new_database(postgres_cluster)), "node", 600)
    for table in ("jobs", "history", "tags"):
        sql(url, f"ALTER TABLE tickwork_{table} SET (autovacuum_enabled = off)")
    rows = [row(f"job {n:04}", lane="ab"[n % 2], due_at=n, tags='["common"]') for n in range(JOBS)]
    last = row("z", standing="paused", owner="node", holders="{}", tags='["rare","common"]')
    put(store, last)
    if statistics == "of dead rows":
        put(store, *rows)
        record(store, *(entry(each.name, 1) for each in rows), entry("z", 1))
        write(store, lambda tx: tx.delete(tx.load([each.name for each in rows])))
    if statistics.startswith("of"):
        sql(url, "VACUUM ANALYZE")
    put(store, *rows)
    record(store, *(entry(each.name, 1) for each in rows))
    if statistics == "true":
        sql(url, "VACUUM ANALYZE")

    def touched(tx, operation):
        [(before,)] = tx._read(TOUCHED)
        operation(tx)
        return tx._read(TOUCHED)[0][0] - before

    costs = {
        name: write(store, lambda tx, operation=operation: touched(tx, operation))
        for name, operation in OPERATIONS.items()
    }
    assert costs["front"] >= 5
    assert {name: cost for name, cost in costs.items() if cost > 100} == {}


def test_tables_stop_growing_under_steady_churn(postgres_cluster, open_store):
    attend(store := open_store(url := new_database(postgres_cluster)), "node", 600)
    put(store, *(row(f"job {n}", due_at=0) for n in range(200)))

    def finish(tx, names):
        rows = list(tx.load(names).values())
        for each in rows:
            each.runs += 1
            each.owner, each.due_at = None, NOW - 10**6 + each.runs
        tx.save(rows)
        tx.record([entry(each.name, each.runs) for each in rows])
        tx.trim([(each.name, each.runs - 10) for each in rows])

    sizes = []
    for _ in range(16):
        for _ in range(10):
            names = claim(store, {"lane": 200}, 200)
            write(store, lambda tx, names=names: finish(tx, names))
        sql(url, "VACUUM tickwork_jobs, tickwork_history")
        query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        sizes.append(sql(url, query)[0][0])
    assert sizes[-1] <= sizes[7] * 5 / 4, sizes
