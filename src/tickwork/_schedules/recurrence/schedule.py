"""`rrule`."""

from datetime import date, datetime, time
from functools import cached_property, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from tickwork._schedules.base import zone_given
from tickwork._schedules.walltime import WallSchedule, from_wall, to_wall
from tickwork._time.durations import SECOND
from tickwork._time.instants import (
    LATEST,
    Instant,
    format_instant,
    from_datetime,
    from_wall_time,
    to_datetime,
    to_instant,
)
from tickwork._time.zones import Zone, to_zone


class Recurrence(WallSchedule):
    def __init__(self, text: str, start: int, start_wall: int, zone: ZoneInfo) -> None:
        # Late, to keep `import tickwork` light.
        from tickwork._schedules.recurrence.expansion import Expansion
        from tickwork._schedules.recurrence.parser import parse

        self.rule = rule = parse(text)
        super().__init__(Expansion(rule, start_wall).next_wall, zone, fixed_time=True)
        # Neither gives the other where the clocks change: a start of 02:30 means 02:30 every day,
        # even if its own day has no such time.
        self.start = start
        self._start_wall = start_wall
        self._end = LATEST if rule.until is None else _end_of(rule.until, zone)

    @cached_property
    def impossible(self) -> bool:  # type: ignore[override]
        return self.following(self.start - 1, 0) is None

    def following(self, after: int, anchor: int) -> int | None:
        later = super().following(after if after >= self.start else self.start - 1, anchor)
        return None if later is None or later > self._end else later

    def to_json(self) -> dict[str, Any]:
        naive = from_wall(self._start_wall)
        is_plain = from_wall_time(naive, self.zone) == self.start  # not in a repeated hour's second
        start = naive.isoformat() if is_plain else format_instant(self.start)
        return {"kind": "rrule", "rule": self.rule.text, "start": start, "tz": self.zone.key}

    def __str__(self) -> str:
        return f"rrule {self.rule.text}, starting {self.to_json()['start']} ({self.zone.key})"


_shared_recurrence = lru_cache(maxsize=1024)(Recurrence)


def _end_of(until: date, zone: ZoneInfo) -> int:
    end = until if isinstance(until, datetime) else datetime.combine(until, time.max)
    return from_datetime(end) if end.tzinfo else from_wall_time(end, zone)


def _as_given(start: Instant, instant: int) -> datetime:
    """The start with its own clock reading, if it has no offset or has a zone."""
    if isinstance(start, datetime):
        return start
    try:
        return datetime.fromisoformat(" ".join(start.upper().split()))
    except ValueError:  # a spelling of UTC that only `to_instant` knows
        return to_datetime(instant)


def rrule(rule: str, *, start: Instant, tz: Zone | None = None) -> Recurrence:
    """Run by an RFC 5545 recurrence rule, such as 'FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9'.

    Intervals count from `start`, which also supplies what the rule leaves out, such as the time
    of day. The rule follows the clocks in `tz`: by default the `ZoneInfo` of `start`, or else UTC.
    """
    if not isinstance(rule, str):
        raise TypeError(f"recurrence rule {rule!r:.100} is not text; give one such as 'FREQ=DAILY'")
    instant = to_instant(start, "start", tz)
    moment = _as_given(start, instant)
    zone = zone_given(start, tz) or to_zone("UTC")
    if moment.utcoffset() is not None and moment.tzinfo is not zone:
        moment = to_datetime(instant).astimezone(zone)
    first_pass = from_wall_time(moment.replace(tzinfo=None), zone)
    instant = max(instant, first_pass) if moment.fold else first_pass
    return _shared_recurrence(rule, instant - instant % SECOND, to_wall(moment), zone)
