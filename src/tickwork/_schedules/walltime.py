"""Schedules that are written in wall-clock time, and what daylight saving does to them.

Everything here is in whole seconds. A *wall* time is an instant plus the zone's offset.
"""

from bisect import bisect_left
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo

from tickwork._schedules.base import BaseSchedule
from tickwork._schedules.days import DAY_SECONDS
from tickwork._time.durations import SECOND
from tickwork._time.instants import EARLIEST, EPOCH, LATEST

#: When the clocks change, and the offsets before and after. Equal offsets mean no change.
Shift = tuple[int, int, int]

ONE_SECOND = timedelta(seconds=1)
#: A time that the clocks skip costs up to three leaps, so these outlast the calendar's 400 years.
_MOST_LEAPS = 1500


def to_wall(moment: datetime) -> int:
    """What the clock in `moment` shows, whatever its zone."""
    return (moment.replace(tzinfo=EPOCH.tzinfo) - EPOCH) // ONE_SECOND


def from_wall(wall: int) -> datetime:
    return (EPOCH + ONE_SECOND * wall).replace(tzinfo=None)


@cache
def shifts_in(zone: ZoneInfo) -> Callable[[int], Shift]:
    """A function that gives the zone's shift in a UTC day, the day before or the day after.

    zoneinfo does not list its transitions, so they are probed for. No zone has two in three days,
    and none is larger than a day.
    """

    def offset_at(second: int) -> int:
        second = min(max(second, EARLIEST // SECOND), LATEST // SECOND)
        offset = (EPOCH + ONE_SECOND * second).astimezone(zone).utcoffset()
        return offset // ONE_SECOND if offset else 0

    @lru_cache(maxsize=16_384)
    def shift_near(day: int) -> Shift:
        start, end = (day - 1) * DAY_SECONDS, (day + 2) * DAY_SECONDS
        before, after = offset_at(start), offset_at(end)
        if before != after:
            start += bisect_left(range(start, end), True, key=lambda at: offset_at(at) == after)
            return start, before, after
        return _steady(after)

    return shift_near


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
        self._shift_near = shifts_in(zone)
        self._next_second = next_wall if zone.key == "UTC" else self._next_in_zone

    def following(self, after: int, anchor: int) -> int | None:
        second = self._next_second(after // SECOND)
        return None if second is None or (later := second * SECOND) > LATEST else later

    def _next_in_zone(self, second: int) -> int | None:
        leaps = 0
        while leaps < _MOST_LEAPS:
            day = second // DAY_SECONDS
            when, before, offset = self._shift_near(day)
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
            _, before, offset = shift = self._shift_near(later // DAY_SECONDS)
            if before == offset and self._shift_near((wall - offset) // DAY_SECONDS) is shift:
                return wall - offset
            # Nothing matches on the way, so look again from close by.
            second = max(second, (day + 1) * DAY_SECONDS, later - 2 * DAY_SECONDS)
            leaps += 1
        return None

    def daylight_saving_note(self, occurrence: int) -> str | None:
        """What a change of the clocks does to this occurrence, if anything."""
        second = occurrence // SECOND
        when, before, after = self._shift_near(second // DAY_SECONDS)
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
