"""`next_after` beside cronsim and croniter, and `rrule` beside dateutil.

Everyone parses beforehand, outside the timing. Every round asks new questions, spread over ten
years, and the answers are checked against cronsim's where no change of the clocks is near.
"""

import random
import time
import tracemalloc
from datetime import UTC, datetime, timedelta
from statistics import geometric_mean
from zoneinfo import ZoneInfo

from croniter import croniter
from cronsim import CronSim
from dateutil.rrule import rrulestr

from benchmarks.harness import Result, named, take_turns
from tickwork import cron, rrule

EXPRESSIONS = (
    "* * * * *",
    "*/5 * * * *",
    "0 * * * *",
    "30 2 * * *",
    "*/15 9-17 * * 1-5",
    "0 14 * * 1",
    "0 0 1 * *",
    "0 18 L * *",
    "0 9 * * 2#2",
    "0 0 1 1 *",
    "0 0 29 2 *",
)
QUESTIONS = 1000
START = datetime(2027, 1, 1, tzinfo=UTC)


def questions(seed, zone, count=QUESTIONS):
    rng = random.Random(seed)
    seconds = (rng.randrange(10 * 365 * 86_400) for _ in range(count))
    return [(START + timedelta(seconds=second)).astimezone(zone) for second in seconds]


def timed(answer, zone, count=QUESTIONS):
    """A contender that gives microseconds of CPU time for each answer."""
    seeds = iter(range(1000))

    def contender():
        asked = questions(next(seeds), zone, count)
        began = time.process_time()
        for question in asked:
            answer(question)
        return (time.process_time() - began) / count * 1e6

    return contender


def by_cronsim(expr, zone):
    """It has no call for a new question, but moving its cursor spares it the parsing."""
    parsed = CronSim(expr, START.astimezone(zone))

    def answer(question):
        parsed.dt = question.replace(tzinfo=None) if parsed.fixup_tz else question
        return next(parsed)

    return answer


def by_croniter(expr, zone):
    parsed = croniter(expr, START.astimezone(zone), ret_type=datetime)
    return lambda question: parsed.get_next(start_time=question)


def next_times():
    ratios = []
    for zone in (UTC, ZoneInfo("America/New_York")):
        for expr in EXPRESSIONS:
            schedule, cronsim = cron(expr, tz=zone), by_cronsim(expr, zone)
            for question in questions("check", zone, 50):
                if question.month not in (3, 11):
                    assert schedule.next_after(question) == cronsim(question), (expr, question)
            ours, *peers = take_turns(
                timed(schedule.next_after, zone),
                timed(cronsim, zone),
                timed(by_croniter(expr, zone), zone, QUESTIONS // 10),
                rounds=9,
            )
            theirs, peer = min(zip(peers, ("cronsim", "croniter"), strict=True))
            ratios.append((theirs, ours))
            yield Result(f"next time of `{expr}`, {zone}", named(peer), theirs, ours, "µs", 2)
    theirs, ours = map(geometric_mean, zip(*ratios, strict=True))
    yield Result("next time of cron, geometric mean", "the faster peer", theirs, ours, "µs", 5)


def recurrences():
    rule = "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9"
    for year in (2026, 1926):
        start = datetime(year, 1, 1, tzinfo=UTC)
        ours, theirs = take_turns(
            timed(rrule(rule, start=start).next_after, UTC),
            timed(rrulestr(rule, dtstart=start, cache=True).after, UTC, 200),
        )
        work = f"next time of a fortnightly rrule from {year}"
        yield Result(work, f"{named('python-dateutil')}, cached", theirs, ours, "µs", 2)


def memory(make, count):
    tracemalloc.start()
    kept = [make("*/15 9-17 * * 1-5") for _ in range(count)]
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return size / len(kept)


def results():
    yield from next_times()
    yield from recurrences()
    theirs, ours = memory(lambda expr: CronSim(expr, START), 2000), memory(cron, 100_000)
    yield Result("memory for each job with one expression", named("cronsim"), theirs, ours, "B", 2)
