"""The patches with the most epistemic variance: Σ_c var_t(p_tc)."""

from dataclasses import dataclass
from typing import ClassVar

from histoloop_server.orchestrator.strategies.highest import Uncertainty


@dataclass(frozen=True)
class Epistemic(Uncertainty):
    score_name: ClassVar[str] = "epistemic"
