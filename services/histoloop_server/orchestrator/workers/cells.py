"""Calls to the cells service."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import cells_pb2 as pb
from histoloop.v1.cells_pb2_grpc import CellsServiceStub
from histoloop.v1.nuclei_pb2 import Patients
from histoloop.v1.training_pb2 import TrainedNetwork, Training
from histoloop_server.arrays import Pixels
from histoloop_server.detector_recipe import DetectorRecipe
from histoloop_server.nuclei import Nuclei
from histoloop_server.orchestrator.workers.worker import Worker


class Cells(Worker[CellsServiceStub]):
    def __init__(self, workspace: Path, epoch: Callable[[], str]) -> None:
        super().__init__("cells", CellsServiceStub, workspace, epoch)

    def check_detector(self, recipe: DetectorRecipe) -> None:
        request = pb.CheckDetectorRequest(recipe_json=json.dumps(vars(recipe)))
        self._call(lambda api: api.CheckDetector, request, LONG_TIMEOUT_S)

    def train_detector(self, training: Training) -> int:
        request = pb.TrainDetectorRequest(training=training)
        return self._call(lambda api: api.TrainDetector, request, LONG_TIMEOUT_S).next_step

    def detect(
        self, detector: TrainedNetwork, pictures: Sequence[Pixels], severities: Sequence[int], share_of: str = ""
    ) -> list[tuple[Nuclei, float]]:
        """Each picture's nuclei, and how many corrections they are expected to need."""
        request = pb.DetectRequest(detector=detector, pictures=map(pack, pictures), severities=severities)
        return [
            (Nuclei.from_arrays({name: unpack(tensor) for name, tensor in each.nuclei.items()}), each.doubt)
            for each in self._call(lambda api: api.Detect, request, LONG_TIMEOUT_S, share_of).pictures
        ]

    def compare_patient_models(self, patients: Patients) -> str:
        request = pb.FitPatientModelsRequest(patients=patients)
        return self._call(lambda api: api.FitPatientModels, request, LONG_TIMEOUT_S).comparison_json
