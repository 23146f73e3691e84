import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import holidays
import pytest

from tests.schedules.tools import (
    CHANGING_ZONES,
    caught_up,
    changes_of,
    micros,
    through_json,
    times,
)
from tickwork._schedules.codec import describe_stored, schedule_from_json
from tickwork._schedules.cron import cron
from tickwork._schedules.intervals import continuously, every
from tickwork._schedules.once import after, at
from tickwork._schedules.recurrence import rrule

NOW = "2027-01-01T00:00Z"
OSLO = "Europe/Oslo"
NOON = cron("0 12 * * *")


@dataclass(frozen=True)
class DailyAt:
    hour: int

    def next_after(self, instant):
        today = instant.replace(hour=self.hour, minute=0, second=0, microsecond=0)
        return today if today > instant else today + timedelta(1)


class Weekends:
    def __contains__(self, day):
        return day.weekday() >= 5


class Always:
    def __contains__(self, day):
        return True


def days(schedule, n, start=NOW):
    return [time[5:10] for time in times(schedule, start, n)]


def test_a_shared_instant_runs_once():
    both = cron("0 */6 * * *") | cron("0 */4 * * *")
    assert [time[11:13] for time in times(both, NOW, 5)] == ["04", "06", "08", "12", "16"]


def test_a_union_is_the_same_however_it_is_written():
    a, b, c = NOON, every("1h"), at(NOW)
    assert (a | b) | c == c | (b | a) | a
    assert a | a == a


def test_relative_parts_count_from_the_anchor():
    both = every("5h") | NOON | after("1h")
    assert [time[11:13] for time in times(both, NOW, 5)] == ["01", "05", "10", "12", "15"]
    assert both.relative
    assert not both.once
    assert (every("5h", start=0) | NOON).first(micros(NOW)) == micros(NOW)


def test_a_past_instant_in_a_union_runs_now_and_brings_nothing_with_it():
    both, now = at("2020-01-01T00:00Z") | NOON, micros(NOW)
    assert both.catch_up(both.first(now), now, now) == (now, 0, True)
    assert both.following(now, now) == micros("2027-01-01T12:00Z")
    assert both.between("2026-01-01T00:00Z").first(now) == micros("2027-01-01T12:00Z")


def test_a_custom_schedule_on_either_side():
    assert DailyAt(3) | NOON == NOON | DailyAt(3) != NOON | DailyAt(4)
    assert times(DailyAt(3) | NOON, NOW, 2) == ["2027-01-01 03:00", "2027-01-01 12:00"]
    assert not (NOON | DailyAt(3)).between(NOW).excluding([]).storable
    with pytest.raises(TypeError, match="is not a schedule"):
        NOON | "0 9 * * *"


@pytest.mark.parametrize("schedule", [continuously(), every("5s", from_finish=True)])
def test_what_depends_on_runs_cannot_be_combined(schedule):
    for combine in (
        lambda: schedule | NOON,
        lambda: NOON | schedule,
        lambda: schedule.between(NOW),
        lambda: schedule.excluding([]),
    ):
        with pytest.raises(ValueError, match="depends on when runs end"):
            combine()


def test_between_includes_both_ends():
    assert days(NOON.between("2027-01-03T12:00Z", "2027-01-04T12:00Z"), 9) == ["01-03", "01-04"]
    assert days(NOON.between("2027-01-03T12:01Z", None), 1) == ["01-04"]
    assert days(NOON.between(end="2027-01-02T12:59", tz=OSLO), 9) == ["01-01"]
    assert days(NOON.between(date(2027, 1, 3), "2027-01-04", tz=OSLO), 9) == ["01-03", "01-04"]


def test_between_keeps_the_rhythm():
    limited = every("7h").between("2027-01-02T00:00Z", "2027-01-02T12:00Z")
    assert times(limited, NOW, 9) == ["2027-01-02 04:00", "2027-01-02 11:00"]
    assert limited.first(micros(NOW)) == micros("2027-01-02T04:00Z")


def test_between_counts_an_outage_up_to_its_end():
    limited = cron("* * * * *").between(NOW, "2027-01-11T00:00Z")
    outage = caught_up(limited, NOW, "2030-01-01T00:00Z")
    assert outage == (micros("2027-01-11T00:00Z"), 14_400, True)


def test_a_limited_one_off_is_still_one():
    past = at("2026-06-01T00:00Z")
    assert past.between("2026-01-01T00:00Z").once
    assert past.between("2026-01-01T00:00Z").first(micros(NOW)) == micros("2026-06-01T00:00Z")
    assert past.between(end="2026-12-01T00:00Z").first(micros(NOW)) is None


