"""The space that heads and strategies work in: embeddings projected, then smoothed among a bank of the pool."""

from dataclasses import dataclass

import numpy as np

from histoloop_server.arrays import Floats
from histoloop_server.outliers.neighbours import nearest_others
from histoloop_server.points import Points, normalised

_DIMENSIONS = 128
_MOST_CHANGES = 4096
# In standardised variance: no direction counts as steadier than this.
_CHANGE_FLOOR = 0.03
OUTLIER_NEIGHBOURS = 10
_NEIGHBOURS = 5
# Among identical patches, such as plain glass, distances are mere rounding.
LEAST_RADIUS = 0.01
# In a small pool, that many neighbours would reach into other classes.
_BANK_ROWS_PER_NEIGHBOUR = 50
# About √128, so that a component has unit variance and the heads' priors mean the same for every encoder.
SMOOTH_LENGTH = 11.0


@dataclass(frozen=True)
class Space:
    mean: Floats  # (embedding,)
    projection: Floats  # (embedding, dimensions)
    bank: Floats  # (rows, dimensions), of length 1
    radii: Floats  # (rows,): each bank row's `knn_distance`

    @classmethod
    def fit(cls, embeddings: Floats, changes: Floats) -> "Space":
        """Standardise, keep the principal components, and divide each by the root of its standard deviation.

        `changes` are what turning some of the patches did to their embeddings. Tissue has no up or down, so those
        directions are shrunk before the components are found.
        """
        mean, deviation = standardisation(embeddings)
        standard = (embeddings - mean) / deviation
        sizes, directions = np.linalg.eigh(_second_moments(changes[:_MOST_CHANGES] / deviation))
        shrink = (directions / np.sqrt(np.maximum(sizes, 0) + _CHANGE_FLOOR)) @ directions.T
        variances, axes = np.linalg.eigh(shrink @ _second_moments(standard) @ shrink)
        variances, axes = variances[::-1], axes[:, ::-1]
        rank = np.count_nonzero(variances > 1e-6 * variances[0])
        kept = max(1, min(_DIMENSIONS, len(embeddings) - 1, int(rank)))
        # An axis has no sign of its own; fixing one makes the result the same with every LAPACK.
        axes = axes[:, :kept] * np.sign(axes[np.abs(axes[:, :kept]).argmax(axis=0), np.arange(kept)])
        projection = (shrink @ axes / np.maximum(variances[:kept], 1e-12) ** 0.25 / deviation[:, None]).astype(
            np.float32
        )
        bank = normalised((embeddings - mean) @ projection)
        return cls(mean, projection, bank, _knn_distance(bank, bank))

    @property
    def neighbours(self) -> int:
        """How many a vector is averaged with."""
        return min(_NEIGHBOURS, len(self.bank) // _BANK_ROWS_PER_NEIGHBOUR)

    def unit(self, embeddings: Floats) -> Floats:
        return normalised((embeddings - self.mean) @ self.projection)

    def points(self, embeddings: Floats) -> Points:
        """A smooth vector is the unit one averaged, half and half, with the mean of its nearest in the bank.

        Novelty is the distance to those neighbours, against the distance that they have to their own.
        """
        unit = self.unit(embeddings)
        if not (k := self.neighbours):
            return Points.plain(SMOOTH_LENGTH * unit)
        distances, neighbours = nearest_others(unit, self.bank, OUTLIER_NEIGHBOURS)
        smooth = normalised(unit + sum(self.bank[column] for column in neighbours.T[:k]) / k)
        novelty = (distances.mean(axis=1) + LEAST_RADIUS) / (self.radii[neighbours].mean(axis=1) + LEAST_RADIUS)
        return Points(unit, SMOOTH_LENGTH * smooth, novelty)

    def knn_distance(self, unit: Floats) -> Floats:
        """The mean distance to the nearest neighbours in the bank."""
        return _knn_distance(unit, self.bank)


def standardisation(embeddings: Floats) -> tuple[Floats, Floats]:
    """Each feature's mean and deviation. One that hardly ever fires must not be scaled up without limit."""
    mean = embeddings.mean(axis=0, dtype=np.float64).astype(np.float32)
    deviation = (embeddings - mean).std(axis=0)
    return mean, np.maximum(deviation, max(1e-3 * deviation.mean(), 1e-12))


def _knn_distance(unit: Floats, bank: Floats) -> Floats:
    k = min(OUTLIER_NEIGHBOURS, len(bank) - 1)
    return nearest_others(unit, bank, k)[0].mean(axis=1) if k else np.zeros(len(unit), np.float32)


def _second_moments(rows: Floats) -> Floats:
    return np.asarray(rows.T @ rows, np.float64) / max(1, len(rows))
