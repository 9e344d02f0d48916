"""An end-to-end classifier: an extractor and a stochastic head, which are trained together."""

from collections.abc import Sequence

import torch
from torch import nn

from histoloop_server.networks.bayesian import BayesianHead
from histoloop_server.networks.device import default_generator
from histoloop_server.networks.dropout import DropoutHead
from histoloop_server.networks.extractors import FEATURES, Extractor
from histoloop_server.recipes import ClassifierRecipe


class Classifier(nn.Module):
    """Its outputs are those of `classes`, in that order."""

    def __init__(self, recipe: ClassifierRecipe, classes: Sequence[int], device: torch.device) -> None:
        super().__init__()
        self.classes = nn.Buffer(torch.tensor(classes), persistent=False)
        self.extractor = Extractor(recipe)
        self.head: BayesianHead | DropoutHead = (
            BayesianHead(FEATURES, len(classes), default_generator(device))
            if recipe.head == "bayesian"
            else DropoutHead(FEATURES)
        )
        self.to(device)

    def logits(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Under one draw of the head; and the head's KL divergence from its prior, if it has one."""
        if isinstance(self.head, BayesianHead):
            return self.head.forward(features)
        return self.head(features, self.classes), features.new_zeros(())

    def sample(self, draws: int) -> list[torch.Tensor]:
        """Only the head is drawn again, so a patch passes through the extractor once."""
        return self.head.sample(draws) if isinstance(self.head, BayesianHead) else self.head.sample(draws, self.classes)
