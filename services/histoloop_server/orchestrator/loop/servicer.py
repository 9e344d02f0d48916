"""The public API's messages about batches and labels."""

from collections.abc import Callable
from typing import TypeVar

from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1 import resources_pb2 as resources
from histoloop_server.orchestrator import images, imports, labels, leases, messages, projects
from histoloop_server.orchestrator.calls import Calls, Context, once
from histoloop_server.orchestrator.loop import answers, batches
from histoloop_server.orchestrator.loop.state import ProjectState, Untrained
from histoloop_server.orchestrator.paging import LARGE_PAGE, next_token, position_of
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.tickets import purpose_of

Offer = TypeVar("Offer", pb.NextBatchResponse, pb.FindSimilarResponse, pb.FindOutliersResponse)


class LoopCalls(Calls):
    def NextBatch(self, request: pb.NextBatchRequest, context: Context) -> pb.NextBatchResponse:
        holder = leases.Holder(once(request.request_id), request.annotator, request.client_id)
        problem = self._training_error(self._state(request.project)) if request.allow_stale else ""
        response = self._offer(
            pb.NextBatchResponse,
            request.project,
            lambda state: batches.next_batch(state, request.size, holder, not request.allow_stale, context.is_active),
        )
        response.warning = problem
        return response

    def FindSimilar(self, request: pb.FindSimilarRequest, context: Context) -> pb.FindSimilarResponse:
        patch = PatchId.parse(request.patch_id)
        return self._offer(
            pb.FindSimilarResponse,
            request.project,
            lambda s: batches.similar(s, patch, request.count, not request.allow_stale, request.unanswered),
        )

    def FindOutliers(self, request: pb.FindOutliersRequest, context: Context) -> pb.FindOutliersResponse:
        return self._offer(pb.FindOutliersResponse, request.project, lambda s: batches.outliers(s, request.count))

    def SubmitLabels(self, request: pb.SubmitLabelsRequest, context: Context) -> pb.SubmitLabelsResponse:
        state = self._state(request.project)
        given = [
            labels.Given(
                PatchId.parse(each.patch_id),
                each.annotator or request.annotator,
                each.answer,
                "adjudication" if request.adjudicates else purpose_of(state.project_id, each.patch_id),
            )
            for each in request.answers
        ]
        request_id = request.receipt and labels.request_of(state.project_id, request.annotator, request.receipt)
        answers.submit(
            state, request_id or once(request.request_id), given, request.suggestion_shown, request.import_name
        )
        return pb.SubmitLabelsResponse()

    def UndoLabels(self, request: pb.UndoLabelsRequest, context: Context) -> pb.UndoLabelsResponse:
        state = self._state(request.project)
        reads = [(PatchId.parse(text), purpose_of(state.project_id, text)) for text in request.patch_ids]
        answers.undo(state, once(request.request_id), request.annotator, reads)
        return pb.UndoLabelsResponse()

    def ListImports(self, request: pb.ListImportsRequest, context: Context) -> pb.ListImportsResponse:
        with self._database.read() as connection:
            found = imports.every(connection, self._project(request.project).id)
        return pb.ListImportsResponse(imports=[resources.Import(**vars(each)) for each in found])

    def UndoImport(self, request: pb.UndoImportRequest, context: Context) -> pb.UndoImportResponse:
        project = self._project(request.project)
        with self._database.write() as connection:
            imports.undo(connection, once(request.request_id), project.id, request.import_id)
        return pb.UndoImportResponse()

    def ListLabels(self, request: pb.ListLabelsRequest, context: Context) -> pb.ListLabelsResponse:
        start = position_of(request.page_token)
        with self._database.read() as connection:
            (project := projects.by_name(connection, request.project)).check_classifies_patches()
            rows = [
                row
                for row in labels.read(connection, project.id).rows(request.consensus)
                if request.annotator in ("", row[2])
            ]
            page = rows[start : start + LARGE_PAGE]
            pooled = images.find(connection, project.id, list({patch.image_id for patch, _, _ in page}))
        found = [
            resources.Label(
                patch=messages.patch(patch, pooled[patch.image_id].source),
                answer=labels.name_of(answer, project),
                annotator=annotator,
            )
            for patch, answer, annotator in page
        ]
        return pb.ListLabelsResponse(labels=found, next_page_token=next_token(start + LARGE_PAGE, len(rows)))

    def _offer(
        self, response: type[Offer], project_name: str, find: Callable[[ProjectState], list[batches.ScoredPatch]]
    ) -> Offer:
        state = self._state(project_name)
        try:
            return response(patches=messages.scored(find(state)))
        except Untrained:
            return response(training=self._training(state))
