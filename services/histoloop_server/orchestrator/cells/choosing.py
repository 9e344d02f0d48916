"""Which pre-annotated fields are most worth a person's time."""

import math
from collections.abc import Sequence

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.nuclei import Nuclei

# Opening and checking a field takes about as long as looking at this many nuclei.
_OVERHEAD = 10


def rarities(counts: Integers) -> Floats:
    """From the nuclei of each class so far: 1 for a class with none, and 0 from an equal share up."""
    return np.asarray(np.clip(1 - len(counts) * counts / max(1, counts.sum()), 0, 1))


def worth(nuclei: Nuclei, doubt: float, rarity: Floats) -> float:
    """The expected corrections and rare nuclei. A crowded field teaches more, and also takes longer."""
    rare = float(nuclei.presence @ nuclei.probabilities @ rarity[: nuclei.probabilities.shape[1]])
    return (doubt + rare) / math.sqrt(len(nuclei) + _OVERHEAD)


def best(worths: Sequence[float], cases: Sequence[int], count: int) -> list[int]:
    """Positions, best first. Each pick halves the worth of its case's other fields, which are much like it."""
    left, chosen = np.array(worths) + 1e-9, list[int]()
    for _ in range(min(count, len(left))):
        chosen.append(pick := int(left.argmax()))
        left[np.equal(cases, cases[pick])] /= 2
        left[pick] = -np.inf
    return chosen
