import os
import signal

import pytest

from tests.cli.application import HOURLY, application, begin
from tests.cli.shell import as_json, finished, refused, spawn, tickwork
from tests.waiting import block_until


def test_each_command_changes_the_state_and_can_be_repeated(store, jobs):
    for command, said, state in (
        ("pause", "Paused", "paused"),
        ("resume", "Resumed", "scheduled"),
        ("stop", "Stopped", "stopped"),
        ("start", "Started", "scheduled"),
    ):
        for _ in range(2):
            result = tickwork(command, "backup", "broken", "backup", store=store)
            assert (result.exit_code, result.stdout) == (0, f"{said} backup.\n{said} broken.\n")
            assert jobs["backup"].status().state == jobs["broken"].status().state == state


def test_one_mistyped_name_changes_nothing(store, jobs):
    refused(tickwork("pause", "backup", "brokn", store=store), 3)
    assert jobs["backup"].status().state == "scheduled"


@pytest.mark.parametrize(("command", "state"), [("cancel", "scheduled"), ("stop", "stopped")])
def test_it_waits_for_the_cancelled_run(store, jobs, command, state):
    begin(jobs["endless"])
    assert tickwork(command, "endless", store=store).exit_code == 0
    assert jobs["endless"].status().state == state
    assert jobs["endless"].history()[0].outcome == "cancelled"


def test_a_run_that_will_not_end_holds_up_no_other_request(store, jobs):
    begin(jobs.add("deaf", HOURLY, name="deaf"))
    result = tickwork("stop", "deaf", "backup", store=store)
    assert (result.exit_code, result.stdout) == (5, "Stopped backup.\n")
    assert "unresponsive" in result.stderr
    assert "Unresponsive: deaf." in tickwork("health", store=store).stdout


def test_delete_asks_nothing_of_a_script(store, jobs):
    jobs.add("report", HOURLY, name="-old")
    assert tickwork("delete", "--", "-old", store=store).stdout == "Deleted -old.\n"
    assert jobs.jobs(prefix="-") == []


@pytest.mark.parametrize(("answer", "code", "left"), [(b"\n", 5, 1), (b"y\n", 0, 0)])
def test_delete_asks_at_a_terminal(store, jobs, answer, code, left):
    jobs.add("report", HOURLY, name="old")
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer)
    result = finished("delete", "old", "--store", store, stdin=terminal)
    os.close(keyboard), os.close(terminal)
    assert "Delete 'old', history and all?" in result.stderr
    assert (result.returncode, len(jobs.jobs(prefix="old"))) == (code, left)


def test_run_now_exits_with_the_outcome(store, jobs):
    good, bad = (tickwork("run-now", name, store=store) for name in ("backup", "broken"))
    assert good.exit_code == 0 and good.stdout.startswith("backup: ok after ")
    assert bad.exit_code == 1 and "Traceback" in bad.stdout
    assert as_json("run-now", "stalls", store=store)["outcome"] == "stalled"


def test_run_now_need_not_wait(store, jobs):
    result = tickwork("run-now", "endless", "--no-wait", store=store)
    assert (result.exit_code, result.stdout) == (0, "Requested a run of endless.\n")
    block_until(lambda: jobs["endless"].status().state == "running")


def test_run_now_gives_up_in_time(store, jobs):
    line = refused(tickwork("run-now", "endless", "--timeout", "0.3s", store=store), 5)
    assert "gave up waiting after 0.3s" in line
    assert "'soon'" in refused(tickwork("run-now", "backup", "--timeout", "soon", store=store), 2)
    assert jobs["backup"].history() == []


def test_run_now_says_when_nobody_can_run_it(store):
    with application(store).background():
        pass
    assert "no running process" in refused(tickwork("run-now", "backup", store=store), 5)


def test_ctrl_c_ends_the_wait_and_not_the_run(store, jobs):
    with spawn("run-now", "endless", "--store", store) as process:
        block_until(lambda: jobs["endless"].status().state == "running")
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == ("", "Error: interrupted\n")
    assert process.returncode == 130
    assert jobs["endless"].status().state == "running"


@pytest.mark.parametrize(
    ("halt", "command", "state", "remedy"),
    [("stop", "resume", "stopped", "start"), ("pause", "start", "paused", "resume")],
)
def test_the_wrong_way_to_go_on_names_the_right_one(store, jobs, halt, command, state, remedy):
    tickwork(halt, "backup", store=store)
    said = tickwork(command, "backup", store=store).stdout
    assert said == f"backup is still {state}; to let it run: tickwork {remedy} backup\n"
    tickwork(remedy, "backup", store=store)
    assert jobs["backup"].status().state == "scheduled"
