import random
import re
from bisect import bisect_right
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from tests.schedules.tools import (
    CHANGING_ZONES,
    caught_up,
    changes_of,
    clock_readings,
    micros,
    times,
    walk,
)
from tickwork._schedules.cron import cron
from tickwork._schedules.recurrence import rrule

NEW_YORK = "America/New_York"
SPRING, AUTUMN = "2027-03-14T00:00-05:00", "2027-11-07T00:00-04:00"


@pytest.mark.parametrize(
    ("expr", "after", "expected"),
    [
        ("30 2 * * *", SPRING, "03-14 03:00-04:00, 03-15 02:30-04:00"),
        ("0,30 2,3 * * *", SPRING, "03-14 03:00-04:00, 03-14 03:30-04:00"),
        ("30 * * * *", SPRING, "03-14 00:30-05:00, 03-14 01:30-05:00, 03-14 03:30-04:00"),
        ("*/30 2 * * *", SPRING, "03-15 02:00-04:00"),
        ("30 1 * * *", AUTUMN, "11-07 01:30-04:00, 11-08 01:30-05:00"),
        ("30 1 * * *", "2027-11-07T01:10-05:00", "11-08 01:30-05:00"),
        ("* 59 1 * * *", "2027-11-07T01:59:58-04:00", "11-07 01:59:59-04:00, 11-08 01:59-05:00"),
        ("0 * * * *", AUTUMN, "11-07 01:00-04:00, 11-07 01:00-05:00, 11-07 02:00-05:00"),
        ("*/40 1 7 11 *", "2027-11-07T01:45-04:00", "11-07 01:00-05:00, 11-07 01:40-05:00"),
    ],
)
def test_new_york(expr, after, expected):
    wanted = [f"2027-{time}" for time in expected.split(", ")]
    assert times(cron(expr, tz=NEW_YORK), after, len(wanted), NEW_YORK) == wanted


def test_a_skipped_day():
    noon = cron("0 12 * * *", tz="Pacific/Apia")
    assert times(noon, "2011-12-29T12:00-10:00", 2, "Pacific/Apia") == [
        "2011-12-31 00:00+14:00",
        "2011-12-31 12:00+14:00",
    ]


def random_cases(rng, readings):
    """Expressions that are busy near the change, each with a test of a wall time."""
    near = [wall for _, wall in readings[2880 - 60 : 2880 + 420]]
    for _ in range(14):
        minutes = {0, *rng.sample([1, 15, 29, 30, 45, 59], 2)} - {rng.choice([0, 2])}
        hours = {rng.choice(near).hour for _ in range(4)}
        minute, hour = (",".join(map(str, sorted(values))) for values in (minutes, hours))
        if (style := rng.randrange(4)) == 0:
            minute, minutes = "*/20", {0, 20, 40}
        elif style == 1:
            hour, hours = "*", set(range(24))
        day = rng.choice([None, rng.choice(near).day])

        def matches(wall, minutes=minutes, hours=hours, day=day):
            return wall.minute in minutes and wall.hour in hours and day in (None, wall.day)

        yield minute, hour, day, matches


@pytest.mark.parametrize(("name", "year"), CHANGING_ZONES)
def test_agrees_with_a_walk_minute_by_minute(name, year):
    rng, zone = random.Random(name), ZoneInfo(name)
    changes = changes_of(zone, year)
    assert changes
    for change in changes:
        readings = clock_readings(zone, change)
        for minute, hour, day, matches in random_cases(rng, readings):
            fixed_time = "*" not in minute + hour
            schedules = [cron(f"{minute} {hour} {day or '*'} * *", tz=name)]
            if fixed_time:
                rule = f"FREQ=DAILY;BYHOUR={hour};BYMINUTE={minute}"
                rule += f";BYMONTHDAY={day}" if day else ""
                schedules.append(rrule(rule, start="1960-01-01", tz=name))
            expected = walk(readings, matches, fixed_time=fixed_time)
            questions = expected + [
                change + timedelta(seconds=rng.uniform(-span, span))
                for span in [30_000, 170_000] * 30
            ]
            for schedule in schedules:
                for question in questions:
                    answer, later = schedule.next_after(question), bisect_right(expected, question)
                    if later < len(expected):
                        assert answer == expected[later], (schedule, question)
                    else:
                        assert answer > readings[-1][0], (schedule, question)
                for _ in range(5 * bool(expected)):
                    first, last = sorted(rng.choices(range(len(expected)), k=2))
                    until = expected[last] + timedelta(seconds=rng.choice([0, 59]))
                    outage = caught_up(schedule, expected[first], until)
                    assert outage == (micros(expected[last]), last - first, True), schedule


@pytest.mark.parametrize(("name", "year"), CHANGING_ZONES)
def test_a_change_is_met_the_same_from_far_away(name, year):
    zone = ZoneInfo(name)
    for change in changes_of(zone, year):
        readings = clock_readings(zone, change)
        walls = {wall + timedelta(hours=h) for _, wall in readings[2880:3300:30] for h in (0, 1)}
        for wall in walls:
            for minute in (str(wall.minute), "*"):
                schedule = cron(f"{minute} {wall.hour} {wall.day} {wall.month} *", tz=name)
                from_close_by = schedule.next_after(change - timedelta(hours=26))
                for days in (2, 3, 100, 200):
                    assert schedule.next_after(change - timedelta(days)) == from_close_by


@pytest.mark.parametrize(
    ("expr", "instant", "note"),
    [
        (
            "30 2 * * *",
            "2027-03-14T03:00-04:00",
            "moved from 2027-03-14 02:30, which the clocks skip",
        ),
        ("0 3 * * *", "2027-03-14T03:00-04:00", None),
        ("0 * * * *", "2027-03-14T03:00-04:00", None),
        ("30 1 * * *", "2027-11-07T01:30-04:00", "runs in the first only"),
        ("30 * * * *", "2027-11-07T01:30-04:00", "this is the first"),
        ("30 * * * *", "2027-11-07T01:30-05:00", "this is the second"),
        ("0 * * * *", "2027-11-07T02:00-05:00", None),
    ],
)
def test_notes(expr, instant, note):
    found = cron(expr, tz=NEW_YORK).daylight_saving_note(micros(instant))
    assert found.endswith(note) if note else found is None


def test_the_table_in_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "schedules.md").read_text("utf-8")
    rows = re.findall(r"^\| `(.+)` \| (2027-\d\d-\d\d) \| (.+) \|$", page, re.MULTILINE)
    assert rows
    for expr, night, expected in rows:
        coming = cron(expr, tz=NEW_YORK).upcoming(9, f"{night}T00:30-04:00")
        local = [time.astimezone(ZoneInfo(NEW_YORK)) for time in coming]
        runs = [f"{t:%H:%M %Z}" for t in local if str(t.date()) == night and 1 <= t.hour < 4]
        assert (", ".join(runs) or "none") == expected
