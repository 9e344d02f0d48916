"""A frozen detector, which may also screen patients."""

import json
from typing import TYPE_CHECKING

from histoloop.cells.job import DetectJob, detect
from histoloop.errors import NotFound
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.v1 import nuclei_pb2 as pb

if TYPE_CHECKING:
    from histoloop.cells.patient_model import PatientModel


class CellModel:
    """Made by `Cells.freeze` or `Cells.model`. It never changes.

    Attributes:
        id: A hash of all that its results depend on.
        fields: With `images`, how many it learnt from.
        is_flagged: It learnt from a patient who has since been erased.
    """

    def __init__(self, connection: Connection, project: str, model: pb.CellModel) -> None:
        self._connection, self.project, self._patients_json = connection, project, model.patient_model_json
        self.name, self.id, self.description, self.created = model.name, model.id, model.description, model.created
        self.classes, self.grades = list(model.classes), dict(sorted(model.grades.items()))
        self.detector_options = json.loads(model.detector_options_json)
        self.fields, self.images, self.is_flagged = model.fields, model.images, model.is_flagged

    def __repr__(self) -> str:
        return f"<histoloop cell model {self.name!r}>"

    @property
    def patients(self) -> "PatientModel | None":
        """What gives each patient a result from its counts."""
        from histoloop.cells.patient_model import PatientModel

        return PatientModel.from_json(self._patients_json) if self._patients_json else None

    def detect(self, paths: messages.Paths | None = None, *, mpp: float | None = None) -> DetectJob:
        """As `Cells.detect`."""
        return detect(self._connection, self.project, self.own_name(), paths, mpp)

    def delete(self) -> None:
        request = pb.DeleteCellModelRequest(request_id=new_id(), project=self.project, model=self.own_name())
        self._connection.call(lambda api: api.DeleteCellModel, request)

    def own_name(self) -> str:
        """Its name, after checking that no other model has taken it."""
        if (found := listed(self._connection, self.project, self.name)[0]).id != self.id:
            raise NotFound(
                f"The name {self.name} is now that of model {found.id}, not of {self.id}. Ask the project for it again."
            )
        return self.name


def listed(connection: Connection, project: str, name: str) -> list[CellModel]:
    with messages.arguments_of("model"):
        request = pb.ListCellModelsRequest(project=project, model=name)
    return [
        CellModel(connection, project, each) for each in connection.call(lambda api: api.ListCellModels, request).models
    ]
