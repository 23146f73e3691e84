"""A cron expression in English, by cron-descriptor.

Given the expression as typed, the library would call `*/7` "every 7 minutes", drop the "or"
between some day fields, and refuse `L-3W`. So it gets one part at a time, rewritten from the
parsed values as plain lists and ranges, with a step only where that divides the field evenly.
"""

import re
from itertools import groupby

from cron_descriptor import (  # type: ignore[import-untyped]
    DescriptionTypeEnum,
    ExpressionDescriptor,
)

from tickwork._schedules.cron.fields import MonthDays, Weekdays
from tickwork._schedules.cron.pattern import Pattern
from tickwork._schedules.walltime import DAY_SECONDS

_MOST_TIMES_LISTED = 8


def in_english(pattern: Pattern) -> str:
    dates = pattern.dates
    days = []
    if not dates.whole_months:
        if not dates.any_month_day:
            days.append(_month_days(dates.month_days))
        if not dates.any_weekday:
            days.append(_weekdays(dates.weekdays))
    parts = [_times(pattern), (", or " if dates.either else ", but only ").join(days)]
    if len(dates.months) < 12:
        months = _ask("MONTH", f"0 0 0 * {_runs(dates.months)} *")
        parts.append("only in " + months.removeprefix("only in "))
    text = ", ".join(filter(None, parts))
    return text[0].upper() + text[1:]


def _times(pattern: Pattern) -> str:
    seconds, minutes, hours = pattern.seconds, pattern.minutes, pattern.hours
    count = pattern.times_until(DAY_SECONDS)
    if count <= _MOST_TIMES_LISTED:
        width = 5 if seconds == (0,) else 8
        times = map(pattern.time_at, range(count))
        *others, last = (f"{t // 3600:02}:{t // 60 % 60:02}:{t % 60:02}"[:width] for t in times)
        return f"at {', '.join(others)} and {last}" if others else f"at {last}"
    # "Every minute, every 2 hours" says little: a step suits only the smallest unit that varies.
    one_a_minute = len(seconds) == 1
    one_an_hour = one_a_minute and len(minutes) == 1
    is_one_stretch = hours[-1] - hours[0] == len(hours) - 1
    hour_field = _step(hours, 24, one_an_hour) or (f"{hours[0]}-{hours[-1]}" * is_one_stretch)
    second_field = _step(seconds, 60) or _runs(seconds)
    minute_field = _step(minutes, 60, one_a_minute) or _runs(minutes)
    text = _ask("TIMEOFDAY", f"{second_field} {minute_field} {hour_field or '*'} * * *")
    text = re.sub(", every (minute|hour)(?=,|$)", "", text)
    if hour_field:
        return text
    # The library would say "every minute, at 09:00 and 11:00".
    listed = _runs(hours).replace(",", ", ").replace("-", " through ")
    return f"{'on the hour' if text.lower() == 'every hour' else text}, in hours {listed}"


def _month_days(days: MonthDays) -> str:
    first = days.values[0]
    if days.from_end and first:
        day = f"{first} day{'s' * (first > 1)} before the last day of the month"
        return f"on the weekday nearest {day}" if days.nearest_weekday else day
    field = ("L" if days.from_end else _runs(days.values)) + "W" * days.nearest_weekday
    return _ask("DAYOFMONTH", f"0 0 0 {field} * *")


def _weekdays(days: Weekdays) -> str:
    suffix = "L" if days.nth < 0 else f"#{days.nth}" if days.nth else ""
    text = _ask("DAYOFWEEK", f"0 0 0 * * {_runs(days.values)}{suffix}")
    return "on " + text.removeprefix("only ").removeprefix("on ")


def _step(values: tuple[int, ...], size: int, allowed: bool = True) -> str | None:
    step = size // len(values)
    if step == 1 and len(values) == size:
        return "*"
    is_even = len(values) > 1 and not size % step and values == tuple(range(0, size, step))
    return f"*/{step}" if allowed and is_even else None


def _runs(values: tuple[int, ...]) -> str:
    """As a list, with ranges for three or more values in a row."""
    items = []
    for _, group in groupby(enumerate(values), lambda pair: pair[1] - pair[0]):
        run = [value for _, value in group]
        if len(run) > 2:
            items.append(f"{run[0]}-{run[-1]}")
        else:
            items.extend(map(str, run))
    return ",".join(items)


def _ask(part: str, expression: str) -> str:
    descriptor = ExpressionDescriptor(
        expression,
        locale_code="en_US",
        use_24hour_time_format=True,
        six_field_expression_has_seconds=True,
    )
    return str(descriptor.get_description(DescriptionTypeEnum[part])).strip(", ")
