"""The transactions in which nodes come and go."""

import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tickwork._errors import DuplicateJob
from tickwork._jobs import controls, ending, holders
from tickwork._jobs.filing import set_aside, state_of
from tickwork._jobs.lanes import declared_lane
from tickwork._jobs.ledger import Ledger
from tickwork._jobs.planning import new_row
from tickwork._jobs.row import ABANDONED, DELETED, UNRESPONSIVE, Node, Row
from tickwork._scheduler.exchange import Exchange, Run
from tickwork._scheduler.registry import Declaration
from tickwork._scheduler.worker import Worker
from tickwork._stores.protocol import Selection, Transaction


class Joined(NamedTuple):
    ledger: Ledger
    #: Declarations that could not take effect.
    problems: dict[str, Exception]


def name_clash(name: str) -> DuplicateJob:
    return DuplicateJob(
        f"the declared job {name!r} has the name of an added job in the store; "
        "give it another name=, or delete that job"
    )


def new_serial() -> int:
    """For an extra run: far above any number that a job's history reaches."""
    return int.from_bytes(os.urandom(6)) | 1 << 48


def join(
    transaction: Transaction, worker: Worker, declared: Mapping[str, Declaration], starting: bool
) -> Joined:
    """Put the node in the store, with these declarations. It can be repeated, to add more.

    The first time, a declaration that cannot take effect raises, so that a scheduler which fails
    to start disturbs no other.
    """
    first_time = worker.joined_at is None
    ledger = reap(transaction, thorough=first_time)
    if first_time:
        worker.inherit_backlog(transaction.heads(), transaction.nodes(), transaction.now)
    transaction.put_node(worker.node())
    now, existing = transaction.now, transaction.load(declared)
    # A node that was taken for dead is no new deploy when it comes back.
    came = now if starting else worker.joined_at or now
    fresh, changed, problems = list[Row](), list[Row](), dict[str, Exception]()
    for name, (work, schedule) in declared.items():
        row = existing.get(name)
        if row is not None and row.task is not None and not row.flags & DELETED:
            problems[name] = name_clash(name)
            continue
        previous = state_of(row) if row is not None and worker.registry.watching else None
        try:
            if row is None:
                row = _first_row(name, declared[name], now)
            elif row.flags & DELETED:
                controls.revive(row, _first_row(name, declared[name], now))
                transaction.trim([(name, row.runs)])
            first = holders.hold(row, schedule, work.options, worker.id, came, now)
            if first and starting and work.options.run_on_start:
                holders.run_on_start(row, new_serial(), now)
        except Exception as problem:  # the user's own schedule
            problem.add_note(f"while planning the job {name!r}")
            problems[name] = problem
            if row is None:
                continue
            set_aside(row, problem, now)
        (changed if name in existing else fresh).append(row)
        if previous:
            ledger.changed(row, previous)
    transaction.rewrite(changed)
    if taken := transaction.insert(fresh):  # another process has added them just now
        problems |= join(transaction, worker, {n: declared[n] for n in taken}, starting).problems
    if problems and first_time:
        raise next(iter(problems.values()))
    transaction.announce()
    return Joined(ledger, problems)


def introduce(transaction: Transaction, declared: Mapping[str, Declaration]) -> None:
    """Store the jobs of a scheduler that has not started, so that their handles work."""
    known, now = transaction.load(declared), transaction.now
    transaction.insert([_first_row(n, each, now) for n, each in declared.items() if n not in known])


def _first_row(name: str, declaration: Declaration, now: int) -> Row:
    return new_row(name, None, None, None, declared_lane(()), declaration.schedule, now)


def reap(transaction: Transaction, *, thorough: bool = False) -> Ledger:
    """Forget the nodes that have died. Their runs are lost, and their definitions lapse."""
    transaction.lock_nodes()
    ledger, nodes = Ledger(transaction.now, "", 0), transaction.nodes()
    dead = [node for node in nodes if not node.alive]
    if thorough:  # a partial restore can leave claims whose node is not on record at all
        owners = {row.owner for row in transaction.page(Selection(owned=True), 100_000)}
        strangers = owners - {node.id for node in nodes}
        dead += (Node(owner, "unknown", "{}", False) for owner in strangers if owner is not None)
    staying = [node.id for node in nodes if node.alive]
    for node in dead:
        if not _take_claims(transaction, node, ledger, started=True):
            staying.append(node.id)  # a later look finishes the work
            continue
        transaction.drop_node(node.id)
        # It may have claimed more just before, and nobody would look for those again.
        transaction.load(transaction.claims(node.id))
        _take_claims(transaction, node, ledger, started=True)
    if dead:
        transaction.record(ledger.entries)
        _keep_holders(transaction, staying)
    return ledger


def leave(
    transaction: Transaction, worker: Worker, abandoned: Collection[str], unrecorded: list[Run]
) -> Ledger:
    """A node stays, with nothing to offer, for as long as it has claims."""
    transaction.lock_nodes()
    last = Exchange(worker, unrecorded, (), (), 0)
    last.run(transaction)
    ledger, nodes = last.ledger, transaction.nodes()
    node = Node(worker.id, worker.label, "{}")
    all_taken = _take_claims(
        transaction, node, ledger, started=False, abandoned=abandoned, spared=last.busy
    )
    if abandoned or last.busy or not all_taken:
        transaction.put_node(node)
    else:
        transaction.drop_node(node.id)
    _keep_holders(transaction, [other.id for other in nodes if other.id != node.id])
    return ledger


def _take_claims(
    transaction: Transaction,
    node: Node,
    ledger: Ledger,
    *,
    started: bool,
    abandoned: Collection[str] = (),
    spared: Collection[str] = (),
) -> bool:
    """False if some must wait: an application's transaction can hold a row for minutes."""
    kept, gone = [], []
    rows, busy = transaction.try_load(transaction.claims(node.id).keys() - spared)
    for row in rows.values():
        previous = state_of(row)
        if row.owner != node.id:
            continue
        if row.name in abandoned:
            row.flags |= ABANDONED | UNRESPONSIVE
        elif row.flags & DELETED:
            gone.append(row.name)
            continue
        elif started:
            why = "its process died, or lost touch with the store, during the run"
            ending.lose(row, node.label, why, ledger)
        else:
            ending.release(row)
        ledger.changed(row, previous)
        kept.append(row)
    transaction.save(kept)
    transaction.delete(gone)
    return not busy


def _keep_holders(transaction: Transaction, nodes: list[str]) -> None:
    staying = frozenset(nodes)
    rows = transaction.load(transaction.held()).values()
    if changed := [row for row in rows if holders.keep_holders(row, staying)]:
        transaction.rewrite(changed)
        transaction.announce()