@pytest.mark.parametrize(
    ("bounds", "error", "words"),
    [
        (("2028-01-01T00:00Z", NOW), ValueError, "later than end"),
        (("2027-01-01T09:00", None), ValueError, "naive"),
        ((None, "2027-01-01"), ValueError, "pass tz="),
        ((5, None), TypeError, "start 5 is not a time"),
    ],
)
def test_bad_bounds(bounds, error, words):
    with pytest.raises(error, match=words):
        NOON.between(*bounds)


@pytest.mark.parametrize(
    ("schedule", "impossible"),
    [
        (cron("0 0 30 2 *") | cron("0 0 31 2 *"), True),
        (cron("0 0 30 2 *") | NOON, False),
        (cron("@yearly").between("2027-02-01T00:00Z", "2027-03-01T00:00Z"), True),
        (NOON.between("2001-01-01T00:00Z", "2002-01-01T00:00Z"), False),
        (NOON.excluding(Always()), True),
        (NOON.excluding(holidays.NO()), False),
        (cron("0 0 * * SUN").excluding(Weekends()), True),
        (at(NOW).excluding("2027-01-01"), True),
        (at("2001-01-01T00:00Z").excluding("2027-01-01"), False),
        (every("1h").between(end="2001-01-01T00:00Z"), False),
    ],
    ids=str,
)
def test_impossible_is_not_the_same_as_run_out(schedule, impossible):
    assert schedule.impossible is impossible


@pytest.mark.parametrize(
    "dates",
    [
        [date(2027, 1, 2)],
        {date(2027, 1, 2): "a day off"},
        (day for day in [" 2027-01-02"]),
        date(2027, 1, 2),
        "2027-01-02",
    ],
)
def test_excluding_listed_days(dates):
    schedule = NOON.excluding(dates)
    assert days(schedule, 2) == ["01-01", "01-03"]
    assert schedule.to_json()["dates"] == ["2027-01-02"]


@pytest.mark.parametrize(
    ("dates", "error", "words"),
    [
        ([datetime(2027, 1, 2)], TypeError, "give its .date"),
        (["01/02/2027"], ValueError, "not a day like"),
        ([5], TypeError, "not a date"),
        (None, TypeError, "not a container"),
        (holidays.NO, TypeError, "not a container"),
        (Weekends, TypeError, "not a container"),
        (iter(lambda: date.min, None), ValueError, "more than 100,000"),
    ],
)
def test_bad_dates(dates, error, words):
    with pytest.raises(error, match=words):
        NOON.excluding(dates)


def test_days_are_those_of_the_schedules_zone():
    def first(schedule, **zone):
        return times(through_json(schedule.excluding("2027-01-02", **zone)), NOW, 1)[0]

    assert first(cron("30 0 * * *", tz=OSLO)) == "2027-01-02 23:30"
    assert first(every("1d", start="2027-01-02T00:30", tz=OSLO)) == "2027-01-02 23:30"
    assert first(every("1d", start="2027-01-01T23:30Z")) == "2027-01-01 23:30"
    assert first(every("1d", start="2027-01-01T23:30Z"), tz=OSLO) == "2027-01-02 23:30"
    assert first(cron("30 0 * * *", tz=OSLO) | after("23h15m")) == "2027-01-02 23:30"


def test_each_part_of_a_union_has_its_own_days():
    both = cron("0 8 * * *", tz="Asia/Tokyo") | cron("0 20 * * *", tz="America/New_York")
    assert times(both.excluding("2027-01-02"), NOW, 3) == [
        "2027-01-01 01:00",
        "2027-01-02 01:00",
        "2027-01-02 23:00",
    ]
    with pytest.raises(ValueError, match="several zones"):
        (both | every("1h")).excluding("2027-01-02")


@pytest.mark.parametrize(("name", "year"), CHANGING_ZONES)
def test_an_excluded_day_ends_where_the_clocks_say(name, year):
    zone = ZoneInfo(name)
    for change in changes_of(zone, year):
        start = change - timedelta(2)
        dense = every("10m", start=start)
        everything = dense.upcoming(600, start)
        for day in {moment.astimezone(zone).date() for moment in everything}:
            kept = [moment for moment in everything if moment.astimezone(zone).date() != day]
            assert dense.excluding(day, tz=zone).upcoming(len(kept), start) == kept


@pytest.mark.parametrize(
    "schedule", [every("1us"), cron("* * * * * *", tz=OSLO), rrule("FREQ=YEARLY", start=NOW)]
)
def test_a_search_that_can_find_nothing_ends(schedule):
    assert schedule.excluding(Always()).next_after(NOW) is None


