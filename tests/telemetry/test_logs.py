import asyncio
import logging
import subprocess
import sys

import pytest

from tests.telemetry.test_metrics import CRASH
from tickwork import JobLogFilter, Run, Scheduler, after

log = logging.getLogger("application.module")


def fields(record):
    return record.job, record.key, record.attempt


@pytest.fixture
def filtered(caplog):
    caplog.handler.addFilter(added := JobLogFilter())
    yield caplog
    caplog.handler.removeFilter(added)


async def test_a_failure_carries_job_key_and_attempt_without_the_filter(clock, caplog):
    scheduler = Scheduler()
    job = scheduler.declare(lambda: 1 / 0, after("1s"), name="divide", retry=2)
    async with scheduler:
        await clock.advance("1m")
        key = (await job.history())[0].key
    assert [*map(fields, caplog.records)] == [("divide", key, 1), ("divide", key, 2)]


async def test_so_does_a_lost_run(tmp_path, caplog):
    subprocess.run([sys.executable, "-c", CRASH, tmp_path / "jobs.db"])
    async with Scheduler(tmp_path / "jobs.db") as scheduler:
        (lost,) = await scheduler.history()
    assert [*map(fields, caplog.records)] == [("job", lost.key, 1)]


async def test_the_filter_marks_what_jobs_write(clock, filtered):
    scheduler, expected = Scheduler(), {}

    def write(run: Run):
        expected[run.name] = (run.name, run.key, 1)
        log.warning(run.name)

    async def on_the_loop(run: Run):
        await asyncio.sleep(1)
        write(run)

    async def in_a_subtask(run: Run):
        await asyncio.gather(on_the_loop(run))

    for function in (write, on_the_loop, in_a_subtask):
        scheduler.declare(function, after("1s"))
    async with scheduler:
        await clock.advance("5s")
        log.warning("outside")
    assert len(expected) == 3
    expected["outside"] = ("-", "-", "-")
    assert {record.message: fields(record) for record in filtered.records} == expected


async def test_the_filter_keeps_a_record_s_own_fields(clock, filtered):
    scheduler = Scheduler()

    @scheduler.job(after("1s"), name="mine")
    def job():
        log.warning("cached", extra={"key": "user:7"})
        log.warning("about another", extra={"job": "theirs"})

    async with scheduler:
        await clock.advance("1s")
    assert [*map(fields, filtered.records)] == [("mine", "user:7", 1), ("theirs", "-", "-")]
