"""The days that `.excluding` leaves out, from any container of dates."""

import copy
import re
import sys
import threading
from collections.abc import Container, Iterable
from datetime import date, datetime
from functools import lru_cache
from itertools import islice
from typing import Any

Dates = Container[date] | Iterable[date | str] | date | str

_MOST_LISTED = 100_000
_PLAIN_COLLECTIONS: tuple[Any, ...] = (list, tuple, set, frozenset, dict, type({}.keys()))
#: A calendar's name describes it if they agree on these years, and on all that it has filled.
_SAMPLE_YEARS = range(2026, 2030)
# A calendar that fills itself marks a year as done first, so a second thread would find it empty.
_asking = threading.RLock()


class ExcludedDays:
    def __init__(
        self, days: Container[date], form: Any, words: str, *, original: object = None
    ) -> None:
        self.container = days
        self.form = form
        self.words = words
        #: The user's own container, if `form` is not enough to rebuild it.
        self.original = original

    @property
    def listed(self) -> frozenset[date] | None:
        return self.container if type(self.container) is frozenset else None

    def __contains__(self, day: object) -> bool:
        with _asking:
            return day in self.container


def to_excluded(dates: Dates) -> ExcludedDays:
    if isinstance(dates, ExcludedDays):
        return dates
    if isinstance(dates, date | str):
        return _from_list([dates])
    if isinstance(dates, getattr(sys.modules.get("holidays"), "HolidayBase", ())):
        return _from_holidays(dates)
    if isinstance(dates, type | bytes) or not isinstance(dates, Container | Iterable):
        raise TypeError(
            f"dates {dates!r:.100} is not a container of dates; give a list or set of them, a "
            "holidays calendar, or any object that answers `day in it`"
        )
    # A container with a test of its own may hold more than iterating it shows.
    test = getattr(type(dates), "__contains__", None)
    is_plain = test is None or any(test is kind.__contains__ for kind in _PLAIN_COLLECTIONS)
    if isinstance(dates, Iterable) and is_plain:
        return _from_list(dates)
    assert isinstance(dates, Container)
    name = type(dates).__qualname__
    return ExcludedDays(dates, {"custom": name}, name, original=dates)


def excluded_from_json(form: Any) -> ExcludedDays:
    if isinstance(form, list):
        return _from_list(form)
    return _named_calendar(**{**form, "categories": tuple(form["categories"])})


def _from_list(values: Iterable[object]) -> ExcludedDays:
    given = list(islice(values, _MOST_LISTED + 1))
    if len(given) > _MOST_LISTED:
        raise ValueError(
            f"more than {_MOST_LISTED:,} dates are listed; give an object that answers `day in it`"
        )
    days = frozenset(map(_to_date, given))
    form = [day.isoformat() for day in sorted(days)]
    words = ", ".join(form) if 0 < len(form) <= 3 else f"{len(form):,} dates"
    return ExcludedDays(days, form, words)


def _to_date(value: object) -> date:
    if isinstance(value, datetime):
        raise TypeError(f"excluded date {str(value)!r} is a time, not a day; give its .date()")
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    if not isinstance(value, str):
        raise TypeError(f"excluded date {value!r:.100} is not a date, or text such as '2027-12-25'")
    try:
        return date.fromisoformat(value.strip())
    except ValueError:
        raise ValueError(f"excluded date {value[:100]!r} is not a day like '2027-12-25'") from None


def _from_holidays(calendar: Any) -> ExcludedDays:
    """By name if the `holidays` package can make its like again; otherwise as the user's own."""
    if not calendar.expand:
        return _from_list(calendar)
    own: Any
    with _asking:
        own = copy.deepcopy(calendar)
    years = {*own.years, *_SAMPLE_YEARS}
    _days_of(own, years)
    code = getattr(own, "market", None) or getattr(own, "country", None)
    try:
        named = _named_calendar(code, own.subdiv, tuple(sorted(own.categories)), own.observed)
        is_theirs = type(own).__module__.startswith("holidays.")
        if is_theirs and _days_of(named.container, years) == sorted(own):
            return named
    except (ValueError, TypeError):
        pass
    return ExcludedDays(own, {"custom": "holidays"}, "a calendar of holidays", original=calendar)


def _days_of(calendar: Any, years: Iterable[int]) -> list[date]:
    wanted = set(years)
    with _asking:
        for year in sorted(wanted):
            calendar.get(date(year, 1, 1))  # fills the year
        return sorted(day for day in calendar if day.year in wanted)


@lru_cache(maxsize=256)
def _named_calendar(
    holidays: str, subdiv: str | None, categories: tuple[str, ...], observed: bool
) -> ExcludedDays:
    form = {
        "holidays": holidays,
        "subdiv": subdiv,
        "categories": [*categories],
        "observed": observed,
    }
    # The package looks the code up among its own attributes, so it must be no other name.
    if not re.fullmatch("[A-Z][A-Z0-9]{1,5}", holidays):
        raise ValueError(f"{holidays!r:.60} is not the code of a country or market")
    try:
        from holidays import country_holidays

        calendar = country_holidays(holidays, subdiv, categories=categories, observed=observed)
    except (ImportError, NotImplementedError) as problem:
        raise ValueError(f"the holidays of {holidays} cannot be loaded: {problem}") from None
    return ExcludedDays(calendar, form, f"the holidays of {holidays}" + f"-{subdiv}" * bool(subdiv))
