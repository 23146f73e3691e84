"""A lane is the set of jobs that the same processes can run, and its name says which.

A process asks only for its own lanes, so jobs that it cannot run, or has no room for, cost it
nothing. An added job's lane names its task and arguments; a declared job's, its nodes.
"""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache

from tickwork._jobs.row import Node
from tickwork._jobs.signature import Signature

#: Put before the lane of a finished added job, which is due only to be removed.
EXPIRING = "~"
_DECLARED = "@"
# Both keep a lane's name within what PostgreSQL can index.
_MOST_NODES = 200
_LONGEST_ARGUMENTS = 400


def declared_lane(nodes: Iterable[str]) -> str:
    return _DECLARED + " ".join(list(nodes)[:_MOST_NODES])


def any_arguments_lane(task: str) -> str:
    """For arguments that are checked when the job is claimed, and not by its lane."""
    return json.dumps([task, None], ensure_ascii=False)


@lru_cache(maxsize=1024)
def task_lane(task: str, arguments: tuple[str, ...], signature: Signature | None) -> str:
    names = json.dumps(sorted(arguments))
    # With **kwargs, every job could have a lane of its own, and lanes must stay few.
    unbounded = signature is not None and signature.open and not signature.misfit(arguments)
    if unbounded or len(names) > _LONGEST_ARGUMENTS:
        return any_arguments_lane(task)
    return f"[{json.dumps(task, ensure_ascii=False)}, {names}]"


@lru_cache(maxsize=4096)
def read_lane(lane: str) -> tuple[str | None, list[str] | None]:
    """A task and its argument names; or, for declared jobs, None and the nodes."""
    if lane.startswith(_DECLARED):
        return None, lane[1:].split()
    try:
        task, arguments = json.loads(lane.removeprefix(EXPIRING))
        return str(task), arguments and [str(name) for name in arguments]
    except (ValueError, TypeError):
        return None, []


def refusal(lane: str, node: str, tasks: Mapping[str, Signature]) -> str | None:
    """Why this node cannot run the lane's jobs: "" if it lacks the code. None if it can."""
    if lane.startswith(EXPIRING):
        return None
    task, names = read_lane(lane)
    if task is None:
        return None if names and node in names else ""
    if task not in tasks:
        return ""
    return None if names is None else tasks[task].misfit(names)


def tasks_text(tasks: Mapping[str, Signature]) -> str:
    return json.dumps(
        {name: [sorted(s.required), sorted(s.optional), s.open] for name, s in tasks.items()}
    )


@lru_cache(maxsize=64)
def read_tasks(text: str) -> dict[str, Signature]:
    try:
        return {
            name: Signature(frozenset(required), frozenset(optional), is_open)
            for name, (required, optional, is_open) in json.loads(text).items()
        }
    except (ValueError, TypeError, AttributeError):
        return {}


def why_orphaned(lane: str, nodes: Iterable[Node]) -> str | None:
    """None if a live node can run the lane's jobs."""
    lane = lane.removeprefix(EXPIRING)
    refusals = [refusal(lane, node.id, read_tasks(node.tasks)) for node in nodes if node.alive]
    if None in refusals:
        return None
    task = read_lane(lane)[0]
    if task is None:
        return "no running process declares it"
    if misfit := next(filter(None, refusals), None):
        return f"its arguments do not fit the task {task!r}: {misfit}"
    return f"no running process has the task {task!r}"
