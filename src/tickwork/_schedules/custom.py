"""The adapter for a user's own schedule: any object with `next_after`."""

from datetime import date, datetime, time, timedelta
from typing import Any
from zlib import crc32
from zoneinfo import ZoneInfo

from tickwork._schedules.base import BaseSchedule, Schedule
from tickwork._time.instants import LATEST, from_datetime, to_datetime


class Custom(BaseSchedule):
    storable = False

    def __init__(self, inner: Schedule) -> None:
        self.inner = inner
        self.foreign = (inner,)
        self._state = fingerprint(inner)

    def following(self, after: int, anchor: int) -> int | None:
        answer = self.inner.next_after(to_datetime(after))
        if answer is None:
            return None
        if not isinstance(answer, datetime) or answer.utcoffset() is None:
            raise TypeError(f"{self}.next_after gave {answer!r}; give an aware datetime or None")
        later = from_datetime(answer)
        return later if after < later <= LATEST else None

    def to_json(self) -> dict[str, Any]:
        """Enough to show it by. It cannot be rebuilt: no text in a store is ever imported."""
        return {"kind": "custom", "name": type(self.inner).__qualname__, "state": self._state}

    def __str__(self) -> str:
        kind: Any = type(self.inner)
        return kind.__qualname__ if kind.__str__ is object.__str__ else str(self.inner)


def fingerprint(value: object) -> int:
    """A number that changes with an object's settings, and is the same in every process.

    Only plain, immutable attributes count: others may be caches, or have an address for a name.
    """
    state = object.__getstate__(value)
    groups = state if isinstance(state, tuple) else (state,)  # with slots, there are two
    texts = {name: _plain(each) for group in groups if group for name, each in group.items()}
    settings = sorted(item for item in texts.items() if item[1] is not None)
    return crc32(ascii((settings, _plain(value))).encode())


def _plain(value: object) -> str | None:
    if isinstance(value, tuple | frozenset):
        items = [_plain(item) or "" for item in value]
        return repr(items if isinstance(value, tuple) else sorted(items))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, BaseSchedule):
        return value.stored
    is_plain = type(value) in (str, int, float, bool, timedelta, ZoneInfo)
    return str(value) if is_plain else None


def to_schedule(value: Schedule) -> BaseSchedule:
    if isinstance(value, BaseSchedule):
        return value
    if isinstance(value, type) or not callable(getattr(value, "next_after", None)):
        raise TypeError(
            f"{value!r} is not a schedule; give one such as every('5s'), cron('0 9 * * *') or "
            "at(instant), or an object with next_after(instant)"
        )
    return Custom(value)
