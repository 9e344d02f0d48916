"""The public API's messages."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, TypeVar

import grpc

from histoloop.errors import Error, InvalidInput, NotFound
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1 import orchestrator_pb2_grpc as rpc
from histoloop.v1 import resources_pb2 as resources
from histoloop.version import __version__
from histoloop_server.orchestrator import images, imports, labels, leases, manifest, messages, projects, roots, uploads
from histoloop_server.orchestrator.access.caller import ALL_PROJECTS, current
from histoloop_server.orchestrator.access.servicer import AccessCalls
from histoloop_server.orchestrator.calls import Context, once
from histoloop_server.orchestrator.cases import Cases
from histoloop_server.orchestrator.cells import counting
from histoloop_server.orchestrator.cells.servicer import CellCalls
from histoloop_server.orchestrator.cells.teaching import Teaching
from histoloop_server.orchestrator.cut import NO_ENCODER, Cut, checked_scale
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.frozen import records as frozen
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.frozen.servicer import ModelCalls
from histoloop_server.orchestrator.jobs import predicting, records, results
from histoloop_server.orchestrator.jobs.deleting import delete_job
from histoloop_server.orchestrator.jobs.listing import sources_of
from histoloop_server.orchestrator.jobs.runner import Jobs
from histoloop_server.orchestrator.learning import Learning
from histoloop_server.orchestrator.ledger import LedgerCalls
from histoloop_server.orchestrator.loop import answers, batches
from histoloop_server.orchestrator.loop.state import ProjectState, ProjectStates, Untrained
from histoloop_server.orchestrator.paging import next_token, position_of
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.patch_table import parquet_of
from histoloop_server.orchestrator.pixels import PixelSource
from histoloop_server.orchestrator.presence import Presence
from histoloop_server.orchestrator.reading.servicer import ReadingCalls
from histoloop_server.orchestrator.retirement import retire_paths
from histoloop_server.orchestrator.strategies import STRATEGIES
from histoloop_server.orchestrator.study.servicer import StudyCalls
from histoloop_server.orchestrator.tickets import purpose_of
from histoloop_server.orchestrator.training import gallery
from histoloop_server.orchestrator.workers.features import overview_key
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.members import checked_member, packed

Offer = TypeVar("Offer", pb.NextBatchResponse, pb.FindSimilarResponse, pb.FindOutliersResponse)
_PAGE = 10_000
_LARGE_PAGE = 100_000
_MOST_PICTURES = 64
_LONGEST_WAIT_S = 10


class OrchestratorServicer(
    ReadingCalls, StudyCalls, ModelCalls, AccessCalls, LedgerCalls, CellCalls, rpc.OrchestratorServiceServicer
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

    def ListStrategies(self, request: pb.ListStrategiesRequest, context: Context) -> pb.ListStrategiesResponse:
        found = [pb.Strategy(name=name, learners=kind.learners) for name, kind in STRATEGIES.items()]
        return pb.ListStrategiesResponse(strategies=found)

    def CreateProject(self, request: pb.CreateProjectRequest, context: Context) -> pb.CreateProjectResponse:
        self._jobs.warm_up()
        settings = projects.Settings(
            request.name,
            list(request.classes),
            request.strategy or "focus",
            messages.options(request.strategy_options_json),
            messages.wishes(request),
            *_scale(request),
            request.seed,
            not (request.skip_quality_control or request.HasField("cells")),
            messages.cell_settings(request),
        )

        def prepare(learning: Learning) -> Mapping[str, Any]:
            if settings.cells:
                self._workspace.cells.check_detector(settings.cells.recipe)
                return {"id": NO_ENCODER, "name": NO_ENCODER}
            if learning.classifier and not learning.joint:
                self._workspace.inference.check_classifier(learning.classifier)
            return messages.encoder_record(self._encoder(request.encoder))

        project = projects.create(self._database, once(request.request_id), settings, prepare)
        return pb.CreateProjectResponse(project=messages.project(project))

    def DeleteProject(self, request: pb.DeleteProjectRequest, context: Context) -> pb.DeleteProjectResponse:
        projects.delete(self._database, self._workspace.store, once(request.request_id), request.project)
        return pb.DeleteProjectResponse()

    def DescribeEncoder(self, request: pb.DescribeEncoderRequest, context: Context) -> pb.DescribeEncoderResponse:
        return pb.DescribeEncoderResponse(encoder=self._encoder(request.encoder))

    def GetProject(self, request: pb.GetProjectRequest, context: Context) -> pb.GetProjectResponse:
        return pb.GetProjectResponse(project=messages.project(self._project(request.project)))

    def ListProjects(self, request: pb.ListProjectsRequest, context: Context) -> pb.ListProjectsResponse:
        return pb.ListProjectsResponse(projects=map(messages.project, self._callers_projects()))

    def GetProjectStatus(self, request: pb.GetProjectStatusRequest, context: Context) -> pb.GetProjectStatusResponse:
        state, caller = self._state(request.project), current.get()
        annotator = request.annotator if caller.is_at_least("admin", state.project_id) else caller.name
        return pb.GetProjectStatusResponse(**asdict(answers.status(state, annotator)))

    def AddClass(self, request: pb.AddClassRequest, context: Context) -> pb.AddClassResponse:
        projects.add_class(self._database, once(request.request_id), request.project, request.name)
        return pb.AddClassResponse()

    def RenameClass(self, request: pb.RenameClassRequest, context: Context) -> pb.RenameClassResponse:
        projects.rename_class(self._database, once(request.request_id), request.project, request.name, request.new_name)
        return pb.RenameClassResponse()

    def OrderClasses(self, request: pb.OrderClassesRequest, context: Context) -> pb.OrderClassesResponse:
        with self._database.write() as connection:
            projects.order_classes(connection, projects.by_name(connection, request.project), request.names)
        return pb.OrderClassesResponse()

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
            found, rows = images.every(connection, project.id, start, _PAGE + 1), manifest.read(connection, project.id)
            cases = Cases(connection, project.id)
        # The manifest names patients, and may give a blind reader the answer.
        if not current.get().is_at_least("admin", project.id):
            rows.clear()
        page = [messages.image(i, project.cut, rows.get(i.row_key), cases.split(i.file.id)) for i in found[:_PAGE]]
        return pb.ListImagesResponse(images=page, next_page_token=next_token(start + _PAGE, start + len(found)))

    def RetireImages(self, request: pb.RetireImagesRequest, context: Context) -> pb.RetireImagesResponse:
        project = self._project(request.project)
        with self._database.write() as connection:
            if not is_repeat(connection, once(request.request_id)):
                retire_paths(connection, project.id, [*map(roots.path_of, request.paths)])
        return pb.RetireImagesResponse()

    def AddImages(self, request: pb.AddImagesRequest, context: Context) -> pb.AddImagesResponse:
        return pb.AddImagesResponse(job=self._submit("add", request))

    def Predict(self, request: pb.PredictRequest, context: Context) -> pb.PredictResponse:
        with self._database.read() as connection:
            project = projects.by_name(connection, request.project)
            predictor = frozen.by_name(connection, project.id, request.model).predictor if request.model else None
        return pb.PredictResponse(job=self._submit("predict", request, predictor))

    def Embed(self, request: pb.EmbedRequest, context: Context) -> pb.EmbedResponse:
        if request.project:
            return pb.EmbedResponse(job=self._submit("embed", request))
        self._jobs.warm_up()
        scale = checked_scale(*_scale(request))
        encoder = self._encoder(request.encoder)
        sources = sources_of(self._workspace.store, None, request.sources)
        job = self._jobs.submit(once(request.request_id), "embed", None, sources, Cut(encoder.id, *scale))
        return pb.EmbedResponse(job=self._job(job), encoder=encoder)

    def Train(self, request: pb.TrainRequest, context: Context) -> pb.TrainResponse:
        request_id, state = once(request.request_id), self._state(request.project)
        if request.network == "detector":
            job = self._jobs.teach(request_id, Teaching(state))
        else:
            job = self._jobs.train(request_id, state.snapshot(), request.network)
        return pb.TrainResponse(job=self._job(job))

    def GetJob(self, request: pb.GetJobRequest, context: Context) -> pb.GetJobResponse:
        return pb.GetJobResponse(job=self._job(self._jobs.get(request.job_id, min(_LONGEST_WAIT_S, request.wait_s))))

    def ListJobs(self, request: pb.ListJobsRequest, context: Context) -> pb.ListJobsResponse:
        start, project_ids = position_of(request.page_token), None
        if request.project or not current.get().role(ALL_PROJECTS):
            project_ids = [
                each.id for each in ([self._project(request.project)] if request.project else self._callers_projects())
            ]
        with self._database.read() as connection:
            found = records.newest(connection, project_ids, start, _PAGE + 1)
        token = next_token(start + _PAGE, start + len(found))
        return pb.ListJobsResponse(jobs=map(self._job, found[:_PAGE]), next_page_token=token)

    def ListJobInputs(self, request: pb.ListJobInputsRequest, context: Context) -> pb.ListJobInputsResponse:
        job, start = self._jobs.get(request.job_id), position_of(request.page_token)
        with self._database.read() as connection:
            found = records.inputs(connection, job.id, messages.outcome(request.outcome), start, _PAGE + 1)
        token = str(found[_PAGE].position) if len(found) > _PAGE else ""
        page = [messages.job_input(item, job.cut) for item in found[:_PAGE]]
        return pb.ListJobInputsResponse(inputs=page, next_page_token=token)

    def CancelJob(self, request: pb.CancelJobRequest, context: Context) -> pb.CancelJobResponse:
        return pb.CancelJobResponse(job=self._job(self._jobs.cancel(once(request.request_id), request.job_id)))

    def DeleteJob(self, request: pb.DeleteJobRequest, context: Context) -> pb.DeleteJobResponse:
        delete_job(self._workspace, request.job_id)
        return pb.DeleteJobResponse()

    def ResumeJob(self, request: pb.ResumeJobRequest, context: Context) -> pb.ResumeJobResponse:
        return pb.ResumeJobResponse(job=self._job(self._jobs.resume(once(request.request_id), request.job_id)))

    def ReadJobResult(self, request: pb.ReadJobResultRequest, context: Context) -> pb.ReadJobResultResponse:
        job = self._jobs.get(request.job_id)
        if request.summary and job.kind == "detect":
            results.check_finished(job)
            return pb.ReadJobResultResponse(parquet=parquet_of(counting.summary(self._workspace, job, request.summary)))
        if request.summary:
            return pb.ReadJobResultResponse(parquet=predicting.read_summary(self._workspace, job, request.summary))
        parquet, token = results.read_page(self._workspace, job, request.page_token)
        return pb.ReadJobResultResponse(parquet=parquet, next_page_token=token)

    def ReadOverview(self, request: pb.ReadOverviewRequest, context: Context) -> pb.ReadOverviewResponse:
        image = self._images(request, [request.image_id])[1].get(request.image_id)
        if image is None or image.file.is_tile:
            raise NotFound(f"{request.image_id[:100]!r} is not the id of one of those slides.")
        return pb.ReadOverviewResponse(jpeg=self._workspace.store.read(overview_key(image.file.id)))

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
            page = rows[start : start + _LARGE_PAGE]
            pooled = images.find(connection, project.id, list({patch.image_id for patch, _, _ in page}))
        found = [
            resources.Label(
                patch=messages.patch(patch, pooled[patch.image_id].source),
                answer=labels.name_of(answer, project),
                annotator=annotator,
            )
            for patch, answer, annotator in page
        ]
        return pb.ListLabelsResponse(labels=found, next_page_token=next_token(start + _LARGE_PAGE, len(rows)))

    def ListPatches(self, request: pb.ListPatchesRequest, context: Context) -> pb.ListPatchesResponse:
        start, snapshot = position_of(request.page_token), self._state(request.project).snapshot()
        rows = snapshot.pools.whole.in_reading_order(request.image_id)
        parquet = snapshot.listing(rows[start : start + _LARGE_PAGE])
        return pb.ListPatchesResponse(parquet=parquet, next_page_token=next_token(start + _LARGE_PAGE, len(rows)))

    def ReadPatches(self, request: pb.ReadPatchesRequest, context: Context) -> pb.ReadPatchesResponse:
        _check_pictures(len(request.patch_ids))
        patches = [PatchId.parse(text) for text in request.patch_ids]
        source = PixelSource(self._workspace, *self._images(request, [patch.image_id for patch in patches]))
        source.check(patches)
        if not request.job_id:
            source.keep(patches)
        return pb.ReadPatchesResponse(pngs=source.pngs(patches))

    def FindSimilar(self, request: pb.FindSimilarRequest, context: Context) -> pb.FindSimilarResponse:
        patch = PatchId.parse(request.patch_id)
        return self._offer(
            pb.FindSimilarResponse,
            request.project,
            lambda s: batches.similar(s, patch, request.count, not request.allow_stale, request.unanswered),
        )

    def FindOutliers(self, request: pb.FindOutliersRequest, context: Context) -> pb.FindOutliersResponse:
        return self._offer(pb.FindOutliersResponse, request.project, lambda s: batches.outliers(s, request.count))

    def ReconstructPatches(
        self, request: pb.ReconstructPatchesRequest, context: Context
    ) -> pb.ReconstructPatchesResponse:
        _check_pictures(len(request.patch_ids))
        patches, snapshot = [*map(PatchId.parse, request.patch_ids)], self._state(request.project).snapshot()
        made = gallery.reconstructions(self._workspace, snapshot, patches, request.network)
        return pb.ReconstructPatchesResponse(patches=messages.generated(made))

    def GeneratePatches(self, request: pb.GeneratePatchesRequest, context: Context) -> pb.GeneratePatchesResponse:
        _check_pictures(request.count)
        numbers = range(request.first, request.first + request.count)
        made = gallery.samples(self._workspace, self._project(request.project), request.label, request.seed, numbers)
        return pb.GeneratePatchesResponse(patches=messages.generated(made))

    def _encoder(self, choice: resources.EncoderChoice) -> resources.Encoder:
        members = {checked_member(name): uploads.key_of("", sha256) for name, sha256 in choice.files.items()}
        if not members and choice.name.startswith("/") and not current.get().owns_machine:
            roots.check_under(f"file://{choice.name}", roots.roots_of(""))
        return self._workspace.features.prepare_encoder(choice, packed(members) if members else "")

    def _offer(
        self, response: type[Offer], project_name: str, find: Callable[[ProjectState], list[batches.ScoredPatch]]
    ) -> Offer:
        state = self._state(project_name)
        try:
            return response(patches=messages.scored(find(state)))
        except Untrained:
            return response(training=self._training(state))

    def _submit(
        self,
        kind: records.Kind,
        request: pb.AddImagesRequest | pb.PredictRequest | pb.EmbedRequest,
        predictor: Predictor | None = None,
    ) -> resources.Job:
        project = self._project(request.project)
        if kind != "add":
            project.check_classifies_patches()
        sources = sources_of(self._workspace.store, project, request.sources)
        return self._job(self._jobs.submit(once(request.request_id), kind, project.id, sources, project.cut, predictor))

    def _release(self, client_id: str) -> None:
        # A client must be able to leave even a workspace that has been deleted, or is out of order.
        with contextlib.suppress(Error), self._database.write() as connection:
            leases.release_client(connection, client_id)


def _check_pictures(count: int) -> None:
    if count > _MOST_PICTURES:
        raise InvalidInput(f"{count} pictures were asked for. Ask for {_MOST_PICTURES} at a time.")


def _scale(request: pb.CreateProjectRequest | pb.EmbedRequest) -> tuple[int | None, float | None]:
    return (
        request.patch_size_px if request.HasField("patch_size_px") else None,
        request.mpp if request.HasField("mpp") else None,
    )
