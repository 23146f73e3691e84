"""Threads that are not tickwork's own, such as aiosqlite's, which never say when they work.

A thread is followed if the loop or a followed thread starts it, if it calls into the loop, or if
it was serving a queue when virtual time began. Before time moves, each is looked at.
"""

import asyncio
import sys
import threading
from collections.abc import Callable
from functools import partial, wraps
from traceback import walk_stack
from types import FrameType
from typing import Any

from tickwork._time.clock import REAL_CLOCK
from tickwork.testing._loop import DrivenLoop
from tickwork.testing._parked import Stance, is_waking, serves_a_queue, stance_of

#: Their work is known already: tickwork's threads, the default executor's, the child watcher's.
_ACCOUNTED_FOR = ("tickwork", "asyncio_", "asyncio-waitpid", "waitpid-")
_CALL_IN = asyncio.BaseEventLoop.call_soon_threadsafe.__code__

_followers: list["OtherThreads"] = []
_patching = threading.Lock()


class OtherThreads:
    def __init__(self, driven: DrivenLoop, patience: float) -> None:
        self._loop = driven.loop
        self._patience = patience
        #: Until when each has patience; None unless it was busy at the last look.
        self.followed: dict[threading.Thread, float | None] = {}
        frames = sys._current_frames()
        for thread in threading.enumerate():
            if (frame := frames.get(thread.ident or 0)) and _is_a_worker(frame):
                self._follow(thread)
        driven.replace(call_soon_threadsafe=partial(self._call_in, self._loop.call_soon_threadsafe))
        with _patching:
            _followers.append(self)
            if not hasattr(threading.Thread.start, "_tells_virtual_time"):
                threading.Thread.start = _telling(threading.Thread.start)  # type: ignore[method-assign, assignment]

    def close(self) -> None:
        with _patching:
            _followers.remove(self)
            start: Any = threading.Thread.start
            # If someone has wrapped it since, it stays, and does nothing.
            if not _followers and vars(start).get("_tells_virtual_time") is start:
                threading.Thread.start = start.__wrapped__  # type: ignore[method-assign]

    def hold_time(self) -> bool:
        """Whether one is busy and has patience left. It gets more by parking or by answering."""
        busy, present = self.busy(), REAL_CLOCK.monotonic()
        held = False
        for thread, until in self.followed.copy().items():
            if thread not in busy:
                self.followed[thread] = None
                continue
            if until is None:
                until = self.followed[thread] = present + self._patience
            held = held or present < until
        return held

    def busy(self) -> set[threading.Thread]:
        stances = self._stances()
        unsure = [thread for thread, stance in stances.items() if stance is Stance.WAITING_IN_C]
        busy = {thread for thread, stance in stances.items() if stance is Stance.BUSY}
        if unsure:
            busy.update(filter(is_waking, unsure))
            busy.update(each for each, stance in self._stances().items() if stance is Stance.BUSY)
        return busy

    def _stances(self) -> dict[threading.Thread, Stance]:
        threads: Any = self.followed.copy()
        starting = [thread for thread in threads if not thread._started.is_set()]
        frames = sys._current_frames()
        del frames[threading.get_ident()]  # this frame, which would hold itself
        stances = {}
        for thread in threads:
            if thread in starting:
                stances[thread] = Stance.BUSY
            elif (frame := frames.get(thread.ident or 0)) and thread.is_alive():
                stances[thread] = stance_of(frame, self._patience)
            else:
                del self.followed[thread]
        return stances

    def _follow(self, thread: threading.Thread) -> None:
        if not thread.name.startswith(_ACCOUNTED_FOR):
            self.followed.setdefault(thread)

    def _starting(self, thread: threading.Thread) -> None:
        if asyncio._get_running_loop() is self._loop or threading.current_thread() in self.followed:
            self._follow(thread)

    def _call_in(self, call: Callable[..., Any], callback: Any, *args: Any, **options: Any) -> Any:
        if asyncio._get_running_loop() is not self._loop:
            thread = threading.current_thread()
            self._follow(thread)
            # An answer renews its patience. A mere heartbeat must not, or time would never move.
            given = (getattr(callback, "__self__", None), *args)
            if thread in self.followed and any(map(asyncio.isfuture, given)):
                self.followed[thread] = None
        return call(callback, *args, **options)


def _is_a_worker(frame: FrameType) -> bool:
    """It waits for work, or is on its way back from an answer."""
    return serves_a_queue(frame) or any(each.f_code is _CALL_IN for each, _ in walk_stack(frame))


def _telling(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    @wraps(start)
    def start_and_tell(thread: threading.Thread) -> None:
        for follower in _followers.copy():  # first, as the thread may start another at once
            follower._starting(thread)
        start(thread)

    start_and_tell._tells_virtual_time = start_and_tell  # type: ignore[attr-defined]
    return start_and_tell
