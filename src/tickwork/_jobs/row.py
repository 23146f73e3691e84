"""A job as stores hold it: one flat row of text and whole numbers."""

from typing import NamedTuple

PAUSED = 1
STOPPED = 2
#: The row stays only until its run ends, so that a new job of its name cannot overlap that run.
DELETED = 4
#: The owner is asked to cancel the current run.
CANCEL = 8
UNRESPONSIVE = 16
#: The next time was planned anew during the current run, whose end must leave it alone.
REPLANNED = 32
#: Its plan waits for a process with the governing definition: after a rollback, for one.
OUTDATED = 64
#: Its scheduler shut down while the run ignored cancellation. The claim lasts as long as the run.
ABANDONED = 128
#: The job was given other work and another time during the run, which is then not to be repeated.
SUPERSEDED = 256
#: The run is that of a deleted job of the same name, and none of this one's business.
INHERITED = 512

#: Columns that only edits change.
DEFINITION_COLUMNS = ("task", "kwargs", "tags", "schedule", "holders")
#: Columns that runs change.
STATE_COLUMNS = (
    "lane",
    "due_at",
    "standing",
    "owner",
    "flags",
    "anchor",
    "cursor",
    "next_run",
    "hold",
    "scheduled_for",
    "started_at",
    "runs",
    "fail_count",
    "last_success",
    "last_outcome",
    "detail",
    "problem",
)
#: In the order that `Row` takes them.
COLUMNS = ("name", *DEFINITION_COLUMNS, *STATE_COLUMNS)


class Row:
    """Times are microseconds since the Unix epoch. Stores look into the indexed columns only."""

    __slots__ = (*COLUMNS, "filing")
    #: Not a column: its place in the memory store's index.
    filing: int | None

    def __init__(
        self,
        name: str,
        task: str | None,
        kwargs: str | None,
        tags: str | None,
        schedule: str,
        holders: str | None = None,
        lane: str = "",
        due_at: int | None = None,
        standing: str = "scheduled",
        owner: str | None = None,
        flags: int = 0,
        anchor: int = 0,
        cursor: int = 0,
        next_run: int | None = None,
        hold: int = 0,
        scheduled_for: int | None = None,
        started_at: int | None = None,
        runs: int = 0,
        fail_count: int = 0,
        last_success: int | None = None,
        last_outcome: str | None = None,
        detail: str | None = None,
        problem: str | None = None,
    ) -> None:
        self.name = name
        #: None for a declared job.
        self.task = task
        #: A JSON object.
        self.kwargs = kwargs
        #: A JSON array of text. Indexed.
        self.tags = tags
        #: The schedule's JSON form.
        self.schedule = schedule
        #: The live processes that declare this job, by definition; None if there are none.
        self.holders = holders
        #: Who can run it: see `lanes`. Indexed with `due_at`.
        self.lane = lane
        #: When a process should next look at it; None while it runs, or has nothing to do.
        self.due_at = due_at
        #: Its state when no run is going. Indexed where it is not "scheduled".
        self.standing = standing
        #: The id of the node that is running it. Indexed.
        self.owner = owner
        self.flags = flags
        #: What a relative schedule counts from.
        self.anchor = anchor
        #: Occurrences up to here are dealt with.
        self.cursor = cursor
        #: The next regular occurrence.
        self.next_run = next_run
        #: It is left alone until then: for jitter, until it expires, or after a `problem`.
        self.hold = hold
        #: The occurrence that was claimed last, and when.
        self.scheduled_for = scheduled_for
        self.started_at = started_at
        #: The number of its newest history entry, counting the current run.
        self.runs = runs
        self.fail_count = fail_count
        self.last_success = last_success
        self.last_outcome = last_outcome
        #: What few jobs have, as JSON: see `detail`.
        self.detail = detail
        #: Why it could not be read.
        self.problem = problem


#: One line of history. A plain tuple is the cheapest thing to make for every run.
Entry = tuple[str, int, int, int, int, int, str, str | None, str, int, int]
ENTRY_COLUMNS = (
    "job",
    "number",
    "scheduled_for",
    "started_at",
    "finished_at",
    "attempt",
    "outcome",
    "error",
    "node",
    "serial",
    "count",
)


class Node(NamedTuple):
    """A started scheduler."""

    #: Random, so that a process that returns under its old host and pid is a new node.
    id: str
    #: For people: host and pid.
    label: str
    #: JSON: the tasks that it has, with their signatures.
    tasks: str
    alive: bool = True
