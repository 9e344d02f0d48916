"""BALD, with each label's reconstruction added to the training set: OHIcsA without its diversity."""

from dataclasses import dataclass
from typing import ClassVar

from histoloop_server.arrays import Floats, Integers
from histoloop_server.options import ranged
from histoloop_server.orchestrator.strategies.bald import Bald
from histoloop_server.orchestrator.strategies.strategy import Round, some_of, top


@dataclass(frozen=True)
class GanBald(Bald):
    joint: ClassVar[bool] = True

    candidates_per_pick: int = ranged(10, 1, 100_000)

    def augmentation(self, end_to_end: bool) -> tuple[str, ...]:
        return ("reconstruct", "rotate", "flip", "noise") if end_to_end else ("reconstruct",)

    def choose(self, round_: Round, rows: Integers, count: int) -> Integers:
        rows = some_of(rows, self.candidates_per_pick * count, round_.rng)
        return rows[top(self.rank(round_, rows), count)]

    def rank(self, round_: Round, rows: Integers) -> Floats:
        """The candidates' scores, which may depend on each other."""
        return self.score(round_, rows)
