"""Reading jobs: one by name, and pages of them by state."""

from collections.abc import Callable, Iterator

from tickwork._errors import UnknownJob
from tickwork._jobs.lanes import EXPIRING
from tickwork._jobs.records import State
from tickwork._jobs.row import Row
from tickwork._jobs.status import Outlook
from tickwork._scheduler.registry import Registry
from tickwork._stores.protocol import Selection, Transaction

_OWNED_STATES = (State.RUNNING, State.UNRESPONSIVE, State.DELETED)
#: A state that fills a page from this many pages of names is common enough to be found that way.
_PAGES_TRIED = 4


def outlook_of(transaction: Transaction, registry: Registry, started: bool) -> Outlook:
    at_hand: Callable[[Row], bool] = (lambda row: False) if started else registry.has_code_for
    return Outlook(transaction.now, transaction.nodes(), at_hand)


def unknown(transaction: Transaction, name: str, registry: Registry) -> UnknownJob:
    """The error for a name that is not there, with a near one if a few index probes find it."""
    from difflib import get_close_matches

    names = set(list(registry.declared)[:1000])
    for length in {0, 1, len(name) // 3, len(name) // 2, len(name) - 2}:
        selection = Selection(prefix=name[: max(length, 0)] or None)
        names.update(row.name for row in transaction.page(selection, 100))
    lowered = {each.lower()[:100]: each for each in names - {name}}
    lowered = {each.rpartition(".")[2]: full for each, full in lowered.items()} | lowered
    close = get_close_matches(name.strip().lower()[:100], lowered, 1)
    close += [each for each in sorted(lowered) if name.strip().lower() in each]
    hint = f"; did you mean {lowered[close[0]]!r}?" if close else ""
    return UnknownJob(f"there is no job {name!r}{hint}")


def find(
    transaction: Transaction,
    outlook: Outlook,
    selection: Selection,
    state: State | None,
    limit: int,
    has_code: bool,
) -> list[Row]:
    """The store narrows the search by its indexes; the state is then judged row by row."""
    if state is None:
        return transaction.page(selection, limit)

    def walk(narrowed: Selection) -> list[Row]:
        matching = (r for r in _rows(transaction, narrowed, limit) if outlook.state(r) is state)
        return [row for row, _ in zip(matching, range(limit), strict=False)]

    if state in _OWNED_STATES:
        return walk(selection._replace(owned=True))
    if state not in (State.ORPHANED, State.SCHEDULED):
        return walk(selection._replace(standing=state.value))
    if state is State.SCHEDULED:
        selection = selection._replace(standing=state.value)
    suspects = frozenset(
        lane
        for lane in transaction.heads()
        if lane[:1] != EXPIRING and _may_hold(transaction, outlook, lane, state, has_code)
    )
    found = []
    if suspects:
        # A task's jobs often have names that lie together, so a walk may meet none for long.
        for size in (limit, limit * _PAGES_TRIED):
            rows = transaction.page(selection, size)
            found = [row for row in rows if outlook.state(row) is state]
            if len(found) >= limit or len(rows) < size:
                return found[:limit]
            if not found:
                break
        found = walk(selection._replace(lanes=suspects))
    if state is State.ORPHANED:
        found += walk(selection._replace(standing="orphaned"))
        found += walk(selection._replace(owned=True))
    return [row for _, row in sorted({row.name: row for row in found}.items())][:limit]


def _may_hold(
    transaction: Transaction, outlook: Outlook, lane: str, state: State, has_code: bool
) -> bool:
    """Whether the lane can have orphans, or scheduled jobs. One of a task's stands for all."""
    orphaned = outlook.why_orphaned(lane) is not None
    if orphaned and has_code:
        front = transaction.front(lane, 1)
        if not front or front[0].task is None:
            return True
        orphaned = not outlook.at_hand(front[0])
    return orphaned == (state is State.ORPHANED)


def _rows(transaction: Transaction, selection: Selection, size: int) -> Iterator[Row]:
    while True:
        rows = transaction.page(selection, size)
        yield from rows
        if len(rows) < size:
            return
        selection, size = selection._replace(after=rows[-1].name), min(size * 4, 2000)
