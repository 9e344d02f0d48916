"""Jobs and their inputs, as the database has them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import sqlalchemy as sa

from histoloop.errors import InvalidInput, NotFound
from histoloop_server.image_file import ImageFile
from histoloop_server.orchestrator.cut import Cut
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import Database
from histoloop_server.orchestrator.images import Image

_ERASED = "erased"

Kind = Literal["add", "predict", "embed", "train", "detect"]
State = Literal["running", "succeeded", "failed", "cancelled"]
Outcome = Literal["pending", "done", "duplicate", "failed"]


@dataclass(frozen=True)
class Source:
    """Attributes:
    roots: What its files must lie under; None for anywhere.
    listing_key: In place of a path, an object that lists uploaded files.
    """

    given: str
    path: str
    mpp: float
    region_key: str
    roots: Sequence[str] | None = None
    listing_key: str = ""


@dataclass(frozen=True)
class Job:
    id: str
    project_id: str | None
    kind: Kind
    state: State
    attempt: int
    sources: Sequence[Source]
    cut: Cut
    model_id: str | None
    predictor: Mapping[str, Any] | None
    detector: Mapping[str, Any] | None
    subject: str
    trained_share: float
    listed: bool
    files: int
    files_done: int
    files_failed: int
    patches: int
    partial_share: float
    partial_patches: int
    patches_scored: int
    result_keys: Sequence[str]
    error: str
    warning: str
    created_at: float

    @property
    def folder(self) -> str:
        """For the objects that no other job shares. An erasure leaves it none."""
        return f"projects/{self.project_id}/predictions/{self.id}{'-erased' * (self.subject == _ERASED)}"

    @property
    def progress(self) -> float:
        if self.state == "succeeded":
            return 1
        if self.kind == "train":
            return self.trained_share
        embedded = (self.files_done + self.partial_share) / max(1, self.files)
        scoring_share = 0 if self.kind != "predict" else 0.05 if self.sources else 1
        rest = (1 - scoring_share) * embedded + scoring_share * self.patches_scored / max(1, self.patches)
        rest = self.partial_share if self.kind == "detect" else rest
        trained = 1 if self.model_id else self.trained_share
        return (trained + rest) / 2 if self.trained_share else rest


@dataclass(frozen=True)
class Input:
    """`given_mpp` replaces the file's own scale if `overrides_mpp`, and otherwise stands in for a missing one."""

    position: int
    source: str
    outcome: Outcome = "pending"
    message: str = ""
    path: str = ""
    size_bytes: int = 0
    given_mpp: float = 0
    overrides_mpp: bool = False
    mpp_origin: str = "user"
    region_key: str = ""
    row_key: str = ""
    members: str = ""
    patches: int = 0
    image: Image | None = None

    def failed(self, cause: str) -> "Input":
        return replace(self, outcome="failed", message=cause)

    def done(self, image: Image) -> "Input":
        return replace(self, outcome="done", patches=image.patches, image=replace(image, source=self.source))

    def repeats(self, image: Image, message: str) -> "Input":
        return replace(self.done(image), outcome="duplicate", patches=0, message=message)


class Superseded(Exception):
    """The job has been cancelled or deleted, or a later attempt has taken it over."""


@dataclass(frozen=True)
class Attempt:
    """All of an attempt's access to the database, so that a superseded one can change nothing."""

    database: Database
    job_id: str
    number: int

    def job(self) -> Job:
        with self.database.read() as connection:
            return self._current(connection)

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self.database.write() as connection:
            self._current(connection)
            yield connection

    def _current(self, connection: sa.Connection) -> Job:
        mine = sa.select(schema.jobs).filter_by(id=self.job_id, state="running", attempt=self.number)
        if (row := connection.execute(mine).one_or_none()) is None:
            raise Superseded
        return _job(row)


def create(
    connection: sa.Connection,
    job_id: str,
    kind: Kind,
    project_id: str | None,
    sources: Sequence[Source],
    cut: Cut,
    subject: str = "",
) -> None:
    connection.execute(
        schema.jobs.insert().values(
            id=job_id,
            project_id=project_id,
            kind=kind,
            state="running",
            attempt=0,
            sources=[vars(source) for source in sources],
            cut=vars(cut),
            subject=subject,
            created_at=time.time(),
        )
    )


def get(connection: sa.Connection, job_id: str) -> Job:
    row = connection.execute(sa.select(schema.jobs).filter_by(id=job_id)).one_or_none()
    if row is None:
        raise NotFound(
            f"There is no job {job_id!r}, or its project has been deleted. `histoloop status` lists the jobs."
        )
    return _job(row)


def newest(connection: sa.Connection, project_ids: Sequence[str] | None, skip: int, limit: int | None) -> list[Job]:
    query = sa.select(schema.jobs).order_by(schema.jobs.c.created_at.desc()).offset(skip).limit(limit)
    return [
        _job(row)
        for row in connection.execute(
            query if project_ids is None else query.where(schema.jobs.c.project_id.in_(project_ids))
        )
    ]


def running(connection: sa.Connection) -> Sequence[str]:
    return connection.scalars(sa.select(schema.jobs.c.id).filter_by(state="running")).all()


def is_running(connection: sa.Connection, project_id: str, kind: Kind) -> bool:
    query = sa.select(schema.jobs.c.id).filter_by(project_id=project_id, kind=kind, state="running")
    return connection.scalar(query.limit(1)) is not None


