"""A trained detector with all that is needed to run it, and those that have been frozen."""

import json
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from histoloop.errors import InvalidInput, NotFound
from histoloop.v1.training_pb2 import TrainedNetwork
from histoloop_server.orchestrator.cells.settings import GRADES
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.loop.model import check_free_name
from histoloop_server.storage.store import digest

_table = schema.cell_models


@dataclass(frozen=True)
class Detector:
    """Attributes:
    network_id: A digest of all that its weights depend on.
    grades: For each class; empty for one that is not counted.
    image_ids: Those that it learnt from.
    counts: The nuclei of each class in the complete fields.
    patient_model: As JSON, or empty.
    """

    name: str
    network_id: str
    recipe: Mapping[str, Any]
    course: Mapping[str, Any]
    weights_key: str
    classes: Sequence[str]
    grades: Sequence[str]
    fields: int
    image_ids: Sequence[str]
    counts: Sequence[int]
    patient_model: str = ""
    description: str = ""
    created: str = ""
    is_flagged: bool = False

    @property
    def id(self) -> str:
        return digest(self.network_id, self.classes, self.grades, self.patient_model)[:16]

    @property
    def severities(self) -> list[int]:
        return [GRADES.index(grade) if grade else 0 for grade in self.grades]

    def reference(self) -> TrainedNetwork:
        recipe, course = json.dumps(self.recipe), json.dumps(self.course)
        return TrainedNetwork(recipe_json=recipe, course_json=course, weights_key=self.weights_key)


def every(connection: sa.Connection, project_id: str) -> list[Detector]:
    """The frozen ones, oldest first."""
    query = sa.select(_table.c.detector).filter_by(project_id=project_id).order_by("created_at")
    return [Detector(**record) for record in connection.scalars(query)]


def by_name(connection: sa.Connection, project_id: str, name: str) -> Detector:
    if record := connection.scalar(sa.select(_table.c.detector).filter_by(project_id=project_id, name=name)):
        return Detector(**record)
    names = ", ".join(each.name for each in every(connection, project_id)) or "none yet"
    raise NotFound(f"There is no frozen model {name!r}. The project has: {names}.")


def check_name(connection: sa.Connection, project_id: str, name: str) -> None:
    check_free_name(name, [each.name for each in every(connection, project_id)])


def add(connection: sa.Connection, project_id: str, detector: Detector) -> None:
    check_name(connection, project_id, detector.name)
    place = {"project_id": project_id, "name": detector.name, "weights_key": detector.weights_key}
    connection.execute(_table.insert().values(**place, detector=vars(detector), created_at=time.time()))


def remove(connection: sa.Connection, detector: Detector) -> None:
    running = sa.select(schema.jobs.c.id, schema.jobs.c.detector).filter_by(kind="detect", state="running")
    for job_id, pinned in connection.execute(running).all():
        if pinned and pinned["weights_key"] == detector.weights_key:
            raise InvalidInput(f"Job {job_id} is using model {detector.name}. Wait for it, or cancel it.")
    connection.execute(_table.delete().filter_by(weights_key=detector.weights_key))


def taught_by(connection: sa.Connection, image_ids: Collection[str]) -> list[tuple[str, Detector]]:
    """The frozen ones that learnt from any of those images, each with its project's name."""
    rows = connection.execute(sa.select(schema.projects.c.name, _table.c.detector).join_from(schema.projects, _table))
    return [(name, Detector(**record)) for name, record in rows if set(record["image_ids"]) & set(image_ids)]


def flag(connection: sa.Connection, erased_image_ids: Collection[str]) -> None:
    for _, old in taught_by(connection, erased_image_ids):
        new = replace(old, image_ids=sorted(set(old.image_ids) - set(erased_image_ids)), is_flagged=True)
        connection.execute(_table.update().filter_by(weights_key=old.weights_key).values(detector=vars(new)))
