import asyncio
import subprocess
import sys
import textwrap

from tests.waiting import until
from tickwork import Scheduler, after, every


async def run_once(function, scheduler=None, **options):
    """The record of one run, in a scheduler that is started and stopped around it."""
    scheduler = scheduler or Scheduler()
    job = scheduler.declare(function, every("1000d"), name="job", **options)
    async with scheduler:
        return await job.run_now()


async def failure_of(function, **options):
    """The record of one failed occurrence, in real time, and what `on_error` was given."""
    failures = []
    scheduler = Scheduler(on_error=failures.append)
    job = scheduler.declare(function, after(0), name="job", **options)
    async with scheduler:
        await until(lambda: failures)
        return (await job.history())[0], failures[0]


async def outcomes(job):
    return [record.outcome for record in reversed(await job.history(100))]


async def forever():
    await asyncio.Event().wait()


def write_script(folder, source):
    path = folder / "script.py"
    path.write_text(textwrap.dedent(source))
    return [sys.executable, str(path)]


def run_script(folder, source):
    command = write_script(folder, source)
    return subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=folder)


def is_alive(pid):
    """A zombie is dead: only its parent's `wait` is missing."""
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
