"""How far an embedding lies from all that a model learnt from, against how far a new patient's usually does."""

from dataclasses import dataclass

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.outliers.space import standardisation

# In standardised variance: no direction counts as narrower than this.
_FLOOR = 0.05
_FOLDS = 5
_USUAL_PATCHES = 99.5
_USUAL_CASES = 95
_CASE_MARGIN = 1.15
_LEAST_LIMITS = (1.5, 1.3)


@dataclass(frozen=True)
class Familiarity:
    """Strangeness is a Mahalanobis distance, over its median for cases that were left out of the fit.

    Unlike a distance between unit vectors, it sees the directions that the pool hardly varies in: another stain, blur.

    Attributes:
        limits: Above the first a patch is unusual. A slide whose median is above the second is unlike the pool.
    """

    mean: Floats  # (embedding,)
    whitening: Floats  # (embedding, embedding)
    limits: Floats

    @classmethod
    def fit(cls, embeddings: Floats, cases: Integers) -> "Familiarity":
        """`cases` are numbered from 0. A lone case is measured against itself, so every other will seem stranger."""
        folds = (cases if cases.any() else np.arange(len(cases))) % _FOLDS
        distances = np.ones(len(cases), np.float32)
        for fold in np.unique(folds) if len(cases) > 1 else ():
            distances[folds == fold] = _distances(embeddings[folds == fold], *_whitened(embeddings[folds != fold]))
        order = np.argsort(cases, kind="stable")
        medians = [np.median(own) for own in np.split(distances[order], np.bincount(cases).cumsum()[:-1])]
        usual = max(float(np.median(medians)), 1e-6)
        limits = np.array(
            [np.percentile(distances, _USUAL_PATCHES), _CASE_MARGIN * np.percentile(medians, _USUAL_CASES)]
        )
        mean, whitening = _whitened(embeddings)
        return cls(mean, whitening / np.float32(usual), np.maximum(limits / usual, _LEAST_LIMITS).astype(np.float32))

    def strangeness(self, embeddings: Floats) -> Floats:
        return _distances(embeddings, self.mean, self.whitening)


def _whitened(embeddings: Floats) -> tuple[Floats, Floats]:
    mean, deviation = standardisation(embeddings)
    standard = (embeddings - mean) / deviation
    variances, axes = np.linalg.eigh(np.asarray(standard.T @ standard, np.float64) / len(standard))
    return mean, (axes / np.sqrt(np.maximum(variances, 0) + _FLOOR) / deviation[:, None]).astype(np.float32)


def _distances(embeddings: Floats, mean: Floats, whitening: Floats) -> Floats:
    return np.asarray(np.linalg.norm((embeddings - mean) @ whitening, axis=1))
