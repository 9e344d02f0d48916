"""Places on a map for vectors, with like ones near each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def laid_out(vectors: NDArray[np.floating[Any]]) -> NDArray[np.float32]:
    """(rows, 2), from 0 to 1: a t-SNE."""
    from sklearn.manifold import TSNE

    if min(vectors.shape) < 3 or not np.ptp(vectors, axis=0).any():
        return np.repeat((np.arange(len(vectors), dtype=np.float32)[:, None] + 0.5) / len(vectors), 2, axis=1)
    places = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), max_iter=400, random_state=0).fit_transform(vectors)
    return np.asarray((places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9), np.float32)
