"""Monitors a web site through an outage, a hang and a restart. `make demo` runs it twice:

tickwork run examples/monitor/monitor.py --store /tmp/monitor.db --for 10.5s
tickwork run examples/monitor/monitor.py --store /tmp/monitor.db --for 3.5s
"""

import asyncio
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise

from website import Website

from tickwork import Failure, JobLogFilter, Retry, Run, Scheduler, Stalled, after, every

scheduler = Scheduler("monitor.db")
log = logging.getLogger("monitor")


@scheduler.provide(scope="scheduler")
def website() -> Iterator[Website]:
    site = Website()
    site.start()
    yield site
    site.stop()


async def get(site: Website, path: str) -> str:
    reader, writer = await asyncio.open_connection("127.0.0.1", site.port)
    with closing(writer):
        writer.write(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        status_line = await reader.readline()
    return status_line.decode().split(maxsplit=1)[1].strip()


# A check that backs off while the site is down.


async def backing_off(failure: Failure) -> None:
    wait = failure.current_period.total_seconds()
    about = {"job": failure.name}
    log.warning("failure %d in a row: backing off for %g s", failure.count, wait, extra=about)


@scheduler.job(every("1s"), backoff="4s", on_error=backing_off)
async def check(site: Website) -> None:
    status = await get(site, "/")
    failures = (await scheduler["check"].status()).fail_count
    log.info("%s%s", status, f": recovered after {failures} failures" if failures else "")


@scheduler.job(after("2.5s"))
def outage(site: Website) -> None:
    log.info("--- the site goes down ---")
    site.stop()
    time.sleep(3.7)
    site.start()
    log.info("--- the site is back ---")


# A crawl that hangs. The dead man's switch cancels it, and the retry goes on from its checkpoint.


@scheduler.job(after("6.6s"), stall_timeout="1s", retry=Retry(attempts=5, first="500ms"))
async def crawl(run: Run, site: Website) -> None:
    first = (run.last_checkpoint or 0) + 1
    log.info("attempt %d starts at page %d", run.attempt, first)
    for page in range(first, 7):
        await get(site, f"/page/{page}")
        run.checkpoint(page)
    log.info("all 6 pages are done")


# A report whose time comes after the restart.


@scheduler.job(every("13s"))
async def report(run: Run) -> None:
    checks = await scheduler["check"].history(limit=100)
    log.info(
        "the run due at %s: %d of %d checks passed, in %d processes",
        f"{run.scheduled_for.astimezone():%X}",
        sum(each.outcome == "ok" for each in checks),
        len(checks),
        len({each.node for each in checks}),
    )


@scheduler.job(every("1d"), run_on_start=True)
async def hello() -> None:
    due = (await scheduler["report"].status()).next_run
    runs = len(await scheduler.history(limit=100))
    log.info("the store remembers %d runs; the report is due at %s", runs, f"{due.astimezone():%X}")


class Brief(logging.Formatter):
    """Keeps the demo short: no tracebacks, and of a stall's stack only this file's lines."""

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage().removeprefix(f"job {record.job!r} ")
        if record.exc_info and isinstance(stall := record.exc_info[1], Stalled):
            for place, code in pairwise(stall.stack.splitlines()):
                if __file__ in place:
                    message += f"\n{'':18}> {code.strip()}"
        return f"{self.formatTime(record, '%X')}  {record.job:<7} {message}"


handler = logging.StreamHandler(sys.stdout)
handler.addFilter(JobLogFilter(default=""))
handler.setFormatter(Brief())
logging.basicConfig(level=logging.INFO, handlers=[handler])
