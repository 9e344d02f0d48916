"""The public API's messages about jobs."""

from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1 import resources_pb2 as resources
from histoloop_server.orchestrator import messages, projects
from histoloop_server.orchestrator.access.caller import ALL_PROJECTS, current
from histoloop_server.orchestrator.calls import Calls, Context, once
from histoloop_server.orchestrator.cells import counting
from histoloop_server.orchestrator.cells.teaching import Teaching
from histoloop_server.orchestrator.cut import Cut, checked_scale
from histoloop_server.orchestrator.frozen import records as frozen
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.jobs import predicting, records, results
from histoloop_server.orchestrator.jobs.deleting import delete_job
from histoloop_server.orchestrator.jobs.listing import sources_of
from histoloop_server.orchestrator.paging import PAGE, next_token, position_of
from histoloop_server.orchestrator.patch_table import parquet_of

_LONGEST_WAIT_S = 10


class JobCalls(Calls):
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
        scale = checked_scale(*messages.scale(request))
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
            found = records.newest(connection, project_ids, start, PAGE + 1)
        token = next_token(start + PAGE, start + len(found))
        return pb.ListJobsResponse(jobs=map(self._job, found[:PAGE]), next_page_token=token)

    def ListJobInputs(self, request: pb.ListJobInputsRequest, context: Context) -> pb.ListJobInputsResponse:
        job, start = self._jobs.get(request.job_id), position_of(request.page_token)
        with self._database.read() as connection:
            found = records.inputs(connection, job.id, messages.outcome(request.outcome), start, PAGE + 1)
        token = str(found[PAGE].position) if len(found) > PAGE else ""
        page = [messages.job_input(item, job.cut) for item in found[:PAGE]]
        return pb.ListJobInputsResponse(inputs=page, next_page_token=token)

    def CancelJob(self, request: pb.CancelJobRequest, context: Context) -> pb.CancelJobResponse:
        return pb.CancelJobResponse(job=self._job(self._jobs.cancel(once(request.request_id), request.job_id)))

    def DeleteJob(self, request: pb.DeleteJobRequest, context: Context) -> pb.DeleteJobResponse:
        delete_job(self._workspace, once(request.request_id), request.job_id)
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
