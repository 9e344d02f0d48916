"""The life of the gateway's process."""

import contextlib
import os
import socket
import sys
import threading
from collections.abc import Sequence

import uvicorn

import histoloop
from histoloop.cli.label import LOGIN_VARIABLE
from histoloop.errors import SetupError
from histoloop_server.gateway.app import create_app

# A browser keeps unsent answers by address, so a restart should come back to the same one.
_USUAL_PORTS = range(8642, 8662)


def serve(workspace: str, port: int, exit_with_parent: bool) -> None:
    """Prints the address, which is all that ever goes to standard output."""
    listener = _listen([port] if port else _USUAL_PORTS)
    code, _, token = os.environ.pop(LOGIN_VARIABLE, "").partition(" ")
    with histoloop.connect(workspace) as client:
        app = create_app(client, {code: token} if code else {})
        server = uvicorn.Server(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_graceful_shutdown=1,
            )
        )

        def watch_parent() -> None:
            sys.stdin.buffer.read()
            server.should_exit = True

        if exit_with_parent:
            threading.Thread(target=watch_parent, daemon=True).start()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.run([listener])


def _listen(ports: Sequence[int]) -> socket.socket:
    for port in ports:
        with contextlib.suppress(OSError):
            listener = socket.create_server(("127.0.0.1", port))
            # Its connections inherit this. Without it, each small reply waits 40 ms for an acknowledgement.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise SetupError(f"Port {ports[0]} is in use, or not allowed. Choose another with --port.")
