"""Where objects are kept."""

import hashlib
import io
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import IO, Protocol

from histoloop.errors import InvalidInput, NotFound

STORE_FOLDER = "objects"


def digest(*inputs: object) -> str:
    """A key for whatever is computed from these JSON values."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:32]


class ObjectStore(Protocol):
    def exists(self, key: str) -> bool: ...

    def read(self, key: str) -> bytes: ...

    def write(self, key: str, content: bytes | IO[bytes]) -> None:
        """The object appears whole or not at all, and is durable on return."""

    def local_path(self, key: str) -> Path:
        """A file that holds the object, for libraries that map or stream one."""

    def delete(self, key: str) -> None: ...

    def delete_below(self, prefix: str) -> None: ...


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def exists(self, key: str) -> bool:
        return self._path(key).is_file()

    def read(self, key: str) -> bytes:
        return self.local_path(key).read_bytes()

    def write(self, key: str, content: bytes | IO[bytes]) -> None:
        path = self._path(key)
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
        shutil.rmtree(self._path(prefix), ignore_errors=True)

    def _path(self, key: str) -> Path:
        if "\\" in key or ":" in key or any(part in ("", ".", "..") for part in key.split("/")):
            raise InvalidInput(f"{key!r} is not an object key.")
        return self._root / key
