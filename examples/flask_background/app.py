"""Flask, with the scheduler in a thread of each worker: see gunicorn.conf.py.

gunicorn app:app --workers 2    # or, while developing: python app.py
curl localhost:8000/signups -d email=ada@example.org
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from flask import Flask, current_app, request

from tickwork import DuplicateJob, Scheduler, after

logging.basicConfig(level=logging.INFO, format="[%(process)d] %(message)s")

app = Flask(__name__)
app.config["WELCOME_DELAY"] = "1s"
scheduler = Scheduler(os.environ.get("TICKWORK_STORE", "jobs.db"))


@contextmanager
def running_jobs() -> Iterator[None]:
    with scheduler.background() as app.extensions["jobs"]:
        yield


@scheduler.provide
def application() -> Iterator[Flask]:
    """A job that asks for `Flask` runs in an application context."""
    with app.app_context():
        yield app


@scheduler.task(retry=3)
def send_welcome(email: str, _: Flask) -> None:
    current_app.logger.info("welcome, %r", email)


@app.post("/signups")
def sign_up() -> tuple[dict[str, str], int]:
    email, jobs = request.form["email"], app.extensions["jobs"]
    try:
        job = jobs.add(
            send_welcome,
            after(app.config["WELCOME_DELAY"]),
            name=f"welcome:{email}",
            kwargs={"email": email},
        )
    except DuplicateJob:
        return {"error": "already signed up"}, 409
    except ValueError as error:
        return {"error": str(error)}, 400
    return {"welcome": job.status().why}, 201


if __name__ == "__main__":
    with running_jobs():
        app.run(port=int(os.environ.get("PORT", "8000")))
