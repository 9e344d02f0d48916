"""A workspace has one server: the process that holds its lock."""

import json
import time
from pathlib import Path

from filelock import FileLock, Timeout

from histoloop.errors import SetupError
from histoloop.transport.embedded import ADDRESS_FILE, identity
from histoloop_server.observing.monitor import Monitor
from histoloop_server.settings import Listening

_LONGEST_WAIT_S = 100


def serve_if_elected(folder: Path, listening: Listening, monitor: Monitor, is_embedded: bool) -> None:
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    published = folder / ADDRESS_FILE
    lock = FileLock(folder / "server.lock")
    deadline = time.monotonic() + _LONGEST_WAIT_S
    while True:
        try:
            lock.acquire(blocking=False)
            break
        except Timeout:
            # With no address published, the holder is starting or leaving, and may yet make way.
            if not published.exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            elif is_embedded and published.exists():
                return
            else:
                raise SetupError(f"{folder} is being served already. Close its clients, or connect to it.") from None

    def publish(address: str, token: str) -> None:
        partial = published.with_suffix(".partial")
        partial.write_text(json.dumps({"address": address, "token": token, "folder": identity(folder)}))
        partial.replace(published)

    own_lock = identity(Path(lock.lock_file))

    def withdraw() -> None:
        # If the folder has been deleted and made again, the address in it is another server's.
        if identity(Path(lock.lock_file)) == own_lock:
            published.unlink(missing_ok=True)

    with lock:
        published.unlink(missing_ok=True)
        # Only the winner pays for the imports.
        from histoloop_server.orchestrator.server import serve

        serve(folder, listening, monitor, is_embedded, publish, withdraw)
