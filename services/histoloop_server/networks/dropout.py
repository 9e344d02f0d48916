"""A head for Monte Carlo dropout (Gal and Ghahramani, 2016)."""

import torch
from torch import nn
from torch.nn import functional

from histoloop_server.recipes import MOST_CLASSES

_RATE = 0.5


class DropoutHead(nn.Module):
    """It has an output for every possible class, so that training can go on after one is added."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, inputs)
        self.output = nn.Linear(inputs, MOST_CLASSES)

    def forward(self, features: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        hidden = self.hidden(functional.dropout(features, _RATE, self.training)).relu()
        logits: torch.Tensor = self.output(functional.dropout(hidden, _RATE, self.training))
        return logits[:, classes]

    @torch.no_grad()
    def sample(self, draws: int, classes: torch.Tensor) -> list[torch.Tensor]:
        """For each layer, (draws, outputs, inputs + 1). Dropping an input is the same as zeroing its column."""
        layers = []
        for weight, bias in (
            (self.hidden.weight, self.hidden.bias),
            (self.output.weight[classes], self.output.bias[classes]),
        ):
            kept = functional.dropout(weight.new_ones(draws, 1, weight.shape[1]), _RATE)
            layers.append(torch.cat([weight * kept, bias[:, None].expand(draws, -1, -1)], dim=2))
        return layers
