"""Sets of days that follow the calendar, such as "last Fridays". Days count from 1970-01-01.

The calendar repeats every 400 years, in which there are only 21 kinds of year. A set works out
one year of each kind, when it first meets it, and searches the rest by table.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from datetime import date
from itertools import accumulate, compress

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_CYCLE_DAYS = 146_097
LAST_DAY = date.max.toordinal() - _EPOCH_ORDINAL


def day_number(day: date) -> int:
    return day.toordinal() - _EPOCH_ORDINAL


def to_date(day: int) -> date:
    return date.fromordinal(day + _EPOCH_ORDINAL)


def month_start(year: int, month: int) -> int:
    """The month's first day. Both may run over: month 13, or the year 10000."""
    cycles, year = divmod(year + (month - 1) // 12 - 2000, 400)
    return day_number(date(2000 + year, (month - 1) % 12 + 1, 1)) + cycles * _CYCLE_DAYS


def _two_cycles() -> tuple[list[int], list[int]]:
    """From 1970: each year's first day, and the earliest year with the same calendar."""
    lengths = [365 + (y % 4 == 0 and (y % 100 != 0 or y % 400 == 0)) for y in range(1970, 2370)]
    starts = list(accumulate(lengths * 2, initial=0))
    kinds: dict[tuple[int, int, int], int] = {}
    # Week numbers depend on the length of the year before, too.
    models = [
        kinds.setdefault((starts[i] % 7, lengths[i], lengths[i - 1]), 1970 + i) for i in range(400)
    ]
    return starts, models * 2


_YEAR_STARTS, _MODEL_YEARS = _two_cycles()


class DaySet(dict[int, bytes]):
    """Maps a model year to a flag for each of its days. `days_in(year)` says which are set."""

    def __init__(self, days_in: Callable[[int], Iterable[int]]) -> None:
        self._days_in = days_in

    def __missing__(self, year: int) -> bytes:
        flags = bytearray(366)
        for day in self._days_in(year):
            flags[day - _YEAR_STARTS[year - 1970]] = 1
        return self.setdefault(year, bytes(flags))

    def first_from(self, day: int) -> int | None:
        """The first member that is `day` or later; None only if the set is empty."""
        in_cycle = day % _CYCLE_DAYS
        first = year = bisect_right(_YEAR_STARTS, in_cycle) - 1
        found = self[_MODEL_YEARS[year]].find(1, in_cycle - _YEAR_STARTS[year])
        while found < 0:
            year += 1
            if year > first + 400:
                return None
            found = self[_MODEL_YEARS[year]].find(1)
        return day - in_cycle + _YEAR_STARTS[year] + found

    def within(self, start: int, stop: int) -> list[int]:
        """The members from `start` up to, but not including, `stop`."""
        members: list[int] = []
        while start < stop:
            in_cycle = start % _CYCLE_DAYS
            year = bisect_right(_YEAR_STARTS, in_cycle) - 1
            flags, new_year = self[_MODEL_YEARS[year]], start - in_cycle + _YEAR_STARTS[year]
            end = min(stop, start - in_cycle + _YEAR_STARTS[year + 1])
            members += compress(range(start, end), flags[start - new_year : end - new_year])
            start = end
        return members
