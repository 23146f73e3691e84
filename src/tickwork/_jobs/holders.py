"""The rules for declared jobs that several processes hold, in the same version or not.

`Row.holders` lists the live definitions in the order that they appeared, each with its nodes
and when they came. The last governs, and only its nodes run the job.
"""

import json
import re
from functools import lru_cache
from zlib import crc32

from tickwork._jobs.adopting import adopt
from tickwork._jobs.detail import ON_START, Detail, Occurrence
from tickwork._jobs.filing import HALTED, file
from tickwork._jobs.lanes import declared_lane
from tickwork._jobs.options import Options
from tickwork._jobs.row import OUTDATED, Row
from tickwork._schedules.base import BaseSchedule
from tickwork._time.durations import SECOND

#: Workers that start within this time of one another have started together.
_TOGETHER = 30 * SECOND

_Holders = dict[str, dict[str, int]]


def hold(
    row: Row, schedule: BaseSchedule, options: Options, node: str, came: int, now: int
) -> bool:
    """Add the node to the job's holders. True if it is the first of those that start together."""
    text, contested = schedule.stored, row.holders is not None
    for custom in schedule.foreign:
        text += _settings_of(custom)
    version = _version(text, options.summary)
    holders, lane, governs, first = _with_node(row.holders, version, node, came, came < now)
    row.holders, row.lane = holders, lane
    if governs:
        adopt(row, schedule, now, contested=contested)
    return governs and first


def run_on_start(row: Row, serial: int, now: int) -> None:
    detail = Detail.salvaged(row)
    if not row.flags & HALTED and all(each.kind != ON_START for each in detail.waiting):
        detail.waiting.append(Occurrence(ON_START, now, serial, now))
        file(row, detail)


def keep_holders(row: Row, nodes: frozenset[str]) -> bool:
    """Forget all holders but these nodes. True if that changed the row."""
    holders, lane, superseded = _only_nodes(row.holders, nodes)
    if holders == row.holders:
        return False
    row.holders, row.lane = holders, lane
    if superseded:
        row.flags |= OUTDATED
        file(row)
    return True


def _settings_of(custom: object) -> str:
    """What tells two versions of a user's schedule apart, less what differs between processes."""
    if not hasattr(custom, "next_after"):
        return ""  # a calendar of dates, which may fill as it is used
    state = getattr(custom, "__dict__", custom)
    return re.sub(" at 0x[0-9a-f]+", "", repr(state)).encode(errors="replace").decode()


# Jobs declared alike go through the same changes at the same time, so these are cached.
@lru_cache(maxsize=256)
def _version(schedule: str, options: str) -> str:
    return f"{crc32((schedule + options).encode()):08x}"


@lru_cache(maxsize=256)
def _with_node(
    text: str | None, version: str, node: str, came: int, returning: bool
) -> tuple[str, str, bool, bool]:
    holders = _read(text)
    if returning and version not in holders:
        newer = {
            each: nodes for each, nodes in holders.items() if min(nodes.values(), default=0) > came
        }
        holders = {each: nodes for each, nodes in holders.items() if each not in newer}
        holders |= {version: {}} | newer
    nodes = holders.setdefault(version, {})
    first = node not in nodes and all(abs(came - other) > _TOGETHER for other in nodes.values())
    nodes.setdefault(node, came)
    governing = next(reversed(holders))
    return json.dumps(holders), declared_lane(holders[governing]), governing == version, first


@lru_cache(maxsize=256)
def _only_nodes(text: str | None, live: frozenset[str]) -> tuple[str | None, str, bool]:
    before = _read(text)
    after = {
        version: staying
        for version, nodes in before.items()
        if (staying := {node: came for node, came in nodes.items() if node in live})
    }
    if not after:
        return None, declared_lane(()), False
    governing = next(reversed(after))
    return json.dumps(after), declared_lane(after[governing]), governing != next(reversed(before))


def _read(text: str | None) -> _Holders:
    try:
        return {
            version: {node: int(came) for node, came in nodes.items()}
            for version, nodes in json.loads(text or "{}").items()
        }
    except (ValueError, TypeError, AttributeError):
        return {}  # the next process to declare it mends this
