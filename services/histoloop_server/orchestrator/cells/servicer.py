"""The public API's messages about fields, nuclei and patients."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from histoloop.errors import Forbidden, InvalidInput, NotFound
from histoloop.pictures import MOST_AT_ONCE
from histoloop.v1 import nuclei_pb2 as pb
from histoloop.v1 import resources_pb2 as resources
from histoloop_server.orchestrator import images, labels, leases, projects
from histoloop_server.orchestrator.access.caller import current
from histoloop_server.orchestrator.calls import Calls, Context, once, while_wanted
from histoloop_server.orchestrator.cases import Cases, checked_split
from histoloop_server.orchestrator.cells import detectors, fields, messages, offering, proposing, saving
from histoloop_server.orchestrator.cells.detectors import Detector
from histoloop_server.orchestrator.cells.fields import Marks, Version
from histoloop_server.orchestrator.cells.settings import graded
from histoloop_server.orchestrator.cells.teaching import Teaching
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.frozen.freezing import LONGEST_DESCRIPTION
from histoloop_server.orchestrator.jobs.listing import sources_of
from histoloop_server.orchestrator.loop.state import Untrained
from histoloop_server.orchestrator.paging import PAGE, next_token, position_of
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.study.measuring import now
from histoloop_server.storage.store import digest


class CellCalls(Calls):
    def NextFields(self, request: pb.NextFieldsRequest, context: Context) -> pb.NextFieldsResponse:
        project = self._cell_project(request.project)
        holder = leases.Holder(once(request.request_id), request.annotator, request.client_id)
        split = "training" if request.queue in ("", "training") else checked_split(request.queue)
        try:
            found = offering.next_fields(
                self._states[project.id], request.count, holder, split, not request.allow_stale, while_wanted(context)
            )
        except Untrained:
            return pb.NextFieldsResponse(training=self._teaching(project))
        return pb.NextFieldsResponse(fields=self._fields(project, found, True))

    def SaveFields(self, request: pb.SaveFieldsRequest, context: Context) -> pb.SaveFieldsResponse:
        project = self._cell_project(request.project)
        request_id = request.receipt and labels.request_of(project.id, request.annotator, request.receipt)
        holder = leases.Holder(request_id or once(request.request_id), request.annotator, request.client_id)
        edits = [messages.edit(each, project) for each in request.edits]
        self._check_may_see(project, [each.id for each in edits])
        saved = saving.save(self._states[project.id], project, edits, holder, request.import_name)
        return pb.SaveFieldsResponse(fields=self._fields(project, saved, False))

    def ListFields(self, request: pb.ListFieldsRequest, context: Context) -> pb.ListFieldsResponse:
        project, ids = self._cell_project(request.project), _field_ids(request.patch_ids)
        with self._database.read() as connection:
            if ids:
                found = [
                    own[-1] if own[-1].is_saved else own[0]
                    for own in fields.history(connection, project.id, ids).values()
                ]
            else:
                found = [each for _, each in sorted(fields.standing(connection, project.id).items()) if each.is_saved]
        self._check_may_see(project, ids)
        if new := [each.id for each in found if not each.is_saved]:
            self._states[project.id].check_in_pool(new)
        start, size = position_of(request.page_token), MOST_AT_ONCE if request.with_nuclei else PAGE
        page = self._fields(project, found[start : start + size], request.with_nuclei or bool(ids))
        return pb.ListFieldsResponse(fields=page, next_page_token=next_token(start + size, len(found)))

    def DetectInFields(self, request: pb.DetectInFieldsRequest, context: Context) -> pb.DetectInFieldsResponse:
        project, ids = self._cell_project(request.project), _field_ids(request.patch_ids)
        try:
            detector = self._detector(project, request.model, not request.allow_stale)
        except Untrained:
            return pb.DetectInFieldsResponse(training=self._teaching(project))
        with self._database.read() as connection:
            cases = Cases(connection, project.id)
        if {*map(cases.key, detector.image_ids)} & {cases.key(each.image_id) for each in ids}:
            raise InvalidInput(
                f"Model {detector.name} learnt from some of these cases, so they cannot judge it. Freeze another."
            )
        seen = proposing.look(self._states[project.id], project, detector, ids)
        found = [proposing.proposal(key, detector, nuclei) for key, (nuclei, _) in zip(ids, seen, strict=True)]
        return pb.DetectInFieldsResponse(fields=self._described(project, found))

    def DetectNuclei(self, request: pb.DetectNucleiRequest, context: Context) -> pb.DetectNucleiResponse:
        project = self._cell_project(request.project)
        frozen = self._detector(project, request.model, True) if request.model else None
        sources = sources_of(self._workspace.store, project, request.sources)
        self._workspace.cells.process.launch()
        job = self._jobs.submit(once(request.request_id), "detect", project.id, sources, project.cut, frozen)
        return pb.DetectNucleiResponse(job=self._job(job))

    def GradeClasses(self, request: pb.GradeClassesRequest, context: Context) -> pb.GradeClassesResponse:
        with self._database.write() as connection:
            project = projects.by_name(connection, request.project)
            settings = replace(project.cell_settings(), grades=graded(project.classes, request.grades))
            projects.update(connection, project.id, cells=asdict(settings))
        return pb.GradeClassesResponse()

    def FreezeCellModel(self, request: pb.FreezeCellModelRequest, context: Context) -> pb.FreezeCellModelResponse:
        project, store = self._cell_project(request.project), self._workspace.store
        key = f"projects/{project.id}/detectors/{digest(once(request.request_id))}.safetensors"
        with self._database.read() as connection:
            for earlier in detectors.every(connection, project.id):
                if earlier.weights_key == key:
                    return pb.FreezeCellModelResponse(model=messages.model(earlier))
            detectors.check_name(connection, project.id, request.name)
        if len(request.description) > LONGEST_DESCRIPTION:
            raise InvalidInput(f"The description is too long. Give at most {LONGEST_DESCRIPTION:,} characters.")
        if request.patient_model_json and not request.model:
            raise InvalidInput(
                "A model of patients belongs to the detector whose counts it was fitted to, and a draft changes. "
                "Freeze the detector first, count with it, and name it here."
            )
        with self._jobs.housing_a_model():
            try:
                source = self._detector(project, request.model, not request.allow_stale)
            except Untrained:
                return pb.FreezeCellModelResponse(training=self._teaching(project))
            frozen = replace(
                source,
                name=request.name,
                weights_key=key,
                patient_model=_checked_patient_model(request.patient_model_json, source),
                description=request.description,
                created=now(),
            )
            store.write(key, store.read(source.weights_key))
            with self._database.write() as connection:
                detectors.add(connection, project.id, frozen)
        return pb.FreezeCellModelResponse(model=messages.model(frozen))

    def ListCellModels(self, request: pb.ListCellModelsRequest, context: Context) -> pb.ListCellModelsResponse:
        project = self._cell_project(request.project)
        with self._database.read() as connection:
            found = (
                [detectors.by_name(connection, project.id, request.model)]
                if request.model
                else detectors.every(connection, project.id)
            )
        return pb.ListCellModelsResponse(models=map(messages.model, found))

    def DeleteCellModel(self, request: pb.DeleteCellModelRequest, context: Context) -> pb.DeleteCellModelResponse:
        project = self._cell_project(request.project)
        with self._database.write() as connection:
            if is_repeat(connection, once(request.request_id)):
                return pb.DeleteCellModelResponse()
            detectors.remove(connection, detector := detectors.by_name(connection, project.id, request.model))
        self._workspace.store.delete(detector.weights_key)
        return pb.DeleteCellModelResponse()

    def ComparePatientModels(
        self, request: pb.ComparePatientModelsRequest, context: Context
    ) -> pb.ComparePatientModelsResponse:
        found = self._workspace.cells.compare_patient_models(request.patients)
        return pb.ComparePatientModelsResponse(comparison_json=found)

    def _cell_project(self, name: str) -> projects.Project:
        (project := self._project(name)).cell_settings()
        return project

    def _check_may_see(self, project: projects.Project, field_ids: Sequence[PatchId]) -> None:
        if (caller := current.get()).is_at_least("admin", project.id):
            return
        with self._database.read() as connection:
            cases, histories = Cases(connection, project.id), fields.history(connection, project.id, field_ids)
        for key, history in histories.items():
            if cases.split(key.image_id) != "training" and history[-1].annotator not in ("", caller.name):
                raise Forbidden("Only an admin may see or change another reader's held-out field. Ask one.")

    def _teaching(self, project: projects.Project) -> resources.Job:
        return self._job(self._jobs.teach(once(""), Teaching(self._states[project.id])))

    def _detector(self, project: projects.Project, name: str, fresh: bool) -> Detector:
        if name:
            with self._database.read() as connection:
                return detectors.by_name(connection, project.id, name)
        (teaching := Teaching(self._states[project.id])).check()
        if draft := teaching.draft(fresh):
            return draft
        raise Untrained

    def _fields(self, project: projects.Project, versions: Sequence[Version], with_nuclei: bool) -> list[pb.Field]:
        with self._database.read() as connection:
            found = [
                (v, fields.marks(connection, project.id, v.id, v.version) if with_nuclei else None) for v in versions
            ]
        return self._described(project, found)

    def _described(self, project: projects.Project, found: Sequence[tuple[Version, Marks | None]]) -> list[pb.Field]:
        with self._database.read() as connection:
            known = images.find(connection, project.id, list({version.id.image_id for version, _ in found}))
            cases = Cases(connection, project.id)
        if gone := [version.id for version, _ in found if version.id.image_id not in known]:
            raise NotFound(f"Field {gone[0]} has left the pool. Add its image again.")
        return [
            messages.field(version, marks, project, known[version.id.image_id], cases.split(version.id.image_id))
            for version, marks in found
        ]


def _field_ids(given: Sequence[str]) -> list[PatchId]:
    if len(given) > MOST_AT_ONCE:
        raise InvalidInput(f"{len(given)} fields were asked for. Ask for {MOST_AT_ONCE} at a time.")
    return [*map(PatchId.parse, given)]


def _checked_patient_model(text: str, detector: Detector) -> str:
    from histoloop.cells.patient_model import PatientModel

    if text and not ("normal" in detector.grades and {"suspect", "abnormal"} & set(detector.grades)):
        raise InvalidInput(
            f"Model {detector.name} does not say which classes are normal and which suspect or abnormal, so it cannot "
            "screen. Grade the classes, all at once, and freeze the detector again."
        )
    if text and not any(np.multiply(detector.counts, detector.severities)):
        raise InvalidInput(
            f"Model {detector.name} has never seen a suspect or abnormal nucleus, and would call everyone negative. "
            "Complete fields that have some, and freeze the detector again."
        )
    return text and PatientModel.from_json(text).to_json()
