"""Takes images out of a pool. Their labelled patches stay, so no label is lost."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from histoloop.errors import NotFound
from histoloop_server.orchestrator import images, labels
from histoloop_server.orchestrator.images import Image


def retire(connection: sa.Connection, project_id: str, image: Image) -> None:
    images.remove(connection, project_id, [image.file.id])
    if labels.image_has_events(connection, project_id, image.file.id):
        images.put(connection, project_id, [replace(image, retired=True)])


def retire_paths(connection: sa.Connection, project_id: str, paths: Sequence[str]) -> None:
    """Of files or of folders. All or none."""
    wanted, found = {os.path.normpath(path): path for path in paths}, set[str]()
    for image in images.every(connection, project_id):
        own = Path(os.path.normpath(image.file.path))
        if matches := {str(each) for each in (own, *own.parents)} & wanted.keys():
            found |= matches
            retire(connection, project_id, image)
    if unknown := [given for path, given in wanted.items() if path not in found]:
        raise NotFound(f"No image was added from {unknown[0]}, so none was retired. project.images() lists them.")
