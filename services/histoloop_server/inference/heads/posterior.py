"""A fitted head: fixed draws of a small network's weights, so that every shard is scored with the same ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import InvalidInput
from histoloop_server.arrays import Floats, Integers
from histoloop_server.inference.scores import SCORES

_BLOCK_ROWS = 512


@dataclass(frozen=True)
class TrainingSet:
    vectors: Floats  # (labelled, dimensions)
    targets: Integers  # (labelled,), holding every value below class_count
    class_count: int
    unlabelled: Floats  # (any, dimensions)


@dataclass(frozen=True)
class Posterior:
    """Attributes:
    layers: Each (draws, outputs, inputs + 1), with the bias last; ReLU between them. There are none
        until two classes have labels.
    seen: The class of each output.
    """

    layers: Sequence[Floats]
    seen: Integers
    label_count: int

    def draws(self, vectors: Floats, class_count: int) -> Floats:
        """Class probabilities, (draws, rows, class_count).

        A class without labels has no output, yet it is not impossible. It gets the share that Perks's
        prior leaves it, 1 / (class_count·(labels + 1)).
        """
        # Rows run along the last axis in memory, which makes reductions over classes and draws fast.
        values = vectors.T[None] if self.layers else np.zeros((1, 1, len(vectors)), np.float32)
        for depth, layer in enumerate(self.layers):
            values = layer[:, :, :-1] @ (np.maximum(values, 0) if depth else values) + layer[:, :, -1:]
        values = np.exp(values - values.max(axis=1, keepdims=True))
        unseen_share = 1 / (class_count * (self.label_count + 1))
        seen_share = 1 - unseen_share * (class_count - len(self.seen))
        result = np.full((len(values), class_count, len(vectors)), unseen_share, np.float32)
        result[:, self.seen] = values * (seen_share / values.sum(axis=1, keepdims=True))
        return result.transpose(0, 2, 1)

    def score(self, vectors: Floats, class_count: int, names: Sequence[str]) -> dict[str, Floats]:
        if unknown := set(names) - set(SCORES):
            raise InvalidInput(f"There is no score {min(unknown)!r}. Choose from {', '.join(SCORES)}.")
        parts: dict[str, list[Floats]] = {name: [] for name in names}
        for start in range(0, max(1, len(vectors)), _BLOCK_ROWS):
            draws = self.draws(vectors[start : start + _BLOCK_ROWS], class_count)
            for name, blocks in parts.items():
                blocks.append(SCORES[name](draws))
        return {name: np.concatenate(blocks) for name, blocks in parts.items()}

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        layers = {f"layer{depth}": layer.astype(np.float32) for depth, layer in enumerate(self.layers)}
        return {"seen": self.seen, "label_count": np.array([self.label_count]), **layers}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Posterior":
        layers = [arrays[f"layer{depth}"] for depth in range(sum(name.startswith("layer") for name in arrays))]
        return cls(layers, arrays["seen"], int(arrays["label_count"][0]))
