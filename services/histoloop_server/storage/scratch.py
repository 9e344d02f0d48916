"""A folder of one process's own, for copies of what is stored elsewhere."""

import shutil
import tempfile
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

# Time for whoever was given a path to open it.
_GRACE_S = 5
_LOCKS = 64

_held: list[FileLock] = []


def scratch_folder(workspace: Path) -> Path:
    """A new one. Those of processes that have ended are deleted, as they may hold what has been erased since."""
    (root := workspace / "scratch").mkdir(parents=True, exist_ok=True)
    with FileLock(workspace / "scratch.lock"):
        for other in root.iterdir():
            try:
                with FileLock(other / "owner.lock", timeout=0):
                    shutil.rmtree(other, ignore_errors=True)
            except Timeout:
                continue
        folder = Path(tempfile.mkdtemp(dir=root))
        _held.append(lock := FileLock(folder / "owner.lock", thread_local=False))
        lock.acquire()
    return folder


class DiskCache:
    """The files that were used longest ago make room for new ones."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes, self._bytes = folder, most_bytes, 0
        self._entries: OrderedDict[str, tuple[int, float]] = OrderedDict()
        self._lock = threading.Lock()
        self._fetching = [threading.Lock() for _ in range(_LOCKS)]

    def path(self, name: str, fetch: Callable[[Path], None]) -> Path:
        """`fetch` writes the file that it is given, unless that is here already."""
        path = self._folder / name
        with self._fetching[hash(name) % _LOCKS]:
            with self._lock:
                if name in self._entries:
                    self._entries[name] = self._entries.pop(name)[0], time.monotonic()
                    return path
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            try:
                fetch(path)
            except BaseException:
                path.unlink(missing_ok=True)
                raise
            with self._lock:
                self._entries[name] = (size := path.stat().st_size), time.monotonic()
                self._bytes += size
                while (
                    self._bytes > self._most_bytes
                    and next(iter(self._entries.values()))[1] < time.monotonic() - _GRACE_S
                ):
                    self._remove(next(iter(self._entries)))
        return path

    def drop(self, name: str) -> None:
        with self._lock:
            if name in self._entries:
                self._remove(name)

    def clear(self) -> None:
        with self._lock:
            for name in list(self._entries):
                self._remove(name)

    def _remove(self, name: str) -> None:
        self._bytes -= self._entries.pop(name)[0]
        (path := self._folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            while (path := path.parent) != self._folder:
                path.rmdir()
