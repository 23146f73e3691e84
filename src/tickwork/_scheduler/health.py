"""Whether jobs are being run as they should."""

from dataclasses import dataclass

from tickwork._jobs.lanes import EXPIRING
from tickwork._jobs.row import UNRESPONSIVE, Row
from tickwork._jobs.status import Outlook
from tickwork._stores.protocol import Transaction

_MOST_NAMES = 20


@dataclass(frozen=True)
class Health:
    """True if all is well. The lists of jobs stop at twenty names."""

    #: The scheduler's loop answers; for a client, some scheduler is alive on the store.
    ticking: bool
    store_answers: bool
    overdue: tuple[str, ...] = ()
    unresponsive: tuple[str, ...] = ()
    #: The live processes, as host:pid.
    nodes: tuple[str, ...] = ()
    #: A sentence for each thing that is wrong.
    problems: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def overdue_rows(transaction: Transaction, outlook: Outlook, late: int, most: int) -> list[Row]:
    """Up to `most` of each lane.

    An orphan is not overdue: a job that was removed from the code would fail every probe.
    """
    limit, overdue = transaction.now - late, []
    for lane, due_at in transaction.heads().items():
        if due_at < limit and lane[:1] != EXPIRING and not outlook.why_orphaned(lane):
            rows = transaction.front(lane, most)
            overdue += [row for row in rows if row.due_at and row.due_at < limit]
    return overdue


def examine(
    transaction: Transaction, outlook: Outlook, late: int
) -> tuple[list[str], list[str], list[str]]:
    """The overdue jobs, the unresponsive ones and the nodes."""
    overdue = [row.name for row in overdue_rows(transaction, outlook, late, _MOST_NAMES)]
    claims = (transaction.claims(node) for node in outlook.labels)
    hung = [name for each in claims for name, flags in each.items() if flags & UNRESPONSIVE]
    return overdue, hung, sorted(outlook.labels.values())


def judge(
    not_ticking: str | None,
    store_trouble: str | None,
    overdue: list[str],
    unresponsive: list[str],
    nodes: list[str],
) -> Health:
    late, hung = (tuple(sorted(set(names))[:_MOST_NAMES]) for names in (overdue, unresponsive))
    problems = (
        not_ticking,
        store_trouble,
        late and f"Overdue: {', '.join(late)}.",
        hung and f"Unresponsive: {', '.join(hung)}.",
    )
    sentences = tuple(each for each in problems if isinstance(each, str))
    return Health(not not_ticking, not store_trouble, late, hung, tuple(nodes), sentences)
