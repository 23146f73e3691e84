"""Work outside the loop that virtual time waits for: store calls, threads, children, sockets."""

import asyncio
import socket
from collections.abc import Callable
from functools import partial
from typing import Any

from tickwork._time.clock import REAL_CLOCK, Release
from tickwork.testing._loop import DrivenLoop


class Outside:
    def __init__(self, driven: DrivenLoop, patience: float, sockets: bool) -> None:
        self._driven = driven
        self._patience = patience
        self._sockets = sockets
        self.held: set[object] = set()
        #: The work whose patience is not used up. The rest of `_working` holds time no longer.
        self.awaited: set[object] = set()
        self._working: set[object] = set()
        self._patient_until: float | None = None
        self._children: dict[asyncio.SubprocessTransport, Release] = {}
        self._socket_keys: dict[int, Any] = {}
        loop = driven.loop
        driven.replace(
            run_in_executor=partial(self._run_in_executor, loop.run_in_executor),
            _make_subprocess_transport=partial(self._start_child, loop._make_subprocess_transport),
        )

    def hold(self) -> Release:
        token = object()
        self.held.add(token)
        return partial(self.held.discard, token)

    def working(self) -> Release:
        token = object()
        self._working.add(token)
        self._await(token)
        return partial(self._finish, token)

    def in_progress(self) -> bool:
        """Whether anything real may yet wake the loop, however long it has taken so far."""
        self._release_ended_children()
        return bool(self._working) or any(map(self._has_outside_peer, self._driven.watched))

    def patience_left(self) -> float:
        """Real seconds for which time must still stand for threads, children and sockets."""
        self._release_ended_children()
        if not self.awaited:
            return 0
        present = REAL_CLOCK.monotonic()
        if self._patient_until is None:
            self._patient_until = present + self._patience
        if present >= self._patient_until:
            self.awaited.clear()
        return max(self._patient_until - present, 0)

    def select(self, seconds: float) -> None:
        events = self._driven.select(seconds)
        if self._sockets:
            self._follow_sockets({key.fd for key, _ in events})

    def _release_ended_children(self) -> None:
        for child in [each for each in self._children if each.get_returncode() is not None]:
            self._children.pop(child)()

    def _await(self, token: object) -> None:
        self.awaited.add(token)
        self._patient_until = None

    def _finish(self, token: object) -> None:
        self._working.discard(token)
        if token in self.awaited:
            self.awaited.remove(token)
            self._patient_until = None  # the rest may have been queued behind it

    def _run_in_executor(self, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        future = run(*args, **kwargs)
        release = self.working()
        future.add_done_callback(lambda _: release())
        return future

    async def _start_child(self, start: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        child = await start(*args, **kwargs)
        self._children[child] = self.working()
        return child

    def _follow_sockets(self, active: set[int]) -> None:
        """A socket is awaited afresh whenever the loop starts to watch it, reads it or writes."""
        watched = self._driven.watched
        self.awaited -= self._socket_keys.keys() - watched.keys()
        for descriptor, key in watched.items():
            fresh = descriptor in active or self._socket_keys.get(descriptor) is not key
            if fresh and self._has_outside_peer(descriptor):
                self._await(descriptor)
                self._notice_writes(descriptor)
            elif fresh:
                self.awaited.discard(descriptor)
        self._socket_keys = dict(watched)

    def _notice_writes(self, descriptor: int) -> None:
        transport = self._driven.loop._transports.get(descriptor)

        def noticed(write: Callable[..., None], *args: Any, **kwargs: Any) -> None:
            self._socket_keys[descriptor] = None
            write(*args, **kwargs)

        for name in ("write", "writelines", "sendto"):
            if hasattr(transport, name) and name not in vars(transport):
                setattr(transport, name, partial(noticed, getattr(transport, name)))

    def _has_outside_peer(self, descriptor: int) -> bool:
        """Not a listener, nor a connection within the loop, where what is sent is there at once."""
        loop = self._driven.loop
        if descriptor == loop._ssock.fileno():
            return False
        if (transport := loop._transports.get(descriptor)) is not None:
            ends = (transport.get_extra_info("peername"), transport.get_extra_info("sockname"))
            return not any(ends) or not any(
                (other.get_extra_info("sockname"), other.get_extra_info("peername")) == ends
                for other in loop._transports.values()
                if not other.is_closing()
            )
        try:
            probe = socket.socket(fileno=descriptor)
        except OSError:  # a pipe
            return False
        try:
            return not probe.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        except OSError:  # macOS does not tell
            return True
        finally:
            probe.detach()
