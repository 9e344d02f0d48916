"""Roles for tokens, of which only the hashes are kept, and for the sign-in provider's groups."""

import hashlib
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from histoloop.errors import InvalidInput, NotFound
from histoloop.names import checked_name
from histoloop.records import Grant
from histoloop_server.orchestrator.access.caller import ALL_PROJECTS, GATEWAY, OWNER, ROLES, Caller, current
from histoloop_server.orchestrator.database import schema
from histoloop_server.settings import SHORTEST_SECRET
from histoloop_server.storage.store import digest

_MOST_DAYS = 3660
_table = schema.grants


def create(connection: sa.Connection, project_id: str, name: str, role: str, token: str, days: float) -> None:
    """With no `token`, the name is a group's."""
    checked_name("A holder's or a group's name", name)
    # The owner may make a token of that name, as `histoloop label` does for the page.
    if token and name.casefold() in (OWNER, GATEWAY) and name != current.get().name:
        raise InvalidInput(f"The name {name!r} is the server's own. Choose another.")
    if role not in ROLES:
        raise InvalidInput(f"There is no role {role!r}. Choose from: {', '.join(ROLES)}.")
    if token and not (len(token) >= SHORTEST_SECRET and 0 < days <= _MOST_DAYS):
        raise InvalidInput(
            f"A token has at least {SHORTEST_SECRET} random characters, and lasts up to {_MOST_DAYS:,} days."
        )
    key = _hash(token) if token else digest("group", project_id, name)
    connection.execute(_table.delete().where((_table.c.key == key) | (_table.c.expires_at < time.time())))
    expires_at = time.time() + 86_400 * days if token else None
    connection.execute(
        _table.insert().values(
            key=key, project_id=project_id, name=name, role=role, is_group=not token, expires_at=expires_at
        )
    )


def revoke(connection: sa.Connection, project_id: str, name: str, is_group: bool) -> None:
    if not connection.execute(_table.delete().filter_by(project_id=project_id, name=name, is_group=is_group)).rowcount:
        others = ", ".join(names(connection, project_id, is_group)) or "none"
        raise NotFound(f"{name!r} has no {'role' if is_group else 'token'} here. Those that do: {others}.")


def holder(connection: sa.Connection, token: str) -> Caller | None:
    row = connection.execute(_valid().filter_by(key=_hash(token), is_group=False)).one_or_none()
    return None if row is None else Caller(row.name, {row.project_id: row.role})


def member(connection: sa.Connection, name: str, groups: Sequence[str]) -> Caller:
    rows = [row for row in connection.execute(_valid().filter_by(is_group=True)) if row.name in groups]
    return Caller(name, {row.project_id: row.role for row in sorted(rows, key=lambda row: ROLES.index(row.role))})


def names(connection: sa.Connection, project_id: str, is_group: bool = False) -> list[str]:
    return sorted(
        {row.name for row in connection.execute(_valid().filter_by(project_id=project_id, is_group=is_group))}
    )


def every(connection: sa.Connection, project_id: str) -> list[Grant]:
    """Of one project, or of the whole workspace."""
    projects = {row.id: row.name for row in connection.execute(sa.select(schema.projects.c.id, schema.projects.c.name))}
    query = _valid() if project_id == ALL_PROJECTS else _valid().filter_by(project_id=project_id)
    return [
        Grant(projects.get(row.project_id, ""), row.name, row.role, row.is_group, _date(row.expires_at))
        for row in connection.execute(query.order_by("is_group", "name", "expires_at"))
    ]


def _valid() -> sa.Select[Any]:
    return sa.select(_table).where(_table.c.is_group | (_table.c.expires_at > time.time()))


def _date(seconds: float | None) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds") if seconds else ""


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
