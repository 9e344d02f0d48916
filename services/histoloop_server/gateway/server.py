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
from histoloop.hosts import is_loopback
from histoloop_server import settings
from histoloop_server.gateway.app import create_app
from histoloop_server.observing.monitor import Monitor
from histoloop_server.patience import patiently
from histoloop_server.settings import Listening

# A browser keeps unsent answers by address, so a restart should come back to the same one.
_USUAL_PORTS = range(8642, 8662)


def serve(workspace: str, listening: Listening, monitor: Monitor, is_child: bool) -> None:
    """Prints the address, which is all that ever goes to standard output."""
    public_url = "" if is_child else settings.encrypted("PUBLIC_URL").rstrip("/")
    if not is_loopback(listening.host):
        settings.required("PUBLIC_URL", "the address that readers open, such as https://histoloop.example.org")
    listener = _listen(listening.host, [listening.port] if listening.port else _USUAL_PORTS)
    code, _, token = os.environ.pop(LOGIN_VARIABLE, "").partition(" ")
    with histoloop.connect(workspace) if is_child else patiently(lambda: histoloop.connect(workspace)) as client:
        certificate, key = listening.tls or (None, None)
        server = uvicorn.Server(
            uvicorn.Config(
                create_app(client, {code: token} if code else {}, public_url),
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_graceful_shutdown=1 if is_child else round(settings.number("DRAIN_S", 60)),
                ssl_certfile=certificate,
                ssl_keyfile=key,
            )
        )

        def watch_parent() -> None:
            sys.stdin.buffer.read()
            server.should_exit = True

        if is_child:
            threading.Thread(target=watch_parent, daemon=True).start()
        print(f"{'https' if listening.tls else 'http'}://{listening.address(listener.getsockname()[1])}", flush=True)
        monitor.unready = ""
        with contextlib.suppress(KeyboardInterrupt):
            server.run([listener])


def _listen(host: str, ports: Sequence[int]) -> socket.socket:
    for port in ports:
        with contextlib.suppress(OSError):
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
            # Its connections inherit this. Without it, each small reply waits 40 ms for an acknowledgement.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise SetupError(f"Port {ports[0]} is in use, or not allowed. Choose another with --port.")
