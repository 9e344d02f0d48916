"""Exact nearest neighbours, through FAISS."""

import faiss
import numpy as np

from histoloop_server.arrays import Floats, Integers

DEVICE = "cpu"
# Between unit vectors, this is within rounding of no distance.
SAME_POINT = 3e-3


def nearest(queries: Floats, reference: Floats, k: int) -> tuple[Floats, Integers]:
    """Euclidean distances to each query's k nearest reference rows, and those rows; both (queries, k)."""
    squared, rows = faiss.knn(_as_float32(queries), _as_float32(reference), k)
    # Rounding can make a squared distance slightly negative.
    return np.sqrt(np.maximum(squared, 0)), rows


def nearest_others(queries: Floats, reference: Floats, k: int) -> tuple[Floats, Integers]:
    """As `nearest`, for unit vectors, but a query that is itself a reference row is not its own neighbour."""
    distances, rows = nearest(queries, reference, k + 1)
    columns = np.arange(k) + (distances[:, :1] < SAME_POINT)
    return np.take_along_axis(distances, columns, 1), np.take_along_axis(rows, columns, 1)


def _as_float32(vectors: Floats) -> Floats:
    return np.ascontiguousarray(vectors, np.float32)
