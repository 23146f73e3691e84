"""Which nodes are alive: each locks an empty file beside the store, for as long as it lives.

The operating system ends the lock with the process, however that ends, and nothing else does.
`flock` belongs to the open file, where the locks that SQLite uses belong to the process. So it
tells two nodes in one process apart, and survives a backup job that opens and closes the file.
"""

import os
import sys
from contextlib import suppress
from urllib.parse import quote

if sys.platform == "win32":
    # Windows removes such a file when its process ends, so to be there is to be held.

    def _hold(path: str) -> int:
        return os.open(path, os.O_CREAT | os.O_RDWR | os.O_TEMPORARY)

    def _is_held(path: str, *, or_remove: bool = False) -> bool:
        return os.path.exists(path)

else:
    import fcntl

    def _hold(path: str) -> int:
        while True:
            descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o644)
            try:
                with suppress(PermissionError):  # not every file system has modes
                    os.fchmod(descriptor, 0o644)  # whatever the umask, other users must probe it
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            except BaseException:
                os.close(descriptor)
                raise
            if os.path.exists(path):
                return descriptor
            os.close(descriptor)  # another node took it for litter, before we had locked it

    def _is_held(path: str, *, or_remove: bool = False) -> bool:
        try:
            with open(path, "rb", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if or_remove:
                    with suppress(OSError):
                        os.unlink(path)
        except FileNotFoundError:
            return False
        except OSError:
            return True  # held, or we cannot tell; and a wrong "dead" would overlap a run
        return False


class Presence:
    def __init__(self, store_path: str) -> None:
        self._prefix = f"{store_path}-node-"
        self._node: str | None = None
        self._descriptor = -1

    def _path(self, node: str) -> str:
        return self._prefix + quote(node, safe="")

    def attend(self, node: str) -> None:
        if node == self._node and os.path.exists(self._path(node)):
            return
        self.sweep()
        descriptor = _hold(self._path(node))
        self.let_go()
        self._node, self._descriptor = node, descriptor

    def is_alive(self, node: str) -> bool:
        if node != self._node:
            return _is_held(self._path(node))
        with suppress(OSError):
            self.attend(node)  # again, if someone has tidied the folder
        return True

    def sweep(self) -> None:
        """Remove the files of the dead. A node without a file is dead too, so it is always safe."""
        folder, prefix = os.path.split(self._prefix)
        with suppress(OSError):
            for name in os.listdir(folder):
                if name.startswith(prefix) and not os.path.getsize(os.path.join(folder, name)):
                    _is_held(os.path.join(folder, name), or_remove=True)

    def leave(self) -> None:
        if self._node is not None:
            with suppress(OSError):
                os.unlink(self._path(self._node))
        self.let_go()

    def let_go(self) -> None:
        """Close our copy of the lock. In a forked child, that leaves the parent's as it is."""
        if self._node is not None:
            self._node = None
            with suppress(OSError):
                os.close(self._descriptor)
