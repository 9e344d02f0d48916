"""The servers and tools that `make servers` installs."""

import os
import shutil
import socket
import time
from pathlib import Path

import pytest

_FOLDERS = [Path(__file__).resolve().parents[2] / "build/servers/bin", *Path("/usr/lib/postgresql").glob("*/bin")]


def program(name):
    found = shutil.which(name, path=os.pathsep.join([*map(str, _FOLDERS), os.environ["PATH"]]))
    return found or lacking(f"{name} is absent; `make test` installs it")


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def eventually(condition, timeout_s=90):
    """Gives its first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
