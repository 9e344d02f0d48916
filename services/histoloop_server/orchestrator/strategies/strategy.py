"""What a strategy is, and all that it can see."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

import numpy as np

from histoloop_server.arrays import Floats, Integers, Mask
from histoloop_server.discrimination import Schedule

# As in `Points`.
SpaceName = Literal["unit", "smooth"]
SHORTLIST = 16_384
_NEW_PER_PICK = 200


class Evidence(Protocol):
    """What a model can say about some patches, which rows number. Nothing is computed until it is asked for.

    Attributes:
        class_counts: The labels of each class that the model knows.
    """

    class_names: Sequence[str]
    class_counts: Integers

    def scores(self, rows: Integers, names: Sequence[str]) -> Mapping[str, Floats]:
        """The inference service's scores, and "artifact": the probability of that answer."""

    def vectors(self, rows: Integers, space: SpaceName) -> Floats: ...

    def lof(self, rows: Integers, space: SpaceName, k: int) -> Floats:
        """The local outlier factor against the patches that have a class."""


class Round(Evidence, Protocol):
    """One choice of a batch.

    Attributes:
        available: The rows that may be picked, ascending.
        chosen: The rows that have been answered or are leased.
        classified: The rows that have a class, which `targets` gives.
    """

    available: Integers
    chosen: Integers
    classified: Integers
    targets: Integers
    rng: np.random.Generator

    def cover(self, rows: Integers, weights: Floats, count: int) -> Integers:
        """The rows that cover the most weight which nothing answered or leased covers yet."""

    def discriminate(self, labelled: Integers, unlabelled: Integers, rows: Integers, schedule: Schedule) -> Floats:
        """Trains a network to tell the first two apart, and gives its logit that each of `rows` is labelled.

        It reads the autoencoder's latents if the strategy needs one. A later call of the same round goes on from the
        weights of the last.
        """

    def views(self, rows: Integers, count: int) -> Floats:
        """(count, rows, classes): the probabilities for random crops and turns of each patch."""


@dataclass(frozen=True)
class Strategy(ABC):
    """A learner, which a worker trains, and a selector. A subclass's fields are its options.

    Attributes:
        head: The frozen learner's.
        joint: The end-to-end classifier is the CVAE-GAN's own.
        continues: The end-to-end classifier keeps its weights from round to round.
    """

    head: ClassVar[str] = "laplace"
    learners: ClassVar[tuple[str, ...]] = ("frozen", "end-to-end")
    joint: ClassVar[bool] = False
    continues: ClassVar[bool] = False

    @property
    def needs_autoencoder(self) -> bool:
        return False

    def head_options(self) -> dict[str, float]:
        return {}

    def classifier_options(self) -> dict[str, float | str]:
        """Its own defaults for the end-to-end learner."""
        return {}

    def augmentation(self, end_to_end: bool) -> tuple[str, ...]:
        """Unless the user chooses."""
        return ("rotate", "flip") if end_to_end else ()

    def rehearsed(self, misclassified: Mask, rng: np.random.Generator) -> Mask:
        """Which of the earlier labels a classifier that `continues` sees beside the new ones."""
        return np.ones_like(misclassified)

    def score(self, evidence: Evidence, rows: Integers) -> Floats:
        """The acquisition score: how much each patch is wanted, taken on its own."""
        return np.ones(len(rows))

    @abstractmethod
    def select(self, round_: Round, count: int) -> Integers:
        """Exactly `count` different available rows, best first. There are at least that many."""


def shortlist(round_: Round, size: int = SHORTLIST) -> Integers:
    """All available rows, or of a large pool a sample, which bounds a round's time.

    A pool's order is random, so any run of it is a sample. The run moves on with each pick, and what the last round
    computed about most of it still serves.
    """
    if len(round_.available) <= size:
        return round_.available
    return np.sort(round_.available.take(_NEW_PER_PICK * len(round_.chosen) + np.arange(size), mode="wrap"))


def some_of(rows: Integers, count: int, rng: np.random.Generator) -> Integers:
    """At most `count`, at random and ascending."""
    return rows if len(rows) <= count else np.sort(rng.choice(rows, count, replace=False))


def knows_two_classes(evidence: Evidence) -> bool:
    return bool(np.count_nonzero(evidence.class_counts) >= 2)


def top(scores: Floats, count: int) -> Integers:
    """The positions of the highest scores; a tie goes to the lowest position."""
    return np.argsort(-scores, kind="stable")[:count]
