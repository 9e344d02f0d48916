"""Tokens that let readers in at the labelling page. Only their hashes are kept."""

import hashlib
import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from histoloop.errors import AccessDenied, InvalidInput, NotFound
from histoloop.names import checked_name
from histoloop_server.orchestrator.database import schema

_VALID_S = 90 * 24 * 3600
_SHORTEST_TOKEN = 32


@dataclass(frozen=True)
class Invitation:
    project_id: str
    name: str
    is_owner: bool


def invite(connection: sa.Connection, invitation: Invitation, token: str) -> None:
    checked_name("A reader's name", invitation.name)
    if len(token) < _SHORTEST_TOKEN:
        raise InvalidInput(f"A reader's token is too short. Give at least {_SHORTEST_TOKEN} random characters.")
    table = schema.invitations
    connection.execute(table.delete().where((table.c.token_hash == _hash(token)) | (table.c.expires_at < time.time())))
    connection.execute(
        table.insert().values(token_hash=_hash(token), expires_at=time.time() + _VALID_S, **vars(invitation))
    )


def revoke(connection: sa.Connection, project_id: str, name: str) -> None:
    if not connection.execute(schema.invitations.delete().filter_by(project_id=project_id, name=name)).rowcount:
        raise NotFound(
            f"{name!r} has no invitation. Those who do: {', '.join(names(connection, project_id)) or 'none'}."
        )


def identify(connection: sa.Connection, token: str) -> Invitation:
    row = connection.execute(_valid().filter_by(token_hash=_hash(token))).one_or_none()
    if row is None:
        raise AccessDenied("This link is not valid, or has expired or been withdrawn. Ask for a new one.")
    return Invitation(row.project_id, row.name, row.is_owner)


def names(connection: sa.Connection, project_id: str) -> list[str]:
    return sorted({row.name for row in connection.execute(_valid().filter_by(project_id=project_id))})


def _valid() -> sa.Select[Any]:
    return sa.select(schema.invitations).where(schema.invitations.c.expires_at > time.time())


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
