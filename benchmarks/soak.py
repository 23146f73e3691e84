"""`python -m benchmarks.soak`: a million runs on each local store, a tenth of them failing.

It runs in virtual time, and fails unless memory and the store stay flat once history is full.
"""

import asyncio
import gc
import logging
import sys
import tempfile
from pathlib import Path

from tickwork import Retry, Run, Scheduler, after, every
from tickwork.testing import virtual_time

JOBS, STEPS, RUNS_IN_A_STEP = 1000, 10, 100_000


def resident_megabytes():
    gc.collect()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


async def soak(folder, store):
    scheduler, runs = Scheduler(store, keep_finished="10s", on_error=lambda failure: None), 0

    @scheduler.task(max_running=1000, retry=Retry(2, "250ms"), stall_timeout="500ms")
    async def work(run: Run):
        nonlocal runs
        runs += 1
        number = runs
        run.checkpoint(number)
        if number % 1000 == 0:
            await asyncio.Event().wait()
        if number % 10 == 0:
            raise ConnectionError(f"failure {number}")
        if number % 50 == 1:
            await scheduler.add(work, after("1s"))

    figures = []
    async with virtual_time(hang_after="1m") as clock, scheduler:
        for _ in range(JOBS):
            await scheduler.add(work, every("1s"))
        for step in range(1, STEPS + 1):
            while runs < step * RUNS_IN_A_STEP:
                await clock.advance("1s")
            files = [path for path in Path(folder).iterdir() if path.is_file()]
            figures.append((resident_megabytes(), sum(f.stat().st_size for f in files) / 2**20))
            memory, disk = figures[-1]
            print(f"{scheduler.store_label}: {runs:,} runs, {memory:.1f} MB, {disk:.1f} MB on disk")
    return all(last <= settled * 1.1 for settled, last in zip(figures[2], figures[-1], strict=True))


if __name__ == "__main__":
    logging.getLogger("tickwork").setLevel(logging.CRITICAL)
    flat = []
    for on_disk in (True, False):
        with tempfile.TemporaryDirectory() as folder:
            flat.append(asyncio.run(soak(folder, f"{folder}/jobs.db" if on_disk else None)))
    sys.exit(0 if all(flat) else "memory or the store grew by more than a tenth")
