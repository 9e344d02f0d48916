"""Trains FocAL's Bayesian head on frozen vectors."""

import numpy as np
import torch
from torch.nn import functional

from histoloop_server.class_weights import class_weights
from histoloop_server.inference.heads.posterior import Network, TrainingSet
from histoloop_server.networks.bayesian import BayesianHead
from histoloop_server.networks.device import torch_device
from histoloop_server.networks.training import descend

_DRAWS = 20
_BATCH = 128
_LEARNING_RATE = 3e-3
_LEAST_STEPS = 150
_LEAST_EPOCHS = 20


def fit(data: TrainingSet, seed: int, kl_weight: float = 1.0) -> Network:
    """Minimises mean_i(w_yi·CE_i) + kl_weight·KL/|L|, from fresh weights."""
    device = torch_device()
    generator = torch.Generator(device).manual_seed(seed)
    vectors = torch.tensor(data.labelled.smooth, dtype=torch.float32, device=device)
    targets = torch.tensor(data.targets, dtype=torch.int64, device=device)
    weights = torch.tensor(class_weights(np.bincount(data.targets)), dtype=torch.float32, device=device)[targets]
    head = BayesianHead(vectors.shape[1], data.class_count, generator)
    optimiser = torch.optim.Adam(head.parameters(), _LEARNING_RATE, fused=True)
    for _ in range(max(_LEAST_STEPS, _LEAST_EPOCHS * len(vectors) // _BATCH)):
        batch = torch.randperm(len(vectors), generator=generator, device=device)[:_BATCH]
        logits, divergence = head(vectors[batch])
        misfit = (weights[batch] * functional.cross_entropy(logits, targets[batch], reduction="none")).mean()
        descend(optimiser, misfit + kl_weight * divergence / data.label_count)
    return Network([layer.cpu().numpy() for layer in head.sample(_DRAWS)])
