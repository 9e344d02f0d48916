"""The public API's messages about roles, the audit log and erasure."""

from dataclasses import asdict

from histoloop.errors import Forbidden
from histoloop.v1 import access_pb2 as pb
from histoloop.v1 import reading_pb2 as reading
from histoloop_server.orchestrator import messages
from histoloop_server.orchestrator.access import audit, grants
from histoloop_server.orchestrator.access.caller import ALL_PROJECTS, current
from histoloop_server.orchestrator.calls import Calls, Context, once
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.erasure.erasing import erase
from histoloop_server.orchestrator.paging import position_of
from histoloop_server.orchestrator.patch_table import parquet_of
from histoloop_server.storage.store import digest


class AccessCalls(Calls):
    def IdentifyReader(
        self, request: reading.IdentifyReaderRequest, context: Context
    ) -> reading.IdentifyReaderResponse:
        caller, own = current.get(), self._callers_projects()
        if not (project := next((each for each in own if request.project in ("", each.name)), None)):
            raise Forbidden(
                f"{caller.name} has no role in {'that' if request.project else 'any'} project. Ask an admin."
            )
        return reading.IdentifyReaderResponse(
            project=messages.project(project),
            name=caller.name,
            role=caller.role(project.id) or "",
            key=digest(project.id, caller.name),
            projects=[each.name for each in own],
        )

    def CreateGrant(self, request: pb.CreateGrantRequest, context: Context) -> pb.CreateGrantResponse:
        project_id = self._scope(request.project)
        with self._database.write() as connection:
            grants.create(connection, project_id, request.name, request.role, request.token, request.days)
        return pb.CreateGrantResponse()

    def RevokeGrants(self, request: pb.RevokeGrantsRequest, context: Context) -> pb.RevokeGrantsResponse:
        project_id = self._scope(request.project)
        with self._database.write() as connection:
            if not is_repeat(connection, once(request.request_id)):
                grants.revoke(connection, project_id, request.name, request.is_group)
        return pb.RevokeGrantsResponse()

    def ListGrants(self, request: pb.ListGrantsRequest, context: Context) -> pb.ListGrantsResponse:
        project_id = self._scope(request.project)
        with self._database.read() as connection:
            return pb.ListGrantsResponse(
                grants=[pb.Grant(**vars(each)) for each in grants.every(connection, project_id)]
            )

    def ListAuditEvents(self, request: pb.ListAuditEventsRequest, context: Context) -> pb.ListAuditEventsResponse:
        project_id = self._scope(request.project)
        with self._database.read() as connection:
            table, last = audit.page(connection, project_id, request.since, position_of(request.page_token))
        return pb.ListAuditEventsResponse(parquet=parquet_of(table), next_page_token=str(last or ""))

    def ErasePatient(self, request: pb.ErasePatientRequest, context: Context) -> pb.ErasePatientResponse:
        erasure_id, named_in = digest(once(request.request_id)), self._scope(request.named_in)
        found = erase(self._states, self._jobs, erasure_id, request.patient, named_in, request.dry_run)
        return pb.ErasePatientResponse(**asdict(found))

    def _scope(self, project_name: str) -> str:
        return self._project(project_name).id if project_name else ALL_PROJECTS
