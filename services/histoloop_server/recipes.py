"""What each kind of network is and how it is trained. The fields are users' options."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from histoloop.errors import InvalidInput
from histoloop_server.options import ranged

MOST_CLASSES = 256
_MOST_ROUNDS = 1_000_000

# A network's own defaults, which come before a recipe's.
NETWORK_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "small": {"input_px": 28, "epochs": 100, "batch_size": 8},
    "cnn": {"epochs": 40},
    "two-scale": {"input_px": 256, "epochs": 200, "batch_size": 8, "learning_rate": 1e-4},
}


@dataclass(frozen=True)
class ClassifierRecipe:
    """Attributes:
    network: "small", "two-scale", "cnn", or a timm model's name.
    pretrained: A timm model, and the context branch of "two-scale", start from their published weights.
    learning_rate: Of Adam, for the first half of the epochs. The second half has a tenth of it.
    kl_weight: Multiplies the prior's term in the Bayesian head's loss.
    """

    network: str = "resnet18.tv_in1k"
    head: Literal["dropout", "bayesian"] = "dropout"
    pretrained: bool = True
    input_px: int = ranged(64, 16, 1024)
    epochs: int = ranged(20, 1, _MOST_ROUNDS)
    batch_size: int = ranged(16, 2, 1024)
    learning_rate: float = ranged(1e-3, 1e-7, 1)
    kl_weight: float = 1.0

    @property
    def scales(self) -> int:
        return 2 if self.network == "two-scale" else 1


@dataclass(frozen=True)
class GanRecipe:
    """Attributes:
    input_px: The side of the pictures that it makes. It learns from crops of `crop_px`.
    width: The channels of each network's first layer.
    first_steps: From fresh weights. After new labels it goes on for `steps`.
    """

    input_px: int = ranged(128, 16, 1024)
    crop_px: int = ranged(48, 16, 1024)
    width: int = ranged(16, 4, 256)
    first_steps: int = ranged(300, 1, _MOST_ROUNDS)
    steps: int = ranged(50, 1, _MOST_ROUNDS)
    batch_size: int = ranged(8, 2, 1024)
    learning_rate: float = ranged(2e-3, 1e-7, 1)

    def __post_init__(self) -> None:
        for name in ("input_px", "crop_px"):
            _check_multiple(name, getattr(self, name), 16)

    @property
    def classifier(self) -> ClassifierRecipe:
        return ClassifierRecipe("cnn", input_px=self.input_px)


@dataclass(frozen=True)
class AutoencoderRecipe:
    """Attributes:
    patches: The most that it learns from, which are a uniform sample of the pool.
    """

    network: Literal["small", "resnet50"] = "small"
    input_px: int = ranged(64, 32, 1024)
    patches: int = ranged(2048, 2, 1_000_000)
    epochs: int = ranged(5, 1, _MOST_ROUNDS)
    batch_size: int = ranged(16, 2, 1024)
    learning_rate: float = ranged(0.01, 1e-7, 1)

    def __post_init__(self) -> None:
        _check_multiple("input_px", self.input_px, 32)


Recipe = ClassifierRecipe | GanRecipe | AutoencoderRecipe


@dataclass(frozen=True)
class Course:
    """One training, from its first step to its last.

    Attributes:
        classes: All that have labels, ascending. Continued training may show the network only some.
        label_count: The real labels that the examples stand for.
        changes: Names from `augmentation.CHANGES`.
        is_partial: The examples are only some of the labels, and the weights know the rest.
    """

    steps: int
    seed: int
    classes: Sequence[int] = ()
    label_count: int = 0
    changes: Sequence[str] = ()
    is_partial: bool = False


def steps_for(recipe: ClassifierRecipe | AutoencoderRecipe, examples: int) -> int:
    return recipe.epochs * math.ceil(examples / recipe.batch_size)


def _check_multiple(name: str, value: int, unit: int) -> None:
    if value % unit:
        raise InvalidInput(f"The option {name} is {value}. Give a multiple of {unit}.")
