"""A job's table of predictions or embeddings, a page at a time."""

from collections.abc import Mapping, Sequence

import numpy as np
import sqlalchemy as sa

from histoloop.errors import InvalidInput, JobFailed
from histoloop_server.orchestrator import projects
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.jobs import records
from histoloop_server.orchestrator.jobs.records import Attempt, Job
from histoloop_server.orchestrator.jobs.training import reporter
from histoloop_server.orchestrator.loop import model as models
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.loop.scorer import Assessment, Scorer
from histoloop_server.orchestrator.loop.sight import Sight
from histoloop_server.orchestrator.loop.state import ProjectStates
from histoloop_server.orchestrator.paging import next_token, position_of
from histoloop_server.orchestrator.patch_table import PART_COLUMNS, PatchTable, parquet_of
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.training import networks
from histoloop_server.orchestrator.training.feed import Feed
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.store import digest

_PAGE_PATCHES = 4096
# A cursor is an input's position times this, plus a part's number.
_PARTS_PER_INPUT = 1 << 20


def pin_model(states: ProjectStates, attempt: Attempt) -> None:
    """So that every page, of every attempt, is predicted by the same model."""
    job = attempt.job()
    if job.project_id and job.model_id is None:
        state = states[job.project_id]
        model = state.fit(state.snapshot(), reporter(attempt))
        with attempt.write() as connection:
            records.update(connection, job.id, model_id=model.id)


def predict(workspace: Workspace, attempt: Attempt) -> None:

    job = attempt.job()
    assert job.project_id
    assert job.model_id
    with workspace.database.read() as connection:
        project, model = projects.by_id(connection, job.project_id), models.by_id(connection, job.model_id)
    keys, scored = [], 0
    cursor: int | None = 0
    while cursor is not None:
        patches, cursor = _page(workspace, job, cursor)
        if not len(patches):
            break
        content = digest(model.id, project.classes, patches.sources, patches.image_ids, patches.stored.keys)
        keys.append(key := f"projects/{project.id}/predictions/{content}.parquet")
        if not workspace.store.exists(key):
            found = _assess(workspace, project, model, job, patches)
            workspace.store.write(key, parquet_of(patches.to_arrow(found.columns())))
        scored += len(patches)
        with attempt.write() as connection:
            records.update(connection, job.id, patches_scored=scored, result_keys=keys)


def _assess(workspace: Workspace, project: Project, model: Model, job: Job, patches: PatchTable) -> Assessment:
    def find(image_ids: Sequence[str]) -> Mapping[str, Image]:
        with workspace.database.read() as connection:
            return records.images_of(connection, job.id, image_ids)

    classifier = networks.of_model(workspace, project.id, model.classifier_id)
    sight = Sight(workspace, project, Feed(workspace, job.cut, patches, find), model.space_key, classifier)
    return Scorer(workspace, project, model, sight).assess(np.arange(len(patches)))


def read_page(workspace: Workspace, job: Job, page_token: str) -> tuple[bytes, str]:
    """A Parquet file, and the next page's token."""
    import pyarrow as pa

    if job.kind in ("add", "train"):
        raise InvalidInput(f"Job {job.id} is of the kind {job.kind}, which has no table.")
    if job.state != "succeeded":
        raise JobFailed(f"Job {job.id} has no table, as its state is {job.state}. Wait for it, or resume it.")
    start = position_of(page_token)
    if job.kind == "predict" and start < len(job.result_keys):
        return workspace.store.read(job.result_keys[start]), next_token(start + 1, len(job.result_keys))
    patches, cursor = _page(workspace, job, start)
    if job.kind == "predict" or not len(patches):
        raise InvalidInput(f"Job {job.id} has no page {page_token!r}. Use the token that the last page gave.")
    embeddings = patches.stored.read(workspace.store)
    column = pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings.shape[1])
    return parquet_of(patches.to_arrow({"embedding": column})), "" if cursor is None else str(cursor)


def _page(workspace: Workspace, job: Job, cursor: int) -> tuple[PatchTable, int | None]:
    """The patches of the job's finished inputs from the cursor on, in order, and the cursor after them."""
    inputs, parts = schema.job_inputs.c, schema.parts.c
    query = (
        sa.select(*PART_COLUMNS, inputs.source, inputs.position, parts.number)
        .join_from(
            schema.job_inputs,
            schema.parts,
            (parts.image_id == inputs.image_id) & (parts.cut_id == inputs.cut_id),
        )
        .where(inputs.job_id == job.id, inputs.outcome == "done", inputs.position >= cursor // _PARTS_PER_INPUT)
        .where(sa.tuple_(inputs.position, parts.number) >= divmod(cursor, _PARTS_PER_INPUT))
        .order_by(inputs.position, parts.number)
    )
    taken: list[Sequence[object]] = []
    patches = 0
    with workspace.database.read() as connection, connection.execute(query) as found:
        for part in found:
            if patches >= _PAGE_PATCHES:
                return PatchTable.from_parts(taken), part.position * _PARTS_PER_INPUT + part.number
            taken.append(part)
            patches += len(part.rectangles) // 16
    return PatchTable.from_parts(taken), None
