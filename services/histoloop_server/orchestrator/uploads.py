"""Files that clients send block by block. One appears under its hash only when all of it has come, and matches."""

import hashlib
import io
import itertools
import re
import tempfile
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.transport.uploading import BLOCK_BYTES
from histoloop_server.storage.store import ObjectStore

_LARGEST_BYTES = 64 << 30


def key_of(project_id: str, sha256: str) -> str:
    """Each project has its own, so knowing a hash grants nothing."""
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise InvalidInput(f"{sha256[:100]!r} is not a SHA-256 hash in hexadecimal.")
    return f"projects/{project_id}/uploads/{sha256}" if project_id else f"uploads/{sha256}"


def receive(store: ObjectStore, key: str, size_bytes: int, offset: int, content: bytes) -> int:
    """Gives the offset of the first block that is still missing, or the size."""
    if not 0 <= size_bytes <= _LARGEST_BYTES:
        raise InvalidInput(
            f"The file has {size_bytes:,} bytes, and at most {_LARGEST_BYTES >> 30} GiB can be uploaded."
        )
    if store.exists(key):
        return size_bytes
    blocks, folder = range(0, size_bytes, BLOCK_BYTES), f"{key}.blocks"
    if len(content) == size_bytes:
        _keep(store, key, io.BytesIO(content))
        return size_bytes
    if content:
        if offset not in blocks or len(content) != min(BLOCK_BYTES, size_bytes - offset):
            raise InvalidInput(f"A block of {len(content):,} bytes cannot lie at {offset:,}. Send blocks of 8 MiB.")
        store.write(f"{folder}/{offset}", content)
    # The later ones first, which spares looking at all the others.
    for start in itertools.chain(blocks[offset // BLOCK_BYTES + 1 :] if content else (), blocks):
        if not store.exists(f"{folder}/{start}"):
            return start
    try:
        with tempfile.TemporaryFile() as file:
            file.writelines(store.read(f"{folder}/{start}") for start in blocks)
            file.seek(0)
            _keep(store, key, file)
    except InvalidInput:
        store.delete_below(folder)
        raise
    store.delete_below(folder)
    return size_bytes


def _keep(store: ObjectStore, key: str, file: io.BytesIO | io.BufferedRandom) -> None:
    if hashlib.file_digest(file, "sha256").hexdigest() != key.rpartition("/")[2]:
        raise InvalidInput("What arrived does not match the file's hash. It may have changed: send it again.")
    file.seek(0)
    store.write(key, file)


def path_of(store: ObjectStore, key: str) -> Path:
    if not store.exists(key):
        raise InvalidInput("It has not been uploaded to its end. Send it again.")
    return store.local_path(key)
