"""The public API's messages about generated patches."""

from histoloop.v1 import orchestrator_pb2 as pb
from histoloop_server.orchestrator import messages
from histoloop_server.orchestrator.calls import Calls, Context, check_pictures
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.training import gallery


class GalleryCalls(Calls):
    def ReconstructPatches(
        self, request: pb.ReconstructPatchesRequest, context: Context
    ) -> pb.ReconstructPatchesResponse:
        check_pictures(len(request.patch_ids))
        patches, snapshot = [*map(PatchId.parse, request.patch_ids)], self._state(request.project).snapshot()
        made = gallery.reconstructions(self._workspace, snapshot, patches, request.network)
        return pb.ReconstructPatchesResponse(patches=messages.generated(made))

    def GeneratePatches(self, request: pb.GeneratePatchesRequest, context: Context) -> pb.GeneratePatchesResponse:
        check_pictures(request.count)
        numbers = range(request.first, request.first + request.count)
        made = gallery.samples(self._workspace, self._project(request.project), request.label, request.seed, numbers)
        return pb.GeneratePatchesResponse(patches=messages.generated(made))
