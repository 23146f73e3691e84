"""The store for one process. It is its own transaction, and hands out its own rows.

It cannot undo, so work checks all that can fail before it changes a row.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from heapq import heapify, heappop, heappush, heapreplace, nsmallest
from itertools import islice

from tickwork._jobs.row import Entry, Node, Row
from tickwork._stores.protocol import Listener, Selection, Store, T, Transaction
from tickwork._time.clock import Clock

#: (due_at, order of filing, name, lane)
_Filing = tuple[int, int, str, str]


class MemoryStore(Store):
    shared = False
    poll_interval = 1.0
    label = "the memory store"

    def __init__(self) -> None:
        self.now = 0
        self._rows: dict[str, Row] = {}
        self._sorted_names: list[str] | None = None
        #: A heap for each lane. A filing counts only while it is also in `_filed`.
        self._lanes: dict[str, list[_Filing]] = {}
        self._filed: dict[str, _Filing] = {}
        self._outdated = 0
        self._sequence = 0
        self._owned: dict[str, Row] = {}
        self._entries: dict[int, Entry] = {}
        self._entry_ids: dict[str, list[int]] = {}
        self._nodes: dict[str, Node] = {}
        self._attending: str | None = None

    def open(self, clock: Clock, *, create: bool) -> None:
        self._wall = clock.wall

    def close(self) -> None:
        self._attending = None

    def attend(self, node: str, lease: int, listener: Listener) -> None:
        self._attending = node

    def transact(self, work: Callable[[Transaction], T], *, write: bool) -> T:
        self.now = self._wall()
        return work(self)

    def load(self, names: Collection[str]) -> dict[str, Row]:
        return self.try_load(names)[0]

    def try_load(self, names: Collection[str]) -> tuple[dict[str, Row], Collection[str]]:
        rows, found = self._rows, {}
        for name in names:
            if name in rows:
                found[name] = rows[name]
        return found, ()

    def heads(self) -> dict[str, int]:
        heads = {}
        for lane, heap in self._lanes.items():
            if self._outdated:
                self._drop_outdated(heap)
            if heap:
                heads[lane] = heap[0][0]
        return heads

    def _drop_outdated(self, heap: list[_Filing]) -> None:
        while heap and self._filed.get(heap[0][2]) is not heap[0]:
            heappop(heap)
            self._outdated -= 1

    def due(self, node: str, quotas: Mapping[str, int], limit: int) -> list[Row]:
        if node not in self._nodes:
            return []
        now, rows, filed, found = self.now, self._rows, self._filed, []
        # A merge of the lanes: each turn drains the oldest until another's head is older.
        turns = []
        for lane, quota in quotas.items():
            if heap := self._lanes.get(lane):
                turns.append((heap[0], heap, quota))
        heapify(turns)
        while turns and limit:
            _, heap, quota = turns[0]
            until = now if len(turns) == 1 else min(now, min(turns[1:3])[0][0])
            while heap and quota and limit and heap[0][0] <= until:
                filing = heappop(heap)
                name = filing[2]
                if filed.get(name) is filing:
                    del filed[name]
                    found.append(rows[name])
                    quota -= 1
                    limit -= 1
                else:
                    self._outdated -= 1
            if heap and quota and heap[0][0] <= now:
                heapreplace(turns, (heap[0], heap, quota))
            else:
                heappop(turns)
        return found

    def front(self, lane: str, limit: int) -> list[Row]:
        current = (each for each in self._lanes.get(lane, ()) if self._filed.get(each[2]) is each)
        return [self._rows[filing[2]] for filing in nsmallest(limit, current)]

    def page(self, selection: Selection, limit: int) -> list[Row]:
        after, prefix, _, _, owned = selection
        if self._sorted_names is None:
            self._sorted_names = sorted(self._rows)
        names = sorted(self._owned) if owned else self._sorted_names
        start = max(bisect_right(names, after or ""), bisect_left(names, prefix or ""))
        found: list[Row] = []
        for index in range(start, len(names)):
            row = self._rows[names[index]]
            if len(found) == limit or not row.name.startswith(prefix or ""):
                break
            if selection.has(row):
                found.append(row)
        return found

    def claims(self, node: str) -> dict[str, int]:
        return {name: row.flags for name, row in self._owned.items() if row.owner == node}

    def held(self) -> list[str]:
        return [name for name, row in self._rows.items() if row.holders is not None]

    def insert(self, rows: Sequence[Row]) -> Collection[str]:
        taken = []
        for row in rows:
            if self._rows.setdefault(row.name, row) is row:
                self.save((row,))
            else:
                taken.append(row.name)
        self._sorted_names = None
        return taken

    def save(self, rows: Sequence[Row]) -> None:
        filed, owned = self._filed, self._owned
        for row in rows:
            name = row.name
            if row.owner is not None:
                owned[name] = row
            elif name in owned:
                del owned[name]
            if name in filed:
                self._unfile(name)
            if row.due_at is not None:
                self._sequence = sequence = self._sequence + 1
                filed[name] = filing = (row.due_at, sequence, name, row.lane)
                try:
                    heappush(self._lanes[row.lane], filing)
                except KeyError:
                    self._lanes = {lane: heap for lane, heap in self._lanes.items() if heap}
                    self._lanes[row.lane] = [filing]

    rewrite = save

    def _unfile(self, name: str) -> None:
        del self._filed[name]
        self._outdated += 1
        if self._outdated > len(self._filed) + 64:
            self._outdated, self._lanes = 0, {}
            for filing in sorted(self._filed.values()):
                self._lanes.setdefault(filing[3], []).append(filing)

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            del self._rows[name]
            self._owned.pop(name, None)
            if name in self._filed:
                self._unfile(name)
            for entry_id in self._entry_ids.pop(name, ()):
                del self._entries[entry_id]
        self._sorted_names = None

    def record(self, entries: Sequence[Entry]) -> None:
        sequence, stored, ids = self._sequence, self._entries, self._entry_ids
        for entry in entries:
            sequence += 1
            stored[sequence] = entry
            if entry[0] in ids:
                ids[entry[0]].append(sequence)
            else:
                ids[entry[0]] = [sequence]
        self._sequence = sequence

    def trim(self, cuts: Sequence[tuple[str, int]]) -> None:
        for name, number in cuts:
            ids = self._entry_ids.get(name)
            while ids and self._entries[ids[0]][1] <= number:
                del self._entries[ids.pop(0)]

    def trim_total(self, keep: int, most: int) -> None:
        entries, ids = self._entries, self._entry_ids
        for entry_id in list(islice(entries, max(0, min(len(entries) - keep, most)))):
            del ids[entries.pop(entry_id)[0]][0]

    def history(self, name: str | None, limit: int) -> list[Entry]:
        ids = self._entries if name is None else self._entry_ids.get(name, ())
        return [self._entries[entry_id] for entry_id in islice(reversed(ids), limit)]

    def nodes(self) -> list[Node]:
        return [node._replace(alive=node.id == self._attending) for node in self._nodes.values()]

    def lock_nodes(self) -> None:
        pass

    def put_node(self, node: Node) -> None:
        self._nodes[node.id] = node

    def drop_node(self, node: str) -> None:
        self._nodes.pop(node, None)

    def announce(self) -> None:
        pass
