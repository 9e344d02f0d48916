"""FocAL's Bayesian head (Schmidt et al., 2024): two ReLU layers and a softmax layer with Gaussian weights."""

import math
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

_HIDDEN = 128
_START_SPREAD = 0.1
_START_SIGMA = 0.05


class GaussianLinear(nn.Module):
    """Independent Gaussian weights with the prior N(0, 1), and a plain bias."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        jitter = _START_SPREAD * torch.randn(2, outputs, inputs, generator=generator, device=generator.device)
        self.mean = nn.Parameter(jitter[0].clone())
        self.rho = nn.Parameter(jitter[1] + math.log(math.expm1(_START_SIGMA)))
        self.bias = nn.Parameter(torch.zeros(outputs, device=generator.device))

    def draw(self, generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """One weight matrix by reparameterisation, and the layer's KL divergence from its prior."""
        sigma = functional.softplus(self.rho)
        noise = torch.randn(sigma.shape, generator=generator, device=generator.device)
        return self.mean + sigma * noise, ((sigma**2 + self.mean**2 - 1) / 2 - sigma.log()).sum()


class BayesianHead(nn.Module):
    def __init__(self, inputs: int, classes: int, generator: torch.Generator) -> None:
        super().__init__()
        self._generator = generator
        self.layers = [GaussianLinear(*shape, generator) for shape in pairwise([inputs, _HIDDEN, _HIDDEN, classes])]
        self._registered = nn.ModuleList(self.layers)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Logits under one draw of the weights, and the KL divergence summed over all of them."""
        divergence = features.new_zeros(())
        for depth, layer in enumerate(self.layers):
            weight, layer_divergence = layer.draw(self._generator)
            features = functional.linear(features.relu() if depth else features, weight, layer.bias)
            divergence = divergence + layer_divergence
        return features, divergence

    @torch.no_grad()
    def sample(self, draws: int) -> list[torch.Tensor]:
        """For each layer, (draws, outputs, inputs + 1) with the bias last."""
        return [
            torch.stack([torch.column_stack([layer.draw(self._generator)[0], layer.bias]) for _ in range(draws)])
            for layer in self.layers
        ]
