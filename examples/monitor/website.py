"""The site that the monitor watches: a real HTTP server on loopback, with two faults to show."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Website:
    """It can be taken down, and it never answers the first request for page 4."""

    def __init__(self) -> None:
        self.port = 0
        self.freezes_on = {"/page/4"}

    def start(self) -> None:
        freezes_on = self.freezes_on

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if self.path in freezes_on:
                    freezes_on.remove(self.path)
                    self.rfile.read()  # until the client gives up
                    return
                self.send_response(200)
                self.end_headers()

            def log_message(self, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()
