"""The public API's messages about projects, their classes and their encoders."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from histoloop.v1 import orchestrator_pb2 as pb
from histoloop_server.orchestrator import messages, projects
from histoloop_server.orchestrator.access.caller import current
from histoloop_server.orchestrator.calls import Calls, Context, once
from histoloop_server.orchestrator.cut import NO_ENCODER
from histoloop_server.orchestrator.learning import Learning
from histoloop_server.orchestrator.loop import answers
from histoloop_server.orchestrator.strategies import STRATEGIES


class ProjectCalls(Calls):
    def ListStrategies(self, request: pb.ListStrategiesRequest, context: Context) -> pb.ListStrategiesResponse:
        found = [pb.Strategy(name=name, learners=kind.learners) for name, kind in STRATEGIES.items()]
        return pb.ListStrategiesResponse(strategies=found)

    def DescribeEncoder(self, request: pb.DescribeEncoderRequest, context: Context) -> pb.DescribeEncoderResponse:
        return pb.DescribeEncoderResponse(encoder=self._encoder(request.encoder))

    def CreateProject(self, request: pb.CreateProjectRequest, context: Context) -> pb.CreateProjectResponse:
        self._jobs.warm_up()
        settings = projects.Settings(
            request.name,
            list(request.classes),
            request.strategy or "focus",
            messages.options(request.strategy_options_json),
            messages.wishes(request),
            *messages.scale(request),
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
