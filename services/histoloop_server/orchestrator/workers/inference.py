"""Calls to the inference service."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import inference_pb2 as pb
from histoloop.v1.inference_pb2_grpc import InferenceServiceStub
from histoloop_server.arrays import Floats, Integers
from histoloop_server.discrimination import Schedule
from histoloop_server.orchestrator.workers.worker import Worker


class Inference(Worker[InferenceServiceStub]):
    def __init__(self, workspace: Path) -> None:
        super().__init__("inference", InferenceServiceStub, workspace)

    def device(self) -> str:
        return self._link.call(lambda api: api.GetInferenceDevice, pb.GetInferenceDeviceRequest()).device

    def fit(
        self,
        head_key: str,
        head: str,
        options: Mapping[str, float],
        vectors: Floats,
        labels: Integers,
        unlabelled: Floats,
        seed: int,
    ) -> None:
        request = pb.FitHeadRequest(
            head=head,
            options=options,
            vectors=pack(vectors),
            labels=pack(labels.astype(np.int32)),
            unlabelled=pack(unlabelled),
            seed=seed,
            head_key=head_key,
        )
        self._link.call(lambda api: api.FitHead, request)

    def score(self, head_key: str, vectors: Floats, class_count: int, names: Sequence[str]) -> dict[str, Floats]:
        request = pb.ScoreRequest(head_key=head_key, vectors=pack(vectors), class_count=class_count, names=names)
        return {name: unpack(values) for name, values in self._link.call(lambda api: api.Score, request).scores.items()}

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
        reply = self._link.call(lambda api: api.Discriminate, request)
        return unpack(reply.logits), unpack(reply.weights)
