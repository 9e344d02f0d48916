"""Each project's networks, trained or half-trained, as the database has them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from histoloop.errors import NotFound
from histoloop.v1 import training_pb2 as pb
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.loop.model import pinned_by_jobs
from histoloop_server.orchestrator.workspace import Workspace

Purpose = Literal["classifier", "gan", "autoencoder", "detector"]


@dataclass(frozen=True)
class Network:
    """Attributes:
    id: A digest of all that its training depends on.
    start_key: The weights that it went on from, if any.
    result_key: Its checkpoint before `step`; or once that is the course's last, its weights.
    """

    id: str
    project_id: str
    purpose: Purpose
    number: int
    recipe: Mapping[str, Any]
    course: Mapping[str, Any]
    example_keys: Sequence[str]
    start_key: str
    step: int
    result_key: str

    @property
    def is_trained(self) -> bool:
        return bool(self.step == self.course["steps"])

    @property
    def folder(self) -> str:
        return folder_of(self.project_id, self.id)

    def reference(self, recipe: Mapping[str, Any] | None = None) -> pb.TrainedNetwork:
        """With a `recipe`, for that part of it."""
        return pb.TrainedNetwork(
            recipe_json=json.dumps(recipe or self.recipe),
            course_json=json.dumps(self.course),
            weights_key=self.result_key,
        )


def folder_of(project_id: str, network_id: str) -> str:
    return f"projects/{project_id}/networks/{network_id}"


def by_id(workspace: Workspace, project_id: str, network_id: str) -> Network | None:
    return next(iter(_found(workspace, project_id=project_id, id=network_id)), None)


def next_number(workspace: Workspace, project_id: str) -> int:
    with workspace.database.read() as connection:
        query = sa.select(sa.func.max(schema.networks.c.number)).filter_by(project_id=project_id)
        return int(connection.scalar(query) or 0) + 1


def of_model(workspace: Workspace, project_id: str, network_id: str | None) -> Network | None:
    """None only if the model has none."""
    if network_id is None:
        return None
    if network := by_id(workspace, project_id, network_id):
        return network
    raise NotFound("The model has been replaced, and its network deleted. Ask again.")


def latest(workspace: Workspace, project_id: str, purpose: Purpose) -> Network | None:
    trained = [each for each in _found(workspace, project_id=project_id, purpose=purpose) if each.is_trained]
    return trained[-1] if trained else None


def prune(workspace: Workspace, project_id: str, purpose: Purpose) -> None:
    """Before another is begun, deletes those of that purpose that nothing can need any more.

    The newest stays, as do those of the last two models and whatever an unfinished job has pinned.
    """
    models, pinned = schema.models.c, pinned_by_jobs(project_id)
    used = sa.select(models.classifier_id, models.autoencoder_id).filter_by(project_id=project_id)
    newest, found = latest(workspace, project_id, purpose), _found(workspace, project_id=project_id, purpose=purpose)
    with workspace.database.write() as connection:
        queries = used.order_by(models.number.desc()).limit(2), used.where(models.id.in_(pinned)), pinned
        needed = {each for query in queries for row in connection.execute(query) for each in row}
        unneeded = [each for each in found if each != newest and each.id not in needed]
        connection.execute(schema.networks.delete().where(schema.networks.c.id.in_([each.id for each in unneeded])))
    for network in unneeded:
        workspace.store.delete_below(network.folder)


def _found(workspace: Workspace, **where: str) -> list[Network]:
    """Oldest first."""
    with workspace.database.read() as connection:
        rows = connection.execute(sa.select(schema.networks).filter_by(**where).order_by("number"))
        return [Network(**row._asdict()) for row in rows]
