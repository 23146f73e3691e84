"""A parsed cron expression, and the search for its next wall time. It knows no zones."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tickwork._schedules.cron.fields import MonthDays, Weekdays
from tickwork._schedules.days import DaySet, month_start
from tickwork._schedules.walltime import DAY_SECONDS

_SUNDAY, _THURSDAY, _SATURDAY = 0, 4, 6


def _weekday(day: int) -> int:
    return (day + _THURSDAY) % 7


class Dates(NamedTuple):
    """The three fields that choose days."""

    month_days: MonthDays
    months: tuple[int, ...]
    weekdays: Weekdays
    #: A day needs to match only one of `month_days` and `weekdays`.
    either: bool

    @property
    def any_month_day(self) -> bool:
        return len(self.month_days.values) == 31

    @property
    def any_weekday(self) -> bool:
        return len(self.weekdays.values) == 7

    @property
    def whole_months(self) -> bool:
        return (any if self.either else all)((self.any_month_day, self.any_weekday))

    def days_in(self, year: int) -> Iterator[int]:
        for month in self.months:
            days = range(month_start(year, month), month_start(year, month + 1))
            by_date, by_weekday = self._by_date(days), self._by_weekday(days)
            yield from by_date | by_weekday if self.either else by_date & by_weekday

    def _by_date(self, month: range) -> set[int]:
        values, from_end, nearest_weekday = self.month_days
        days = {month[-1] - value if from_end else month[0] + value - 1 for value in values}
        days = {day for day in days if day in month}
        return {_nearest_weekday(day, month) for day in days} if nearest_weekday else days

    def _by_weekday(self, month: range) -> set[int]:
        values, nth = self.weekdays
        wanted = slice(-1, None) if nth < 0 else slice(nth - 1, nth) if nth else slice(None)
        first = _weekday(month[0])
        return {day for value in values for day in month[(value - first) % 7 :: 7][wanted]}


def _nearest_weekday(day: int, month: range) -> int:
    """It never leaves the month: Saturday the 1st gives Monday the 3rd."""
    if _weekday(day) == _SATURDAY:
        return day - 1 if day - 1 in month else day + 2
    if _weekday(day) == _SUNDAY:
        return day + 1 if day + 1 in month else day - 2
    return day


@lru_cache(maxsize=1024)
def _day_set(dates: Dates) -> DaySet:
    return DaySet(dates.days_in)


@lru_cache(maxsize=256)
def _minute_starts(hours: tuple[int, ...], minutes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(hour * 3600 + minute * 60 for hour in hours for minute in minutes)


class Pattern:
    def __init__(
        self,
        text: str,
        seconds: tuple[int, ...],
        minutes: tuple[int, ...],
        hours: tuple[int, ...],
        dates: Dates,
        *,
        fixed_time: bool,
    ) -> None:
        self.text = text
        self.seconds = seconds
        self.minutes = minutes
        self.hours = hours
        self.dates = dates
        self.fixed_time = fixed_time
        self._minute_starts = _minute_starts(hours, minutes)
        self._last_second = seconds[-1]
        self._first_time = self._minute_starts[0] + seconds[0]
        self._last_time = self._minute_starts[-1] + seconds[-1]
        self._days = None if dates.whole_months and len(dates.months) == 12 else _day_set(dates)

    def next_wall(self, wall: int) -> int | None:
        """The first match later than `wall`, in seconds; None if there never is one."""
        day, time = wall // DAY_SECONDS, wall % DAY_SECONDS
        if time >= self._last_time:
            day, time = day + 1, -1
        if self._days is not None and (found := self._days.first_from(day)) != day:
            return None if found is None else found * DAY_SECONDS + self._first_time
        if time < self._first_time:
            return day * DAY_SECONDS + self._first_time
        starts = self._minute_starts
        minute = starts[bisect_right(starts, time - self._last_second)]
        if self._last_second:
            return (
                day * DAY_SECONDS + minute + self.seconds[bisect_right(self.seconds, time - minute)]
            )
        return day * DAY_SECONDS + minute

    def times_until(self, time: int) -> int:
        """How many of a matching day's times are at or before this second of the day."""
        minutes = bisect_right(self._minute_starts, time)
        if not minutes:
            return 0
        in_last = bisect_right(self.seconds, time - self._minute_starts[minutes - 1])
        return (minutes - 1) * len(self.seconds) + in_last

    def time_at(self, index: int) -> int:
        """One of a matching day's times, as a second of the day."""
        minute, second = divmod(index, len(self.seconds))
        return self._minute_starts[minute] + self.seconds[second]
