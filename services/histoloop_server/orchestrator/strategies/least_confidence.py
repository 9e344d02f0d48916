"""The patches whose likeliest class is least likely: 1 − max_c p̄_c."""

from dataclasses import dataclass
from typing import ClassVar

from histoloop_server.orchestrator.strategies.highest import Uncertainty


@dataclass(frozen=True)
class LeastConfidence(Uncertainty):
    score_name: ClassVar[str] = "least_confidence"
