"""Lets a call of the public API in, or refuses it; and records either."""

import hmac
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from histoloop.errors import AccessDenied, Forbidden, StorageFull
from histoloop_server.oidc import Provider
from histoloop_server.orchestrator.access import grants
from histoloop_server.orchestrator.access.audit import Audit
from histoloop_server.orchestrator.access.caller import ALL_PROJECTS, Caller, current
from histoloop_server.orchestrator.access.policy import rule_of
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import Database


class AccessGate:
    """`fixed` has the callers whose tokens the server was started with."""

    def __init__(self, database: Database, fixed: Mapping[str, Caller]) -> None:
        self._database, self._fixed, self._audit = database, fixed, Audit(database)
        self._sign_in = None
        if provider := Provider.from_environment():
            from histoloop_server.orchestrator.access.sign_in import SignIn

            self._sign_in = SignIn(provider)

    @contextmanager
    def admit(self, token: str, method: str, read: Callable[[], Any]) -> Iterator[Any]:
        caller, request = self._caller(token), read()
        rule = rule_of(method, request, caller.name)
        if rule.role:
            project = (
                self._project(request) if rule.action or not caller.is_at_least(rule.role, ALL_PROJECTS) else ("", "")
            )
            allowed = caller.is_at_least(rule.role, project[0])
            # An archive comes from the uploads of the project that it goes to, or of none.
            if method == "ImportModel" and request.upload_project != request.project:
                allowed = caller.is_at_least("admin", ALL_PROJECTS)
            if rule.action or not allowed:
                # The folder's owner can read its files anyway, and must be able to export from a full disk.
                with suppress(*[StorageFull] * caller.owns_machine):
                    self._audit.record(caller.name, project, rule.action or "view", method, request, allowed)
            if not allowed:
                # The same whether or not there is such a project.
                where = (
                    "that project"
                    if getattr(request, "project", "") or getattr(request, "job_id", "")
                    else "all projects"
                )
                raise Forbidden(
                    f"{method} needs the role {rule.role} in {where}, which {caller.name} lacks. Ask an admin."
                )
        before = current.set(caller)
        try:
            yield request
        finally:
            current.reset(before)

    def _caller(self, token: str) -> Caller:
        for own, caller in self._fixed.items():
            if hmac.compare_digest(token.encode(), own.encode()):
                return caller
        if self._sign_in and token.count(".") == 2:
            name, groups = self._sign_in.name_and_groups(token)
            with self._database.read() as connection:
                return grants.member(connection, name, groups)
        with self._database.read() as connection:
            if found := grants.holder(connection, token):
                return found
        raise AccessDenied(
            "The token or link is missing or wrong, or has expired or been withdrawn. Ask for a new one."
        )

    def _project(self, request: Any) -> tuple[str, str]:
        """Its id and name. A job's own project counts, whichever the request names beside it."""
        projects = schema.projects.c
        query = sa.select(projects.id, projects.name)
        if job_id := getattr(request, "job_id", ""):
            query = query.join_from(schema.projects, schema.jobs).where(schema.jobs.c.id == job_id)
        else:
            query = query.where(projects.name == getattr(request, "project", ""))
        with self._database.read() as connection:
            row = connection.execute(query).one_or_none()
        return (ALL_PROJECTS, "") if row is None else (row.id, row.name)
