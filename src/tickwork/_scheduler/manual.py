"""Following a manual run, which any process may make, through the store."""

from tickwork._errors import JobError
from tickwork._jobs.detail import Detail
from tickwork._jobs.lanes import why_orphaned
from tickwork._jobs.records import RunRecord
from tickwork._jobs.row import DELETED, ENTRY_COLUMNS, UNRESPONSIVE, Row
from tickwork._jobs.status import record_of
from tickwork._stores.protocol import Transaction

_SERIAL = ENTRY_COLUMNS.index("serial")


def obstacle(transaction: Transaction, row: Row) -> JobError | None:
    """Why waiting for the job to run would be in vain."""
    nodes = transaction.nodes()
    if any(node.alive and node.id == row.owner for node in nodes):
        why = "its current run is unresponsive" if row.flags & UNRESPONSIVE else None
    else:
        why = row.problem or why_orphaned(row.lane, nodes)
    if why is None:
        return None
    return JobError(
        f"job {row.name!r} cannot run now: {why}. The request is kept, and runs once when it can."
    )


def answer(transaction: Transaction, name: str, serial: int) -> RunRecord | None:
    """The run's record, or None while it has yet to end."""
    row = transaction.load([name]).get(name)
    if row is None or row.flags & DELETED:
        raise JobError(f"job {name!r} was deleted before its run had ended")
    detail = Detail.salvaged(row)
    if any(each and each.serial == serial for each in (detail.current, *detail.waiting)):
        if refusal := obstacle(transaction, row):
            raise refusal
        return None
    if detail.answer and detail.answer[_SERIAL] == serial:
        return record_of(detail.answer)
    for entry in transaction.history(name, 1000):
        if entry[_SERIAL] == serial:
            return record_of(entry)
    raise JobError(f"the run of job {name!r} is over, but its history no longer has it")
