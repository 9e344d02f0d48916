"""Calls to the outliers service."""

from collections.abc import Callable
from pathlib import Path

from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import outliers_pb2 as pb
from histoloop.v1.outliers_pb2_grpc import OutliersServiceStub
from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.workers.worker import Worker
from histoloop_server.points import Points
from histoloop_server.serving.points import unpack_points
from histoloop_server.serving.rows import pack_rows
from histoloop_server.storage.tensors import ShardRows


class Outliers(Worker[OutliersServiceStub]):
    def __init__(self, workspace: Path, epoch: Callable[[], str]) -> None:
        super().__init__("outliers", OutliersServiceStub, workspace, epoch)

    def fit_space(self, space_key: str, sample: ShardRows) -> None:
        self._call(lambda api: api.FitSpace, pb.FitSpaceRequest(sample=pack_rows(sample), space_key=space_key))

    def map_vectors(self, space_key: str, embeddings: ShardRows | Floats) -> Points:
        if isinstance(embeddings, ShardRows):
            request = pb.MapVectorsRequest(space_key=space_key, rows=pack_rows(embeddings))
        else:
            request = pb.MapVectorsRequest(space_key=space_key, embeddings=pack(embeddings))
        return unpack_points(self._call(lambda api: api.MapVectors, request).points)

    def lof(self, reference: Floats, queries: Floats, neighbours: int) -> Floats:
        request = pb.ComputeLofRequest(reference=pack(reference), queries=pack(queries), neighbours=neighbours)
        return unpack(self._call(lambda api: api.ComputeLof, request).lof)

    def knn_distance(self, space_key: str, rows: ShardRows) -> Floats:
        request = pb.ComputeKnnDistanceRequest(space_key=space_key, rows=pack_rows(rows))
        return unpack(self._call(lambda api: api.ComputeKnnDistance, request).distances)

    def nearest(self, space_key: str, rows: ShardRows, query: Floats, count: int) -> tuple[Integers, Floats]:
        request = pb.SearchNearestRequest(space_key=space_key, rows=pack_rows(rows), query=pack(query), count=count)
        reply = self._call(lambda api: api.SearchNearest, request)
        return unpack(reply.positions), unpack(reply.similarities)

    def cover(self, vectors: Floats, weights: Floats, chosen: Floats, count: int, seed: int) -> Integers:
        request = pb.CoverRequest(
            vectors=pack(vectors), weights=pack(weights), chosen=pack(chosen), count=count, seed=seed
        )
        return unpack(self._call(lambda api: api.Cover, request).positions)

    def fit_familiarity(self, familiarity_key: str, sample: ShardRows, cases: Integers) -> None:
        request = pb.FitFamiliarityRequest(
            sample=pack_rows(sample), cases=pack(cases.astype("<i4")), familiarity_key=familiarity_key
        )
        self._call(lambda api: api.FitFamiliarity, request)

    def strangeness(self, familiarity_key: str, rows: ShardRows) -> Floats:
        request = pb.MeasureStrangenessRequest(familiarity_key=familiarity_key, rows=pack_rows(rows))
        return unpack(self._call(lambda api: api.MeasureStrangeness, request).strangeness)

    def export_space(self, space_key: str, familiarity_key: str, graph_key: str) -> None:
        request = pb.ExportSpaceRequest(space_key=space_key, familiarity_key=familiarity_key, graph_key=graph_key)
        self._call(lambda api: api.ExportSpace, request)
