"""The inference service's messages."""

from functools import lru_cache

import grpc

from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import inference_pb2 as pb
from histoloop.v1 import inference_pb2_grpc as rpc
from histoloop_server.discrimination import Schedule
from histoloop_server.inference.heads import fit_head
from histoloop_server.inference.heads.posterior import Posterior
from histoloop_server.storage.store import ObjectStore
from histoloop_server.storage.tensors import read_arrays, write_arrays

Context = grpc.ServicerContext


def register(server: grpc.Server, store: ObjectStore) -> str:
    rpc.add_InferenceServiceServicer_to_server(InferenceServicer(store), server)
    return str(pb.DESCRIPTOR.services_by_name["InferenceService"].full_name)


class InferenceServicer(rpc.InferenceServiceServicer):
    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._head = lru_cache(maxsize=16)(lambda key: Posterior.from_arrays(read_arrays(store, key)))

    def GetInferenceDevice(
        self, request: pb.GetInferenceDeviceRequest, context: Context
    ) -> pb.GetInferenceDeviceResponse:
        from histoloop_server.networks.device import torch_device

        return pb.GetInferenceDeviceResponse(device=torch_device().type)

    def FitHead(self, request: pb.FitHeadRequest, context: Context) -> pb.FitHeadResponse:
        if not self._store.exists(request.head_key):
            vectors, labels, unlabelled = (
                unpack(request.vectors),
                unpack(request.labels),
                unpack(request.unlabelled),
            )
            head = fit_head(request.head, request.options, vectors, labels, unlabelled, request.seed)
            write_arrays(self._store, request.head_key, head.to_arrays())
        return pb.FitHeadResponse()

    def Score(self, request: pb.ScoreRequest, context: Context) -> pb.ScoreResponse:
        scores = self._head(request.head_key).score(unpack(request.vectors), request.class_count, request.names)
        return pb.ScoreResponse(scores={name: pack(values) for name, values in scores.items()})

    def Discriminate(self, request: pb.DiscriminateRequest, context: Context) -> pb.DiscriminateResponse:
        from histoloop_server.inference.discriminator import discriminate

        schedule = Schedule(**{name: getattr(request.schedule, name) for name in Schedule.__dataclass_fields__})
        vectors = unpack(request.labelled), unpack(request.unlabelled), unpack(request.queries)
        logits, weights = discriminate(*vectors, schedule, unpack(request.weights), request.seed)
        return pb.DiscriminateResponse(logits=pack(logits), weights=pack(weights))
