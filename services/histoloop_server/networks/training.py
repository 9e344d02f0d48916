"""Training in bounded stretches. A step depends only on the seed and its number, so a pause changes nothing."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from histoloop.errors import InvalidInput
from histoloop_server.arrays import Integers, Pixels
from histoloop_server.augmentation import changed
from histoloop_server.cores import usable_cores
from histoloop_server.networks.device import seeded, torch_device
from histoloop_server.recipes import Course

Arrays = Mapping[str, NDArray[Any]]
_PIXELS_AT_ONCE = 1 << 18
_OPTIMISER = "optimiser"


@dataclass(frozen=True)
class Examples:
    """`patch(i)` is uint8 (scales, side, side, 3). `targets` are positions among the course's classes."""

    patch: Callable[[int], Pixels]
    targets: Integers


class Trainer(ABC):
    """Subclasses are made within `seeded`.

    Attributes:
        network: All that is carried from step to step, apart from the optimisers.
        threads: The cores that a step is worth sharing among.
    """

    network: nn.Module
    optimisers: Sequence[torch.optim.Optimizer]

    def __init__(self, steps: int, seed: int, device: torch.device) -> None:
        self.steps, self.seed, self.device = steps, seed, device
        self.threads = usable_cores()

    @abstractmethod
    def prepare(self, number: int, rng: np.random.Generator) -> Callable[[], None]:
        """Gathers a step's batch, and gives what learns from it. That is called with torch's generators seeded."""

    def begin(self) -> None:  # noqa: B027
        """Prepares the network for a first step, where there is nothing to `restore`."""

    def result(self) -> Arrays:
        return weights_of(self.network)

    def run(self, first_step: int, limit_s: float) -> int:
        """Takes at least one step, and gives the number of the next."""
        deadline = time.monotonic() + limit_s
        torch_device(self.threads)
        self.network.train()
        for number in range(first_step, self.steps):
            learn = self.prepare(number, rng := np.random.default_rng([self.seed, 1, number]))
            with seeded(int(rng.integers(2**63)), self.device):
                learn()
            if time.monotonic() > deadline:
                break
        if not all(parameter.isfinite().all() for parameter in self.network.parameters()):
            raise InvalidInput("Training diverged. Create the project with a lower learning_rate.")
        return number + 1

    def checkpoint(self) -> Arrays:
        arrays = dict(weights_of(self.network))
        for which, optimiser in enumerate(self.optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                arrays |= {f"{_OPTIMISER}{which}/{index}/{name}": value.cpu().numpy() for name, value in state.items()}
        return arrays

    def restore(self, checkpoint: Arrays) -> None:
        """From a checkpoint, or from an earlier training's result."""
        load(self.network, {name: value for name, value in checkpoint.items() if not name.startswith(_OPTIMISER)})
        for which, optimiser in enumerate(self.optimisers):
            state: dict[int, dict[str, torch.Tensor]] = {}
            for key, value in below(checkpoint, f"{_OPTIMISER}{which}/").items():
                index, name = key.split("/")
                state.setdefault(int(index), {})[name] = torch.tensor(value).reshape(
                    () if name == "step" else value.shape
                )
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


class PatchTrainer(Trainer):
    """Goes through its examples in a new order each epoch."""

    batch_size: int

    def __init__(self, course: Course, examples: Examples, device: torch.device) -> None:
        super().__init__(course.steps, course.seed, device)
        self.course, self.examples = course, examples
        self._order = lru_cache(2)(
            lambda epoch: np.random.default_rng([course.seed, 0, epoch]).permutation(len(examples.targets))
        )

    @abstractmethod
    def step(self, number: int, pictures: torch.Tensor, targets: torch.Tensor) -> None: ...

    def part(self, patch: Pixels, rng: np.random.Generator) -> Pixels:
        """What a step sees of a patch."""
        return patch

    def prepare(self, number: int, rng: np.random.Generator) -> Callable[[], None]:
        places = (divmod(number * self.batch_size + i, len(self.examples.targets)) for i in range(self.batch_size))
        rows = [self._order(epoch)[place] for epoch, place in places]
        patches = [changed(self.part(self.examples.patch(row), rng), self.course.changes, rng) for row in rows]
        targets = torch.tensor(self.examples.targets[rows], dtype=torch.int64, device=self.device)
        return lambda: self.step(number, as_pictures(np.stack(patches), self.device), targets)


def descend(optimiser: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    optimiser.step()


def as_pictures(patches: Pixels, device: torch.device) -> torch.Tensor:
    """(..., side, side, 3) of 255 to (..., 3, side, side) of 1."""
    return torch.tensor(patches, device=device).movedim(-1, -3) / 255


def as_patches(pictures: torch.Tensor) -> torch.Tensor:
    return (255 * pictures).round().clip(0, 255).to(torch.uint8).movedim(-3, -1)


@torch.no_grad()
def in_blocks(compute: Callable[[slice], torch.Tensor], count: int, side_px: int) -> NDArray[Any]:
    """For at least one row. A block's activations stay small."""
    on_gpu = torch_device(usable_cores()).type == "cuda"
    size = math.ceil(_PIXELS_AT_ONCE * (16 if on_gpu else 1) / side_px**2)
    return np.concatenate([compute(slice(start, start + size)).cpu().numpy() for start in range(0, count, size)])


def weights_of(network: nn.Module) -> Arrays:
    return {name: value.cpu().numpy() for name, value in network.state_dict().items()}


def load(network: nn.Module, weights: Arrays) -> None:
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def below(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}
