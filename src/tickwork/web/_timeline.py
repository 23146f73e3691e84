"""A job's runs as bars. All measures are percentages, so that the chart fits any width."""

from datetime import timedelta
from typing import NamedTuple

from tickwork import RunRecord

#: The chart has room for this many; the newest is at the right.
RUNS = 50
_WIDEST = 4
_LOWEST = 4


class Bar(NamedTuple):
    run: RunRecord
    left: float
    width: float
    height: float


class Timeline(NamedTuple):
    bars: list[Bar]
    longest: timedelta


def timeline(newest_first: list[RunRecord]) -> Timeline:
    lengths = [run.finished_at - run.started_at for run in newest_first]
    longest = max([timedelta(milliseconds=1), *lengths])
    slot = 100 / max(len(newest_first), 1)
    width = min(slot * 0.75, _WIDEST)
    bars = [
        Bar(run, 100 - slot * (age + 0.5) - width / 2, width, max(_LOWEST, 100 * length / longest))
        for age, (run, length) in enumerate(zip(newest_first, lengths, strict=True))
    ]
    return Timeline(bars[::-1], longest)
