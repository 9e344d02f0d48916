"""OHIcsA: Gou et al., A Multimodal Auxiliary Classification System for Osteosarcoma Histopathological Images Based on
Deep Active Learning, 2022."""

from dataclasses import dataclass

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.options import ranged
from histoloop_server.orchestrator.strategies.gan_bald import GanBald
from histoloop_server.orchestrator.strategies.strategy import Round


@dataclass(frozen=True)
class Ohicsa(GanBald):
    """Seeks patches that are uncertain, and that lie evenly between their nearest classes.

    Attributes:
        theta: The weight of uncertainty. Diversity has the rest.
        nearest_classes: How many class centroids a patch's diversity is measured by.
    """

    theta: float = ranged(0.5, 0, 1)
    nearest_classes: int = ranged(2, 2, 256)

    def rank(self, round_: Round, rows: Integers) -> Floats:
        labelled, candidates = round_.vectors(round_.classified, "smooth"), round_.vectors(rows, "smooth")
        spread = diversity(labelled, round_.targets, candidates, self.nearest_classes)
        return mixed(self.score(round_, rows), spread, self.theta)


def diversity(labelled: Floats, targets: Integers, candidates: Floats, k: int) -> Floats:
    """H(softmax(−(d − μ)/s)) over the k smallest distances d to a class's centroid. μ and s are all candidates'."""
    centroids = [labelled[targets == target].mean(axis=0) for target in np.unique(targets)]
    if len(centroids) < 2:
        return np.zeros(len(candidates))
    kept = np.sort([np.linalg.norm(candidates - centroid, axis=1) for centroid in centroids], axis=0)[:k]
    if not kept.std():
        return np.zeros(len(candidates))
    # A softmax is the same after any shift, and this one cannot overflow.
    logits = (kept[0] - kept) / kept.std()
    logits -= np.log(np.exp(logits).sum(axis=0))
    return np.asarray(-(np.exp(logits) * logits).sum(axis=0))


def mixed(uncertainty: Floats, diversity: Floats, theta: float) -> Floats:
    """θ·minmax(uncertainty) + (1 − θ)·minmax(diversity)"""
    return theta * _minmax(uncertainty) + (1 - theta) * _minmax(diversity)


def _minmax(values: Floats) -> Floats:
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))
