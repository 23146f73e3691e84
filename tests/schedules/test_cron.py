import copy
import pickle
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from cronsim import CronSim, CronSimError

from tests.schedules.tools import caught_up, micros, through_json, times
from tickwork._schedules.cron import cron

FRIDAY = "2027-01-01T00:00Z"


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("*/20 * * * *", "01-01 00:20, 01-01 00:40, 01-01 01:00"),
        ("*/25 * * * *", "01-01 00:25, 01-01 00:50, 01-01 01:00"),
        ("50/4 3 * * *", "01-01 03:50, 01-01 03:54, 01-01 03:58, 01-02 03:50"),
        ("10,50 0,1 0 * * *", "01-01 00:00:10, 01-01 00:00:50, 01-01 00:01:10"),
        ("0 22-4/3 * * *", "01-01 01:00, 01-01 04:00, 01-01 22:00"),
        ("15 10,12 * * 1,7", "01-03 10:15, 01-03 12:15, 01-04 10:15, 01-04 12:15, 01-10 10:15"),
        ("0 0 * * fri-mon", "01-02 00:00, 01-03 00:00, 01-04 00:00, 01-08 00:00"),
        ("0 0 * * SAT-WED/2", "01-02 00:00, 01-04 00:00, 01-06 00:00, 01-09 00:00"),
        ("0 0 * * 7-2/2", "01-03 00:00, 01-05 00:00, 01-10 00:00"),
        ("0 0 * * 0-7", "01-02 00:00, 01-03 00:00, 01-04 00:00"),
        ("0 0 * * 7-0", "01-03 00:00, 01-10 00:00"),
        ("0 0 * * 3/2", "01-03 00:00, 01-06 00:00, 01-08 00:00"),
        ("0 0 1 nov-feb/3 *", "02-01 00:00, 11-01 00:00"),
        ("0 0 31 * ?", "01-31 00:00, 03-31 00:00, 05-31 00:00"),
        ("0 0 L * *", "01-31 00:00, 02-28 00:00"),
        ("0 0 L-29 * *", "01-02 00:00, 03-02 00:00, 04-01 00:00"),
        ("0 0 LW * *", "01-29 00:00, 02-26 00:00, 03-31 00:00"),
        ("0 0 L-1W * *", "01-29 00:00, 02-26 00:00, 03-30 00:00"),
        ("0 0 1W 5,8 *", "05-03 00:00, 08-02 00:00"),
        ("0 0 31W * *", "01-29 00:00, 03-31 00:00"),
        ("0 0 * * FRIL", "01-29 00:00, 02-26 00:00"),
        ("0 0 * * 7#5", "01-31 00:00, 05-30 00:00"),
        # Either day field is enough, unless one starts with a star.
        ("0 0 5 * MON", "01-04 00:00, 01-05 00:00, 01-11 00:00"),
        ("0 0 1-31/2 * MON", "01-03 00:00, 01-04 00:00, 01-05 00:00"),
        ("0 0 */2 * MON", "01-11 00:00, 01-25 00:00, 02-01 00:00"),
        ("0 0 30 2 MON", "02-01 00:00, 02-08 00:00"),
        ("@weekly", "01-03 00:00, 01-10 00:00"),
        ("@MONTHLY", "02-01 00:00"),
        ("@every_second", "01-01 00:00:01, 01-01 00:00:02"),
    ],
)
def test_dialect(expr, expected):
    wanted = [f"2027-{time}" for time in expected.split(", ")]
    assert times(cron(expr), FRIDAY, len(wanted)) == wanted


def test_leap_days_pass_over_a_century():
    assert times(cron("0 0 29 2 *"), "2096-03-01T00:00Z", 1) == ["2104-02-29 00:00"]
    assert times(cron("0 0 * 2 MON#5"), "2072-03-01T00:00Z", 1) == ["2112-02-29 00:00"]


def test_the_answer_is_strictly_later_and_in_utc():
    hourly, noon = cron("@hourly"), datetime(2027, 1, 1, 12, tzinfo=UTC)
    assert hourly.next_after(noon - timedelta(microseconds=1)) == noon
    assert hourly.next_after(noon) == noon + timedelta(hours=1)
    assert hourly.next_after("2027-01-01T11:30Z") == noon
    assert hourly.next_after(noon.astimezone(timezone(timedelta(hours=5)))).tzinfo is UTC


def test_a_naive_question_is_refused():
    with pytest.raises(ValueError, match="naive"):
        cron("@hourly").next_after(datetime(2027, 1, 1))


@pytest.mark.parametrize("tz", ["UTC", "Pacific/Kiritimati", "America/New_York"])
def test_the_ends_of_time(tz):
    every_second, last = cron("@every_second", tz=tz), datetime.max.replace(tzinfo=UTC)
    assert every_second.next_after(last - timedelta(seconds=1)) == last.replace(microsecond=0)
    assert every_second.next_after(last) is None
    assert every_second.next_after(datetime.min.replace(tzinfo=UTC)).second == 1
    assert cron("0 0 1 6 *", tz=tz).upcoming(3, "9999-07-01T00:00Z") == []


