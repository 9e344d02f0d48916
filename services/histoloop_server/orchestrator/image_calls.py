"""The public API's messages about a pool's images, its manifest and its patches."""

from histoloop.errors import NotFound
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop_server.orchestrator import images, manifest, messages, roots
from histoloop_server.orchestrator.access.caller import current
from histoloop_server.orchestrator.calls import Calls, Context, check_pictures, once
from histoloop_server.orchestrator.cases import Cases
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.paging import LARGE_PAGE, PAGE, next_token, position_of
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.pixels import PixelSource
from histoloop_server.orchestrator.retirement import retire_paths
from histoloop_server.orchestrator.workers.features import overview_key


class ImageCalls(Calls):
    def SetManifest(self, request: pb.SetManifestRequest, context: Context) -> pb.SetManifestResponse:
        project = self._project(request.project)
        rows = messages.manifest_rows(self._workspace.store, project.id, request.rows)
        with self._database.write() as connection:
            if not is_repeat(connection, once(request.request_id)):
                manifest.update(connection, project.id, rows)
        return pb.SetManifestResponse()

    def CheckManifest(self, request: pb.CheckManifestRequest, context: Context) -> pb.CheckManifestResponse:
        with self._database.read() as connection:
            return pb.CheckManifestResponse(**vars(manifest.check(connection, self._project(request.project).id)))

    def ListImages(self, request: pb.ListImagesRequest, context: Context) -> pb.ListImagesResponse:
        start, project = position_of(request.page_token), self._project(request.project)
        with self._database.read() as connection:
            found, rows = images.every(connection, project.id, start, PAGE + 1), manifest.read(connection, project.id)
            cases = Cases(connection, project.id)
        # The manifest names patients, and may give a blind reader the answer.
        if not current.get().is_at_least("admin", project.id):
            rows.clear()
        page = [messages.image(i, project.cut, rows.get(i.row_key), cases.split(i.file.id)) for i in found[:PAGE]]
        return pb.ListImagesResponse(images=page, next_page_token=next_token(start + PAGE, start + len(found)))

    def RetireImages(self, request: pb.RetireImagesRequest, context: Context) -> pb.RetireImagesResponse:
        project = self._project(request.project)
        with self._database.write() as connection:
            if not is_repeat(connection, once(request.request_id)):
                retire_paths(connection, project.id, [*map(roots.path_of, request.paths)])
        return pb.RetireImagesResponse()

    def ReadOverview(self, request: pb.ReadOverviewRequest, context: Context) -> pb.ReadOverviewResponse:
        image = self._images(request, [request.image_id])[1].get(request.image_id)
        if image is None or image.file.is_tile:
            raise NotFound(f"{request.image_id[:100]!r} is not the id of one of those slides.")
        return pb.ReadOverviewResponse(jpeg=self._workspace.store.read(overview_key(image.file.id)))

    def ListPatches(self, request: pb.ListPatchesRequest, context: Context) -> pb.ListPatchesResponse:
        start, snapshot = position_of(request.page_token), self._state(request.project).snapshot()
        rows = snapshot.pools.whole.in_reading_order(request.image_id)
        parquet = snapshot.listing(rows[start : start + LARGE_PAGE])
        return pb.ListPatchesResponse(parquet=parquet, next_page_token=next_token(start + LARGE_PAGE, len(rows)))

    def ReadPatches(self, request: pb.ReadPatchesRequest, context: Context) -> pb.ReadPatchesResponse:
        check_pictures(len(request.patch_ids))
        patches = [PatchId.parse(text) for text in request.patch_ids]
        source = PixelSource(self._workspace, *self._images(request, [patch.image_id for patch in patches]))
        source.check(patches)
        if not request.job_id:
            source.keep(patches)
        return pb.ReadPatchesResponse(pngs=source.pngs(patches))
