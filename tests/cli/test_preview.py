import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tickwork.cli import main

APP = """
from tickwork import Scheduler, at, continuously, cron, every

scheduler = Scheduler("jobs.db")

def job():
    open("ran", "w").close()

scheduler.declare(job, every("5s"), name="ping")
scheduler.declare(job, cron("0 14 * * MON", tz="Europe/Oslo"), name="newsletter")
scheduler.declare(job, continuously(), name="consume")

class Broken:
    def next_after(self, instant):
        raise RuntimeError("no tide table")

odd, empty = Scheduler(), Scheduler()
odd.declare(job, Broken(), name="broken")
odd.declare(job, at("2020-01-01T00:00Z"), name="[red]past")
odd.declare(job, at("2040-01-01T00:00Z"), name="far")
odd.declare(job, cron("* * * * *").excluding("2027-01-02"), name="many")
odd.declare(job, every("1ms") | every("1h"), name="countless")
"""


@pytest.fixture
def tickwork(tmp_path):
    """Runs the real command, in a folder with an application."""
    (tmp_path / "app.py").write_text(APP)

    def run(line):
        command = [sys.executable, "-B", "-m", "tickwork", *shlex.split(line)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def test_the_examples_in_the_docs(tickwork, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text("utf-8")
    examples = re.findall(r"```console\n\$ tickwork (.+?)\n(.+?)```", page, re.DOTALL)
    assert len(examples) == 2
    for line, output in examples:
        assert tickwork(line) == output
    assert [path.name for path in tmp_path.iterdir()] == ["app.py"], "no run, and no store"


def test_next_starts_from_now():
    result = CliRunner().invoke(main, ["next", "0 14 * * MON", "--tz", "Europe/Oslo"])
    assert result.output.startswith("At 14:00, on Monday (Europe/Oslo)\n")
    assert len(re.findall(r"^Mon \S+ 14:00:00 CES?T +in \d", result.output, re.MULTILINE)) == 5


def test_next_as_json(tickwork):
    found = json.loads(
        tickwork("next @hourly --tz Europe/Oslo --after 2027-10-31T01:30 -n3 --json")
    )
    assert (found["description"], found["tz"]) == ("Every hour", "Europe/Oslo")
    assert [
        (t["at"][11:], t["local"][11:], bool(t["daylight_saving"])) for t in found["times"]
    ] == [
        ("00:00:00Z", "02:00:00+02:00", True),
        ("01:00:00Z", "02:00:00+01:00", True),
        ("02:00:00Z", "03:00:00+01:00", False),
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("next '61 * * * *'", "the minute field '61' is out of range"),
        ("next 0 14 app.py app.py MON", "put the expression in quotes"),
        ("next '0 0 30 2 *'", "can never occur"),
        ("next @daily --tz Europe/Olso", "did you mean 'Europe/Oslo'"),
        ("next @daily --after soon", "--after 'soon' is not a time"),
        ("next @daily -n 0", "not in the range"),
        ("forecast app:scheduler --for 1month", "--for '1month'"),
    ],
)
def test_a_mistake_gets_one_line(line, words):
    result = CliRunner().invoke(main, shlex.split(line))
    assert result.exit_code == 2
    assert words in result.stderr
    assert result.stderr.count("\n") == 1


def test_forecast_as_json(tickwork):
    found = json.loads(tickwork("forecast app:odd --from 2027-01-01 --for 7d --limit 2 --json"))
    jobs = {job["name"]: job for job in found["jobs"]}
    assert found["until"] == "2027-01-08T00:00:00Z"
    assert {name: (job["runs"], job["exact"]) for name, job in jobs.items()} == {
        "[red]past": (1, True),
        "broken": (None, True),
        "countless": (100_002, False),
        "far": (0, True),
        "many": (6 * 1440, True),
    }
    assert jobs["[red]past"]["times"] == ["2027-01-01T00:00:00Z"]
    assert jobs["broken"]["note"] == "failed: RuntimeError: no tide table"
    assert jobs["countless"]["last"] == found["until"]


def test_forecast_stays_short_and_shows_names_as_they_are(tickwork):
    output = tickwork("forecast app:odd --from 2027-01-01 --for 520w --tz Asia/Tokyo")
    assert output.count("\n") < 100
    assert "Fri 2027-01-01 00:00:00 JST  [red]past" in output
    assert "and 100,000+ more" in output


def test_forecast_of_no_jobs(tickwork):
    assert tickwork("forecast app:empty") == "app:empty declares no jobs.\n"


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("*/90 * * * *", "minute field, so it selects only its first value; for a fixed rate"),
        ("*/90 * * * * *", 'every("90s")'),
        ("0 1,2/36 * * *", 'every("36h")'),
        ("0 0 1 */18 *", "month field"),
        ("*/60 */24 */31 */12 */7", ""),
        ("@daily", ""),
    ],
)
def test_next_warns_of_a_step_that_is_longer_than_its_field(expression, advice):
    result = CliRunner().invoke(main, ["next", expression, "--json"])
    assert len(json.loads(result.stdout)["times"]) == 5
    assert advice in result.stderr and bool(result.stderr) == bool(advice)
