"""FocAL: Schmidt et al., Focused Active Learning for Histopathological Image Classification, 2024."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.class_weights import class_weights
from histoloop_server.options import ranged
from histoloop_server.orchestrator.strategies.highest import Highest
from histoloop_server.orchestrator.strategies.strategy import Evidence


@dataclass(frozen=True)
class Focal(Highest):
    """Seeks what the model could learn, and avoids what is ambiguous or unlike anything labelled.

    Attributes:
        sum_aleatoric: Sum the aleatoric term over classes, as the authors' code does. Their paper averages it.
        kl_weight: Multiplies the prior's term in the head's loss.
    """

    head: ClassVar[str] = "variational"

    lambda_al: float = 0.5
    lambda_ood: float = 1.0
    neighbours: int = ranged(10, 1, 1000)
    sum_aleatoric: bool = False
    kl_weight: float = 1.0

    def head_options(self) -> dict[str, float]:
        return {"kl_weight": self.kl_weight}

    def classifier_options(self) -> dict[str, float | str]:
        return {"network": "small", "head": "bayesian", "kl_weight": self.kl_weight}

    def score(self, evidence: Evidence, rows: Integers) -> Floats:
        """a(x) = Σ_c w_c·ep_c − λ_al·mean_c(al_c) − λ_ood·0.1·LOF_k(z)"""
        kwon = evidence.scores(rows, ["epistemic_by_class", "aleatoric_by_class"])
        epistemic = kwon["epistemic_by_class"] @ class_weights(evidence.class_counts)
        aleatoric = (np.sum if self.sum_aleatoric else np.mean)(kwon["aleatoric_by_class"], axis=1)
        outlier = 0.1 * evidence.lof(rows, "smooth", self.neighbours)
        return np.asarray(epistemic - self.lambda_al * aleatoric - self.lambda_ood * outlier)
