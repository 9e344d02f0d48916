"""Sends a file to the server, going on where an earlier try stopped."""

import hashlib
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.transport.connection import Connection
from histoloop.v1 import models_pb2 as pb

BLOCK_BYTES = 8 << 20


def upload(connection: Connection, project: str, path: Path) -> str:
    """Gives its SHA-256."""
    try:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            request = pb.UploadRequest(project=project, sha256=sha256, size_bytes=file.tell())
            while (offset := connection.call(lambda api: api.Upload, request).received_bytes) < request.size_bytes:
                request.offset = file.seek(offset)
                if not (content := file.read(BLOCK_BYTES)):
                    raise InvalidInput(f"{path} changed while it was being sent. Try again when it is complete.")
                request.content = content
    except OSError as error:
        raise InvalidInput(f"{path} cannot be opened ({error.strerror}). Check the path.") from error
    return sha256
