"""Who may do what, and who did what."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from histoloop.records import Grant, Role
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.transport.mirroring import mirrored
from histoloop.v1 import access_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Access:
    """`Project.access`; or `Client.access`, whose roles hold in every project."""

    _connection: Connection
    _project: str

    def create_token(self, name: str, role: Role, *, days: float = 90) -> str:
        """For `connect` or the page. It is shown only now, and its holder's labels are recorded under `name`."""
        self._create(name, role, token := secrets.token_urlsafe(32), days)
        return token

    def grant_group(self, group: str, role: Role) -> None:
        """To everyone whom the sign-in provider puts in that group, in place of any role that it had here."""
        self._create(group, role, "", 0)

    def revoke(self, name: str, *, group: bool = False) -> None:
        """End all of that name's tokens here, or that group's role, at once. Their labels stay."""
        with messages.arguments_of("revoke"):
            request = pb.RevokeGrantsRequest(request_id=new_id(), project=self._project, name=name, is_group=group)
        self._connection.call(lambda api: api.RevokeGrants, request)

    def grants(self) -> list[Grant]:
        reply = self._connection.call(lambda api: api.ListGrants, pb.ListGrantsRequest(project=self._project))
        return [mirrored(Grant, each) for each in reply.grants]

    def audit(self, since: datetime | None = None) -> "pa.Table":
        """Views, labels, exports, changes, deletions and refusals, oldest first.

        It has `time`, `who`, `project`, `action`, `method`, `allowed`, `subject` and `request_id`.
        """
        with messages.arguments_of("audit"):
            request = pb.ListAuditEventsRequest(project=self._project, since=since.timestamp() if since else 0)
        pages = self._connection.pages(lambda api: api.ListAuditEvents, request)
        return messages.joined(messages.table(page.parquet) for page in pages)

    def _create(self, name: str, role: str, token: str, days: float) -> None:
        with messages.arguments_of("access"):
            request = pb.CreateGrantRequest(project=self._project, name=name, role=role, token=token, days=days)
        self._connection.call(lambda api: api.CreateGrant, request)
