"""Uniform sampling without replacement: the baseline."""

from dataclasses import dataclass

from histoloop_server.arrays import Integers
from histoloop_server.orchestrator.strategies.strategy import Round, Strategy


@dataclass(frozen=True)
class Random(Strategy):
    def select(self, round_: Round, count: int) -> Integers:
        return round_.rng.choice(round_.available, count, replace=False)
