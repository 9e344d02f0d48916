"""The patches whose probabilities vary most between draws: mean_c std_t(p_tc)."""

from dataclasses import dataclass
from typing import ClassVar

from histoloop_server.orchestrator.strategies.highest import Uncertainty


@dataclass(frozen=True)
class MeanStd(Uncertainty):
    score_name: ClassVar[str] = "mean_std"
