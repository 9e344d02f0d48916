"""The inference service's messages."""

import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import grpc

from histoloop.layout import laid_out
from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import inference_pb2 as pb
from histoloop.v1 import inference_pb2_grpc as rpc
from histoloop_server.discrimination import Schedule
from histoloop_server.inference import slide_model
from histoloop_server.inference.heads import fit_head
from histoloop_server.inference.heads.posterior import Posterior, TrainingSet
from histoloop_server.inference.inspection import cross_validated
from histoloop_server.recipes import ClassifierRecipe
from histoloop_server.serving.points import unpack_points
from histoloop_server.storage.store import ObjectStore
from histoloop_server.storage.tensors import read_arrays, write_arrays

# What needs torch is imported on first use, as the default head does not.
if TYPE_CHECKING:
    from histoloop_server.inference.end_to_end import TrainedClassifier
    from histoloop_server.serving.training import StoredNetworks

Context = grpc.ServicerContext


class InferenceServicer(rpc.InferenceServiceServicer):
    def __init__(self, store: ObjectStore, scratch: Path) -> None:
        self._store = store
        self._head = lru_cache(maxsize=16)(lambda key: Posterior.from_arrays(read_arrays(store, key)))

    def register(self, server: grpc.Server) -> str:
        rpc.add_InferenceServiceServicer_to_server(self, server)
        return str(pb.DESCRIPTOR.services_by_name["InferenceService"].full_name)

    def device(self) -> str:
        from histoloop_server.networks.device import torch_device

        return torch_device().type

    def forget(self) -> None:
        self._head.cache_clear()
        vars(self).pop("_classifiers", None)

    def FitHead(self, request: pb.FitHeadRequest, context: Context) -> pb.FitHeadResponse:
        if not self._store.exists(request.head_key):
            labelled, unlabelled = unpack_points(request.labelled), unpack_points(request.unlabelled)
            data = TrainingSet(labelled, unpack(request.labels), unlabelled, request.label_count)
            head = fit_head(request.head, request.options, data, request.seed)
            write_arrays(self._store, request.head_key, head.to_arrays())
        return pb.FitHeadResponse()

    def Score(self, request: pb.ScoreRequest, context: Context) -> pb.ScoreResponse:
        scores = self._head(request.head_key).score(unpack_points(request.points), request.class_count, request.names)
        return pb.ScoreResponse(scores={name: pack(values) for name, values in scores.items()})

    def Discriminate(self, request: pb.DiscriminateRequest, context: Context) -> pb.DiscriminateResponse:
        from histoloop_server.inference.discriminator import discriminate

        schedule = Schedule(**{name: getattr(request.schedule, name) for name in Schedule.__dataclass_fields__})
        vectors = unpack(request.labelled), unpack(request.unlabelled), unpack(request.queries)
        logits, weights = discriminate(*vectors, schedule, unpack(request.weights), request.seed)
        return pb.DiscriminateResponse(logits=pack(logits), weights=pack(weights))

    def CheckClassifier(self, request: pb.CheckClassifierRequest, context: Context) -> pb.CheckClassifierResponse:
        from histoloop_server.inference.end_to_end import check

        check(ClassifierRecipe(**json.loads(request.recipe_json)))
        return pb.CheckClassifierResponse()

    def TrainClassifier(self, request: pb.TrainClassifierRequest, context: Context) -> pb.TrainClassifierResponse:
        from histoloop_server.inference.end_to_end import ClassifierTrainer
        from histoloop_server.serving.training import run_stretch

        next_step = run_stretch(self._store, request.training, ClassifierRecipe, ClassifierTrainer)
        return pb.TrainClassifierResponse(next_step=next_step)

    def DrawHead(self, request: pb.DrawHeadRequest, context: Context) -> pb.DrawHeadResponse:
        write_arrays(self._store, request.head_key, self._classifiers[request.classifier].posterior().to_arrays())
        return pb.DrawHeadResponse()

    def Extract(self, request: pb.ExtractRequest, context: Context) -> pb.ExtractResponse:
        features = self._classifiers[request.classifier].features(unpack(request.patches))
        return pb.ExtractResponse(features=pack(features))

    def CrossValidate(self, request: pb.CrossValidateRequest, context: Context) -> pb.CrossValidateResponse:
        probabilities = cross_validated(unpack(request.vectors), unpack(request.labels), request.class_count)
        return pb.CrossValidateResponse(probabilities=pack(probabilities))

    def LayOut(self, request: pb.LayOutRequest, context: Context) -> pb.LayOutResponse:
        if not self._store.exists(request.places_key):
            write_arrays(self._store, request.places_key, {"places": laid_out(unpack(request.vectors))})
        return pb.LayOutResponse(places=pack(read_arrays(self._store, request.places_key)["places"]))

    def FitSlideModel(self, request: pb.FitSlideModelRequest, context: Context) -> pb.FitSlideModelResponse:
        features, targets = unpack(request.features), unpack(request.labels)
        return pb.FitSlideModelResponse(
            weights=pack(slide_model.fit(features, targets, int(targets.max()) + 1)),
            probabilities=pack(slide_model.cross_validated(features, targets, unpack(request.cases))),
        )

    def ExportHead(self, request: pb.ExportHeadRequest, context: Context) -> pb.ExportHeadResponse:
        from histoloop_server.graphs import joined
        from histoloop_server.inference.graph import OUTPUTS, head_graph

        graph = head_graph(self._head(request.head_key), request.class_count)
        if request.HasField("classifier"):
            from histoloop_server.inference.extractor_graph import extractor_graph

            recipe = ClassifierRecipe(**json.loads(request.classifier.recipe_json))
            extractor = self._classifiers[request.classifier].extractor_on_cpu()
            graph = joined([*extractor_graph(extractor, recipe), graph], OUTPUTS)
        self._store.write(request.graph_key, graph.SerializeToString())
        return pb.ExportHeadResponse()

    @cached_property
    def _classifiers(self) -> "StoredNetworks[ClassifierRecipe, TrainedClassifier]":
        from histoloop_server.inference.end_to_end import TrainedClassifier
        from histoloop_server.serving.training import StoredNetworks

        return StoredNetworks(self._store, ClassifierRecipe, TrainedClassifier)
