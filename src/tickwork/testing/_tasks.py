"""Where tasks stand, for the report of a hang, and the way to raise that report in one."""

import asyncio
import linecache
import re
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

_LIBRARIES = (str(Path(asyncio.__file__).parent), str(Path(__file__).parent.parent))
_MOST_TASKS = 12
_MOST_LINES = 4


def frames(task: asyncio.Task[Any]) -> Iterator[FrameType]:
    """The task's await chain, outermost first."""
    awaited: Any = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None) or getattr(awaited, "gi_frame", None):
        yield frame
        awaited = getattr(awaited, "cr_await", None) or getattr(awaited, "gi_yieldfrom", None)


def label(task: asyncio.Task[Any]) -> str:
    """The task's name, or its function's where asyncio only numbered it."""
    if re.fullmatch(r"Task-\d+", task.get_name()):
        return getattr(task.get_coro(), "__qualname__", "a task")
    return task.get_name()


def describe(task: asyncio.Task[Any]) -> str:
    chain = list(frames(task))
    lines = [f"  task {label(task)!r}"]
    for frame in (_users(chain) or chain[-1:])[-_MOST_LINES:]:
        code = frame.f_code
        source = linecache.getline(code.co_filename, frame.f_lineno).strip()
        lines.append(f"    {code.co_filename}:{frame.f_lineno} in {code.co_name}: {source}")
    return "\n".join(lines)


def describe_all(loop: asyncio.AbstractEventLoop, first: asyncio.Task[Any] | None) -> str:
    tasks = sorted(
        asyncio.all_tasks(loop),
        key=lambda task: (task is not first, not _users(list(frames(task))), label(task)),
    )
    lines = [describe(task) for task in tasks[:_MOST_TASKS]]
    if len(tasks) > _MOST_TASKS:
        lines.append(f"  and {len(tasks) - _MOST_TASKS:,} more tasks")
    return "\n".join(lines)


def find_test(loop: asyncio.AbstractEventLoop, code: CodeType | None) -> asyncio.Task[Any] | None:
    """The task that runs `code`, or else the one that the loop is being run for."""
    main = None
    for task in asyncio.all_tasks(loop):
        if code and any(frame.f_code is code for frame in frames(task)):
            return task
        if any(
            getattr(call, "__name__", "") == "_run_until_complete_cb" for call, _ in _calls(task)
        ):
            main = task
    return main


def awaited_by(task: Any) -> Any:
    """The future that the task waits for; None if it is ready to run."""
    return task._fut_waiter


def throw(task: asyncio.Task[Any], error: Exception) -> bool:
    """Raise `error` at the task's await, leaving what it awaits alone. False if it awaits none."""
    awaited = awaited_by(task)
    for wake, context in _calls(awaited) if awaited is not None else ():
        if getattr(wake, "__self__", None) is task:
            awaited.remove_done_callback(wake)
            failed = task.get_loop().create_future()
            failed.set_exception(error)
            context.run(wake, failed)
            return True
    return False


def _calls(future: Any) -> list[Any]:
    return list(future._callbacks or ())


def _users(chain: list[FrameType]) -> list[FrameType]:
    return [frame for frame in chain if not frame.f_code.co_filename.startswith(_LIBRARIES)]
