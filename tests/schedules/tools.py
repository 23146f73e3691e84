"""What the tests of schedules share."""

import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from tickwork._schedules.codec import schedule_from_json
from tickwork._time.instants import to_instant as micros

MINUTE = timedelta(minutes=1)

#: A zone and a year in which its clocks change, each in a way of its own.
CHANGING_ZONES = [
    ("America/New_York", 2027),
    ("Europe/Oslo", 2027),
    ("Europe/Dublin", 2027),  # its winter is the "saving" time
    ("Australia/Lord_Howe", 2027),  # by half an hour
    ("Pacific/Chatham", 2027),  # at 02:45
    ("America/Sao_Paulo", 2017),  # at midnight
    ("America/Havana", 2027),  # repeats the hour after midnight
    ("America/Santiago", 2027),
    ("America/St_Johns", 2006),  # at 00:01, back into the day before
    ("America/Nuuk", 2027),  # skips the last hour of a day
    ("Antarctica/Troll", 2027),  # by two hours
    ("Africa/Casablanca", 2023),  # twice in five weeks
    ("Asia/Kathmandu", 1985),  # by 15 minutes
    ("Pacific/Apia", 2011),  # skips 30 December
    ("Pacific/Kwajalein", 1969),  # repeats 23 hours
]


def times(schedule, after, n, tz="UTC"):
    """The next times as text: to the minute where that is exact, with the offset outside UTC."""
    moments = [moment.astimezone(ZoneInfo(tz)) for moment in schedule.upcoming(n, after)]
    texts = [m.isoformat(" ", "seconds" if m.second else "minutes") for m in moments]
    return [text.removesuffix("+00:00") if tz == "UTC" else text for text in texts]


def through_json(schedule):
    return schedule_from_json(json.loads(json.dumps(schedule.to_json())))


def changes_of(zone, year):
    """An instant in the six hours before each change of the clocks."""
    probes = [datetime(year, 1, 1, tzinfo=UTC) + timedelta(hours=6 * i) for i in range(1465)]
    return [
        before
        for before, after in pairwise(probes)
        if before.astimezone(zone).utcoffset() != after.astimezone(zone).utcoffset()
    ]


def clock_readings(zone, around):
    """Each minute from two days before to two days after, and what the wall clock shows then."""
    instants = [around + MINUTE * i for i in range(-2880, 2880)]
    return [(instant, instant.astimezone(zone).replace(tzinfo=None)) for instant in instants]


def walk(readings, matches, *, fixed_time):
    """The occurrences by brute force, as a cron daemon that wakes each minute finds them."""
    found, reached = [], readings[0][1] - MINUTE
    for instant, wall in readings:
        due = not fixed_time and matches(wall)
        while fixed_time and reached < wall:
            reached += MINUTE
            due = due or matches(reached)
        if due:
            found.append(instant)
    return found


def caught_up(schedule, due, until):
    return schedule.catch_up(micros(due), micros(until), micros(due))
