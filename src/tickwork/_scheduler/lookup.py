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
#: A lane of more orphans than this is common enough to be found by walking the names.
_FEW_ORPHANS = 1000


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
    lanes = [lane for lane in transaction.heads() if lane[:1] != EXPIRING]
    orphaned = [lane for lane in lanes if outlook.why_orphaned(lane)]
    if state is State.SCHEDULED:
        hopeless = len(orphaned) == len(lanes) and not has_code
        return [] if hopeless else walk(selection._replace(standing=state.value))

    found = walk(selection._replace(standing="orphaned")) + walk(selection._replace(owned=True))
    for lane in orphaned:
        rows = transaction.front(lane, _FEW_ORPHANS + 1)
        if len(rows) > _FEW_ORPHANS and outlook.state(rows[0]) is state:
            return walk(selection)
        found += (row for row in rows if outlook.state(row) is state and selection.has(row))
    return [row for _, row in sorted({row.name: row for row in found}.items())][:limit]


def _rows(transaction: Transaction, selection: Selection, size: int) -> Iterator[Row]:
    while True:
        rows = transaction.page(selection, size)
        yield from rows
        if len(rows) < size:
            return
        selection, size = selection._replace(after=rows[-1].name), min(size * 4, 2000)
