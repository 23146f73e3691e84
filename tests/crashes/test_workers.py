"""Several real processes on one store."""

import os
import re
import signal
import time
from datetime import datetime, timedelta

import pytest

from tests.crashes.fleet import Fleet
from tickwork import after, every


@pytest.fixture
def fleet(shared_location, tmp_path):
    with Fleet(shared_location, tmp_path, options={"lease": "3s"}) as fleet:
        yield fleet


def release(version, with_tasks=False, **jobs):
    arguments = {"version": version, "jobs": jobs, "with_tasks": with_tasks}
    return {"app": "release", "arguments": arguments}


def add(fleet, task, schedule, name):
    fleet.ask(lambda client: client.add(task, schedule, name=name))


def outcomes(fleet, name):
    return [record.outcome for record in fleet.history(name)]


def assert_each_occurrence_ran_once(fleet):
    # To the microsecond: two versions' schedules can meet within a millisecond.
    keys = [event.key for event in fleet.log.events("start", job="tick")]
    dues = [datetime.fromisoformat(re.split("[@#]", key)[1]) for key in keys]
    assert dues == sorted(set(dues))
    assert fleet.output() == ""


def test_five_workers_that_start_together_run_each_occurrence_once(fleet):
    fleet.start_together(5, **release(1, tick="20ms"))
    fleet.wait_for("end", count=40)
    assert_each_occurrence_ran_once(fleet)


def test_workers_forked_after_import_are_separate_nodes(fleet):
    parent = fleet.spawn(forks=3, **release(1, with_tasks=True, tick="20ms"))
    fleet.wait_for("ready", count=4)
    fleet.wait_for("end", count=20)
    assert_each_occurrence_ran_once(fleet)
    add(fleet, "gated", after(0), "job")
    first = fleet.wait_for("start", job="job")
    os.kill(first.pid, signal.SIGKILL)
    fleet.workers.remove(parent)  # it may be the one that died
    try:
        assert fleet.wait_for("start", count=2, job="job").pid != first.pid
    finally:
        fleet.workers.append(parent)


def test_a_killed_one_off_is_lost_and_resumes_under_the_same_key(fleet):
    worker = fleet.start()
    add(fleet, "gated", after(0), "job")
    first = fleet.wait_for("start")
    fleet.wait_until(lambda: fleet.status("job").notifications, "the checkpoint to be stored")
    fleet.kill(worker)
    (fleet.folder / "gate").touch()
    fleet.start()
    fleet.wait_until(lambda: fleet.status("job").state == "finished")
    second = fleet.wait_for("start", count=2)
    assert (second.key, second.attempt, second.checkpoint) == (first.key, 2, 1)
    assert outcomes(fleet, "job") == ["lost", "ok"]


def test_a_job_that_keeps_killing_its_process_fails_after_three_reruns(fleet):
    fleet.start_together(5)
    add(fleet, "gated", after(0), "job")
    for attempt in range(1, 5):
        fleet.kill(fleet.worker(fleet.wait_for("start", attempt=attempt).pid))
    fleet.wait_until(lambda: fleet.status("job").state == "failed")
    assert outcomes(fleet, "job") == ["lost"] * 4


def test_a_run_that_outlasts_its_period_and_the_lease_is_not_started_again(fleet):
    fleet.start_together(2)
    add(fleet, "gated", every("50ms"), "long")
    add(fleet, "nap", every("500ms"), "clock")
    fleet.wait_for("end", count=8, job="clock")
    assert len(fleet.log.events("start", job="long")) == 1


def test_a_shutdown_hands_its_run_to_another_worker(fleet):
    fleet.start_together(2)
    add(fleet, "gated", after(0), "job")
    first = fleet.wait_for("start")
    fleet.stop(fleet.worker(first.pid))
    second = fleet.wait_for("start", count=2)
    assert (second.key, second.attempt, second.checkpoint) == (first.key, 1, 1)


def test_restarts_and_kills_keep_the_next_time_and_the_pause(fleet):
    app = release(1, weekly="7d", paused="1h")
    worker = fleet.start(**app)
    planned = fleet.status("weekly").next_run
    fleet.ask(lambda client: client["paused"].pause())
    for end in (fleet.stop, fleet.kill):
        end(worker)
        worker = fleet.start(**app)
        assert (fleet.status("weekly").next_run, fleet.status("paused").state) == (
            planned,
            "paused",
        )


def test_a_rolling_deploy_and_a_rollback(fleet):
    old, new = release(1, tick="50ms", dropped="50ms"), release(2, True, tick="70ms")

    def governing_version():
        seen = len(fleet.log.events("start", job="tick"))
        fleet.wait_for("start", count=seen + 6, job="tick")
        (version,) = {each.version for each in fleet.log.events("start", job="tick")[seen + 1 :]}
        return version

    old_workers = fleet.start_together(2, **old)
    add(fleet, "nap", after(0), "for the new code")
    assert governing_version() == 1
    assert fleet.status("for the new code").state == "orphaned"

    new_worker = fleet.start(**new)
    assert fleet.wait_for("end", job="for the new code").pid == new_worker.pid
    assert governing_version() == 2

    fleet.stop(old_workers[0])
    old_workers[0] = fleet.start(**old)  # a restarted old worker undoes nothing
    assert governing_version() == 2

    for worker in old_workers:
        fleet.stop(worker)
    assert fleet.status("dropped").state == "orphaned"
    add(fleet, "nap", after("1h"), "later")

    fleet.start(**old)  # the rollback
    assert governing_version() == 1
    fleet.stop(new_worker)
    fleet.wait_for("end", count=len(fleet.log.events("end", job="dropped")) + 1, job="dropped")
    assert fleet.status("later").state == "orphaned"
    assert_each_occurrence_ran_once(fleet)


def test_the_old_definition_returns_when_the_new_workers_die(fleet):
    fleet.start(**release(1, tick="50ms"))
    new_worker = fleet.start(**release(2, tick="1h"))
    assert fleet.status("tick").next_run.timestamp() > time.time() + 3000
    fleet.kill(new_worker)
    fleet.wait_for("start", count=len(fleet.log.events("start")) + 3, version=1)


def test_control_from_another_process(fleet):
    fleet.start()
    add(fleet, "gated", every("1h", start=0), "job")
    fleet.wait_for("start")

    fleet.ask(lambda client: client["job"].cancel())
    assert fleet.wait_for("end").outcome == "cancelled"
    (fleet.folder / "gate").touch()
    assert fleet.ask(lambda client: client["job"].run_now()).outcome == "ok"

    fleet.ask(lambda client: client["job"].pause())
    fleet.ask(lambda client: client["job"].reschedule(every(timedelta(milliseconds=20))))
    add(fleet, "nap", after("400ms"), "clock")
    fleet.wait_for("end", job="clock")
    assert len(fleet.log.events("start", job="job")) == 2

    fleet.ask(lambda client: client["job"].resume())
    fleet.wait_for("end", count=5, job="job")
    fleet.ask(lambda client: client["job"].stop())
    runs = len(fleet.log.events("start", job="job"))
    fleet.ask(lambda client: client["clock"].run_now())
    assert len(fleet.log.events("start", job="job")) == runs
    fleet.ask(lambda client: client["job"].delete())
    assert [status.name for status in fleet.ask(lambda client: client.jobs())] == ["clock"]
