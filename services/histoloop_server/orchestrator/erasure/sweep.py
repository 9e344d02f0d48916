"""Deletes the objects that the database no longer knows of, and every cached copy. No job may be running."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.jobs import listing, predicting, records
from histoloop_server.orchestrator.loop.state import ProjectStates
from histoloop_server.orchestrator.reading import regions
from histoloop_server.orchestrator.training import networks
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.members import unpacked

_SHARED = ("images", "tiles", "uploads", "projects/none/regions", "projects/none/listings")
_OF_PROJECT = (
    "models",
    "detectors",
    "networks",
    "spaces",
    "familiarity",
    "maps",
    "predictions",
    "regions",
    "listings",
    "uploads",
)


def finish_erasures(states: ProjectStates) -> None:
    """Those whose sweep has not reached its end."""
    workspace, table = states.workspace, schema.erasures
    with workspace.database.read() as connection:
        unswept = connection.execute(sa.select(table).filter_by(is_swept=False).order_by("created_at")).all()
    if not unswept:
        return
    states.forget()
    _sweep(workspace, sorted({project_id for each in unswept for project_id in each.project_ids}))
    regions.forget()
    workspace.forget(unswept[-1].id)
    workspace.database.compact()
    with workspace.database.write() as connection:
        connection.execute(table.update().values(is_swept=True))


def _sweep(workspace: Workspace, project_ids: Sequence[str]) -> None:
    store = workspace.store
    with workspace.database.read() as connection:
        kept = set(needed(workspace, connection))
    for folder in (*_SHARED, *(f"projects/{each}/{part}" for each in project_ids for part in _OF_PROJECT)):
        for child in set(store.children(folder)) - kept:
            store.delete_below(child)
            store.delete(child)


def needed(workspace: Workspace, connection: sa.Connection) -> Iterator[str]:
    images, inputs = schema.images.c, schema.job_inputs.c
    for columns in (
        (images.id, images.region_key, images.members),
        (inputs.image_id, inputs.region_key, inputs.members),
    ):
        for image_id, region_key, members in connection.execute(sa.select(*columns)):
            yield from (f"images/{image_id}", region_key, *unpacked(members).values())
    for column in (
        schema.manifest_rows.c.region_key,
        schema.parts.c.shard_key,
        schema.models.c.space_key,
        schema.cell_models.c.weights_key,
    ):
        yield from connection.scalars(sa.select(column).distinct())
    for table, name in ((schema.models, "id"), (schema.frozen_models, "folder_id")):
        for project_id, folder_id in connection.execute(sa.select(table.c.project_id, table.c[name])):
            yield f"projects/{project_id}/models/{folder_id}"
    for project_id, network_id in connection.execute(sa.select(schema.networks.c.project_id, schema.networks.c.id)):
        yield networks.folder_of(project_id, network_id)
    for job in records.newest(connection, None, 0, None):
        yield from needed_by(workspace, job)
        if job.predictor and job.state == "running":
            yield Predictor.from_record(job.predictor).familiarity_key


def needed_by(workspace: Workspace, job: records.Job) -> Iterator[str]:
    yield from (job.folder, *job.result_keys, predicting.summary_key(job, job.result_keys))
    for source in job.sources:
        yield from (source.region_key, source.listing_key)
        for item in listing.listed(workspace.store, source):
            yield from (item.region_key, *unpacked(item.members).values())
