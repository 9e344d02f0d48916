"""Bayesian heads. Each is a module whose `fit` turns a `TrainingSet` into draws of a model."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module

import numpy as np

from histoloop.errors import InvalidInput
from histoloop_server.inference.heads.posterior import Network, Posterior, TrainingSet

# Imported on first use, as some need torch.
HEADS = ("laplace", "variational", "trees")


def fit_head(head: str, options: Mapping[str, float], data: TrainingSet, seed: int) -> Posterior:
    if head not in HEADS:
        raise InvalidInput(f"There is no head {head!r}. Choose from {', '.join(HEADS)}.")
    seen, targets = np.unique(data.targets, return_inverse=True)
    model = Network([])
    if len(seen) > 1:
        model = import_module(f"{__name__}.{head}").fit(replace(data, targets=targets), seed, **options)
    return Posterior(model, seen, data.label_count)
