"""A model: a space, a head, an artifact rejector, and the labelled vectors that outliers are measured against."""

import time
import uuid
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from histoloop_server.arrays import Floats
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.vectors import Vectors
from histoloop_server.orchestrator.strategies import make_strategy
from histoloop_server.orchestrator.strategies.strategy import SPACES
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.tensors import write_arrays

_SELF_TRAINING_ROWS = 4000
_MOST_REFERENCE_ROWS = 8192


@dataclass(frozen=True)
class Model:
    """Immutable. It knows the labels up to `last_event`, which `class_counts` counts by class."""

    id: str
    project_id: str
    number: int
    parent_id: str | None
    last_event: int
    pool_version: int
    seed: int
    space_key: str
    class_counts: list[int]
    has_rejector: bool
    created_at: float

    def key(self, part: str) -> str:
        return f"projects/{self.project_id}/models/{self.id}/{part}.safetensors"

    def knows(self, snapshot: Snapshot) -> bool:
        return self.last_event >= snapshot.labels.last_event and self.pool_version >= snapshot.pool.version

    def artifact_probability(self, workspace: Workspace, smooth: Floats) -> Floats:
        if not self.has_rejector:
            return np.zeros(len(smooth), np.float32)
        return workspace.inference.score(self.key("rejector"), smooth, 2, ["probabilities"])["probabilities"][:, 1]


def latest(connection: sa.Connection, project_id: str) -> Model | None:
    query = sa.select(schema.models).filter_by(project_id=project_id).order_by(schema.models.c.number.desc())
    row = connection.execute(query.limit(1)).one_or_none()
    return None if row is None else Model(**row._asdict())


def by_id(connection: sa.Connection, model_id: str) -> Model:
    return Model(**connection.execute(sa.select(schema.models).filter_by(id=model_id)).one()._asdict())


def fit(workspace: Workspace, snapshot: Snapshot, vectors: Vectors, parent: Model | None) -> Model:
    """Its objects are written under a new id, and its row last, so a failed attempt leaves no model."""
    project = snapshot.project
    model = Model(
        id=uuid.uuid4().hex,
        project_id=project.id,
        number=parent.number + 1 if parent else 1,
        parent_id=parent.id if parent else None,
        last_event=snapshot.labels.last_event,
        pool_version=snapshot.pool.version,
        seed=project.seed_for(snapshot.labels.events, "head"),
        space_key=vectors.space_key,
        class_counts=np.bincount(snapshot.targets).tolist(),
        has_rejector=bool(len(snapshot.artifacts) and len(snapshot.classified)),
        created_at=time.time(),
    )
    labelled = vectors(snapshot.classified, "smooth")
    unlabelled = vectors(snapshot.rows_except(snapshot.answered, snapshot.held)[:_SELF_TRAINING_ROWS], "smooth")
    if model.has_rejector:
        examples = np.concatenate([labelled, vectors(snapshot.artifacts, "smooth")])
        is_artifact = np.repeat([0, 1], [len(labelled), len(snapshot.artifacts)])
        seed = project.seed_for(snapshot.labels.events, "rejector")
        workspace.inference.fit(model.key("rejector"), "laplace", {}, examples, is_artifact, unlabelled[:0], seed)
        unlabelled = unlabelled[model.artifact_probability(workspace, unlabelled) < 0.5]
    strategy = make_strategy(project.strategy, project.strategy_options)
    workspace.inference.fit(
        model.key("head"),
        strategy.head,
        strategy.head_options(),
        labelled,
        snapshot.targets,
        unlabelled,
        model.seed,
    )
    reference = snapshot.classified[:_MOST_REFERENCE_ROWS]
    write_arrays(workspace.store, model.key("reference"), {space: vectors(reference, space) for space in SPACES})
    with workspace.database.write() as connection:
        connection.execute(schema.models.insert().values(vars(model)))
    return model
