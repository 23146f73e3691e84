"""Names a job that blocks the event loop, while it still does.

A thread glances at which task the loop is running. Only if that is a job's does it ask the loop
for a sign of life, so runs pay nothing and an idle loop is never woken.
"""

import asyncio
import gc
import logging
import threading
from contextvars import Context
from typing import Any

from tickwork._running.attempt import Attempt, attempt_here
from tickwork._running.stacks import thread_stack

_GLANCE_SECONDS = 0.25
_BLOCKED_SECONDS = 1.0


class Watchdog:
    def __init__(self, runtime: object) -> None:
        self._runtime = runtime
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._stopped = threading.Event()
        self._answered = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="tickwork-watchdog", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._answered.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._stopped.wait(_GLANCE_SECONDS) and not self._loop.is_closed():
            self._glance()

    def _glance(self) -> None:
        task = asyncio.current_task(self._loop)
        attempt = None if task is None else _attempt_of(task)
        if attempt is None or attempt.runtime is not self._runtime:
            return
        self._answered.clear()
        try:
            self._loop.call_soon_threadsafe(self._answered.set)
        except RuntimeError:  # closed meanwhile
            return
        if self._answered.wait(_BLOCKED_SECONDS) or asyncio.current_task(self._loop) is not task:
            return
        attempt.report(
            logging.WARNING,
            "has blocked the event loop for over %gs, and no other job can start; "
            "await instead, or make it a plain `def`, which runs in a thread. It is at:\n%s",
            _BLOCKED_SECONDS,
            thread_stack(self._loop_thread).text.rstrip(),
        )
        # One report for one block; another job may take the loop before it has answered.
        while asyncio.current_task(self._loop) is task and not self._answered.is_set():
            if self._stopped.wait(_GLANCE_SECONDS):
                return


def _attempt_of(task: asyncio.Task[Any]) -> Attempt | None:
    """By its context, which a job's subtasks inherit. Python 3.11 has no `Task.get_context`."""
    for part in gc.get_referents(task):
        if isinstance(part, Context) and attempt_here in part:
            return part[attempt_here]()
    return None
