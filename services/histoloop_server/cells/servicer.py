"""The cells service's messages."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc
from numpy.typing import NDArray

from histoloop.cells.comparison import Settings
from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import cells_pb2 as pb
from histoloop.v1 import cells_pb2_grpc as rpc
from histoloop_server.detector_recipe import DetectorCourse, DetectorRecipe
from histoloop_server.nuclei import Field, Nuclei
from histoloop_server.storage.store import ObjectStore
from histoloop_server.storage.tensors import mapped_arrays, read_arrays

if TYPE_CHECKING:
    from histoloop_server.cells.detectors import TrainedDetector

Context = grpc.ServicerContext


class CellsServicer(rpc.CellsServiceServicer):
    """Detectors and models of patients each take seconds to import, and most callers need only one of them."""

    def __init__(self, store: ObjectStore, scratch: Path) -> None:
        self._store = store
        self._detector = lru_cache(2)(self._load)

    def register(self, server: grpc.Server) -> str:
        rpc.add_CellsServiceServicer_to_server(self, server)
        return str(pb.DESCRIPTOR.services_by_name["CellsService"].full_name)

    def device(self) -> str:
        from histoloop_server.networks.device import torch_device

        return torch_device().type

    def forget(self) -> None:
        self._detector.cache_clear()

    def CheckDetector(self, request: pb.CheckDetectorRequest, context: Context) -> pb.CheckDetectorResponse:
        from histoloop_server.cells.detectors import check

        check(DetectorRecipe(**json.loads(request.recipe_json)))
        return pb.CheckDetectorResponse()

    def TrainDetector(self, request: pb.TrainDetectorRequest, context: Context) -> pb.TrainDetectorResponse:
        from histoloop_server.cells.detectors import make_trainer
        from histoloop_server.serving.training import train_on

        training = request.training
        recipe, course = _plan(training.recipe_json, training.course_json)
        fields = [field for key in training.example_keys for field in _fields(mapped_arrays(self._store, key))]
        step = train_on(self._store, training, course.seed, lambda device: make_trainer(recipe, course, fields, device))
        return pb.TrainDetectorResponse(next_step=step)

    def Detect(self, request: pb.DetectRequest, context: Context) -> pb.DetectResponse:
        wanted = request.detector
        detector = self._detector(wanted.recipe_json, wanted.course_json, wanted.weights_key)
        found = detector.survey([*map(unpack, request.pictures)], list(request.severities))
        return pb.DetectResponse(
            pictures=[
                pb.Detections(nuclei={name: pack(array) for name, array in vars(nuclei).items()}, doubt=doubt)
                for nuclei, doubt in found
            ]
        )

    def FitPatientModels(self, request: pb.FitPatientModelsRequest, context: Context) -> pb.FitPatientModelsResponse:
        from histoloop_server.cells.patients import compare

        given = request.patients
        features, is_positive = unpack(given.features).astype(float), unpack(given.is_positive).astype(bool)
        found = compare(features, is_positive, unpack(given.groups), Settings.from_json(given.settings_json))
        return pb.FitPatientModelsResponse(comparison_json=found.to_json())

    def _load(self, recipe_json: str, course_json: str, key: str) -> "TrainedDetector":
        from histoloop_server.cells.detectors import TrainedDetector

        return TrainedDetector(*_plan(recipe_json, course_json), read_arrays(self._store, key))


def _fields(arrays: Mapping[str, NDArray[Any]]) -> Iterator[Field]:
    for number in range(sum(name.endswith("/pixels") for name in arrays)):
        nuclei = Nuclei(*(arrays[f"{number}/{name}"] for name in Nuclei.__dataclass_fields__))
        yield Field(arrays[f"{number}/pixels"], nuclei)


def _plan(recipe_json: str, course_json: str) -> tuple[DetectorRecipe, DetectorCourse]:
    return DetectorRecipe(**json.loads(recipe_json)), DetectorCourse(**json.loads(course_json))
