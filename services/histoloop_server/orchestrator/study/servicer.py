"""The public API's messages about held-out cases."""

from dataclasses import asdict

from histoloop.errors import InvalidInput
from histoloop.v1 import study_pb2 as pb
from histoloop_server.orchestrator import projects
from histoloop_server.orchestrator.calls import Calls, Context, once, while_wanted
from histoloop_server.orchestrator.cases import Split, checked_split
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.frozen import records
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.loop.state import Untrained
from histoloop_server.orchestrator.study import splitting
from histoloop_server.orchestrator.study.advice import advise
from histoloop_server.orchestrator.study.evaluating import evaluate


class StudyCalls(Calls):
    def HoldOut(self, request: pb.HoldOutRequest, context: Context) -> pb.HoldOutResponse:
        given: dict[Split, pb.CaseChoice] = {"test": request.test, "validation": request.validation}
        choices = {split: splitting.Choice(each.share, each.column, list(each.values)) for split, each in given.items()}
        stratify = list(request.stratify.names) if request.HasField("stratify") else None
        with self._database.write() as connection:
            project = projects.by_name(connection, request.project)
            count = splitting.hold_out(connection, project, choices, stratify, request.slides_are_cases)
        return pb.HoldOutResponse(labels_set_aside=count)

    def ReleaseCases(self, request: pb.ReleaseCasesRequest, context: Context) -> pb.ReleaseCasesResponse:
        with self._database.write() as connection:
            if not is_repeat(connection, once(request.request_id)):
                splitting.release(connection, projects.by_name(connection, request.project))
        return pb.ReleaseCasesResponse()

    def EvaluateModel(self, request: pb.EvaluateModelRequest, context: Context) -> pb.EvaluateModelResponse:
        state, split = self._state(request.project), checked_split(request.split)
        snapshot, by = state.snapshot(), list(request.by.names) if request.HasField("by") else None
        if request.model:
            with self._database.read() as connection:
                predictor = records.by_name(connection, state.project_id, request.model).predictor
        elif split == "test":
            raise InvalidInput("Only a frozen model may be tested, or the test set would be spent. Freeze one first.")
        else:
            try:
                predictor = Predictor.of_draft(state, snapshot, state.trained_model(snapshot, not request.allow_stale))
            except Untrained:
                return pb.EvaluateModelResponse(training=self._training(state))
        found = evaluate(state, snapshot, predictor, split, by, while_wanted(context))
        if request.model:
            with self._database.write() as connection:
                found = records.keep_evaluation(connection, state.project_id, found)
        return pb.EvaluateModelResponse(evaluation=pb.Evaluation(**asdict(found)))

    def Advise(self, request: pb.AdviseRequest, context: Context) -> pb.AdviseResponse:
        state = self._state(request.project)
        try:
            found = advise(state, state.snapshot(), request.worth, not request.allow_stale, while_wanted(context))
        except Untrained:
            return pb.AdviseResponse(training=self._training(state))
        return pb.AdviseResponse(advice=pb.Advice(**asdict(found)))
