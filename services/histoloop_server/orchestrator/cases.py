"""Which case each image belongs to, and which cases are held out. A case is a patient, or an image that has none."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal

import numpy as np
import sqlalchemy as sa

from histoloop.errors import InvalidInput
from histoloop.names import folded_patient
from histoloop_server.arrays import Integers
from histoloop_server.orchestrator import projects
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import chunks

Split = Literal["training", "validation", "test"]
HELD_OUT: tuple[Split, ...] = ("validation", "test")
_IMAGE, _PATIENT = "image ", "patient "


class Cases:
    """Attributes:
    assigned: The split of each case that has been given one, by its key.
    """

    def __init__(self, connection: sa.Connection, project_id: str) -> None:
        images, rows = schema.images.c, schema.manifest_rows.c
        query = sa.select(images.id, rows.patient).where(
            rows.project_id == project_id,
            images.project_id == project_id,
            images.row_key == rows.key,
            rows.patient != "",
        )
        self._patients: dict[str, str] = {row.id: row.patient for row in connection.execute(query)}
        stored = connection.execute(
            sa.select(schema.cases.c.key, schema.cases.c.split).filter_by(project_id=project_id)
        )
        self.assigned: dict[str, Split] = {row.key: row.split for row in stored}
        self.splits = [split for split in HELD_OUT if split in self.assigned.values()]

    def patient(self, image_id: str) -> str:
        return self._patients.get(image_id, "")

    def key(self, image_id: str) -> str:
        return case_key(image_id, self.patient(image_id))

    def split(self, image_id: str) -> Split:
        return self.assigned.get(self.key(image_id), "training") if self.splits else "training"

    def numbers(self, image_ids: Sequence[str]) -> Integers:
        """From 0, and equal within a case."""
        return np.unique(np.array([self.key(image_id) for image_id in image_ids], object), return_inverse=True)[1]


def case_key(image_id: str, patient: str) -> str:
    return _PATIENT + folded_patient(patient) if patient else _IMAGE + image_id


def checked_split(name: str) -> Split:
    for split in HELD_OUT:
        if name == split:
            return split
    raise InvalidInput(f"There is no held-out set {name[:100]!r}. Choose validation or test.")


def assign(connection: sa.Connection, project_id: str, splits: Mapping[str, Split]) -> None:
    table = schema.cases
    for some in chunks(list(splits)):
        connection.execute(table.delete().filter_by(project_id=project_id).where(table.c.key.in_(some)))
        connection.execute(table.insert(), [{"project_id": project_id, "key": k, "split": splits[k]} for k in some])


def inherit(connection: sa.Connection, project_id: str, old_id: str, new_id: str) -> None:
    """A file that is scanned or saved again is the same case, even if it has no patient."""
    query = sa.select(schema.cases.c.split).filter_by(project_id=project_id, key=case_key(old_id, ""))
    if split := connection.scalar(query):
        assign(connection, project_id, {case_key(new_id, ""): split})
        projects.touch_split(connection, project_id)


@contextmanager
def following_their_slides(connection: sa.Connection, project_id: str) -> Iterator[None]:
    """While the manifest changes. Whatever a patient is then called, their most guarded slide decides the split."""
    before, old_cases = Cases(connection, project_id), _cases_of_slides(connection, project_id)
    yield
    if not before.splits:
        projects.touch_pool(connection, project_id)
        return
    carried: dict[str, Split] = {}
    for slide, case in _cases_of_slides(connection, project_id).items():
        old = old_cases.get(slide, "")
        if old.startswith(_PATIENT) and not case.startswith(_PATIENT):
            raise InvalidInput(
                "The manifest gives no patient for a slide that had one, and this project holds patients out. Keep the "
                "column of patients in it."
            )
        if old in before.assigned:
            carried[case] = max(carried.get(case, "training"), before.assigned[old], key=("training", *HELD_OUT).index)
    assign(connection, project_id, carried)
    projects.touch_split(connection, project_id)


def _cases_of_slides(connection: sa.Connection, project_id: str) -> dict[tuple[str, str], str]:
    """Of each image of the pool, and of each row of the manifest, as its image may be yet to come."""
    cases, rows = Cases(connection, project_id), schema.manifest_rows.c
    ids = connection.scalars(sa.select(schema.images.c.id).filter_by(project_id=project_id))
    listed = connection.execute(sa.select(rows.key, rows.patient).filter_by(project_id=project_id))
    return {("image", each): cases.key(each) for each in ids} | {
        ("row", key): case_key(key, patient) for key, patient in listed
    }
