"""Calls to the inference service."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import inference_pb2 as pb
from histoloop.v1.inference_pb2_grpc import InferenceServiceStub
from histoloop.v1.training_pb2 import TrainedNetwork, Training
from histoloop_server.arrays import Floats, Integers, Pixels
from histoloop_server.discrimination import Schedule
from histoloop_server.orchestrator.workers.worker import Worker
from histoloop_server.points import Points
from histoloop_server.recipes import ClassifierRecipe
from histoloop_server.serving.points import pack_points


class Inference(Worker[InferenceServiceStub]):
    def __init__(self, workspace: Path, epoch: Callable[[], str]) -> None:
        super().__init__("inference", InferenceServiceStub, workspace, epoch)

    def fit(
        self,
        head_key: str,
        head: str,
        options: Mapping[str, float],
        labelled: Points,
        labels: Integers,
        unlabelled: Points,
        label_count: int,
        seed: int,
    ) -> None:
        request = pb.FitHeadRequest(
            head=head,
            options=options,
            labelled=pack_points(labelled),
            labels=pack(labels.astype(np.int32)),
            unlabelled=pack_points(unlabelled),
            label_count=label_count,
            seed=seed,
            head_key=head_key,
        )
        self._call(lambda api: api.FitHead, request)

    def score(self, head_key: str, points: Points, class_count: int, names: Sequence[str]) -> dict[str, Floats]:
        request = pb.ScoreRequest(head_key=head_key, points=pack_points(points), class_count=class_count, names=names)
        return {name: unpack(values) for name, values in self._call(lambda api: api.Score, request).scores.items()}

    def discriminate(
        self, labelled: Floats, unlabelled: Floats, queries: Floats, schedule: Schedule, weights: Floats, seed: int
    ) -> tuple[Floats, Floats]:
        """The queries' logits, and the new weights."""
        request = pb.DiscriminateRequest(
            labelled=pack(labelled),
            unlabelled=pack(unlabelled),
            queries=pack(queries),
            schedule=pb.Schedule(**vars(schedule)),
            weights=pack(weights),
            seed=seed,
        )
        reply = self._call(lambda api: api.Discriminate, request)
        return unpack(reply.logits), unpack(reply.weights)

    def check_classifier(self, recipe: ClassifierRecipe) -> None:
        request = pb.CheckClassifierRequest(recipe_json=json.dumps(vars(recipe)))
        self._call(lambda api: api.CheckClassifier, request, LONG_TIMEOUT_S)

    def train_classifier(self, training: Training) -> int:
        request = pb.TrainClassifierRequest(training=training)
        return self._call(lambda api: api.TrainClassifier, request, LONG_TIMEOUT_S).next_step

    def draw_head(self, classifier: TrainedNetwork, head_key: str) -> None:
        self._call(lambda api: api.DrawHead, pb.DrawHeadRequest(classifier=classifier, head_key=head_key))

    def extract(self, classifier: TrainedNetwork, patches: Pixels) -> Floats:
        request = pb.ExtractRequest(classifier=classifier, patches=pack(patches))
        return unpack(self._call(lambda api: api.Extract, request, LONG_TIMEOUT_S).features)

    def cross_validate(self, vectors: Floats, labels: Integers, class_count: int) -> Floats:
        request = pb.CrossValidateRequest(
            vectors=pack(vectors), labels=pack(labels.astype(np.int32)), class_count=class_count
        )
        return unpack(self._call(lambda api: api.CrossValidate, request).probabilities)

    def lay_out(self, vectors: Floats, places_key: str) -> Floats:
        request = pb.LayOutRequest(vectors=pack(vectors), places_key=places_key)
        return unpack(self._call(lambda api: api.LayOut, request).places)

    def fit_slide_model(self, features: Floats, labels: Integers, cases: Integers) -> tuple[Floats, Floats]:
        """Its weights, and the cross-validated probabilities."""
        request = pb.FitSlideModelRequest(
            features=pack(features), labels=pack(labels.astype(np.int32)), cases=pack(cases.astype(np.int32))
        )
        reply = self._call(lambda api: api.FitSlideModel, request)
        return unpack(reply.weights), unpack(reply.probabilities)

    def export_head(self, head_key: str, class_count: int, classifier: TrainedNetwork | None, graph_key: str) -> None:
        request = pb.ExportHeadRequest(
            head_key=head_key, class_count=class_count, classifier=classifier, graph_key=graph_key
        )
        self._call(lambda api: api.ExportHead, request)
