"""The memory store's history."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from tickwork._jobs.row import Entry


class MemoryHistory:
    """Each job's entries, and a log of all in order, which lags in forgetting those trimmed.

    One large dict would be simpler, but its repeated rebuilding fragments the heap.
    """

    def __init__(self) -> None:
        self._by_job: dict[str, list[Entry]] = {}
        self._log: deque[Entry] = deque()
        #: Beside each entry of the log, its job's list, which says whether it is still kept.
        self._lists: deque[list[Entry]] = deque()
        self._kept = 0

    def record(self, entries: Sequence[Entry]) -> None:
        by_job, lists = self._by_job, self._lists
        for entry in entries:
            own = by_job.get(entry[0])
            if own is None:
                own = by_job[entry[0]] = []
            own.append(entry)
            lists.append(own)
        self._log.extend(entries)
        self._kept += len(entries)

    def trim(self, cuts: Sequence[tuple[str, int]]) -> None:
        for name, number in cuts:
            own = self._by_job.get(name)
            while own and own[0][1] <= number:
                del own[0]
                self._kept -= 1
        self._compact()

    def trim_total(self, keep: int, most: int) -> None:
        target = max(keep, self._kept - most)
        while self._kept > target:
            entry, own = self._log.popleft(), self._lists.popleft()
            if own and own[0] is entry:
                del own[0]
                self._kept -= 1

    def history(self, name: str | None, limit: int) -> list[Entry]:
        if name is not None:
            return list(islice(reversed(self._by_job.get(name, ())), limit))
        newest = _still_kept(reversed(self._log), reversed(self._lists))
        return [entry for entry, _ in islice(newest, limit)]

    def _forget(self, name: str) -> None:
        own = self._by_job.pop(name, [])
        self._kept -= len(own)
        own.clear()
        self._compact()

    def _compact(self) -> None:
        if len(self._log) > 2 * self._kept + 1000:
            kept = _still_kept(self._log, self._lists)
            self._log, self._lists = deque(), deque()
            for entry, own in kept:
                self._log.append(entry)
                self._lists.append(own)


def _still_kept(
    log: Iterable[Entry], lists: Iterable[list[Entry]]
) -> Iterator[tuple[Entry, list[Entry]]]:
    return (
        (entry, own) for entry, own in zip(log, lists, strict=True) if own and own[0][1] <= entry[1]
    )
