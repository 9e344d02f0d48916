"""Deletes the drafts that nothing can need any more, and their spaces."""

import time

import sqlalchemy as sa

from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.loop.model import Model, pinned_by_jobs
from histoloop_server.orchestrator.workspace import Workspace

# Someone may be waiting for the next draft, so a backlog goes a little at a time.
_MOST_AT_ONCE = 8


def prune(workspace: Workspace, project_id: str) -> None:
    """No draft may be fitted meanwhile. Frozen models have copies of their own.

    A call or a backup may still be reading one that has been replaced, so it stays for as long as a call can last.
    """
    models = schema.models.c
    drafts = sa.select(schema.models).filter_by(project_id=project_id)
    old = drafts.where(models.created_at < time.time() - LONG_TIMEOUT_S).with_only_columns(sa.func.max(models.number))
    replaced = drafts.where(models.number < old.correlate(None).scalar_subquery())
    unpinned = replaced.where(models.id.not_in(pinned_by_jobs(project_id))).order_by(models.number)
    with workspace.database.read() as connection:
        if not (unneeded := [Model(**row._asdict()) for row in connection.execute(unpinned.limit(_MOST_AT_ONCE))]):
            return
        is_unneeded = models.id.in_([model.id for model in unneeded])
        spaces = set(connection.scalars(drafts.where(~is_unneeded).with_only_columns(models.space_key).distinct()))
    for model in unneeded:
        workspace.store.delete_below(model.folder)
    for key in {model.space_key for model in unneeded} - spaces:
        workspace.store.delete(key)
    # Last, so that what an interruption leaves is found again.
    with workspace.database.write() as connection:
        connection.execute(schema.models.delete().where(is_unneeded))
