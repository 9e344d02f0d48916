"""The images in each project's pool, and the stored parts of any image's embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa

from histoloop_server.image_file import ImageFile
from histoloop_server.orchestrator import projects
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import chunks


@dataclass(frozen=True)
class Image:
    """`file` has the scale that is used, and `mpp_origin` says where that came from."""

    file: ImageFile
    source: str
    mpp_origin: str
    cut_id: str
    patches: int = 1
    complete: bool = False
    region_key: str = ""
    row_key: str = ""
    retired: bool = False


@dataclass(frozen=True)
class Part:
    image_id: str
    cut_id: str
    number: int
    shard_key: str
    first_row: int
    rectangles: bytes
    quality: bytes


def find(connection: sa.Connection, project_id: str, image_ids: Sequence[str]) -> dict[str, Image]:
    query = sa.select(schema.images).filter_by(project_id=project_id)
    found = (connection.execute(query.where(schema.images.c.id.in_(some))) for some in chunks(image_ids))
    return {row.id: _image(row) for rows in found for row in rows}


def at_paths(connection: sa.Connection, project_id: str, paths: Sequence[str]) -> list[Image]:
    query = sa.select(schema.images).filter_by(project_id=project_id)
    return [
        _image(row) for some in chunks(paths) for row in connection.execute(query.where(schema.images.c.path.in_(some)))
    ]


def every(connection: sa.Connection, project_id: str, skip: int = 0, limit: int | None = None) -> list[Image]:
    query = sa.select(schema.images).filter_by(project_id=project_id).order_by("source", "id")
    return [_image(row) for row in connection.execute(query.offset(skip).limit(limit))]


def put(connection: sa.Connection, project_id: str, images: Sequence[Image]) -> None:
    """Adds or replaces."""
    if images:
        remove(connection, project_id, [image.file.id for image in images])
        rows = [{**vars(image.file), **vars(image), "project_id": project_id} for image in images]
        connection.execute(schema.images.insert(), [{k: v for k, v in row.items() if k != "file"} for row in rows])


def remove(connection: sa.Connection, project_id: str, image_ids: Sequence[str]) -> None:
    for some in chunks(image_ids):
        connection.execute(schema.images.delete().filter_by(project_id=project_id).where(schema.images.c.id.in_(some)))
    projects.touch_pool(connection, project_id)


def stored_parts(connection: sa.Connection, cut_id: str, image_ids: Sequence[str]) -> set[tuple[str, int]]:
    """Each part's image and number."""
    table = schema.parts
    query = sa.select(table.c.image_id, table.c.number).filter_by(cut_id=cut_id)
    found = (connection.execute(query.where(table.c.image_id.in_(some))) for some in chunks(image_ids))
    return {(row.image_id, row.number) for rows in found for row in rows}


def add_parts(connection: sa.Connection, parts: Sequence[Part]) -> None:
    """Parts of one cut. Another job may have stored some first."""
    if parts:
        stored = stored_parts(connection, parts[0].cut_id, [part.image_id for part in parts])
        if new := [vars(part) for part in parts if (part.image_id, part.number) not in stored]:
            connection.execute(schema.parts.insert(), new)


def _image(row: sa.Row[Any]) -> Image:
    file = ImageFile(*(getattr(row, field.name) for field in fields(ImageFile)))
    return Image(file, *(getattr(row, field.name) for field in fields(Image)[1:]))
