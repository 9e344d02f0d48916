"""A cell project's loop: the model outlines nuclei, a person corrects them, and it learns."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from histoloop.cells import field as saving
from histoloop.cells.field import Edit, Field
from histoloop.cells.job import DetectJob, detect
from histoloop.cells.model import CellModel, listed
from histoloop.cohort import Cohort
from histoloop.errors import InvalidInput
from histoloop.exchange.extra import needing_files_extra
from histoloop.job import TrainJob, once_trained
from histoloop.pictures import MOST_AT_ONCE
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.v1 import nuclei_pb2 as pb
from histoloop.v1 import orchestrator_pb2, resources_pb2

if TYPE_CHECKING:
    import pyarrow as pa

    from histoloop.cells.metrics import CellMetrics
    from histoloop.cells.patient_model import PatientModel
    from histoloop.exchange.class_mapping import ClassMap
    from histoloop.exchange.nuclei.import_report import NucleiImport

# A point this near a true nucleus's centre has found it.
_NEAR_UM = 3


class Cells:
    """`Project.cells`, of a project that `Client.create_cell_project` made."""

    def __init__(
        self, connection: Connection, cohort: Cohort, annotator: str, settings: resources_pb2.CellSettings
    ) -> None:
        self._connection, self._cohort, self._project, self._annotator = connection, cohort, cohort.name, annotator
        self.strategy = settings.strategy
        self.detector_options = json.loads(settings.detector_options_json or "{}")

    def next_fields(self, count: int = 5, *, fresh: bool = True, queue: str = "training") -> list[Field]:
        """Unfinished drafts, then the fields most worth correcting, pre-annotated. They are leased to you.

        Args:
            fresh: Wait for a detector that knows every complete field. If False, use the last one, if any.
            queue: "validation" or "test" for random fields of those held-out cases. They are not pre-annotated.
        """
        with messages.arguments_of("next_fields"):
            request = pb.NextFieldsRequest(
                request_id=new_id(),
                project=self._project,
                count=count,
                annotator=self._annotator,
                client_id=self._connection.client_id,
                allow_stale=not fresh,
                queue=queue,
            )
        return self._fields(once_trained(self._connection, lambda api: api.NextFields, request).fields)

    def field(self, field_id: str) -> Field:
        """As it was last saved, or empty. Any `id` of `Project.patches` is a field's."""
        with messages.arguments_of("field"):
            request = pb.ListFieldsRequest(project=self._project, patch_ids=[field_id])
        return self._fields(self._connection.call(lambda api: api.ListFields, request).fields)[0]

    def fields(self) -> Iterator[Field]:
        """All that have been saved, by image."""
        request = pb.ListFieldsRequest(project=self._project, with_nuclei=True)
        for page in self._connection.pages(lambda api: api.ListFields, request):
            yield from self._fields(page.fields)

    def effort(self) -> "pa.Table":
        """A row per saved field, with its nuclei by class, the corrections that it took, and their `seconds`."""
        import pyarrow as pa

        pages = self._connection.pages(lambda api: api.ListFields, pb.ListFieldsRequest(project=self._project))
        found = [each for page in pages for each in page.fields]
        texts, kinds = (
            ("source", "state", "split", "annotator", "model"),
            ("added", "deleted", "reclassified", "redrawn"),
        )
        made = {kind: [getattr(each.corrections, kind) for each in found] for kind in kinds}
        numbers = {
            **{name: [getattr(each, name) for each in found] for name in ("x", "y", "version")},
            "nuclei": [sum(each.counts.values()) for each in found],
            **{f"n_{name}": [each.counts.get(name, 0) for each in found] for name in self._cohort.classes},
            **made,
            "corrections": [*map(sum, zip(*made.values(), strict=True))],
        }
        return pa.table(
            {name: pa.array([getattr(each, name) for each in found], pa.string()) for name in texts}
            | {name: pa.array(column, pa.int32()) for name, column in numbers.items()}
            | {"seconds": pa.array([each.seconds for each in found], pa.float64())}
            | {"imported": pa.array([each.is_imported for each in found], pa.bool_())}
            | {"id": pa.array([each.id for each in found], pa.string())}
        )

    def save(self, edit: Edit, *, receipt: str = "") -> Field:
        """For a program that keeps a field's nuclei itself. Gives the field as saved, but without them.

        Args:
            receipt: Your own name for this call. A later call with the same one changes nothing.
        """
        return self._fields(saving.save(self._cohort.pictures, self._annotator, [edit], receipt=receipt)[1])[0]

    def export(self, path: messages.PathLike, format: str | None = None, *, drafts: bool = False) -> list[Path]:
        """Write the complete fields with their nuclei, and return what was written.

        Args:
            format: As in `DetectJob.export`. For "coco" and "labelme", each field's picture is saved beside its file.
            drafts: Write the drafts too, marked as such.
        """
        with messages.arguments_of("export"):
            target, states = Path(path), ("complete", "draft") if drafts else ("complete",)
        with needing_files_extra():
            from histoloop.exchange.nuclei import export_fields

            found = (each for each in self.fields() if each.state in states)
            return export_fields(found, self._cohort.images(), self._cohort.pictures, target, format)

    def import_nuclei(
        self,
        path: messages.PathLike,
        *,
        slide: messages.PathLike | None = None,
        mapping: "ClassMap | None" = None,
        complete: bool | None = None,
        replace: bool = False,
        dry_run: bool = False,
    ) -> "NucleiImport":
        """Fill fields from GeoJSON, LabelMe, COCO, DICOM ANN, ImageScope or ASAP XML, a table, or a folder of them.

        All is saved or nothing, and `Project.undo_import` takes it back.

        Args:
            slide: With `mapping`, as in `Project.import_labels`.
            complete: Whether every nucleus of the fields is marked. Unless given, it is as the file says; or else a
                small image is complete and a slide's fields are drafts. So is a field that loses nuclei to `mapping`.
            replace: Also overwrite the fields that people have saved.
            dry_run: Save nothing. The report still has the counts.
        """
        with messages.arguments_of("import_nuclei"):
            file, name, classes = Path(path), None if slide is None else str(slide), dict(mapping or {})
        with needing_files_extra():
            from histoloop.exchange.nuclei.importing import Import

            found = Import(self._cohort, self.effort(), classes, complete, replace)
            found.read(file, name)
        return found.conclude(file, self._annotator, dry_run)

    def train(self) -> TrainJob:
        """Start bringing the detector up to date with the complete fields. Whatever needs it does this itself."""
        request = orchestrator_pb2.TrainRequest(request_id=new_id(), project=self._project, network="detector")
        return TrainJob(self._connection, self._connection.call(lambda api: api.Train, request).job)

    def detect(self, paths: messages.Paths | None = None, *, mpp: float | None = None) -> DetectJob:
        """Start finding every nucleus of some images, or of the pool, with the draft. `mpp` is as in `Project.add`."""
        return detect(self._connection, self._project, "", paths, mpp)

    def evaluate(self, split: str = "test", *, model: CellModel | None = None) -> "CellMetrics":
        """Measure the draft, or a frozen model, on the complete fields of the "test" or "validation" cases."""
        with needing_files_extra():
            from histoloop.cells.metrics import measure

        rows = self.effort().to_pylist()
        known = [self.field(row["id"]) for row in rows if (row["state"], row["split"]) == ("complete", split)]
        if not known or split == "training":
            raise InvalidInput(
                f"No field of cases held out as {split!r} is complete. Hold cases out as test or validation, and "
                "annotate the fields of that queue."
            )
        request, found = pb.DetectInFieldsRequest(project=self._project, model=model.own_name() if model else ""), []
        for start in range(0, len(known), MOST_AT_ONCE):
            request.patch_ids[:] = [each.id for each in known[start : start + MOST_AT_ONCE]]
            found += self._fields(once_trained(self._connection, lambda api: api.DetectInFields, request).fields)
            request.allow_stale = True
        pairs = zip(known, found, strict=True)
        return measure(self._cohort.classes, ((true.nuclei, own.nuclei, _NEAR_UM / true.mpp) for true, own in pairs))

    @property
    def grades(self) -> dict[str, str]:
        """ "normal", "suspect" or "abnormal", for the classes that count towards a patient's result."""
        request = orchestrator_pb2.GetProjectRequest(project=self._project)
        return dict(sorted(self._connection.call(lambda api: api.GetProject, request).project.cells.grades.items()))

    def grade(self, grades: Mapping[str, str]) -> None:
        """Replace `grades`. Frozen models keep theirs."""
        with messages.arguments_of("grade"):
            request = pb.GradeClassesRequest(project=self._project, grades=dict(grades))
        self._connection.call(lambda api: api.GradeClasses, request)

    def freeze(
        self,
        name: str,
        *,
        description: str = "",
        detector: CellModel | None = None,
        patients: "PatientModel | None" = None,
    ) -> CellModel:
        """Keep a detector that knows every complete field, or else that of an earlier frozen model.

        Args:
            patients: With one, it screens. It must have been fitted to the counts of `detector`.
        """
        with messages.arguments_of("freeze"):
            request = pb.FreezeCellModelRequest(
                request_id=new_id(),
                project=self._project,
                name=name,
                description=description,
                model=detector.own_name() if detector else "",
                patient_model_json=patients.to_json() if patients else "",
            )
        reply = once_trained(self._connection, lambda api: api.FreezeCellModel, request)
        return CellModel(self._connection, self._project, reply.model)

    def model(self, name: str) -> CellModel:
        if not name:
            raise InvalidInput("No model was named. models() lists the frozen ones.")
        return listed(self._connection, self._project, name)[0]

    def models(self) -> list[CellModel]:
        """The frozen ones, oldest first."""
        return listed(self._connection, self._project, "")

    def _fields(self, found: Iterable[pb.Field]) -> list[Field]:
        return [Field(self._cohort.pictures, self._annotator, each) for each in found]
