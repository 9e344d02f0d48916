"""The outliers service's messages."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import grpc
import numpy as np

from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import outliers_pb2 as pb
from histoloop.v1 import outliers_pb2_grpc as rpc
from histoloop.v1.tensor_pb2 import StoredRows
from histoloop_server.arrays import Floats
from histoloop_server.outliers import neighbours
from histoloop_server.outliers.coverage import cover
from histoloop_server.outliers.familiarity import Familiarity
from histoloop_server.outliers.lof import LocalOutlierFactor
from histoloop_server.outliers.space import Space
from histoloop_server.serving.points import pack_points
from histoloop_server.serving.rows import unpack_rows
from histoloop_server.storage.store import ObjectStore
from histoloop_server.storage.tensors import read_arrays, write_arrays

Context = grpc.ServicerContext
_BLOCK_ROWS = 16_384


class OutliersServicer(rpc.OutliersServiceServicer):
    def __init__(self, store: ObjectStore, scratch: Path) -> None:
        self._store = store
        self._space = lru_cache(maxsize=8)(lambda key: Space(**read_arrays(store, key)))
        self._familiarity = lru_cache(maxsize=4)(lambda key: Familiarity(**read_arrays(store, key)))

    def register(self, server: grpc.Server) -> str:
        rpc.add_OutliersServiceServicer_to_server(self, server)
        return str(pb.DESCRIPTOR.services_by_name["OutliersService"].full_name)

    def device(self) -> str:
        return neighbours.device()

    def forget(self) -> None:
        self._space.cache_clear()
        self._familiarity.cache_clear()

    def FitSpace(self, request: pb.FitSpaceRequest, context: Context) -> pb.FitSpaceResponse:
        if not self._store.exists(request.space_key):
            sample = unpack_rows(request.sample)
            space = Space.fit(sample.read(self._store), sample.read_changes(self._store))
            write_arrays(self._store, request.space_key, vars(space))
        return pb.FitSpaceResponse()

    def MapVectors(self, request: pb.MapVectorsRequest, context: Context) -> pb.MapVectorsResponse:
        space = self._space(request.space_key)
        is_stored = request.HasField("rows")
        embeddings = unpack_rows(request.rows).read(self._store) if is_stored else unpack(request.embeddings)
        return pb.MapVectorsResponse(points=pack_points(space.points(embeddings)))

    def ComputeLof(self, request: pb.ComputeLofRequest, context: Context) -> pb.ComputeLofResponse:
        lof = LocalOutlierFactor(unpack(request.reference), request.neighbours)
        return pb.ComputeLofResponse(lof=pack(lof(unpack(request.queries))))

    def ComputeKnnDistance(
        self, request: pb.ComputeKnnDistanceRequest, context: Context
    ) -> pb.ComputeKnnDistanceResponse:
        space = self._space(request.space_key)
        return pb.ComputeKnnDistanceResponse(distances=pack(self._scan(space, request.rows, space.knn_distance)))

    def SearchNearest(self, request: pb.SearchNearestRequest, context: Context) -> pb.SearchNearestResponse:
        query = unpack(request.query)
        cosines = self._scan(self._space(request.space_key), request.rows, lambda unit: unit @ query)
        best = np.argsort(-cosines, kind="stable")[: request.count]
        return pb.SearchNearestResponse(positions=pack(best), similarities=pack(cosines[best]))

    def Cover(self, request: pb.CoverRequest, context: Context) -> pb.CoverResponse:
        vectors, weights, chosen = unpack(request.vectors), unpack(request.weights), unpack(request.chosen)
        picks = cover(vectors, weights, chosen, request.count, np.random.default_rng(request.seed))
        return pb.CoverResponse(positions=pack(picks))

    def FitFamiliarity(self, request: pb.FitFamiliarityRequest, context: Context) -> pb.FitFamiliarityResponse:
        if not self._store.exists(request.familiarity_key):
            found = Familiarity.fit(unpack_rows(request.sample).read(self._store), unpack(request.cases))
            write_arrays(self._store, request.familiarity_key, vars(found))
        return pb.FitFamiliarityResponse()

    def MeasureStrangeness(
        self, request: pb.MeasureStrangenessRequest, context: Context
    ) -> pb.MeasureStrangenessResponse:
        found = self._familiarity(request.familiarity_key).strangeness(unpack_rows(request.rows).read(self._store))
        return pb.MeasureStrangenessResponse(strangeness=pack(found))

    def ExportSpace(self, request: pb.ExportSpaceRequest, context: Context) -> pb.ExportSpaceResponse:
        from histoloop_server.outliers.graph import space_graph

        graph = space_graph(self._space(request.space_key), self._familiarity(request.familiarity_key))
        self._store.write(request.graph_key, graph.SerializeToString())
        return pb.ExportSpaceResponse()

    def _scan(self, space: Space, stored: StoredRows, measure: Callable[[Floats], Floats]) -> Floats:
        """One value for each row, reading a few shards at a time."""
        rows = unpack_rows(stored)
        values = np.empty(len(rows), np.float32)
        for block in np.array_split(np.argsort(rows.shards, kind="stable"), len(rows) // _BLOCK_ROWS + 1):
            values[block] = measure(space.unit(rows[block].read(self._store)))
        return values
