"""The patches on which the draws disagree most: H(p̄) − mean_t H(p_t) (Houlsby et al., 2011)."""

from dataclasses import dataclass
from typing import ClassVar

from histoloop_server.orchestrator.strategies.highest import Uncertainty


@dataclass(frozen=True)
class Bald(Uncertainty):
    score_name: ClassVar[str] = "bald"
