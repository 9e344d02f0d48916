"""`Space.points` and `Familiarity.strangeness` as an ONNX graph from "embedding"."""

import numpy as np
import onnx

from histoloop_server import graphs
from histoloop_server.outliers import space as spaces
from histoloop_server.outliers.familiarity import Familiarity
from histoloop_server.outliers.neighbours import SAME_POINT
from histoloop_server.outliers.space import Space

_OUTPUTS = ("unit", "smooth", "novelty", "strangeness")


def space_graph(space: Space, familiarity: Familiarity) -> onnx.ModelProto:
    projecting = graphs.piece(
        """projecting (float[n, ?] embedding) => (float[n, ?] unit, float[n] strangeness) {
            centred = Sub (embedding, mean)
            projected = MatMul (centred, projection)
            unit = LpNormalization (projected)
            offset = Sub (embedding, usual)
            whitened = MatMul (offset, whitening)
            strangeness = ReduceL2 <keepdims = 0> (whitened, across)
        }""",
        {
            "mean": space.mean,
            "projection": space.projection,
            "usual": familiarity.mean,
            "whitening": familiarity.whitening,
            "across": [1],
        },
    )
    return graphs.joined([projecting, _smoothing(space) if space.neighbours else _unsmoothed()], _OUTPUTS)


def _smoothing(space: Space) -> onnx.ModelProto:
    return graphs.piece(
        """smoothing (float[n, ?] unit) => (float[n, ?] smooth, float[n] novelty) {
            cosines = Gemm <transB = 1> (unit, bank)
            best, found = TopK (cosines, one_more)
            found_vectors = Gather (bank, found)
            own = Unsqueeze (unit, across)
            offsets = Sub (found_vectors, own)
            found_distances = ReduceL2 <keepdims = 0> (offsets, last)
            first_distance = Gather <axis = 1> (found_distances, first)
            is_in_bank = Less (first_distance, same_point)
            skipped = Cast <to = 7> (is_in_bank)
            columns = Add (skipped, ranks)
            distances = GatherElements <axis = 1> (found_distances, columns)
            neighbours = GatherElements <axis = 1> (found, columns)
            nearest = Gather <axis = 1> (neighbours, nearest_ranks)
            nearest_vectors = Gather (bank, nearest)
            nearest_mean = ReduceMean <keepdims = 0> (nearest_vectors, across)
            blend = Add (unit, nearest_mean)
            direction = LpNormalization (blend)
            smooth = Mul (direction, length)
            distance = ReduceMean <keepdims = 0> (distances, across)
            their_radii = Gather (radii, neighbours)
            radius = ReduceMean <keepdims = 0> (their_radii, across)
            above = Add (distance, least_radius)
            below = Add (radius, least_radius)
            novelty = Div (above, below)
        }""",
        {
            "bank": space.bank,
            "radii": space.radii,
            "one_more": [spaces.OUTLIER_NEIGHBOURS + 1],
            "ranks": np.arange(spaces.OUTLIER_NEIGHBOURS),
            "nearest_ranks": np.arange(space.neighbours),
            "same_point": SAME_POINT,
            "length": spaces.SMOOTH_LENGTH,
            "least_radius": spaces.LEAST_RADIUS,
            "first": [0],
            "across": [1],
            "last": [2],
        },
    )


def _unsmoothed() -> onnx.ModelProto:
    return graphs.piece(
        """smoothing (float[n, ?] unit) => (float[n, ?] smooth, float[n] novelty) {
            smooth = Mul (unit, length)
            rows = Shape <end = 1> (unit)
            novelty = Expand (one, rows)
        }""",
        {"length": spaces.SMOOTH_LENGTH, "one": 1.0},
    )
