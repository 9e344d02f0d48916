"""The local outlier factor in novelty mode (Breunig et al., 2000)."""

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.outliers.neighbours import nearest


class LocalOutlierFactor:
    """About 1 for a query that lies as densely among the reference rows as its neighbours do; more if less so."""

    def __init__(self, reference: Floats, k: int) -> None:
        # Repeated rows would have a reachability distance of zero, and give all near them a factor of 1e10.
        _, first = np.unique(reference, axis=0, return_index=True)
        distinct = reference[np.sort(first)]
        self.k = min(k, len(distinct) - 1)
        if self.k < 1:
            return
        # FAISS expands the squared distance, which loses the precision of points far from the origin.
        self._centre = distinct.mean(axis=0)
        self._reference = distinct - self._centre
        distances, neighbours = nearest(self._reference, self._reference, self.k + 1)
        self.k_distance = distances[:, -1]
        self.density = self._density(distances[:, 1:], neighbours[:, 1:])

    def __call__(self, queries: Floats) -> Floats:
        """(queries, dimensions) -> (queries,)"""
        if self.k < 1:
            return np.ones(len(queries), np.float32)
        distances, neighbours = nearest(queries - self._centre, self._reference, self.k)
        factors: Floats = self.density[neighbours].mean(axis=1) / self._density(distances, neighbours)
        return factors

    def _density(self, distances: Floats, neighbours: Integers) -> Floats:
        density: Floats = 1 / (np.maximum(distances, self.k_distance[neighbours]).mean(axis=1) + 1e-10)
        return density
