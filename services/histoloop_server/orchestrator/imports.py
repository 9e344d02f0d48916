"""Imports: labels that were recorded together, and can be taken back together."""

import time

import sqlalchemy as sa

from histoloop.errors import NotFound
from histoloop.records import ImportRecord
from histoloop_server.orchestrator import labels
from histoloop_server.orchestrator.database import schema


def create(connection: sa.Connection, import_id: str, project_id: str, name: str, count: int) -> None:
    values = {"id": import_id, "project_id": project_id, "name": name, "labels": count}
    connection.execute(schema.imports.insert().values(**values, undone=False, created_at=time.time()))


def every(connection: sa.Connection, project_id: str) -> list[ImportRecord]:
    rows = connection.execute(sa.select(schema.imports).filter_by(project_id=project_id).order_by("created_at"))
    return [ImportRecord(row.id, row.name, row.labels, row.undone) for row in rows]


def undo(connection: sa.Connection, request_id: str, project_id: str, import_id: str) -> None:
    """Doing it again changes nothing."""
    found = next((each for each in every(connection, project_id) if each.id == import_id), None)
    if found is None:
        raise NotFound(f"The project has no import {import_id!r}. `histoloop import --list` shows those that it has.")
    if not found.undone:
        labels.take_back(connection, request_id, schema.label_events.c.request_id == import_id)
        connection.execute(schema.fields.delete().filter_by(project_id=project_id, request_id=import_id))
        connection.execute(schema.imports.update().filter_by(id=import_id).values(undone=True))
