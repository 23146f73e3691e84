"""Schedules that are written in wall-clock time, and what daylight saving does to them.

Everything here is in whole seconds. A *wall* time is an instant plus the zone's offset.
"""

from bisect import bisect_left
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from tickwork._schedules.base import BaseSchedule
from tickwork._time.durations import SECOND
from tickwork._time.instants import EARLIEST, EPOCH, LATEST

#: When the clocks change, and the offsets before and after. Equal offsets mean no change.
Shift = tuple[int, int, int]

DAY_SECONDS = 86_400
ONE_SECOND = timedelta(seconds=1)
_MOST_DAYS_KEPT = 30_000
#: A time that the clocks skip costs up to three leaps, so these outlast the calendar's 400 years.
_MOST_LEAPS = 1500


def to_wall(moment: datetime) -> int:
    """What the clock in `moment` shows, whatever its zone."""
    return (moment.replace(tzinfo=EPOCH.tzinfo) - EPOCH) // ONE_SECOND


def from_wall(wall: int) -> datetime:
    return (EPOCH + ONE_SECOND * wall).replace(tzinfo=None)


class Shifts(dict[int, Shift]):
    """Maps a UTC day to the zone's shift on that day, the day before or the day after.

    zoneinfo does not list its transitions, so they are probed for, a month at a time. No zone has
    two in three days, and none is larger than a day.
    """

    def __init__(self, zone: ZoneInfo) -> None:
        self._zone = zone

    def __missing__(self, wanted: int) -> Shift:
        if len(self) > _MOST_DAYS_KEPT:
            self.clear()
        first = wanted - wanted % 30
        probes = [day * DAY_SECONDS for day in range(first - 1, first + 33, 3)]
        offsets = [self._offset_at(probe) for probe in probes]
        days = dict.fromkeys(range(first, first + 30), _steady(offsets[0]))
        for start, (before, after) in zip(probes, pairwise(offsets), strict=False):
            if before != after:
                when = self._change_from(start, after)
                for day in range(max(first, when // DAY_SECONDS - 1), first + 30):
                    is_near = day <= when // DAY_SECONDS + 1
                    days[day] = (when, before, after) if is_near else _steady(after)
        self.update(days)
        return days[wanted]

    def _change_from(self, start: int, offset: int) -> int:
        seconds = range(start, start + 3 * DAY_SECONDS)
        return start + bisect_left(seconds, True, key=lambda at: self._offset_at(at) == offset)

    def _offset_at(self, second: int) -> int:
        second = min(max(second, EARLIEST // SECOND), LATEST // SECOND)
        offset = (EPOCH + ONE_SECOND * second).astimezone(self._zone).utcoffset()
        return offset // ONE_SECOND if offset else 0


shifts_in = cache(Shifts)


@cache
def _steady(offset: int) -> Shift:
    return EARLIEST, offset, offset


class WallSchedule(BaseSchedule):
    """`next_wall` gives the first wall time of the schedule that is later than a wall time.

    If `fixed_time`, a time that clocks skip runs at the gap's end, and one that they repeat runs
    in its first pass. Otherwise the schedule runs whenever a clock on the wall matches it.
    """

    zone: ZoneInfo

    def __init__(
        self, next_wall: Callable[[int], int | None], zone: ZoneInfo, *, fixed_time: bool
    ) -> None:
        self.zone = zone
        self._next_wall = next_wall
        self._fixed_time = fixed_time
        self._shifts = shifts_in(zone)
        self._next_second = next_wall if zone.key == "UTC" else self._next_in_zone

    def following(self, after: int, anchor: int) -> int | None:
        second = self._next_second(after // SECOND)
        return None if second is None or (later := second * SECOND) > LATEST else later

    def _next_in_zone(self, second: int) -> int | None:
        leaps = 0
        while leaps < _MOST_LEAPS:
            day = second // DAY_SECONDS
            when, before, offset = self._shifts[day]
            if second < when:
                wall = self._next_wall(second + before)
                if wall is not None and wall < when + before:
                    return wall - before
                if wall is not None and wall < when + offset and self._fixed_time:
                    return when
                second = when - 1
            if before > offset and self._fixed_time:
                second = max(second, when + before - offset - 1)  # past the second pass
            wall = self._next_wall(second + offset)
            if wall is None:
                return None
            later = wall - offset
            if later // DAY_SECONDS <= day + 1:
                return later
            # The offset may be another by then. It is simple if no shift is near.
            _, before, offset = shift = self._shifts[later // DAY_SECONDS]
            if before == offset and self._shifts[(wall - offset) // DAY_SECONDS] is shift:
                return wall - offset
            # Nothing matches on the way, so look again from close by.
            second = max(second, (day + 1) * DAY_SECONDS, later - 2 * DAY_SECONDS)
            leaps += 1
        return None

    def daylight_saving_note(self, occurrence: int) -> str | None:
        """What a change of the clocks does to this occurrence, if anything."""
        second = occurrence // SECOND
        when, before, after = self._shifts[second // DAY_SECONDS]
        if second == when and self._fixed_time:
            wall = self._next_wall(when + before - 1)
            if wall is not None and wall < when + after:
                skipped = from_wall(wall).isoformat(" ").removesuffix(":00")
                return f"moved from {skipped}, which the clocks skip"
        if when - (before - after) <= second < when:
            runs = "runs in the first only" if self._fixed_time else "this is the first"
            return f"the clocks pass this time twice; {runs}"
        if when <= second < when + (before - after):
            return "the clocks pass this time twice; this is the second"
        return None
