import os
import signal

import pytest

import tickwork
from tests.examples.tools import gunicorn, serving

PRELOAD = pytest.mark.parametrize("preload", [(), ("--preload",)], ids=["plain", "preload"])
STARTED = r"\[(\d+)\] refreshing the cache"
SWEPT = r"sweeping (\S+)"


def left_behind(folder):
    """The runs, once no scheduler is left on the store."""
    assert not list(folder.glob("jobs.db-node-*"))
    with tickwork.connect(folder / "jobs.db").background() as jobs:
        return jobs.history(1000)


@PRELOAD
def test_fastapi_under_four_workers(tmp_path, preload):
    command = gunicorn("--workers", "4", "--worker-class", "uvicorn_worker.UvicornWorker", *preload)
    with serving("fastapi_workers", command, tmp_path) as server:
        workers = server.wait_for(STARTED, 4)
        assert len(set(workers)) == 4
        health = server.request("GET", "/health")
        assert (health.status_code, len(health.json()["nodes"])) == (200, 4)

        def remind(user, delay):
            body = {"text": "Stretch", "delay": delay}
            return server.request("PUT", f"/reminders/{user}", json=body)

        users = [f"user{number}" for number in range(12)]
        assert {remind(user, "300ms").status_code for user in users} == {204}
        assert remind("later", "1h").status_code == 204
        assert "'soon'" in remind("vague", "soon").json()["detail"]
        assert server.request("GET", "/reminders/vague").status_code == 404
        server.wait_for("reminding", len(users))

        os.kill(int(workers[0]), signal.SIGTERM)  # as --max-requests would; another is forked
        server.wait_for(STARTED, 5)
        server.wait_for(SWEPT, len(server.found(SWEPT)) + 2)
        assert server.request("GET", "/reminders/later").json()["state"] == "scheduled"
        server.stop()

    assert sorted(server.found(r"reminding '(\w+)'")) == sorted(users)
    sweeps = [run for run in left_behind(tmp_path) if run.name == "sweep" and run.outcome == "ok"]
    assert sorted(server.found(SWEPT)) == sorted(run.key for run in sweeps)
    assert len({run.scheduled_for for run in sweeps}) == len(sweeps) >= 2


@pytest.mark.parametrize(
    "command",
    [gunicorn("--workers", "2"), gunicorn("--workers", "2", "--preload"), ["app.py"]],
    ids=["plain", "preload", "development"],
)
def test_flask_with_background(tmp_path, command):
    emails = [f"user{number}@example.org" for number in range(5)]
    with serving("flask_background", command, tmp_path, PORT="0") as server:
        answers = [
            server.request("POST", "/signups", data={"email": email}).status_code
            for email in (*emails, emails[0])
        ]
        assert answers == [201] * 5 + [409]
        server.wait_for("welcome, ", 5)
        server.stop(signal.SIGINT if command == ["app.py"] else signal.SIGTERM)
    assert sorted(server.found(r"welcome, '(.+)'")) == emails
    assert [run.outcome for run in left_behind(tmp_path)] == ["ok"] * 5
