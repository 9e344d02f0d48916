"""A fitted head: fixed draws of a small model, so that every shard is scored with the same ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import InvalidInput
from histoloop_server.arrays import Floats, Integers
from histoloop_server.inference.scores import SCORES
from histoloop_server.points import Points

_BLOCK_ROWS = 512
# The novelties between which the discriminant takes over.
HANDOVER = (1.05, 1.15)
# The two err on different slides, so the draws keep a say.
MOST_HANDED_OVER = 0.75


@dataclass(frozen=True)
class TrainingSet:
    """A head's `fit` is given targets that hold every value below `class_count`.

    Attributes:
        label_count: The real labels, which come first. Any augmented copies share their weight.
    """

    labelled: Points
    targets: Integers
    unlabelled: Points
    label_count: int

    @property
    def class_count(self) -> int:
        return int(self.targets.max()) + 1


@dataclass(frozen=True)
class Network:
    """Each layer is (draws, outputs, inputs + 1), with the bias last. ReLU comes between them.

    Attributes:
        far: A discriminant of unit vectors. The more novel a patch, the more it takes over from the draws' mean.
    """

    layers: Sequence[Floats]
    far: Floats | None = None

    def odds(self, points: Points, outputs: int) -> Floats:
        """(draws, outputs, rows). With rows last in memory, reductions over classes and draws are fast."""
        values = points.smooth.T[None] if self.layers else np.zeros((1, 1, len(points)), np.float32)
        for depth, layer in enumerate(self.layers):
            values = layer[:, :, :-1] @ (np.maximum(values, 0) if depth else values) + layer[:, :, -1:]
        if self.far is not None:
            share = np.interp(points.novelty, HANDOVER, (0, MOST_HANDED_OVER)).astype(np.float32)
            far = (self.far[:, :, :-1] @ points.unit.T + self.far[:, :, -1:]).max(axis=0)
            values += share * (far - values.mean(axis=0))
        return np.asarray(np.exp(values - values.max(axis=1, keepdims=True)))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {f"layer{depth}": layer.astype(np.float32) for depth, layer in enumerate(self.layers)}
        return arrays if self.far is None else arrays | {"far": self.far}


@dataclass(frozen=True)
class Forest:
    """Decision trees, as arrays over all their nodes. A leaf is its own child."""

    roots: Integers
    children: Integers  # (nodes, 2): for at most the threshold, and for more
    features: Integers
    thresholds: Floats
    votes: Integers

    def odds(self, points: Points, outputs: int) -> Floats:
        vectors, rows = points.smooth, np.arange(len(points))
        nodes = np.repeat(self.roots[:, None], len(points), axis=1)
        while True:
            below = self.children[nodes, (vectors[rows, self.features[nodes]] > self.thresholds[nodes]).astype(int)]
            if np.array_equal(below, nodes):
                return np.asarray(self.votes[nodes][:, None] == np.arange(outputs)[:, None], np.float32)
            nodes = below

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return vars(self)


@dataclass(frozen=True)
class Posterior:
    """`seen` has the class of each of the model's outputs. Until it has two, the model is a network of no layers."""

    model: Network | Forest
    seen: Integers
    label_count: int

    def shares(self, class_count: int) -> tuple[float, float]:
        """Of the classes that have labels together, and of each other one.

        That has no output, yet it is not impossible. It gets what Perks's prior leaves it.
        """
        unseen_share = 1 / (class_count * (self.label_count + 1))
        return 1 - unseen_share * (class_count - len(self.seen)), unseen_share

    def draws(self, points: Points, class_count: int) -> Floats:
        """Class probabilities, (draws, rows, class_count)."""
        values, (seen_share, unseen_share) = self.model.odds(points, len(self.seen)), self.shares(class_count)
        result = np.full((len(values), class_count, len(points)), unseen_share, np.float32)
        result[:, self.seen] = values * (seen_share / values.sum(axis=1, keepdims=True))
        return result.transpose(0, 2, 1)

    def score(self, points: Points, class_count: int, names: Sequence[str]) -> dict[str, Floats]:
        if unknown := set(names) - set(SCORES):
            raise InvalidInput(f"There is no score {min(unknown)!r}. Choose from {', '.join(SCORES)}.")
        parts: dict[str, list[Floats]] = {name: [] for name in names}
        for start in range(0, max(1, len(points)), _BLOCK_ROWS):
            draws = self.draws(points[start : start + _BLOCK_ROWS], class_count)
            for name, blocks in parts.items():
                blocks.append(SCORES[name](draws))
        return {name: np.concatenate(blocks) for name, blocks in parts.items()}

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"seen": self.seen, "label_count": np.array([self.label_count]), **self.model.to_arrays()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Posterior":
        own = {name: array for name, array in arrays.items() if name not in ("seen", "label_count", "far")}
        layers = [own[f"layer{depth}"] for depth in range(len(own)) if "roots" not in own]
        model = Forest(**own) if "roots" in own else Network(layers, arrays.get("far"))
        return cls(model, arrays["seen"], int(arrays["label_count"][0]))
