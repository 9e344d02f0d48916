"""The life of a worker process."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path

import grpc

from histoloop.errors import SetupError
from histoloop_server.serving.server import start_server
from histoloop_server.storage.store import STORE_FOLDER, FolderStore, ObjectStore

TOKEN_VARIABLE = "HISTOLOOP_WORKER_TOKEN"


def serve_worker(
    register: Callable[[grpc.Server, ObjectStore], str], workspace: Path, port: int, exit_with_parent: bool
) -> None:
    """Prints the address, which is all that ever goes to standard output."""
    token = os.environ.get(TOKEN_VARIABLE)
    if not token:
        raise SetupError(f"A worker needs a secret that it shares with the orchestrator. Set {TOKEN_VARIABLE}.")
    store = FolderStore(workspace / STORE_FOLDER)
    server, address = start_server(lambda server: register(server, store), port, token)
    print(address, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with contextlib.suppress(KeyboardInterrupt):
        if exit_with_parent:
            # The pipe closes however the parent ends, kill -9 included.
            sys.stdin.buffer.read()
        else:
            server.wait_for_termination()
