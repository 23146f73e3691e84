"""Tells a thread that is parked, waiting for work, from one that works or is about to wake."""

import dis
import os
import queue
import threading
import time
from enum import Enum, auto
from functools import lru_cache
from types import CodeType, FrameType

_CONDITION_WAIT = threading.Condition.wait.__code__
_EVENT_WAIT = threading.Event.wait.__code__
_QUEUE_GET = queue.Queue.get.__code__
#: The methods that wait in C: those of SimpleQueue, of locks, and of a thread's handle.
_WAITS_IN_C = ("get", "acquire", "join")
_TIME_TO_WAKE = 0.001


class Stance(Enum):
    BUSY = auto()
    PARKED = auto()
    #: Python cannot see whether such a wait is over: ask `is_waking`.
    WAITING_IN_C = auto()


def stance_of(frame: FrameType, longest_nap: float) -> Stance:
    """By a thread's innermost frame. A short wait for an event, as a Timer's, is only a sleep."""
    if frame.f_code is not _CONDITION_WAIT:
        waits = _method_called(frame.f_code, frame.f_lasti) in _WAITS_IN_C
        return Stance.WAITING_IN_C if waits else Stance.BUSY
    # Queues, events, semaphores and futures all wait here, and notify() strikes the waiter off.
    local = frame.f_locals
    if local.get("waiter") not in local["self"]._waiters:
        return Stance.BUSY
    naps = local["timeout"] is not None and local["timeout"] <= longest_nap
    return Stance.BUSY if naps and _caller(frame) is _EVENT_WAIT else Stance.PARKED


def serves_a_queue(frame: FrameType) -> bool:
    return _caller(frame) is _QUEUE_GET or _method_called(frame.f_code, frame.f_lasti) == "get"


def is_waking(thread: threading.Thread) -> bool:
    """For a thread that waits in C. Look at its frame again afterwards: it may have moved on."""
    try:
        # It counts as running from the moment that it is woken, however loaded the machine.
        if _ask_kernel(thread, "stat").rpartition(b") ")[2][:1] != b"S":
            return True
        call = _ask_kernel(thread, "syscall").split()
    except OSError:  # only Linux tells
        time.sleep(_TIME_TO_WAKE)
        return False
    # Then it waits for the GIL, with a time limit: a futex's fourth argument, which a parked
    # thread's lacks.
    return call[4:5] != [b"0x0"]


def _ask_kernel(thread: threading.Thread, what: str) -> bytes:
    file = os.open(f"/proc/self/task/{thread.native_id}/{what}", os.O_RDONLY)
    try:
        return os.read(file, 256)
    finally:
        os.close(file)


def _caller(frame: FrameType) -> CodeType | None:
    return frame.f_back.f_code if frame.f_back else None


@lru_cache(maxsize=4096)
def _method_called(code: CodeType, offset: int) -> str | None:
    """The `name` of `anything.name(...)`, if that is the call at `offset`."""
    steps = [step for step in dis.get_instructions(code) if step.offset <= offset]
    if not steps or "CALL" not in steps[-1].opname:
        return None
    call = steps[-1].positions
    for step in reversed(steps):
        place = step.positions
        if (
            step.opname in ("LOAD_ATTR", "LOAD_METHOD")
            and place
            and call
            and place[::2] == call[::2]
        ):
            return str(step.argval)  # it begins where the call does, as no argument can
    return None
