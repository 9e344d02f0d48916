"""A small network that learns to tell labelled vectors from unlabelled ones, for DAL and ALHS."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from histoloop_server.arrays import Floats
from histoloop_server.class_weights import class_weights
from histoloop_server.discrimination import Schedule
from histoloop_server.networks.device import torch_device
from histoloop_server.networks.training import descend

_HIDDEN = (256, 256, 256)


def discriminate(
    labelled: Floats, unlabelled: Floats, queries: Floats, schedule: Schedule, start: Floats, seed: int
) -> tuple[Floats, Floats]:
    """Each query's logit of being labelled, and the weights that gave it: those of the epoch with the lowest loss.

    Training goes on from the weights `start`, unless there are none.
    """
    device = torch_device()
    generator = torch.Generator(device).manual_seed(seed)
    sizes = np.array([len(labelled), len(unlabelled)])
    # Vectors of length 1 would give each input a tiny variance.
    scale = math.sqrt(queries.shape[1])
    vectors, targets, weights, asked = (
        torch.tensor(array, dtype=torch.float32, device=device)
        for array in (
            scale * np.concatenate([labelled, unlabelled]),
            np.repeat([1, 0], sizes),
            np.repeat(class_weights(sizes) if schedule.balanced else [1, 1], sizes),
            scale * queries,
        )
    )
    shapes = [shape for a, b in pairwise([queries.shape[1], *_HIDDEN, 1]) for shape in ((b, a), (b,))]
    counts = [math.prod(shape) for shape in shapes]
    if len(start):
        flat = torch.tensor(start, dtype=torch.float32, device=device)
    else:
        spreads = np.repeat([math.sqrt(1 / shape[1]) if len(shape) == 2 else 0 for shape in shapes], counts)
        flat = (
            torch.randn(sum(counts), generator=generator, device=device) * torch.tensor(spreads, device=device).float()
        )

    def logits_of(inputs: torch.Tensor, parameters: torch.Tensor) -> torch.Tensor:
        parts = [part.view(shape) for part, shape in zip(torch.split(parameters, counts), shapes, strict=True)]
        for depth in range(0, len(parts), 2):
            inputs = functional.linear(inputs.relu() if depth else inputs, parts[depth], parts[depth + 1])
        return inputs[:, 0]

    optimiser = torch.optim.Adam([flat.requires_grad_()], fused=True)
    best, lowest = flat.detach(), math.inf
    for epoch in range(schedule.epochs):
        optimiser.param_groups[0]["lr"] = schedule.learning_rate / 2 ** (
            epoch * (schedule.halvings + 1) // schedule.epochs
        )
        total, right = 0.0, 0
        for batch in torch.split(torch.randperm(len(vectors), generator=generator, device=device), schedule.batch_size):
            logits = logits_of(vectors[batch], flat)
            loss = functional.binary_cross_entropy_with_logits(logits, targets[batch], weights[batch])
            descend(optimiser, loss)
            total += loss.item() * len(batch)
            right += int(((logits > 0) == targets[batch]).sum())
        if total < lowest:
            best, lowest = flat.detach().clone(), total
        if right > schedule.enough_accuracy * len(vectors):
            break
    return logits_of(asked, best).cpu().numpy(), best.cpu().numpy()
