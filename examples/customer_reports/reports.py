"""A weekday report for each customer, at the hour that they choose, in their own zone.

tickwork run reports.py                                 # the worker
python reports.py acme 08:30 America/New_York           # from any other process
"""

import asyncio
import logging
import sys
from datetime import date, time
from zoneinfo import ZoneInfo

from tickwork import Job, Run, Scheduler, cron

scheduler = Scheduler("reports.db")


class Mailer:
    async def send(self, customer: str, day: date, idempotency_key: str) -> None:
        logging.getLogger("reports").info("the report of %s goes to %r", day, customer)


scheduler.provide(Mailer, Mailer, scope="scheduler")


# After downtime, each day still gets its report. Ten go out at a time.
@scheduler.task(missed="all", retry=5, timeout="5m", max_running=10)
async def send_report(customer: str, zone: str, run: Run, mailer: Mailer) -> None:
    # The occurrence's day, however late it runs.
    day = run.scheduled_for.astimezone(ZoneInfo(zone)).date()
    await mailer.send(customer, day, idempotency_key=run.key)


async def subscribe(jobs: Scheduler, customer: str, at: time, zone: str) -> Job:
    """Call it whenever the customer saves their settings. If nothing changed, no time moves."""
    return await jobs.add(
        send_report,
        cron(f"{at.minute} {at.hour} * * MON-FRI", tz=zone),
        name=f"report:{customer}",
        kwargs={"customer": customer, "zone": zone},
        tags=["reports"],
        replace=True,
    )


async def main(customer: str, at: str, zone: str) -> None:
    job = await subscribe(scheduler, customer, time.fromisoformat(at), zone)
    print(f"The first report is due at {(await job.status()).next_run}.")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
