"""Exact nearest neighbours, through FAISS."""

import threading
from functools import cache
from typing import Any

import faiss
import numpy as np

from histoloop_server.arrays import Floats, Integers

_MOST_ON_GPU = 2048
# Between unit vectors, this is within rounding of no distance.
SAME_POINT = 3e-3


# FAISS's resources on a GPU must not be used by two threads at once.
_using_gpu = threading.Lock()


def device() -> str:
    with _using_gpu:
        return "cuda" if _gpu() else "cpu"


def nearest(queries: Floats, reference: Floats, k: int) -> tuple[Floats, Integers]:
    """Euclidean distances to each query's k nearest reference rows, and those rows; both (queries, k)."""
    given = _as_float32(queries), _as_float32(reference), k
    with _using_gpu:
        found = faiss.knn_gpu(gpu, *given) if (gpu := _gpu()) and k <= _MOST_ON_GPU and len(queries) else None
    squared, rows = found or faiss.knn(*given)
    # Rounding can make a squared distance slightly negative.
    return np.sqrt(np.maximum(squared, 0)), rows


def nearest_others(queries: Floats, reference: Floats, k: int) -> tuple[Floats, Integers]:
    """As `nearest`, for unit vectors, but a query that is itself a reference row is not its own neighbour."""
    distances, rows = nearest(queries, reference, k + 1)
    columns = np.arange(k) + (distances[:, :1] < SAME_POINT)
    return np.take_along_axis(distances, columns, 1), np.take_along_axis(rows, columns, 1)


@cache
def _gpu() -> Any:
    """None unless a search really runs there."""
    if not faiss.get_num_gpus():
        return None
    try:
        faiss.knn_gpu(resources := faiss.StandardGpuResources(), *[np.eye(2, dtype=np.float32)] * 2, 1)
    except RuntimeError:
        return None
    return resources


def _as_float32(vectors: Floats) -> Floats:
    return np.ascontiguousarray(vectors, np.float32)
