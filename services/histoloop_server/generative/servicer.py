"""The generative service's messages."""

from pathlib import Path

import grpc

from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import generative_pb2 as pb
from histoloop.v1 import generative_pb2_grpc as rpc
from histoloop_server.generative.autoencoder import AutoencoderTrainer
from histoloop_server.generative.gan_training import GanTrainer
from histoloop_server.generative.making import TrainedAutoencoder, TrainedGan
from histoloop_server.networks.device import torch_device
from histoloop_server.recipes import AutoencoderRecipe, GanRecipe
from histoloop_server.serving.training import StoredNetworks, run_stretch
from histoloop_server.storage.store import ObjectStore

Context = grpc.ServicerContext


class GenerativeServicer(rpc.GenerativeServiceServicer):
    def __init__(self, store: ObjectStore, scratch: Path) -> None:
        self._store = store
        self._gans = StoredNetworks(store, GanRecipe, TrainedGan)
        self._autoencoders = StoredNetworks(store, AutoencoderRecipe, TrainedAutoencoder)

    def register(self, server: grpc.Server) -> str:
        rpc.add_GenerativeServiceServicer_to_server(self, server)
        return str(pb.DESCRIPTOR.services_by_name["GenerativeService"].full_name)

    def device(self) -> str:
        return torch_device().type

    def forget(self) -> None:
        self._gans.forget()
        self._autoencoders.forget()

    def TrainGan(self, request: pb.TrainGanRequest, context: Context) -> pb.TrainGanResponse:
        return pb.TrainGanResponse(next_step=run_stretch(self._store, request.training, GanRecipe, GanTrainer))

    def TrainAutoencoder(self, request: pb.TrainAutoencoderRequest, context: Context) -> pb.TrainAutoencoderResponse:
        next_step = run_stretch(self._store, request.training, AutoencoderRecipe, AutoencoderTrainer)
        return pb.TrainAutoencoderResponse(next_step=next_step)

    def Reconstruct(self, request: pb.ReconstructRequest, context: Context) -> pb.ReconstructResponse:
        patches = unpack(request.patches)
        if request.HasField("autoencoder"):
            return pb.ReconstructResponse(patches=pack(self._autoencoders[request.autoencoder].reconstruct(patches)))
        gan = self._gans[request.gan]
        classes = gan.known(patches, unpack(request.classes))
        return pb.ReconstructResponse(patches=pack(gan.reconstruct(patches, classes)), classes=pack(classes))

    def Sample(self, request: pb.SampleRequest, context: Context) -> pb.SampleResponse:
        patches = self._gans[request.gan].sample(unpack(request.classes), unpack(request.seeds))
        return pb.SampleResponse(patches=pack(patches))

    def Encode(self, request: pb.EncodeRequest, context: Context) -> pb.EncodeResponse:
        latents = self._autoencoders[request.autoencoder].latents(unpack(request.patches))
        return pb.EncodeResponse(latents=pack(latents))
