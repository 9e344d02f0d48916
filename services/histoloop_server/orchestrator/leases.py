"""Leases: patches that have been offered and not yet answered, so that the next batch is a different one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.patch_id import PatchId

LEASE_S = 30 * 60


@dataclass(frozen=True)
class Holder:
    """For a second read or a repeat, `batch_id` is that purpose."""

    batch_id: str
    annotator: str
    client_id: str

    def is_same_reader(self, other: "Holder") -> bool:
        return (self.client_id, self.annotator) == (other.client_id, other.annotator)


def active(connection: sa.Connection, project_id: str) -> dict[PatchId, Holder]:
    """Oldest first."""
    table = schema.leases
    query = sa.select(table).filter_by(project_id=project_id).where(table.c.expires_at > time.time())
    rows = connection.execute(query.order_by(table.c.expires_at, table.c.position))
    return {PatchId.parse(row.patch_id): Holder(row.batch_id, row.annotator, row.client_id) for row in rows}


def grant(connection: sa.Connection, project_id: str, patches: Sequence[PatchId], holder: Holder) -> None:
    release(connection, project_id, patches)
    shared = {"project_id": project_id, "expires_at": time.time() + LEASE_S, **vars(holder)}
    rows = [shared | {"patch_id": str(patch), "position": position} for position, patch in enumerate(patches)]
    connection.execute(schema.leases.insert(), rows)


def release(connection: sa.Connection, project_id: str, patches: Sequence[PatchId]) -> None:
    table = schema.leases
    for some in chunks(patches):
        connection.execute(table.delete().filter_by(project_id=project_id).where(table.c.patch_id.in_(map(str, some))))


def release_all(connection: sa.Connection) -> None:
    connection.execute(schema.leases.delete())


def release_client(connection: sa.Connection, client_id: str) -> None:
    table = schema.leases
    connection.execute(table.delete().where((table.c.client_id == client_id) | (table.c.expires_at <= time.time())))
