"""A job's table of predictions or embeddings, a page at a time."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from histoloop.errors import InvalidInput, JobFailed
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.jobs.records import Job
from histoloop_server.orchestrator.paging import next_token, position_of
from histoloop_server.orchestrator.patch_table import PART_COLUMNS, PatchTable, parquet_of
from histoloop_server.orchestrator.workspace import Workspace

_PAGE_PATCHES = 4096
# A cursor is an input's position times this, plus a part's number.
_PARTS_PER_INPUT = 1 << 20


def read_page(workspace: Workspace, job: Job, page_token: str) -> tuple[bytes, str]:
    """A Parquet file, and the next page's token."""
    import pyarrow as pa

    if job.kind in ("add", "train"):
        raise InvalidInput(f"Job {job.id} is of the kind {job.kind}, which has no table.")
    check_finished(job)
    start = position_of(page_token)
    if job.kind != "embed" and start < len(job.result_keys):
        return workspace.store.read(job.result_keys[start]), next_token(start + 1, len(job.result_keys))
    patches, _, cursor = page_of(workspace, job, start)
    if job.kind != "embed" or not len(patches):
        raise InvalidInput(f"Job {job.id} has no page {page_token!r}. Use the token that the last page gave.")
    embeddings = patches.stored.read(workspace.store)
    column = pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings.shape[1])
    return parquet_of(patches.to_arrow({"embedding": column})), "" if cursor is None else str(cursor)


def check_finished(job: Job) -> None:
    if job.state != "succeeded":
        raise JobFailed(f"Job {job.id} has no table, as its state is {job.state}. Wait for it, or resume it.")


class Page(NamedTuple):
    """`positions` has each part's input."""

    patches: PatchTable
    positions: list[int]
    cursor: int | None


def page_of(workspace: Workspace, job: Job, cursor: int) -> Page:
    """The patches of the job's finished inputs from the cursor on, in order, and the cursor after them.

    A slide shares no page, so that not even the rounding of its scores depends on what else is predicted.
    """
    inputs, parts = schema.job_inputs.c, schema.parts.c
    query = (
        sa.select(*PART_COLUMNS, inputs.source, inputs.position, parts.number, parts.cut_id)
        .join_from(
            schema.job_inputs,
            schema.parts,
            (parts.image_id == inputs.image_id) & (parts.cut_id == inputs.cut_id),
        )
        .where(inputs.job_id == job.id, inputs.outcome == "done", inputs.position >= cursor // _PARTS_PER_INPUT)
        .where(sa.tuple_(inputs.position, parts.number) >= divmod(cursor, _PARTS_PER_INPUT))
        .order_by(inputs.position, parts.number)
    )
    taken: list[sa.Row[*tuple[Any, ...]]] = []
    patches, following = 0, None
    with workspace.database.read() as connection, connection.execute(query) as found:
        for part in found:
            is_apart = (
                taken
                and part.position != taken[-1].position
                and {part.cut_id, taken[-1].cut_id} != {job.cut.encoder_id}
            )
            if patches >= _PAGE_PATCHES or is_apart:
                following = part.position * _PARTS_PER_INPUT + part.number
                break
            taken.append(part)
            patches += len(part.rectangles) // 16
    return Page(PatchTable.from_parts(taken), [part.position for part in taken], following)
