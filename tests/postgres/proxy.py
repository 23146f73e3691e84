"""A network between a client and the test cluster, which can fail in the ways that networks do."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, cluster):
        self._port = cluster.port
        self._door = socket.create_server(("127.0.0.1", 0))
        self.url = cluster.url.replace(f":{cluster.port}/", f":{self._door.getsockname()[1]}/")
        self._links = []
        self._lock = threading.Lock()
        self._silent = False
        #: What becomes of the next commits of write transactions. "reply": it is done, and the
        #: connection breaks. "request": it breaks first. "hang": it is done, and all goes silent.
        self.lose = []
        self.on_loss = lambda: None
        threading.Thread(target=self._accept, daemon=True).start()

    def silence(self):
        """Nothing more gets through, and neither end is told. Links stay so after `mend`."""
        with self._lock:
            self._silent = True
            for link in self._links:
                link.silent = True

    def silence_some(self, chance):
        for link in self._links:
            link.silent = link.silent or chance.random() < 0.4

    def mend(self):
        self._silent = False

    def cut(self):
        with self._lock:
            for link in self._links:
                link.cut()

    def _accept(self):
        while self._door.fileno() >= 0:
            with suppress(OSError):  # one connection's trouble must not close the door
                client = self._door.accept()[0]
                try:
                    server = socket.create_connection(("127.0.0.1", self._port))
                    with self._lock:
                        self._links.append(_Link(self, client, server, self._silent))
                except OSError:
                    client.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._door.shutdown(socket.SHUT_RDWR)
        self._door.close()
        self.cut()


class _Link:
    def __init__(self, proxy, client, server, silent):
        self.proxy, self.client, self.server, self.silent = proxy, client, server, silent
        self.writing, self.fate = False, None
        for end in (client, server):  # first: a thread closes both if the server has just crashed
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for ends in ((client, server, self._request), (server, client, self._reply)):
            threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, inspect):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                inspect(data)
                if not self.silent:
                    sink.sendall(data)
        if not self.silent:
            self.cut()

    def _request(self, data):
        if data[5:].startswith(b"BEGIN"):
            self.writing = b"receipts AS old" in data
        elif self.writing and data.endswith(b"COMMIT\0"):
            with suppress(IndexError):
                self.fate = self.proxy.lose.pop(0)
            if self.fate == "request":
                self._lose()

    def _reply(self, data):
        if self.fate and b"COMMIT\0" in data:
            self._lose()

    def _lose(self):
        self.silent = True
        self.proxy.on_loss()
        if self.fate != "hang":
            self.cut()

    def cut(self):
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
