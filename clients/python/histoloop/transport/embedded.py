"""Finds or starts the server of a workspace folder."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from histoloop.errors import InvalidInput, SetupError

if TYPE_CHECKING:
    from histoloop.transport.link import Endpoint

ADDRESS_FILE = "server.json"
LOG_FILE = "server.log"
DATABASE_FILE = "histoloop.sqlite"
STORE_FOLDER = "objects"
OWN_FOLDERS = (STORE_FOLDER, "scratch")
WORKERS = ("features", "inference", "outliers", "generative", "cells")
SERVICES = ("orchestrator", *WORKERS, "gateway")
# glibc would hand every patch's buffers back to the kernel, and fault them in again for the next.
WORKER_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
# A folder's data stays in that folder, whatever cluster the shell is set up for.
_CLUSTER_VARIABLES = (
    "HISTOLOOP_DATABASE_URL",
    "HISTOLOOP_S3_URL",
    *(f"HISTOLOOP_{name.upper()}_ADDRESS" for name in WORKERS),
)
# -P keeps a stray numpy.py in the user's folder out of the server.
SERVER_COMMAND = (sys.executable, "-P", "-m", "histoloop_server")
INSTALL_ADVICE = (
    'In a checkout of histoloop, run: pip install ".[cpu]" (or ".[gpu]" with an NVIDIA GPU). '
    'Without one, install "histoloop[cpu] @ git+URL".'
)
_START_TIMEOUT_S = 120


def has_services() -> bool:
    return all(find_spec(package) for package in ("dbos", "faiss", "onnxruntime"))


def check_services() -> None:
    if not has_services():
        raise SetupError(f"Only the client is installed, and this needs the services. {INSTALL_ADVICE}")


def prepare_folder(given: str | os.PathLike[str]) -> Path:
    check_services()
    folder = Path(given).expanduser().absolute()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that holds the user's own files keeps its mode; all that we put in it is private.
        if not any(folder.iterdir()):
            folder.chmod(0o700)
        (folder / LOG_FILE).touch(mode=0o600)
    except OSError as error:
        raise InvalidInput(
            f"{given} cannot be a workspace: {error.strerror}. Name a folder that you can write to."
        ) from error
    return folder


def identity(path: Path) -> list[int] | None:
    """Stays with a file or folder for as long as it is not replaced."""
    try:
        state = path.stat()
    except FileNotFoundError:
        return None
    return [state.st_dev, state.st_ino]


def last_words(folder: Path) -> str:
    log = folder / LOG_FILE
    return "".join(log.read_text(errors="replace").strip().splitlines()[-1:]) if log.is_file() else ""


class EmbeddedServer:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = prepare_folder(folder)
        self._identity = identity(self.folder)
        self._child: subprocess.Popen[bytes] | None = None

    def endpoints(self) -> Iterator["Endpoint"]:
        """Addresses to try, for as long as the caller finds them dead.

        Several clients may each start a server. A file lock elects one, and the others exit.
        """
        from histoloop.transport.link import Endpoint

        deadline = time.monotonic() + _START_TIMEOUT_S
        started = False
        while time.monotonic() < deadline:
            try:
                published = json.loads((self.folder / ADDRESS_FILE).read_bytes())
            except FileNotFoundError:
                pass
            else:
                # A copy of an open workspace has the original's address.
                if published["folder"] == identity(self.folder):
                    yield Endpoint(published["address"], published["token"])
            if self._child is None or self._child.returncode is not None:
                if started and self._child and self._child.returncode:
                    break
                self._start()
                started = True
            time.sleep(0.02)
        raise SetupError(
            f"The server of {self.folder} did not start. {last_words(self.folder)} (Its log is {LOG_FILE} there; "
            "`histoloop doctor` checks the installation.)"
        )

    def wait_for_exit(self) -> None:
        if self._child is not None:
            self._child.wait()

    def _start(self) -> None:
        if identity(self.folder) != self._identity:
            raise SetupError(f"The workspace {self.folder} has been moved or deleted. Connect to it where it is now.")
        with (self.folder / LOG_FILE).open("ab") as log:
            self._child = subprocess.Popen(
                [*SERVER_COMMAND, "orchestrator", "--workspace", self.folder, "--embedded"],
                env={name: value for name, value in os.environ.items() if name not in _CLUSTER_VARIABLES},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Other clients may be using it when this one's terminal gets Ctrl-C.
                start_new_session=True,
            )
        threading.Thread(target=self._child.wait, daemon=True).start()
