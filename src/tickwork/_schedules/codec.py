"""Schedules from their JSON form."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tickwork._schedules.base import BaseSchedule
from tickwork._schedules.combinators import between, excluding, union
from tickwork._schedules.cron import cron
from tickwork._schedules.excluded import excluded_from_json
from tickwork._schedules.intervals import continuously, every
from tickwork._schedules.once import after, at
from tickwork._schedules.recurrence import rrule

_READERS: dict[str, Callable[..., BaseSchedule]] = {
    "after": lambda delay: after(delay),
    "at": at,
    "between": lambda schedule, start, end: between(schedule_from_json(schedule), start, end),
    "continuously": continuously,
    "cron": cron,
    "every": every,
    "excluding": lambda schedule, dates, tz: excluding(
        schedule_from_json(schedule), excluded_from_json(dates), tz
    ),
    "rrule": rrule,
    "union": lambda parts: union(*map(schedule_from_json, parts)),
}


def schedule_from_json(form: dict[str, Any]) -> BaseSchedule:
    """Rebuild a built-in schedule from what its `to_json()` gave."""
    try:
        fields = {**form}
        return _READERS[fields.pop("kind")](**fields)
    except (LookupError, TypeError, RecursionError):
        raise ValueError(f"{form!r:.200} is not the JSON form of a built-in schedule") from None


@lru_cache(maxsize=4096)
def read_stored(text: str) -> BaseSchedule:
    """Jobs with one schedule share one object."""
    return schedule_from_json(json.loads(text))


def describe_stored(text: str) -> str:
    """Words for a stored schedule, even one that only its job's code can rebuild."""
    try:
        return str(read_stored(text))
    except ValueError:
        return "a schedule of the application's own"
