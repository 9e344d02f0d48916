"""Where objects are kept."""

import errno
import hashlib
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Protocol

from histoloop.errors import InvalidInput, NotFound, StorageFull


def digest(*inputs: object) -> str:
    """A key for whatever is computed from these JSON values."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:32]


def checked_key(key: str) -> str:
    if "\\" in key or ":" in key or any(part in ("", ".", "..") for part in key.split("/")):
        raise InvalidInput(f"{key!r} is not an object key.")
    return key


def as_full(error: BaseException, disk: str) -> StorageFull | None:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StorageFull(f"{disk} is full. Nothing that was saved is lost: make room, then try again.")
    return None


@contextmanager
def disk_errors(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise as_full(error, f"The disk of {place}") or error from None


class ObjectStore(Protocol):
    def exists(self, key: str) -> bool: ...

    def read(self, key: str) -> bytes: ...

    def write(self, key: str, content: bytes | IO[bytes]) -> None:
        """The object appears whole or not at all, and is durable on return."""

    def local_path(self, key: str) -> Path:
        """A file that holds the object, for libraries that map or stream one."""

    def delete(self, key: str) -> None: ...

    def delete_below(self, prefix: str) -> None: ...

    def keys(self, prefix: str) -> Iterator[str]:
        """All below it."""

    def children(self, prefix: str) -> list[str]:
        """The keys and prefixes just below it."""

    def create(self) -> None:
        """Makes what holds the objects, unless it is there."""

    def forget(self) -> None:
        """Drops this process's copies."""


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def exists(self, key: str) -> bool:
        return self._path(key).is_file()

    def read(self, key: str) -> bytes:
        return self.local_path(key).read_bytes()

    def write(self, key: str, content: bytes | IO[bytes]) -> None:
        path = self._path(key)
        with disk_errors(self._root.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor, partial = tempfile.mkstemp(dir=path.parent, suffix=".partial")
            try:
                with os.fdopen(descriptor, "wb") as file:
                    shutil.copyfileobj(io.BytesIO(content) if isinstance(content, bytes) else content, file)
                    file.flush()
                    os.fsync(descriptor)
                Path(partial).replace(path)
            finally:
                Path(partial).unlink(missing_ok=True)

    def local_path(self, key: str) -> Path:
        path = self._path(key)
        if not path.is_file():
            raise NotFound(f"The workspace has lost {path}. Restore the workspace from a backup.")
        return path

    def delete(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)

    def delete_below(self, prefix: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            shutil.rmtree(self._path(prefix))

    def keys(self, prefix: str) -> Iterator[str]:
        return (path.relative_to(self._root).as_posix() for path in self._path(prefix).rglob("*") if path.is_file())

    def children(self, prefix: str) -> list[str]:
        return [f"{prefix}/{path.name}" for path in self._path(prefix).glob("*")]

    def create(self) -> None:
        """The first write does."""

    def forget(self) -> None:
        """It makes none."""

    def _path(self, key: str) -> Path:
        return self._root / checked_key(key)
