"""The versions of each field, as the database has them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import safetensors.numpy
import sqlalchemy as sa

from histoloop_server.arrays import Integers
from histoloop_server.nuclei import Nuclei
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.patch_id import PatchId

State = Literal["new", "proposed", "draft", "complete", "skipped"]
_table = schema.fields


@dataclass(frozen=True)
class Marks:
    """A field's nuclei, in level-0 pixels. Their `presence` is a detector's confidence, or else NaN."""

    ids: Integers
    nuclei: Nuclei


@dataclass(frozen=True)
class Version:
    """The schema says what each part is. Version 0 is that of a field that has no row."""

    id: PatchId
    version: int = 0
    state: State = "new"
    annotator: str = ""
    model: str = ""
    is_imported: bool = False
    baseline: int = 0
    corrections: Sequence[int] = (0, 0, 0, 0)
    seconds: float = 0
    counts: Sequence[int] = ()
    request_id: str = ""

    @property
    def is_saved(self) -> bool:
        return self.state not in ("new", "proposed")


_COLUMNS = [_table.c[name] for name in Version.__dataclass_fields__]


def standing(connection: sa.Connection, project_id: str) -> dict[PatchId, Version]:
    """Of every field that has one: a person's last, or else the last proposal."""
    query = sa.select(*_COLUMNS).filter_by(project_id=project_id)
    found = map(_version, connection.execute(query.order_by(_table.c.state != "proposed", "version")))
    return {each.id: each for each in found}


def history(connection: sa.Connection, project_id: str, field_ids: Sequence[PatchId]) -> dict[PatchId, list[Version]]:
    """Oldest first, from version 0."""
    found = {each: [Version(each)] for each in field_ids}
    query = sa.select(*_COLUMNS).filter_by(project_id=project_id).order_by("version")
    for some in chunks(list(found)):
        for each in map(_version, connection.execute(query.where(_table.c.id.in_(map(str, some))))):
            found[each.id].append(each)
    return found


def marks(connection: sa.Connection, project_id: str, field_id: PatchId, version: int) -> Marks:
    query = sa.select(_table.c.nuclei).filter_by(project_id=project_id, id=str(field_id), version=version)
    if content := connection.scalar(query):
        return Marks((arrays := safetensors.numpy.load(content))["ids"], Nuclei.from_arrays(arrays))
    return Marks((none := Nuclei.drawn([], [], [])).classes, none)


def add(connection: sa.Connection, project_id: str, version: Version, held: Marks) -> None:
    place = {"project_id": project_id, "id": str(version.id), "image_id": version.id.image_id}
    content = safetensors.numpy.save({"ids": held.ids, **{name: a.copy() for name, a in vars(held.nuclei).items()}})
    connection.execute(_table.insert().values(vars(version) | place | {"nuclei": content, "created_at": time.time()}))


def remove(connection: sa.Connection, project_id: str, version: Version) -> None:
    connection.execute(_table.delete().filter_by(project_id=project_id, id=str(version.id), version=version.version))


def image_has_saved(connection: sa.Connection, project_id: str, image_id: str) -> bool:
    query = sa.select(_table.c.id).filter_by(project_id=project_id, image_id=image_id)
    return connection.scalar(query.where(_table.c.state != "proposed").limit(1)) is not None


def _version(row: sa.Row[Any]) -> Version:
    return Version(PatchId.parse(row[0]), *row[1:])
