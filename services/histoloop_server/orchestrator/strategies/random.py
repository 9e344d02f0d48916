"""Uniform sampling without replacement: the baseline, and how the published methods begin."""

from abc import abstractmethod
from dataclasses import dataclass

from histoloop_server.arrays import Integers
from histoloop_server.orchestrator.strategies.strategy import Round, Strategy, knows_two_classes, shortlist


@dataclass(frozen=True)
class Random(Strategy):
    def select(self, round_: Round, count: int) -> Integers:
        return round_.rng.choice(round_.available, count, replace=False)


@dataclass(frozen=True)
class RandomAtFirst(Strategy):
    def select(self, round_: Round, count: int) -> Integers:
        if not knows_two_classes(round_):
            return Random().select(round_, count)
        return self.choose(round_, shortlist(round_), count)

    @abstractmethod
    def choose(self, round_: Round, rows: Integers, count: int) -> Integers:
        """As `select`, among these rows, once two classes have labels."""
