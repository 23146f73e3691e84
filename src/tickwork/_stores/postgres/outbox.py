"""Saves round trips: small writes wait for the next read, and large ones go ahead unawaited."""

from collections.abc import Callable, Sequence
from typing import Any

#: Gives the rows of the last statement that was sent, or raises what any of them met with.
Reply = Callable[[], list[Any]]
Send = Callable[[Sequence[str]], Reply]

#: Characters. While the server works through as much as this, we make the next statement.
_WORTH_SENDING = 10_000


class Outbox:
    def __init__(self, send: Send, waiting: Sequence[str] = ()) -> None:
        self._send = send
        self._waiting = list(waiting)
        self._size = 0
        self._reply: Reply | None = None

    def write(self, statement: str) -> None:
        self._waiting.append(statement)
        self._size += len(statement)
        if self._size >= _WORTH_SENDING:
            self._ship()

    def read(self, *statements: str) -> list[Any]:
        self._waiting += statements
        self._ship()
        return self.collect()

    def ask(self, statement: str) -> list[Any]:
        """Send it now, and return the rows of what was sent before. `collect` gives its own."""
        self._waiting.append(statement)
        return self._ship()

    def collect(self) -> list[Any]:
        reply, self._reply = self._reply, None
        return reply() if reply else []

    def _ship(self) -> list[Any]:
        earlier, waiting = self.collect(), self._waiting
        self._waiting, self._size = [], 0
        self._reply = self._send(waiting)
        return earlier
