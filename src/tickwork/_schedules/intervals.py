"""`every` and `continuously`."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from tickwork._schedules.base import BaseSchedule, zone_given
from tickwork._time.durations import Duration, format_micros, to_micros, to_timedelta
from tickwork._time.instants import LATEST, Instant, format_instant, to_instant
from tickwork._time.zones import Zone


class Every(BaseSchedule):
    def __init__(
        self, step: int, start: int, relative: bool, from_finish: bool, zone: ZoneInfo | None = None
    ) -> None:
        self.zone = zone
        self.step = step
        #: An instant; or, when `relative`, a delay from the anchor.
        self.start = start
        self.relative = relative
        self.rest = step if from_finish else None

    @property
    def period(self) -> timedelta:
        return to_timedelta(self.step)

    def following(self, after: int, anchor: int) -> int | None:
        later = anchor + self.start if self.relative else self.start
        if after >= later:
            later = after + self.step - (after - later) % self.step
        return later if later <= LATEST else None

    def first(self, anchor: int) -> int | None:
        return self.following(anchor - 1, anchor)

    def catch_up(self, due: int, until: int, anchor: int) -> tuple[int, int, bool]:
        later = self.following(due, anchor)  # back-off may have put `due` off the grid
        if later is None or later > until:
            return due, 0, True
        steps = (until - later) // self.step
        return later + steps * self.step, steps + 1, True

    def to_json(self) -> dict[str, Any]:
        form: dict[str, Any] = {"kind": "every", "period": format_micros(self.step)}
        if not self.relative:
            form["start"] = format_instant(self.start)
        elif self.start != self.step:
            form["start"] = format_micros(self.start)
        if self.rest is not None:
            form["from_finish"] = True
        return form

    def __str__(self) -> str:
        form = self.to_json()
        text = f"every {form['period']}" + (" from the end of a run" if self.rest else "")
        if "start" not in form:
            return text
        if not self.relative:
            return f"{text}, starting {form['start']}"
        return f"{text}, starting " + (f"after {form['start']}" if self.start else "at once")


class Continuously(BaseSchedule):
    relative = True
    rest = 0

    def following(self, after: int, anchor: int) -> int | None:
        return after + 1 if after < LATEST else None

    def first(self, anchor: int) -> int | None:
        return anchor

    def to_json(self) -> dict[str, Any]:
        return {"kind": "continuously"}

    def __str__(self) -> str:
        return "continuously"


_shared_every = lru_cache(maxsize=1024)(Every)


def every(
    period: Duration,
    *,
    start: Instant | Duration | None = None,
    from_finish: bool = False,
    tz: Zone | None = None,
) -> Every:
    """Run at a fixed rate, with no drift; or, with `from_finish`, a period after each run ends.

    The first run is one period after the job is first known, or at `start`: an instant (`tz`
    is the zone of a naive one), or a duration from then.
    """
    step = to_micros(period, "period", positive=True)
    if not isinstance(from_finish, bool):
        raise TypeError(f"from_finish {from_finish!r} must be True or False")
    if isinstance(start, datetime) or (isinstance(start, str) and _has_date(start)):
        instant = to_instant(start, "start", tz)
        return _shared_every(step, instant, False, from_finish, zone_given(start, tz))
    if tz is not None:
        raise ValueError(
            f"tz {tz!r} only says where a naive start= is; for local times of day, use cron()"
        )
    delay = step if start is None else to_micros(start, "start")
    return _shared_every(step, delay, True, from_finish)


def continuously() -> Continuously:
    """Run again as soon as a run ends; after a failure, wait 1 s, doubling to 60 s."""
    return Continuously()


def _has_date(text: str) -> bool:
    return ":" in text or "-" in text.strip()[1:] or (text[:8].isdigit() and text[8:9] == "T")
