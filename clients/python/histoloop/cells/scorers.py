"""What a fitted model of patients comes down to: plain numbers that turn the seven features into a score."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.cells.counts import AGE, FEATURES, Floats
from histoloop.cells.plain_values import listed, number, whole
from histoloop.errors import InvalidInput

PLAUSIBLE_YEARS = (15.0, 100.0)
LEAF = -1
_MOST_TREES, _MOST_NODES, _DEEPEST = 1000, 1_000_000, 200
_WALKS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Linear:
    """The logistic function of a weighted sum. Standardisation is folded into the weights."""

    weights: tuple[float, ...]
    bias: float

    def __post_init__(self) -> None:
        weights = listed("weights", self.weights, len(FEATURES), len(FEATURES))
        vars(self).update(weights=tuple(number("A weight", each) for each in weights), bias=number("bias", self.bias))

    def scores(self, features: Floats) -> Floats:
        return _logistic(features @ np.array(self.weights) + self.bias)

    def telling_ages(self) -> list[float]:
        """Among these is the plausible age with the highest score, whatever the counts."""
        return list(PLAUSIBLE_YEARS)


@dataclass(frozen=True)
class Trees:
    """The nodes of all the trees, in one run. A child comes after its parent, so no walk can go round.

    Attributes:
        features: The feature that each node asks about, or LEAF.
        values: At a leaf, its output. Elsewhere the limit: a feature that is at most this, in single precision as the
            libraries have it, goes left.
        bias: With one, the score is the logistic function of it plus the outputs. Without, it is their mean.
    """

    roots: tuple[int, ...]
    features: tuple[int, ...]
    values: tuple[float, ...]
    left: tuple[int, ...]
    right: tuple[int, ...]
    bias: float | None

    def __post_init__(self) -> None:
        count = len(listed("features", self.features, 1, _MOST_NODES))
        vars(self).update(
            roots=tuple(whole("A root", each, 0, count - 1) for each in listed("roots", self.roots, 1, _MOST_TREES)),
            features=tuple(whole("A feature", each, LEAF, len(FEATURES) - 1) for each in self.features),
            values=tuple(number("A value", each) for each in listed("values", self.values, count, count)),
            left=tuple(whole("A child", each, LEAF, count - 1) for each in listed("left", self.left, count, count)),
            right=tuple(whole("A child", each, LEAF, count - 1) for each in listed("right", self.right, count, count)),
            bias=None if self.bias is None else number("bias", self.bias),
        )
        self._check_shape()

    def scores(self, features: Floats) -> Floats:
        parts = np.array_split(features.astype(np.float32), 1 + len(features) * len(self.roots) // _WALKS_AT_ONCE)
        sums = np.concatenate([self._outputs(part).sum(axis=1) for part in parts])
        return sums / len(self.roots) if self.bias is None else _logistic(sums + self.bias)

    def telling_ages(self) -> list[float]:
        """Among these is the plausible age with the highest score, whatever the counts."""
        youngest, oldest = PLAUSIBLE_YEARS
        asked, values, _ = self._arrays
        # To the month, which bounds the work whatever the trees hold.
        limits = np.floor(values[asked == AGE] * 12) / 12
        return [*np.unique(limits[(limits >= youngest) & (limits < oldest)]).tolist(), oldest]

    @cached_property
    def _arrays(self) -> tuple[NDArray[Any], Floats, NDArray[Any]]:
        return np.array(self.features), np.array(self.values), np.array([self.left, self.right])

    def _outputs(self, features: Floats) -> Floats:
        """(patients, trees)."""
        asked, values, children = self._arrays
        nodes = np.tile(self.roots, len(features))
        walking = np.arange(len(nodes))
        while len(walking := walking[asked[nodes[walking]] != LEAF]):
            at = nodes[walking]
            goes_right = features[walking // len(self.roots), asked[at]] > values[at]
            nodes[walking] = children[goes_right.astype(int), at]
        return np.take(values, nodes.reshape(len(features), len(self.roots)))

    def _check_shape(self) -> None:
        asked, values, children = self._arrays
        forks = np.flatnonzero(asked != LEAF)
        reached = np.sort(np.concatenate([self.roots, children[:, forks].ravel()]))
        if (children[:, forks] <= forks).any() or not np.array_equal(reached, np.arange(len(asked))):
            raise InvalidInput("The nodes do not form trees: each must be a root, or the child of one earlier node.")
        level = np.array(self.roots)
        for _ in range(_DEEPEST + 1):
            if not len(level := children[:, level[asked[level] != LEAF]].ravel()):
                break
        else:
            raise InvalidInput(f"A tree is more than {_DEEPEST} deep, the limit.")
        outputs = values[asked == LEAF]
        if self.bias is None and not 0 <= outputs.min() <= outputs.max() <= 1:
            raise InvalidInput("A leaf of a forest is not between 0 and 1.")


Scorer = Linear | Trees


def _logistic(margins: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -margins)))