@pytest.mark.parametrize(
    "expr", ["0 0 30 2 *", "* * 31 4,6 *", "* * L-29 2 *", "0 0 */31 * 1#2", "*/5 2 * 3 SUN#2"]
)
def test_what_can_never_occur(expr):
    schedule = cron(expr, tz="America/New_York")
    assert schedule.next_after(FRIDAY) is None
    assert schedule.impossible


def test_a_rare_expression_is_possible():
    assert not cron("0 0 * 2 SUN#5").impossible


def test_agrees_with_cronsim():
    """In UTC, away from its faults; and in the syntax that both have."""
    rng = random.Random(4)

    def field(low, high, specials=()):
        a, b = sorted(rng.sample(range(low, high + 1), 2))
        step = rng.randint(2, high)
        return rng.choice(
            ["*", "*", f"*/{step}", f"{a}", f"{a},{b}", f"{a}-{b}", f"{a}-{b}/{step}", *specials]
        )

    compared = 0
    for _ in range(1500):
        weekday = field(0, 7, [f"{rng.randint(0, 7)}L", f"{rng.randint(0, 7)}#{rng.randint(1, 4)}"])
        expr = f"{field(0, 59)} {field(0, 23)} {field(1, 31, ['L', 'LW'])} {field(1, 12)} {weekday}"
        moment = datetime(1960, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(5 * 10**9))
        try:
            oracle = CronSim(expr, moment)
        except CronSimError:  # it refuses a day that the month lacks
            continue
        for expected, _ in zip(oracle, range(4), strict=False):
            moment = cron(expr).next_after(moment)
            assert moment == expected, expr
            compared += 1
    assert compared > 5000


def test_one_expression_has_one_parsed_form():
    assert cron("0 9 * * MON") is cron("0 9 * * MON")
    assert cron("0 9 * * MON").pattern is cron(" 0  9 * * mon", tz="Asia/Tokyo").pattern


def test_equality_and_words():
    oslo = cron("0 14 * * mon", tz="Europe/Oslo")
    assert str(oslo) == "cron 0 14 * * MON (Europe/Oslo)"
    assert oslo == through_json(oslo) == pickle.loads(pickle.dumps(oslo)) == copy.deepcopy(oslo)
    assert oslo != cron("0 14 * * MON")


def test_local_is_stored_by_name(monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Asia/Tokyo")
    assert cron("@daily", tz="local").to_json()["tz"] == "Asia/Tokyo"


def test_a_long_outage_is_counted_exactly():
    every_second = cron("* * * * * *", tz="Europe/Oslo")
    outage = caught_up(every_second, FRIDAY, "2037-01-01T00:00:00.5Z")
    assert outage == (micros("2037-01-01T00:00Z"), 3653 * 86_400, True)


def test_an_outage_of_millennia_is_bounded():
    latest, passed, exact = caught_up(cron("@daily"), FRIDAY, "9000-01-01T12:00Z")
    assert (latest, exact) == (micros("9000-01-01T00:00Z"), False)
    assert passed > 20_000


@pytest.mark.parametrize(
    ("expr", "english"),
    [
        ("0 14 * * MON", "At 14:00, on Monday"),
        ("30 0 9 * * 7", "At 09:00:30, on Sunday"),
        ("@yearly", "At 00:00, on day 1 of the month, only in January"),
        ("@hourly", "Every hour"),
        ("*/15 * * * * *", "Every 15 seconds"),
        (
            "*/15 9-17 * * 1-5",
            "Every 15 minutes, between 09:00 and 17:59, on Monday through Friday",
        ),
        ("*/25 * * * *", "At 0, 25, and 50 minutes past the hour"),
        ("* 9,11 * * *", "Every minute, in hours 9, 11"),
        ("0 20-5 * * *", "On the hour, in hours 0 through 5, 20 through 23"),
        ("0 */2 * * *", "Every 2 hours"),
        ("*/90 * * * *", "Every hour"),
        ("0 23-3/2 * * *", "At 01:00, 03:00 and 23:00"),
        ("0 0 * * THU-TUE/2", "At 00:00, on Monday, Thursday, and Saturday"),
        ("0 0 1 * WED", "At 00:00, on day 1 of the month, or on Wednesday"),
        ("0 0 */20 * WED", "At 00:00, on day 1 and 21 of the month, but only on Wednesday"),
        ("0 0 1 * 0-7", "At 00:00"),
        (
            "0 0 15W * 1L",
            "At 00:00, on the weekday nearest day 15 of the month, "
            "or on the last Monday of the month",
        ),
        ("0 0 L-1 * *", "At 00:00, 1 day before the last day of the month"),
        (
            "0 0 L-3W * *",
            "At 00:00, on the weekday nearest 3 days before the last day of the month",
        ),
        ("0 0 L-0W * *", "At 00:00, on the last weekday of the month"),
        ("0 0 ? * 7#2", "At 00:00, on the second Sunday of the month"),
    ],
)
def test_english(expr, english):
    assert cron(expr).describe() == english
