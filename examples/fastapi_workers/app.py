"""FastAPI under four workers. Each runs a scheduler on one store, and each run happens once.

gunicorn app:app --workers 4 --worker-class uvicorn_worker.UvicornWorker
curl localhost:8000/reminders/ada -X PUT --json '{"text": "Stretch", "delay": "5s"}'
"""

import logging
import os

from fastapi import FastAPI, HTTPException, Response
from pydantic import BaseModel

from tickwork import Run, Scheduler, UnknownJob, after, every

logging.basicConfig(level=logging.INFO, format="[%(process)d] %(message)s")
log = logging.getLogger("app")

scheduler = Scheduler(os.environ.get("TICKWORK_STORE", "jobs.db"))
app = FastAPI(lifespan=scheduler.lifespan)


@scheduler.job(every("1s"))
async def sweep(run: Run) -> None:
    """In one of the workers."""
    log.info("sweeping %s", run.key)


@scheduler.job(every("5m"), local=True, run_on_start=True)
async def refresh_cache() -> None:
    """In every worker, since each has a cache of its own."""
    log.info("refreshing the cache")


@scheduler.task(retry=3)
async def remind(user: str, text: str) -> None:
    log.info("reminding %r: %r", user, text)


class Reminder(BaseModel):
    text: str
    delay: str


@app.put("/reminders/{user}", status_code=204)
async def set_reminder(user: str, reminder: Reminder) -> None:
    try:
        await scheduler.add(
            remind,
            after(reminder.delay),
            name=f"remind:{user}",
            kwargs={"user": user, "text": reminder.text},
            replace=True,
        )
    except ValueError as error:
        raise HTTPException(422, str(error)) from None


@app.get("/reminders/{user}")
async def get_reminder(user: str) -> dict[str, object]:
    try:
        status = await scheduler[f"remind:{user}"].status()
    except (UnknownJob, ValueError):
        raise HTTPException(404) from None
    return {"state": status.state, "next_run": status.next_run, "why": status.why}


@app.get("/health")
async def health(response: Response) -> dict[str, object]:
    found = await scheduler.health()
    response.status_code = 200 if found.ok else 503
    return {"problems": found.problems, "nodes": found.nodes}
