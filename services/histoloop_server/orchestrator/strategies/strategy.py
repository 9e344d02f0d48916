"""What a strategy is, and all that it can see."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

import numpy as np

from histoloop_server.arrays import Floats, Integers

# "unit" vectors are projected embeddings of length 1; "smooth" ones are also averaged with their neighbours.
SpaceName = Literal["unit", "smooth"]
_SHORTLIST = 16_384


class Round(Protocol):
    """One choice of a batch. Rows number the pool's patches. Nothing is computed until it is asked for.

    Attributes:
        available: The rows that may be picked, ascending.
        class_counts: The labels of each class.
    """

    available: Integers
    class_counts: Integers
    rng: np.random.Generator

    def scores(self, rows: Integers, names: Sequence[str]) -> Mapping[str, Floats]:
        """The inference service's scores, and "artifact": the probability of that answer."""

    def vectors(self, rows: Integers, space: SpaceName) -> Floats: ...

    def lof(self, rows: Integers, space: SpaceName, k: int) -> Floats:
        """The local outlier factor against the patches that have a class."""

    def cover(self, rows: Integers, weights: Floats, count: int) -> Integers:
        """The rows that cover the most weight which nothing answered or leased covers yet."""


@dataclass(frozen=True)
class Strategy(ABC):
    """A head, which a worker fits, and a selector. A subclass's fields are its options."""

    head: ClassVar[str] = "laplace"
    learners: ClassVar[tuple[str, ...]] = ("frozen",)

    def head_options(self) -> dict[str, float]:
        return {}

    @abstractmethod
    def select(self, round_: Round, count: int) -> Integers:
        """Exactly `count` different available rows, best first. There are at least that many."""


def shortlist(round_: Round) -> Integers:
    """All available rows, or of a large pool a new random sample each round, which bounds a round's time."""
    if len(round_.available) <= _SHORTLIST:
        return round_.available
    return np.sort(round_.rng.choice(round_.available, _SHORTLIST, replace=False))


def knows_two_classes(round_: Round) -> bool:
    return bool(np.count_nonzero(round_.class_counts) >= 2)


def top(scores: Floats, count: int) -> Integers:
    """The positions of the highest scores; a tie goes to the lowest position."""
    return np.argsort(-scores, kind="stable")[:count]
