"""The server behind `tickwork dashboard`."""

import socket
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM."""
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=5
    )
    with suppress(KeyboardInterrupt):  # uvicorn raises it again, once it has shut down
        uvicorn.Server(config).run([listener])
