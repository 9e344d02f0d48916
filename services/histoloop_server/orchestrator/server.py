"""The life of the orchestrator's process."""

import contextlib
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from histoloop.errors import StorageFull
from histoloop.transport.embedded import ADDRESS_FILE
from histoloop_server import settings
from histoloop_server.observing import logs
from histoloop_server.observing.monitor import Monitor
from histoloop_server.orchestrator import leases, roots
from histoloop_server.orchestrator.access.caller import ALL_PROJECTS, GATEWAY, OWNER, Caller
from histoloop_server.orchestrator.access.gate import AccessGate
from histoloop_server.orchestrator.erasure.sweep import finish_erasures
from histoloop_server.orchestrator.jobs.runner import Jobs
from histoloop_server.orchestrator.presence import Presence
from histoloop_server.orchestrator.servicer import OrchestratorServicer
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.patience import patiently
from histoloop_server.serving.server import Server
from histoloop_server.settings import Listening


def serve(
    folder: Path,
    listening: Listening,
    monitor: Monitor,
    is_embedded: bool,
    publish: Callable[[str, str], None],
    withdraw: Callable[[], None],
) -> NoReturn:
    callers = {} if is_embedded else _fixed_callers(listening)
    # Whoever can read the folder may do anything anyway, so its clients attach as they would to their own server.
    if is_shared := not (listening.tls or settings.text("DATABASE_URL")):
        callers[own_token := secrets.token_urlsafe(32)] = Caller(OWNER, {ALL_PROJECTS: "admin"}, owns_machine=True)
    elif not callers:
        settings.required("TOKEN", "the first admin's token")
    workspace = Workspace(folder)
    jobs = Jobs(workspace)
    presence = Presence(is_embedded, lambda: bool(jobs.running()))
    # A full disk must not keep anyone from reading. Their holders were attached to the last server.
    with contextlib.suppress(StorageFull), workspace.database.write() as connection:
        leases.release_all(connection)
    patiently(lambda: finish_erasures(jobs.states))
    jobs.tend()
    servicer = OrchestratorServicer(workspace, jobs.states, jobs, presence)
    server = Server(lambda own: [servicer.register(own)], listening, AccessGate(workspace.database, callers), monitor)
    if is_shared:
        publish(server.address, own_token)
    if not is_embedded:
        where = "HISTOLOOP_TOKEN" if settings.text("TOKEN") else folder / ADDRESS_FILE
        print(f"Serving at {server.url} with the token in {where}.", flush=True)
    logs.mute_libraries()
    try:
        try:
            presence.wait_until_idle()
        except KeyboardInterrupt:
            withdraw()
            server.drain(presence.dismiss)
        withdraw()
    finally:
        workspace.close()
        # Time for the last client's farewell to reach it. That client waits for its stream to end with the
        # process, so the server is not stopped first.
        server.wait(0.02)
        os._exit(0)


def _fixed_callers(listening: Listening) -> dict[str, Caller]:
    """The gateway's token only lets it attach. It makes every other call with a reader's own."""
    roots.roots_of("")
    gateway = listening.secret("GATEWAY_TOKEN") if settings.text("GATEWAY_TOKEN") else ""
    callers = {listening.secret("TOKEN"): Caller(OWNER, {ALL_PROJECTS: "admin"}), gateway: Caller(GATEWAY, {})}
    return {token: caller for token, caller in callers.items() if token}
