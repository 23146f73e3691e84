"""Every later version must open the samples in formats/ whole."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import tickwork
from tests.sqlite.helpers import sql
from tests.stores.helpers import get
from tickwork import Retry, Run, Scheduler, StoreError, cron, every
from tickwork._stores.sqlite import schema
from tickwork.testing import virtual_time

SAMPLES = Path(__file__).with_name("formats")
REMINDER = "remind 'Zoë' 🕰"


def restore(path, version=1):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((SAMPLES / f"{version}.sql").read_text(encoding="utf-8"))


def layout(path):
    found = sql(path, "SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
    return {name: text.split() for name, text in found}


@pytest.mark.parametrize("version", range(1, len(schema.MIGRATIONS) + 1))
def test_each_format_has_a_sample_that_migrates_to_the_newest(path, tmp_path, open_store, version):
    restore(path, version)
    open_store(path)
    open_store(fresh := tmp_path / "fresh.db")
    assert layout(path) == layout(fresh)
    assert set(layout(fresh)) == schema.PARTS


async def test_format_1_is_read_whole(path):
    restore(path)
    async with tickwork.connect(path) as client:
        jobs = {job.name: job for job in await client.jobs()}
        assert [job.name for job in await client.jobs(tag="報告")] == [REMINDER]
        errors = [record.error for record in await client["failing"].history()]
    assert errors == ["ValueError: it's broken"] * 2
    assert (jobs["failing"].fail_count, jobs[REMINDER].tags) == (2, ("mail", "報告"))
    assert {
        name: (job.state, job.next_run and f"{job.next_run:%d %H:%M}") for name, job in jobs.items()
    } == {
        "combined": ("orphaned", "04 03:00"),
        "crashed": ("orphaned", None),
        "failing": ("orphaned", "01 00:04"),
        "finished": ("finished", None),
        "fortnightly": ("orphaned", "05 09:00"),
        "paused": ("paused", None),
        REMINDER: ("orphaned", "02 09:00"),
        "retrying": ("orphaned", "01 01:01"),
        "stopped": ("stopped", None),
        "weekly": ("orphaned", "08 00:00"),
    }


async def test_format_1_runs_on_where_it_left_off(path):
    restore(path)
    scheduler, first_runs = Scheduler(path), {}

    async def job(run: Run, to: str = ""):
        facts = (f"{tickwork.now():%d %H:%M}", run.attempt, to or run.last_checkpoint)
        first_runs.setdefault(run.name, facts)

    scheduler.declare(job, every("7d"), name="weekly")
    scheduler.declare(job, cron("0 14 * * MON", tz="Europe/Oslo"), name="paused")
    scheduler.declare(job, every("1m"), name="failing", backoff="1h")
    for task in ("send", "import", "retried"):
        scheduler.task(name=task, retry=Retry(3))(job)
    async with virtual_time(start="2027-01-01T00:03:30Z") as clock, scheduler:
        await clock.advance("1m")
        await scheduler["failing"].stop()
        assert [each.outcome for each in await scheduler["crashed"].history()] == ["ok", "lost"]
        await clock.advance("7d")
    assert first_runs == {
        "crashed": ("01 00:03", 2, {"page": 3}),
        "failing": ("01 00:04", 1, None),
        "retrying": ("01 01:01", 2, None),
        REMINDER: ("02 09:00", 1, "zoë@example.com"),
        "combined": ("04 03:00", 1, None),
        "fortnightly": ("05 09:00", 1, None),
        "weekly": ("08 00:00", 1, None),
    }


ADD_COLUMN = "ALTER TABLE tickwork_jobs ADD COLUMN extra INTEGER NOT NULL DEFAULT 0"


def test_a_migration_runs_once_however_many_start_together(path, open_store, monkeypatch):
    restore(path)
    steps = [(ADD_COLUMN,), ("UPDATE tickwork_jobs SET extra = extra + 1",)]
    monkeypatch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS + steps)
    with ThreadPoolExecutor(4) as threads:
        stores = list(threads.map(open_store, [path] * 4))
    assert sql(path, "SELECT DISTINCT version, extra FROM tickwork_format, tickwork_jobs") == [
        (len(schema.MIGRATIONS), 1)
    ]
    assert get(stores[0], "failing").fail_count == 2


def test_a_migration_that_fails_changes_nothing(path, open_store, monkeypatch):
    restore(path)
    before = layout(path)
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, (ADD_COLUMN, ADD_COLUMN)])
    with pytest.raises(StoreError, match="duplicate column"):
        open_store(path)
    assert (layout(path), sql(path, "SELECT * FROM tickwork_format")) == (before, [(1,)])
