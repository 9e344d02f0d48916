"""Strategies that score each patch on its own, and take the highest."""

from dataclasses import dataclass
from typing import ClassVar

from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.strategies.random import RandomAtFirst
from histoloop_server.orchestrator.strategies.strategy import Evidence, Round, top


@dataclass(frozen=True)
class Highest(RandomAtFirst):
    def choose(self, round_: Round, rows: Integers, count: int) -> Integers:
        return rows[top(self.score(round_, rows), count)]


@dataclass(frozen=True)
class Uncertainty(Highest):
    """By one of the inference service's scores."""

    score_name: ClassVar[str]

    def score(self, evidence: Evidence, rows: Integers) -> Floats:
        return evidence.scores(rows, [self.score_name])[self.score_name]
