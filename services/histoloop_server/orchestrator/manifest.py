"""A project's manifest: what the laboratory knows about each slide, matched to the files by name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from histoloop.errors import InvalidInput
from histoloop.image_names import may_be_dicom
from histoloop.records import ManifestReport
from histoloop.slide_names import name_key, name_keys, path_keys, shared_root
from histoloop_server.orchestrator import cases, images
from histoloop_server.orchestrator.cut import checked_mpp
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import chunks


@dataclass(frozen=True)
class Row:
    slide: str
    patient: str
    site: str
    label: str
    mpp: float
    columns: Mapping[str, str]
    region_key: str

    @property
    def key(self) -> str:
        return name_key(self.slide)


class Manifest(dict[str, Row]):
    """Rows by their keys."""

    def __init__(self, rows: Iterable[Row]) -> None:
        super().__init__((row.key, row) for row in rows)
        others: dict[str, list[Row]] = defaultdict(list)
        root = shared_root(self)
        for row in self.values():
            for key in name_keys(row.slide, root)[1:]:
                others[key].append(row)
        # A folder that the manifest uses to tell slides apart must match. In any other, the file's name will do.
        self._folders = {folder for key in others for folder in key.split("/")[:-1]}
        self._names: dict[str, list[Row]] = defaultdict(list)
        for key, rows in others.items():
            self._names[key.rpartition("/")[2]] += rows
        self._index = {key: rows[0] for key, rows in others.items() if len(rows) == 1} | self

    def row_of(self, path: str) -> Row | None:
        keys = path_keys(path) if self and path else []
        found = [self._index[key] for key in keys if key in self._index]
        if not found and self._folders.isdisjoint(name_key(path).split("/")):
            found = [rows[0] for key in keys if len(rows := self._names.get(key, [])) == 1]
        return next(iter(found), None)

    def ambiguities(self, paths: Iterable[str]) -> dict[str, str]:
        """By row, the message for each that fits more than one slide."""
        slides: dict[str, set[Path]] = defaultdict(set)
        for path in paths:
            if row := self.row_of(path):
                slides[row.key].add((Path(path).parent if may_be_dicom(Path(path).name) else Path(path)).resolve())
        return {
            key: f"The manifest's row {self[key].slide!r} fits {len(found)} files, such as "
            f"{min(found)} and {max(found)}. Give each its own row, with its folder or extension."
            for key, found in slides.items()
            if len(found) > 1
        }


def read(connection: sa.Connection, project_id: str) -> Manifest:
    table = schema.manifest_rows
    query = sa.select(*(table.c[name] for name in Row.__dataclass_fields__)).filter_by(project_id=project_id)
    return Manifest(Row(*row) for row in connection.execute(query.order_by(table.c.key)))


def update(connection: sa.Connection, project_id: str, rows: Sequence[Row]) -> None:
    given = Manifest(rows)
    if not given or "" in given:
        raise InvalidInput("A manifest needs rows, and each must name its slide.")
    for row in rows:
        if row.mpp:
            checked_mpp(row.mpp)
    with cases.following_their_slides(connection, project_id):
        _replace_rows(connection, project_id, given)


def _replace_rows(connection: sa.Connection, project_id: str, given: Manifest) -> None:
    table, pooled = schema.manifest_rows, images.every(connection, project_id)
    # A slide's earlier row goes, even if it spelt the name another way.
    replaced = [image.row_key for image in pooled if given.row_of(image.file.path)]
    for some in chunks([*given, *replaced]):
        connection.execute(table.delete().filter_by(project_id=project_id).where(table.c.key.in_(some)))
    connection.execute(
        table.insert(), [vars(row) | {"project_id": project_id, "key": key} for key, row in given.items()]
    )
    manifest = read(connection, project_id)
    if problems := manifest.ambiguities(image.file.path for image in pooled if not image.retired):
        raise InvalidInput(min(problems.values()))
    matches = ((image, manifest.row_of(image.file.path)) for image in pooled)
    images.put(
        connection, project_id, [replace(i, row_key=row.key) for i, row in matches if row and row.key != i.row_key]
    )


def check(connection: sa.Connection, project_id: str) -> ManifestReport:
    manifest = read(connection, project_id)
    pooled = images.every(connection, project_id) if manifest else []
    matched = {image.row_key for image in pooled}
    slides = [
        (image, manifest[image.row_key]) for image in pooled if image.row_key in manifest and not image.file.is_tile
    ]
    return ManifestReport(
        unmatched_rows=[row.slide for key, row in manifest.items() if key not in matched],
        unmatched_slides=[image.source for image in pooled if image.row_key not in manifest],
        outdated_slides=[
            image.source
            for image, row in slides
            if row.mpp not in (0, image.file.mpp_x) or row.region_key not in ("", image.region_key)
        ],
    )