def last_training_error(connection: sa.Connection, project_id: str) -> str:
    """Empty unless the last job that trained the project's model to an end failed."""
    jobs = schema.jobs.c
    query = sa.select(jobs.error).filter_by(project_id=project_id, subject="model").order_by(jobs.created_at.desc())
    return connection.scalar(query.where(jobs.state.in_(["succeeded", "failed"])).limit(1)) or ""


def update(connection: sa.Connection, job_id: str, **values: Any) -> None:
    connection.execute(schema.jobs.update().filter_by(id=job_id).values(values))


def inputs(
    connection: sa.Connection, job_id: str, outcome: Outcome | None, start: int, limit: int | None
) -> list[Input]:
    table = schema.job_inputs
    query = _inputs_of(job_id).where(table.c.position >= start).order_by(table.c.position).limit(limit)
    return [_input(row) for row in connection.execute(query.filter_by(outcome=outcome) if outcome else query)]


def images_of(connection: sa.Connection, job_id: str, image_ids: Sequence[str]) -> dict[str, Image]:
    found = connection.execute(_inputs_of(job_id).where(schema.job_inputs.c.image_id.in_(image_ids)))
    return {item.image.file.id: item.image for item in map(_input, found) if item.image}


def has_path(connection: sa.Connection, job_id: str, path: str) -> bool:
    return connection.scalar(_inputs_of(job_id).filter_by(path=path).limit(1)) is not None


def add_inputs(connection: sa.Connection, job: Job, items: Sequence[Input]) -> None:
    """Leaves out those that succeeded before the job was resumed."""
    table = schema.job_inputs
    kept = connection.execute(sa.select(table.c.source, table.c.position).filter_by(job_id=job.id)).all()
    sources, start = {row.source for row in kept}, max((row.position + 1 for row in kept), default=0)
    new = [replace(item, position=start + item.position) for item in items if item.source not in sources]
    if new:
        connection.execute(table.insert(), [{"job_id": job.id, **_columns(item)} for item in new])
    totals = _totals([item for item in new if item.outcome != "pending"])
    update(connection, job.id, listed=True, files=len(kept) + len(new), **totals)


def settle(connection: sa.Connection, job_id: str, items: Sequence[Input]) -> None:
    """Records the outcomes of pending inputs."""
    if items:
        table = schema.job_inputs
        statement = table.update().filter_by(job_id=job_id).where(table.c.position == sa.bindparam("at"))
        connection.execute(statement, [{"at": item.position, **_columns(item)} for item in items])
        update(connection, job_id, partial_share=0, partial_patches=0, **_totals(items))


def fail_after_all(connection: sa.Connection, job_id: str, item: Input, cause: str) -> None:
    """Of an input that was done."""
    change = schema.job_inputs.update().filter_by(job_id=job_id, position=item.position)
    connection.execute(change.values(outcome="failed", message=cause, patches=0))
    job = schema.jobs.c
    update(connection, job_id, files_failed=job.files_failed + 1, patches=job.patches - item.patches)


def reopen(connection: sa.Connection, job: Job) -> None:
    """Sets the job running, under a new attempt. It lists its files again, as what was missing may be there now."""
    if job.subject == _ERASED:
        raise InvalidInput(f"A patient has been erased from job {job.id}, so it cannot be resumed. Start another.")
    table = schema.job_inputs
    connection.execute(table.delete().filter_by(job_id=job.id).where(table.c.outcome.in_(["failed", "pending"])))
    counts = {"files_done": job.files_done - job.files_failed, "files_failed": 0}
    update(connection, job.id, state="running", attempt=job.attempt + 1, listed=False, error="", **counts)


def strike_out(connection: sa.Connection, job: Job) -> None:
    """After an erasure: its paths, messages and results go, as they may name the patient. Its other inputs stay."""
    subject, has_table = job.subject if job.kind == "train" else _ERASED, job.kind not in ("add", "train")
    error = "A patient has been erased from its results. Start it again." if has_table else job.error and "(erased)"
    state = "failed" if has_table else job.state
    update(connection, job.id, sources=[], result_keys=[], warning="", error=error, state=state, subject=subject)


def _inputs_of(job_id: str) -> sa.Select[Any]:
    return sa.select(*(schema.job_inputs.c[name] for name in Input.__dataclass_fields__)).filter_by(job_id=job_id)


def _columns(item: Input) -> dict[str, Any]:
    image = item.image
    stored = image and vars(image) | {"file": vars(image.file)}
    return vars(item) | {"image": stored, "image_id": image and image.file.id, "cut_id": image and image.cut_id}


def _input(row: sa.Row[Any]) -> Input:
    image = Image(**row.image | {"file": ImageFile(**row.image["file"])}) if row.image else None
    return replace(Input(**row._asdict()), image=image)


def _totals(settled: Sequence[Input]) -> Mapping[str, sa.ColumnElement[int]]:
    job = schema.jobs.c
    return {
        "files_done": job.files_done + len(settled),
        "files_failed": job.files_failed + sum(item.outcome == "failed" for item in settled),
        "patches": job.patches + sum(item.patches for item in settled),
    }


def _job(row: sa.Row[Any]) -> Job:
    return replace(Job(**row._asdict()), sources=[Source(**source) for source in row.sources], cut=Cut(**row.cut))
