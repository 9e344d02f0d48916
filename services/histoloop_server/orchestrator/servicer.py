"""The public API: its parts put together, and the messages about the server itself."""

import contextlib
from collections.abc import Iterator

import grpc

from histoloop.errors import Error
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1 import orchestrator_pb2_grpc as rpc
from histoloop.version import __version__
from histoloop_server.orchestrator import leases
from histoloop_server.orchestrator.access.caller import current
from histoloop_server.orchestrator.access.servicer import AccessCalls
from histoloop_server.orchestrator.calls import Context
from histoloop_server.orchestrator.cells.servicer import CellCalls
from histoloop_server.orchestrator.frozen.servicer import ModelCalls
from histoloop_server.orchestrator.image_calls import ImageCalls
from histoloop_server.orchestrator.jobs.runner import Jobs
from histoloop_server.orchestrator.jobs.servicer import JobCalls
from histoloop_server.orchestrator.ledger import LedgerCalls
from histoloop_server.orchestrator.loop.servicer import LoopCalls
from histoloop_server.orchestrator.loop.state import ProjectStates
from histoloop_server.orchestrator.presence import Presence
from histoloop_server.orchestrator.project_calls import ProjectCalls
from histoloop_server.orchestrator.reading.servicer import ReadingCalls
from histoloop_server.orchestrator.study.servicer import StudyCalls
from histoloop_server.orchestrator.training.servicer import GalleryCalls
from histoloop_server.orchestrator.workspace import Workspace


class OrchestratorServicer(
    ProjectCalls,
    ImageCalls,
    JobCalls,
    LoopCalls,
    GalleryCalls,
    ReadingCalls,
    StudyCalls,
    ModelCalls,
    AccessCalls,
    LedgerCalls,
    CellCalls,
    rpc.OrchestratorServiceServicer,
):
    def __init__(self, workspace: Workspace, states: ProjectStates, jobs: Jobs, presence: Presence) -> None:
        super().__init__(workspace, states, jobs)
        self._presence = presence

    def register(self, server: grpc.Server) -> str:
        rpc.add_OrchestratorServiceServicer_to_server(self, server)
        return str(pb.DESCRIPTOR.services_by_name["OrchestratorService"].full_name)

    def Attach(self, request: pb.AttachRequest, context: Context) -> Iterator[pb.AttachResponse]:
        gone = self._presence.arrive(request.client_id)
        try:
            if context.add_callback(gone.set):
                yield pb.AttachResponse(server_version=__version__, caller=current.get().name)
                gone.wait()
        finally:
            self._presence.lose(gone)
            self._release(request.client_id)

    def Detach(self, request: pb.DetachRequest, context: Context) -> pb.DetachResponse:
        self._release(request.client_id)
        return pb.DetachResponse(exiting=self._presence.leave(request.client_id))

    def DescribeWorkers(self, request: pb.DescribeWorkersRequest, context: Context) -> pb.DescribeWorkersResponse:
        response = pb.DescribeWorkersResponse()
        for worker in self._workspace.workers:
            try:
                response.workers.add(service=worker.service, device=worker.device(), replicas=worker.process.count)
            except Error as error:
                response.workers.add(service=worker.service, problem=str(error))
        return response

    def _release(self, client_id: str) -> None:
        # A client must be able to leave even a workspace that has been deleted, or is out of order.
        with contextlib.suppress(Error), self._database.write() as connection:
            leases.release_client(connection, client_id)
