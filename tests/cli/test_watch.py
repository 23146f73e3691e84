import json
import re
import shlex
import threading

import pytest

from tests.cli.application import HOURLY, application, begin
from tests.cli.shell import AWKWARD_NAMES, as_json, refused, tickwork
from tests.waiting import block_until
from tickwork import JobSpec, after


def cells(output):
    return [re.split(r"  +", line) for line in output.splitlines()]


def names(*arguments, store):
    return [job["name"] for job in as_json("jobs", *arguments, store=store)]


def test_jobs_is_a_table_with_relative_times(store, jobs):
    jobs["broken"].run_now()
    jobs["stalls"].pause()
    head, backup, broken, _, stalls = cells(tickwork("jobs", store=store).stdout)
    assert head == ["NAME", "STATE", "SCHEDULE", "NEXT RUN", "LAST RUN", "OUTCOME"]
    assert re.fullmatch(r"backup scheduled every 1h in 5\dm - -", " ".join(backup))
    assert re.fullmatch(r"now|\w+ ago", broken[4]) and broken[5] == "error"
    assert stalls[:4] == ["stalls", "paused", "every 1h", "-"]


def test_jobs_are_filtered(store, jobs):
    jobs.add("report", HOURLY, name="report/a", tags=["gold"])
    jobs.add("report", HOURLY, name="report/b").pause()
    assert names("--prefix", "report/", store=store) == ["report/a", "report/b"]
    assert names("--tag", "gold", store=store) == ["report/a"]
    assert names("--state", " Paused", store=store) == ["report/b"]
    nothing = tickwork("jobs", "--tag", "lead", store=store)
    assert (nothing.exit_code, nothing.stdout, nothing.stderr) == (0, "", "No job matches.\n")
    assert "one of: " in refused(tickwork("jobs", "--state", "asleep", store=store), 2)


def test_a_cut_list_says_how_to_go_on(store, jobs):
    jobs.add_many(JobSpec("report", HOURLY, name=f"it's {n:03}") for n in range(150))
    first = tickwork("jobs", "--json", store=store)
    rest = names(*shlex.split(first.stderr.partition(", or ")[2]), store=store)
    everything = names("--all", store=store)
    assert [job["name"] for job in json.loads(first.stdout)] + rest == everything
    assert (len(rest), len(everything)) == (54, 154)
    assert tickwork("jobs", "-n", "154", store=store).stderr == ""


def test_show_gives_the_last_failure_in_full(store, jobs):
    jobs["broken"].run_now()
    output = tickwork("show", "broken", store=store).stdout
    assert re.search(r"^Why +\w.* next run is due in 5\dm", output, re.MULTILINE)
    assert 'raise ConnectionError("the supplier does not answer")' in output
    assert len(re.findall(r"^\d{4}-.* UTC  in ", output, re.MULTILINE)) == 5


def test_show_gives_the_line_that_stalled(store, jobs):
    jobs["stalls"].run_now()
    failure = tickwork("show", "stalls", store=store).stdout.partition("Last failure")[2]
    assert "'page 3'" in failure and "await asyncio.Event().wait()" in failure


def test_show_finds_a_failure_behind_later_runs(store, jobs):
    job = jobs.add("rude", HOURLY, name="mended")
    job.run_now()
    jobs.add("report", HOURLY, name="mended", replace=True)
    for _ in range(8):
        job.run_now()
    shown = as_json("show", "mended", store=store)
    assert [run["outcome"] for run in shown["runs"]] == ["ok"] * 5
    assert shown["last_failure"]["error"].startswith("ValueError")
    assert (shown["name"], shown["task"], shown["state"]) == ("mended", "report", "scheduled")
    assert shown["upcoming"][0] == shown["next_run"] and shown["next_run"].endswith("Z")


def test_notifications_and_errors_stay_text(store, jobs):
    jobs.add("rude", HOURLY, name="rude").run_now()
    begin(jobs["endless"])
    block_until(lambda: jobs["endless"].status().notifications)
    for command in ("show endless", "show rude", "history", "run-now rude"):
        output = tickwork(*command.split(), store=store).stdout
        assert r"\x1b[2J\x1b]0;title\x07[bold]x[/nope]" in output
        assert output.replace("\n", "").isprintable()
    assert tickwork("history", "--json", store=store).stdout.isascii()


def test_any_name_is_listed_and_found(store, jobs):
    for name in AWKWARD_NAMES:
        jobs.add("report", HOURLY, name=name)
    table = tickwork("jobs", store=store).stdout
    for name in AWKWARD_NAMES:
        assert f"\n{name} " in table
        assert as_json("show", name, store=store)["name"] == name


def test_a_long_row_is_one_line_in_a_pipe(store, jobs):
    jobs.add("report", HOURLY, name="long " * 99 + "end")
    table = tickwork("jobs", "--prefix", "long", store=store, env={"COLUMNS": "40"}).stdout
    assert cells(table)[1][:2] == ["long " * 99 + "end", "scheduled"]


@pytest.mark.parametrize("command", ["show", "history", "pause", "delete", "run-now"])
def test_a_mistyped_name_gets_a_suggestion(store, jobs, command):
    line = refused(tickwork(command, "bakcup", store=store), 3)
    assert line == "Error: there is no job 'bakcup'; did you mean 'backup'?"


def test_history_of_one_job_and_of_all(store, jobs):
    assert tickwork("history", store=store).stderr == "No runs are on record.\n"
    for name in ("backup", "broken", "backup"):
        jobs[name].run_now()
    rows = cells(tickwork("history", store=store).stdout)[1:]
    assert [(row[0], row[3]) for row in rows] == [
        ("backup", "ok"),
        ("broken", "error"),
        ("backup", "ok"),
    ]
    assert rows[1][-1] == "ConnectionError: the supplier does not answer"
    assert [run["name"] for run in as_json("history", "backup", store=store)] == ["backup"] * 2
    assert len(as_json("history", "-n", "1", store=store)) == 1


def test_health_follows_the_scheduler(store):
    with application(store).background() as jobs:
        jobs["broken"].run_now()
        well = tickwork("health", store=store)
        assert well.exit_code == 0 and well.stdout.startswith("Healthy. 1 live process: ")
    unwell = tickwork("health", store=store)
    assert unwell.exit_code == 1
    assert unwell.stdout == "Unhealthy. No scheduler is running on the store.\n"
    assert as_json("health", store=store)["ok"] is False


def test_health_names_what_is_overdue(store):
    scheduler, release = application(store), threading.Event()
    scheduler.task(name="narrow", max_running=1)(lambda: release.wait())
    with scheduler.background() as jobs:
        begin(jobs.add("narrow", HOURLY, name="first"))
        jobs.add("narrow", after(0), name="second")
        lenient, strict = (
            tickwork("health", "--overdue-after", limit, store=store) for limit in ("1h", "0")
        )
        release.set()
    assert lenient.exit_code == 0
    assert (strict.exit_code, strict.stdout) == (1, "Unhealthy. Overdue: second.\n")
