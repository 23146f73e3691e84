"""A node as its transactions see it: who it is, what it can run, and how much room it has."""

import os
import socket
from collections.abc import Mapping

from tickwork._jobs.lanes import EXPIRING, read_lane, refusal, tasks_text, why_orphaned
from tickwork._jobs.row import Node
from tickwork._jobs.signature import Signature
from tickwork._scheduler.registry import Registry
from tickwork._scheduler.settings import Settings

#: Stands for the task of lanes that only the scheduler's own `max_running` limits.
UNLIMITED = ""


class Slots:
    """The room under `max_running`, which stored and local jobs share."""

    def __init__(self, count: int) -> None:
        self.free = count


class Worker:
    """The loop changes it; a store's thread only reads it, apart from the cache of lanes."""

    def __init__(self, registry: Registry, settings: Settings, slots: Slots) -> None:
        self.id = os.urandom(6).hex()
        self.label = f"{socket.gethostname()}:{os.getpid()}"
        self.joined_at: int | None = None
        self.registry = registry
        self.settings = settings
        self.slots = slots
        self.signatures: dict[str, Signature] = {}
        #: Free slots by task.
        self.room: dict[str, int] = {UNLIMITED: settings.max_running}
        #: Since when each task has been short of slots. None stands for the whole scheduler.
        self.full_since: dict[str | None, int] = {}
        self._limits: dict[str, str | None] = {}

    def learn_tasks(self) -> None:
        for name, task in list(self.registry.tasks.items()):
            self.room.setdefault(name, task.max_running)
        self.signatures = {name: self.registry.signature(name) for name in self.room if name}
        self._limits = {}

    def node(self) -> Node:
        return Node(self.id, self.label, tasks_text(self.signatures))

    def inherit_backlog(self, heads: Mapping[str, int], nodes: list[Node], now: int) -> None:
        """What is due although a live node could run it has been waiting for a slot there."""
        for lane, due_at in heads.items():
            if 0 < due_at <= now and lane[:1] != EXPIRING and not why_orphaned(lane, nodes):
                task = read_lane(lane)[0] or UNLIMITED
                if task in self.room:
                    self.full_since[task] = min(due_at, self.full_since.get(task, now))

    def note_relief(self, heads: Mapping[str, int], now: int) -> None:
        """A shortage of slots is over once nothing that is due waits for one."""
        due = [lane for lane, due_at in heads.items() if due_at <= now]
        startable = any(self.room_in(lane) for lane in due)
        waiting = {self._limits.get(lane) for lane in due}
        self.full_since = {
            task: since
            for task, since in self.full_since.items()
            if (
                task in waiting or not self.room[task] if task else startable or not self.slots.free
            )
        }

    def room_in(self, lane: str) -> int:
        """How many of the lane's jobs it could start now, as far as their task goes."""
        limits = self._limits
        try:
            task = limits[lane]
        except KeyError:
            if len(limits) > 10_000:  # declared jobs change lane whenever a node comes or goes
                limits.clear()
            task = None
            if refusal(lane, self.id, self.signatures) is None:
                task = UNLIMITED if lane[:1] == EXPIRING else read_lane(lane)[0] or UNLIMITED
            limits[lane] = task
        return 0 if task is None else self.room[task]
