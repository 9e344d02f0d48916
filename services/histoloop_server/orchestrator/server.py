"""The life of the orchestrator's process."""

import contextlib
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from histoloop.transport.embedded import ADDRESS_FILE
from histoloop_server.orchestrator import leases
from histoloop_server.orchestrator.jobs.runner import Jobs
from histoloop_server.orchestrator.loop.state import ProjectStates
from histoloop_server.orchestrator.presence import Presence
from histoloop_server.orchestrator.servicer import OrchestratorServicer
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.serving.server import start_server


def serve(
    folder: Path,
    port: int,
    exit_when_idle: bool,
    publish: Callable[[str, str], None],
    withdraw: Callable[[], None],
) -> NoReturn:
    workspace = Workspace(folder)
    # Their holders were attached to the last server.
    with workspace.database.write() as connection:
        leases.release_all(connection)
    states = ProjectStates(workspace)
    jobs = Jobs(workspace, states)
    presence = Presence(exit_when_idle, lambda: bool(jobs.running()))
    chosen_token = None if exit_when_idle else os.environ.get("HISTOLOOP_TOKEN")
    token = chosen_token or secrets.token_urlsafe(32)
    jobs.resubmit()
    server, address = start_server(OrchestratorServicer(workspace, states, jobs, presence).register, port, token)
    publish(address, token)
    if not exit_when_idle:
        where = "HISTOLOOP_TOKEN" if chosen_token else folder / ADDRESS_FILE
        print(f"Serving {folder} at grpc://{address}. The token is in {where}.", flush=True)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            presence.wait_until_idle()
        withdraw()
    finally:
        workspace.close()
        # Time for the last client's farewell to reach it. That client waits for its stream to end with the
        # process, so the server is not stopped first.
        server.wait_for_termination(timeout=0.02)
        os._exit(0)
