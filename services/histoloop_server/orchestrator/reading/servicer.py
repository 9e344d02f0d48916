"""The public API's messages about readers and what they look at."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from histoloop.errors import InvalidInput, NotFound
from histoloop.v1 import reading_pb2 as pb
from histoloop_server.orchestrator import images, labels, leases, messages, projects
from histoloop_server.orchestrator.calls import Calls, Context, once
from histoloop_server.orchestrator.cases import checked_split
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState, Untrained
from histoloop_server.orchestrator.patch_table import parquet_of
from histoloop_server.orchestrator.reading import answer_reports, pool_reports, reads
from histoloop_server.orchestrator.reading.regions import read_region
from histoloop_server.orchestrator.study import reports as study_reports
from histoloop_server.orchestrator.study.sample import Sample
from histoloop_server.orchestrator.tickets import ticketed

if TYPE_CHECKING:
    import pyarrow as pa


class ReadingCalls(Calls):
    def NextReads(self, request: pb.NextReadsRequest, context: Context) -> pb.NextReadsResponse:
        state = self._state(request.project)
        holder = leases.Holder(once(request.request_id), request.annotator, request.client_id)
        response = pb.NextReadsResponse(warning=self._training_error(state))
        try:
            if request.queue in ("", "training"):
                found = reads.next_reads(state, request.size, holder, context.is_active)
            else:
                found = reads.next_sampled(state, checked_split(request.queue), request.size, holder)
        except Untrained:
            return pb.NextReadsResponse(training=self._training(state))
        for patch, purpose in found:
            response.patches.append(messages.patch(patch, ""))
            response.patches[-1].id = ticketed(state.project_id, patch, purpose)
        return response

    def TakeBack(self, request: pb.TakeBackRequest, context: Context) -> pb.TakeBackResponse:
        receipt = labels.request_of(self._project(request.project).id, request.annotator, request.receipt)
        with self._database.write() as connection:
            labels.take_back_request(connection, once(request.request_id), receipt)
        return pb.TakeBackResponse()

    def SetReadShares(self, request: pb.SetReadSharesRequest, context: Context) -> pb.SetReadSharesResponse:
        with self._database.write() as connection:
            project = projects.by_name(connection, request.project)
            second = request.second if request.HasField("second") else project.second_share
            repeat = request.repeat if request.HasField("repeat") else project.repeat_share
            if (second, repeat) != (project.second_share, project.repeat_share):
                projects.set_shares(connection, project.id, second, repeat)
        return pb.SetReadSharesResponse(second=second, repeat=repeat)

    def ReadReport(self, request: pb.ReadReportRequest, context: Context) -> pb.ReadReportResponse:
        reports: dict[int, Callable[[ProjectState, Snapshot], pa.Table]] = {
            pb.REPORT_READERS: answer_reports.readers,
            pb.REPORT_AGREEMENT: answer_reports.agreement,
            pb.REPORT_DISPUTES: answer_reports.disputes,
            pb.REPORT_REVIEW: lambda state, snapshot: answer_reports.review(state, snapshot, request.annotator),
            pb.REPORT_EXAMPLES: answer_reports.examples,
            pb.REPORT_LEARNING_CURVE: answer_reports.learning_curve,
            pb.REPORT_SCORES: lambda state, snapshot: pool_reports.scores(state, snapshot, request.image_id),
            pb.REPORT_IMAGE_RANKING: pool_reports.image_ranking,
            pb.REPORT_EMBEDDING_MAP: pool_reports.embedding_map,
            pb.REPORT_CASES: study_reports.cases,
            pb.REPORT_SAMPLE: lambda state, snapshot: Sample(state, snapshot, checked_split(request.split)).table(),
        }
        if request.report not in reports:
            raise InvalidInput(f"There is no report {request.report}. Use the client that came with the server.")
        state = self._state(request.project)
        try:
            return pb.ReadReportResponse(parquet=parquet_of(reports[request.report](state, state.snapshot())))
        except Untrained:
            return pb.ReadReportResponse(training=self._training(state))

    def MeasureImages(self, request: pb.MeasureImagesRequest, context: Context) -> pb.MeasureImagesResponse:
        with self._database.read() as connection:
            found = images.find(connection, projects.by_name(connection, request.project).id, list(request.image_ids))
        files = {key: image.file for key, image in found.items()}
        return pb.MeasureImagesResponse(
            extents={key: pb.Extent(width=f.width, height=f.height, mpp=f.mpp_x) for key, f in files.items()}
        )

    def ReadRegion(self, request: pb.ReadRegionRequest, context: Context) -> pb.ReadRegionResponse:
        if not (found := self._images(request, [request.image_id])[1]):
            raise NotFound(f"{request.image_id[:100]!r} is not the id of one of the project's images.")
        box, size_px = (request.x, request.y, request.width, request.height), (request.width_px, request.height_px)
        return pb.ReadRegionResponse(jpeg=read_region(self._workspace, found[request.image_id], box, size_px))
