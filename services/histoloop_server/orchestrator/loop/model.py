"""A model: a space or a classifier, a head, a rejector, and the vectors that outliers are measured against."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from histoloop.errors import AlreadyExists, InvalidInput
from histoloop.names import checked_name
from histoloop_server.arrays import Floats
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.points import Points

if TYPE_CHECKING:
    import pyarrow as pa

DRAFT = "draft-"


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
    classifier_id: str | None
    autoencoder_id: str | None
    class_counts: list[int]
    has_rejector: bool
    created_at: float

    @property
    def name(self) -> str:
        return f"{DRAFT}{self.number}"

    @property
    def public_id(self) -> str:
        return self.id[:16]

    @property
    def folder(self) -> str:
        return f"projects/{self.project_id}/models/{self.id}"

    def key(self, part: str) -> str:
        return f"{self.folder}/{part}.safetensors"

    def knows(self, snapshot: Snapshot) -> bool:
        return self.last_event >= snapshot.labels.last_event and self.pool_version >= snapshot.pool.version

    def artifact_probability(self, workspace: Workspace, points: Points) -> Floats:
        """Only if it has a rejector."""
        return workspace.inference.score(self.key("rejector"), points, 2, ["probabilities"])["probabilities"][:, 1]


def latest(connection: sa.Connection, project_id: str) -> Model | None:
    query = sa.select(schema.models).filter_by(project_id=project_id).order_by(schema.models.c.number.desc())
    row = connection.execute(query.limit(1)).one_or_none()
    return None if row is None else Model(**row._asdict())


def pinned_by_jobs(project_id: str) -> sa.Select[Any]:
    """The ids of the models of jobs that are running, or can be resumed."""
    jobs = schema.jobs.c
    is_unfinished = (jobs.state != "succeeded") | (jobs.files_failed > 0)
    return sa.select(jobs.model_id).where(jobs.project_id == project_id, jobs.model_id.is_not(None), is_unfinished)


def check_free_name(name: str, taken: Iterable[str]) -> None:
    """For a model that is to be frozen."""
    if checked_name("A model's name", name).casefold().startswith(DRAFT):
        raise InvalidInput(f"Names that begin with {DRAFT} are those of models that still change. Choose another.")
    if name.casefold() in map(str.casefold, taken):
        raise AlreadyExists(f"There is already a model {name!r}, and a frozen one never changes. Choose another name.")


def naming(name: str, model_id: str, rows: int) -> dict[str, "pa.Array"]:
    """The columns by which a table of predictions names its model."""
    import pyarrow as pa

    return {"model": pa.repeat(name, rows), "model_id": pa.repeat(model_id, rows)}
