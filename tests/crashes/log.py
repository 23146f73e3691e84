"""The jobs' own log: what really happened, kept apart from the store that is being checked.

All processes append to one file, a line a write, so its order is the order of events, and a line
outlasts the kill that follows it.
"""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace


class Log:
    def __init__(self, folder):
        self.path = Path(folder) / "log"
        self.path.touch()
        self._events = []
        self._offset = 0

    def write(self, event, **facts):
        line = json.dumps({"event": event, "pid": os.getpid(), "at": time.time(), **facts})
        with open(self.path, "ab", buffering=0) as file:
            # A kill can cut a write at the end of a page, so each line also ends the one before.
            file.write(f"\n{line}\n".encode())

    def events(self, event=None, **facts):
        """In order, those of this kind that have these facts."""
        with open(self.path, "rb") as file:
            file.seek(self._offset)
            whole_lines = file.read().rpartition(b"\n")[0]
        self._offset += len(whole_lines)
        self._events += [json.loads(line) for line in whole_lines.split(b"\n") if line[-1:] == b"}"]
        return [
            SimpleNamespace(**each)
            for each in self._events
            if event in (None, each["event"]) and facts.items() <= each.items()
        ]
