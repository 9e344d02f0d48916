"""Muon (Jordan et al., 2024): momentum whose singular values are all made about 1. Torch's own takes no filters."""

from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM = 0.9
_ITERATIONS = 4
_ROWS_AT_ONCE = 64
_QUINTIC = 3.4445, -4.7750, 2.0315
# The size of an AdamW update, so that one learning rate serves both.
_UPDATE_RMS = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[torch.Tensor], precision: torch.dtype) -> None:
        super().__init__(matrices, {"lr": 0.0})
        self._precision = precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is None:
                    continue
                state = self.state[weights]
                if not state:
                    state["momentum"] = torch.zeros_like(weights)
                update = weights.grad.lerp(state["momentum"].lerp_(weights.grad, 1 - _MOMENTUM), _MOMENTUM)
                # The cost grows with the square of the rows that are made orthogonal to each other.
                rows = len(weights) if len(weights) % _ROWS_AT_ONCE else _ROWS_AT_ONCE
                blocks = _orthogonal(update.to(self._precision).reshape(-1, rows, weights[0].numel()))
                size = group["lr"] * _UPDATE_RMS * max(blocks.shape[1:]) ** 0.5
                weights.sub_(blocks.reshape(weights.shape), alpha=size)


def _orthogonal(blocks: torch.Tensor) -> torch.Tensor:
    """Each of (n, rows, columns), by Newton and Schulz's iteration."""
    if blocks.shape[1] > blocks.shape[2]:
        return _orthogonal(blocks.mT).mT
    linear, cubic, quintic = _QUINTIC
    blocks = blocks / (blocks.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = blocks @ blocks.mT
        blocks = blocks.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), blocks, beta=linear)
    return blocks
