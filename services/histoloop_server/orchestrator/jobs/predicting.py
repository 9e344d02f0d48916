"""What a `predict` job does once its files are embedded."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from histoloop.errors import InvalidInput
from histoloop.transport.messages import table
from histoloop_server.arrays import Integers
from histoloop_server.orchestrator import images, manifest
from histoloop_server.orchestrator.cases import Cases
from histoloop_server.orchestrator.fan_out import in_order
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.frozen.summaries import Summaries
from histoloop_server.orchestrator.frozen.summary_tables import SummaryTables
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.jobs import records, results
from histoloop_server.orchestrator.jobs.records import Attempt, Job
from histoloop_server.orchestrator.jobs.training import reporter
from histoloop_server.orchestrator.loop.state import ProjectStates
from histoloop_server.orchestrator.patch_table import parquet_of
from histoloop_server.orchestrator.training.feed import Feed
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.store import digest
from histoloop_server.storage.tensors import read_arrays, write_arrays

if TYPE_CHECKING:
    import pyarrow as pa


def pin(connection: sa.Connection, job_id: str, predictor: Predictor) -> None:
    """So that every page, of every attempt, is predicted by the same model."""
    records.update(connection, job_id, model_id=predictor.model.id, predictor=predictor.record())


def pin_draft(states: ProjectStates, attempt: Attempt) -> None:
    job = attempt.job()
    if job.project_id and job.predictor is None:
        state = states[job.project_id]
        model = state.fit(snapshot := state.snapshot(), reporter(attempt))
        predictor = Predictor.of_draft(state, snapshot, model)
        with attempt.write() as connection:
            pin(connection, job.id, predictor)


def predict(workspace: Workspace, attempt: Attempt) -> None:
    job, keys = attempt.job(), list[str]()
    predictor, done = Predictor.from_record(job.predictor or {}), _done(workspace, job)

    def find(image_ids: Sequence[str]) -> Mapping[str, Image]:
        return by_id

    def unscored() -> Iterator[results.Page]:
        cursor: int | None = 0
        while cursor is not None:
            yield (page := results.page_of(workspace, job, cursor))
            cursor = page.cursor

    def score(page: results.Page) -> tuple[str, Integers, "pa.Table"]:
        patches = page.patches
        content = digest(job.predictor, patches.sources, patches.image_ids, patches.stored.keys)
        if workspace.store.exists(key := f"projects/{job.project_id}/predictions/{content}.parquet"):
            found = table(workspace.store.read(key))
        else:
            workspace.store.write(
                key, parquet_of(found := predictor.predict(workspace, Feed(workspace, job.cut, patches, find)))
            )
        return key, np.searchsorted(numbering, page.positions)[patches.parts], found

    def pages() -> Iterator[tuple[Integers, "pa.Table"]]:
        scored, fleets = 0, (workspace.outliers.process, workspace.inference.process)
        with in_order(score, unscored(), lambda: 1 + max(fleet.count for fleet in fleets)) as found:
            for key, own, page in found:
                keys.append(key)
                with attempt.write() as connection:
                    records.update(connection, job.id, patches_scored=(scored := scored + len(page)))
                yield own, page

    by_id, numbering = {image.file.id: image for image in done.values()}, np.array(list(done))
    found, limits = Summaries.of(pages(), predictor.project.classes), predictor.limits(workspace)
    write_arrays(workspace.store, summary_key(job, keys), {**vars(found), "limits": limits})
    warning = SummaryTables(predictor, list(done.values()), found, limits[1]).warning()
    with attempt.write() as connection:
        records.update(connection, job.id, result_keys=keys, warning=warning)


def read_summary(workspace: Workspace, job: Job, kind: str) -> bytes:
    """As Parquet, with what the manifest says now."""
    results.check_finished(job)
    if not (job.project_id and job.predictor) or kind not in ("slides", "cases"):
        raise InvalidInput(f"Job {job.id} has no summary {kind!r}. A prediction has slides and cases.")
    stored, done = (
        read_arrays(workspace.store, summary_key(job, job.result_keys)),
        list(_done(workspace, job).values()),
    )
    limit = stored.pop("limits")[1]
    tables = SummaryTables(Predictor.from_record(job.predictor), done, Summaries(**stored), limit)
    with workspace.database.read() as connection:
        known, cases = manifest.read(connection, job.project_id), Cases(connection, job.project_id)
        pooled = images.find(connection, job.project_id, [image.file.id for image in done])
    rows = [known.get(pooled.get(image.file.id, image).row_key) or known.row_of(image.file.path) for image in done]
    splits = [cases.split(image.file.id) if image.file.id in pooled else "" for image in done]
    return parquet_of(tables.slides(rows, splits) if kind == "slides" else tables.cases(rows, splits))


def _done(workspace: Workspace, job: Job) -> dict[int, Image]:
    """By position, ascending."""
    with workspace.database.read() as connection:
        return {item.position: item.image for item in records.inputs(connection, job.id, "done", 0, None) if item.image}


def summary_key(job: Job, result_keys: Sequence[str]) -> str:
    return f"projects/{job.project_id}/predictions/{digest(result_keys)}.safetensors"
