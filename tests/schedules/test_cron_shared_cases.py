"""Cases from the unit tests of Cronos, cronsim and croniter, if they lie beside the checkout."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from tickwork._schedules.cron import cron

CASES = Path(__file__).parents[3] / "shared" / "cron"
pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="the outside cases are not here")


def rows(name):
    return [json.loads(line) for line in (CASES / name).read_text("utf-8").splitlines()]


def test_next_times():
    def is_right(row):
        answer = cron(row["expr"], tz=row["tz"]).next_after(datetime.fromisoformat(row["after"]))
        return answer == (row["next"] and datetime.fromisoformat(row["next"]))

    assert [row for row in rows("next.jsonl") if not is_right(row)] == []


def test_invalid_expressions():
    for row in rows("invalid.jsonl"):
        with pytest.raises(ValueError, match="cron expression"):
            cron(row["expr"])
