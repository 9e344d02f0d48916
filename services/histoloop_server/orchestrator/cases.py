"""Which case each image belongs to, and which cases are held out. A case is a patient, or an image that has none."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import sqlalchemy as sa

from histoloop.errors import InvalidInput
from histoloop_server.arrays import Integers
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import chunks

Split = Literal["training", "validation", "test"]
HELD_OUT: tuple[Split, ...] = ("validation", "test")
_IMAGE = "image "


class Cases:
    """An image that has been held out stays so, and takes its patient along, whatever a later manifest says.

    Attributes:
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
        self.assigned: dict[str, Split] = {}
        for key, split in sorted(stored, key=lambda row: ("training", *HELD_OUT).index(row.split)):
            self.assigned[self.key(key.removeprefix(_IMAGE)) if key.startswith(_IMAGE) else key] = split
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
    """The same however a spreadsheet has spelt the patient."""
    folded = " ".join(unicodedata.normalize("NFKC", patient).casefold().split())
    return f"patient {folded.lstrip('0') if folded.isdecimal() else folded}" if patient else _IMAGE + image_id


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


def pin_images(connection: sa.Connection, project_id: str) -> None:
    """Before the manifest changes, as it may name the patients anew."""
    if (cases := Cases(connection, project_id)).splits:
        ids = connection.scalars(sa.select(schema.images.c.id).filter_by(project_id=project_id))
        held = {_IMAGE + each: split for each in ids if (split := cases.split(each)) != "training"}
        assign(connection, project_id, cases.assigned | held)
