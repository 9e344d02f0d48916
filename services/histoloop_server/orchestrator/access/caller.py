"""Whoever made the call that is being served."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass

from histoloop.records import Role

ROLES: tuple[Role, ...] = ("viewer", "annotator", "admin")
OWNER, GATEWAY = "owner", "gateway"
ALL_PROJECTS = ""


@dataclass(frozen=True)
class Caller:
    """Attributes:
    roles: By project's id.
    owns_machine: It started this server, so its paths are the server's own.
    """

    name: str
    roles: Mapping[str, Role]
    owns_machine: bool = False

    def role(self, project_id: str) -> Role | None:
        return max(
            (self.roles[key] for key in (project_id, ALL_PROJECTS) if key in self.roles), key=ROLES.index, default=None
        )

    def is_at_least(self, role: Role, project_id: str) -> bool:
        return self.role(project_id) in ROLES[ROLES.index(role) :]


current = ContextVar[Caller]("caller")
