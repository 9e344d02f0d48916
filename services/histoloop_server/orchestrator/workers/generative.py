"""Calls to the generative service."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import generative_pb2 as pb
from histoloop.v1.generative_pb2_grpc import GenerativeServiceStub
from histoloop.v1.training_pb2 import TrainedNetwork, Training
from histoloop_server.arrays import Floats, Integers, Pixels
from histoloop_server.orchestrator.workers.worker import Worker


class Generative(Worker[GenerativeServiceStub]):
    def __init__(self, workspace: Path, epoch: Callable[[], str]) -> None:
        super().__init__("generative", GenerativeServiceStub, workspace, epoch)

    def train_gan(self, training: Training) -> int:
        return self._call(lambda api: api.TrainGan, pb.TrainGanRequest(training=training), LONG_TIMEOUT_S).next_step

    def train_autoencoder(self, training: Training) -> int:
        request = pb.TrainAutoencoderRequest(training=training)
        return self._call(lambda api: api.TrainAutoencoder, request, LONG_TIMEOUT_S).next_step

    def reconstruct_with_gan(self, gan: TrainedNetwork, patches: Pixels, classes: Integers) -> tuple[Pixels, Integers]:
        request = pb.ReconstructRequest(gan=gan, patches=pack(patches), classes=pack(classes.astype(np.int32)))
        reply = self._call(lambda api: api.Reconstruct, request)
        return unpack(reply.patches), unpack(reply.classes)

    def reconstruct_with_autoencoder(self, autoencoder: TrainedNetwork, patches: Pixels) -> Pixels:
        request = pb.ReconstructRequest(autoencoder=autoencoder, patches=pack(patches))
        return unpack(self._call(lambda api: api.Reconstruct, request).patches)

    def sample(self, gan: TrainedNetwork, classes: Integers, seeds: Integers) -> Pixels:
        request = pb.SampleRequest(gan=gan, classes=pack(classes.astype(np.int32)), seeds=pack(seeds.astype(np.int64)))
        return unpack(self._call(lambda api: api.Sample, request).patches)

    def encode(self, autoencoder: TrainedNetwork, patches: Pixels) -> Floats:
        request = pb.EncodeRequest(autoencoder=autoencoder, patches=pack(patches))
        return unpack(self._call(lambda api: api.Encode, request).latents)
