"""The patches whose two likeliest classes are closest: 1 − (largest p̄ − second largest)."""

from dataclasses import dataclass
from typing import ClassVar

from histoloop_server.orchestrator.strategies.highest import Uncertainty


@dataclass(frozen=True)
class Margin(Uncertainty):
    score_name: ClassVar[str] = "margin"