def test_a_long_list_is_searched_to_its_end():
    decades = [date(2027, 1, 1) + timedelta(n) for n in range(12_000)]
    assert NOON.excluding(decades).next_after(NOW).date() == decades[-1] + timedelta(1)


def test_excluding_day_by_day_does_not_nest():
    schedule, first = NOON, date(2027, 1, 1)
    for n in range(400):
        schedule = schedule.excluding(first + timedelta(n))
    assert schedule == NOON.excluding(first + timedelta(n) for n in range(400))


def test_any_container_will_do_but_cannot_be_stored():
    weekends = Weekends()
    schedule = NOON.excluding(weekends)
    assert days(schedule, 2) == ["01-01", "01-04"]
    assert not schedule.storable
    assert schedule == NOON.excluding(weekends) != NOON.excluding(Always())
    assert describe_stored(schedule.stored) == "a schedule of the application's own"


@pytest.mark.parametrize(
    "calendar",
    [
        holidays.NO(),
        holidays.NO(years=2020),
        holidays.country_holidays("DE", subdiv="BY", language="en_US"),
        holidays.US(observed=False),
        holidays.financial_holidays("NYSE"),
    ],
    ids=range(5),
)
def test_a_holidays_calendar_is_stored_by_name_for_all_years(calendar):
    schedule = NOON.excluding(calendar)
    assert schedule.storable
    stored = through_json(schedule).upcoming(400, "2040-01-01T00:00Z")
    all_days = [date(2040, 1, 1) + timedelta(n) for n in range(500)]
    assert [moment.date() for moment in stored] == [d for d in all_days if d not in calendar][:400]
    assert NOON.excluding(calendar) == schedule, "filling it changes nothing"


def with_a_day_added():
    calendar = holidays.NO()
    calendar[date(2035, 1, 7)] = "Founder's day"
    return calendar


@pytest.mark.parametrize(
    "make",
    [
        with_a_day_added,
        lambda: holidays.NO(include_sundays=True),
        lambda: holidays.NO() + holidays.RU(),
    ],
)
def test_a_calendar_that_its_name_does_not_describe_is_used_as_it_is(make):
    schedule = NOON.excluding(make())
    assert not schedule.storable
    assert days(schedule, 1, "2035-01-07T00:00Z") != ["01-07"]
    assert schedule == NOON.excluding(make())


def test_a_calendar_that_does_not_expand_is_a_list():
    schedule = NOON.excluding(holidays.NO(years=2027, expand=False))
    assert "2027-05-17" in schedule.to_json()["dates"]


def test_threads_never_see_a_half_filled_calendar():
    christmas = cron("0 12 25,27 12 *").excluding(holidays.PL())
    questions = [f"{year}-12-01T00:00Z" for year in range(2030, 2090) for _ in range(4)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert {moment.day for moment in pool.map(christmas.next_after, questions)} == {27}
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("code", ["os", "utils", "HolidayBase", "ZZ", 5])
def test_a_store_cannot_name_anything_but_a_calendar(code):
    form = NOON.excluding(holidays.NO()).to_json()
    with pytest.raises(ValueError):
        schedule_from_json({**form, "dates": {**form["dates"], "holidays": code}})


def test_a_combination_survives_its_json_form():
    parts = cron("0 9 * * *", tz=OSLO) | rrule("FREQ=WEEKLY", start=NOW, tz=OSLO) | every("31h")
    schedule = parts.between("2027-05-01", "2027-06-01", tz=OSLO).excluding(holidays.NO())
    for twin in (through_json(schedule), pickle.loads(pickle.dumps(schedule))):
        assert (twin, hash(twin), str(twin)) == (schedule, hash(schedule), str(schedule))
        assert twin.upcoming(99, NOW) == schedule.upcoming(99, NOW) != []


def test_words():
    assert str(NOON.between(NOW).excluding(holidays.NO()) | after("5m")) == (
        "cron 0 12 * * * (UTC), from 2027-01-01T00:00:00Z, excluding the holidays of NO"
        " | once, after 5m"
    )


def test_what_cannot_be_stored_has_the_same_text_in_every_process():
    program = """
import holidays
from tickwork._schedules.cron import cron
class Own:
    def __init__(self):
        self.names, self.other = frozenset("abcdef"), object()
    def next_after(self, instant): ...
    def __contains__(self, day): ...
print((cron("@daily") | Own()).excluding(Own()).excluding(holidays.NO() + holidays.SE()).stored)
"""
    first, second = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(2))
    assert first == second
