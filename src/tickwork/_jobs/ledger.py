"""What the rules are told of a transaction, and what they report back besides changed rows."""

from tickwork._jobs.filing import state_of
from tickwork._jobs.records import Failure, State, StateChange
from tickwork._jobs.row import Entry, Row
from tickwork._time.instants import format_instant, to_datetime


class Ledger:
    __slots__ = ("entries", "events", "keep_finished", "node", "now", "unfinished")

    def __init__(self, now: int, node: str, keep_finished: int) -> None:
        self.now = now
        #: The label that history shows.
        self.node = node
        self.keep_finished = keep_finished
        self.entries: list[Entry] = []
        #: For handlers, each with the job's task.
        self.events: list[tuple[str | None, Failure | StateChange]] = []
        #: For telemetry, what was lost or skipped: the task or declared job, outcome and count.
        self.unfinished: list[tuple[str, str, int]] = []

    def changed(self, row: Row, previous: State, exception: BaseException | None = None) -> None:
        if (state := state_of(row)) is not previous:
            change = StateChange(row.name, previous, state, to_datetime(self.now), exception)
            self.events.append((row.task, change))

    def skipped(self, row: Row, first: int, count: int, exact: bool, why: str) -> None:
        """One line of history for any number of occurrences that did not run."""
        row.runs = number = row.runs + 1
        amount = f"{'' if exact else 'at least '}{count:,} occurrence{'s' * (count != 1)}"
        text = f"{amount} from {format_instant(first)} {why}"
        now = self.now
        self.unfinished.append((row.task or row.name, "skipped", count))
        self.entries.append(
            (row.name, number, first, now, now, 0, "skipped", text, self.node, number, count)
        )
