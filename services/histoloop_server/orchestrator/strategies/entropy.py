"""The patches whose mean prediction has the most entropy."""

from dataclasses import dataclass
from typing import ClassVar

from histoloop_server.orchestrator.strategies.highest import Uncertainty


@dataclass(frozen=True)
class Entropy(Uncertainty):
    score_name: ClassVar[str] = "entropy"
