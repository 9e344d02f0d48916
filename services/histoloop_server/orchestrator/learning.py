"""How a project learns from its labels: its learner, its augmentation and its networks' recipes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from histoloop.errors import InvalidInput
from histoloop_server.augmentation import CHANGES
from histoloop_server.options import checked
from histoloop_server.orchestrator.strategies.strategy import Strategy
from histoloop_server.recipes import NETWORK_DEFAULTS, AutoencoderRecipe, ClassifierRecipe, GanRecipe

GENERATED = ("reconstruct", "sample")
# A classifier needs longer than the pictures do.
_JOINT_GAN_DEFAULTS = {"first_steps": 1000, "steps": 200, "batch_size": 16}


@dataclass(frozen=True)
class Wishes:
    """As a user gives them. `augment` is None for the strategy's own."""

    learner: str
    learner_options: Mapping[str, Any]
    augment: Sequence[str] | None
    gan_options: Mapping[str, Any]
    autoencoder_options: Mapping[str, Any]


@dataclass(frozen=True)
class Learning:
    """Attributes:
    classifier: None for the frozen learner.
    joint: The classifier is the CVAE-GAN's own.
    """

    classifier: ClassifierRecipe | None
    joint: bool
    augment: Sequence[str]
    gan: GanRecipe
    autoencoder: AutoencoderRecipe

    @classmethod
    def resolved(cls, strategy_name: str, strategy: Strategy, wishes: Wishes) -> "Learning":
        if wishes.learner not in strategy.learners:
            raise InvalidInput(
                f"The strategy {strategy_name} has no learner {wishes.learner!r}. "
                f"Choose from: {', '.join(strategy.learners)}."
            )
        end_to_end = wishes.learner == "end-to-end"
        joint = end_to_end and strategy.joint
        augment = strategy.augmentation(end_to_end) if wishes.augment is None else wishes.augment
        if unknown := [name for name in augment if name not in (*CHANGES, *GENERATED)]:
            raise InvalidInput(
                f"There is no augmentation {unknown[0]!r}. Choose from: {', '.join([*CHANGES, *GENERATED])}."
            )
        if wishes.learner_options and (joint or not end_to_end):
            raise InvalidInput(
                f"The classifier of {strategy_name} is part of its CVAE-GAN. Give gan_options, not learner_options."
                if joint
                else 'The frozen learner has no options. Leave them out, or choose learner="end-to-end".'
            )
        gan = checked(GanRecipe, "The CVAE-GAN", {**(_JOINT_GAN_DEFAULTS if joint else {}), **wishes.gan_options})
        chosen = {**strategy.classifier_options(), **wishes.learner_options}
        own = NETWORK_DEFAULTS.get(str(chosen.get("network")), {})
        classifier = gan.classifier if joint else checked(ClassifierRecipe, "The learner", {**own, **chosen})
        return cls(
            classifier if end_to_end else None,
            joint,
            [name for name in (*CHANGES, *GENERATED) if name in augment],
            gan,
            checked(AutoencoderRecipe, "The autoencoder", wishes.autoencoder_options),
        )

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Learning":
        return cls(
            ClassifierRecipe(**record["classifier"]) if record["classifier"] else None,
            record["joint"],
            record["augment"],
            GanRecipe(**record["gan"]),
            AutoencoderRecipe(**record["autoencoder"]),
        )

    def wishes(self) -> Wishes:
        """Those that give the same again."""
        own = vars(self.classifier) if self.classifier and not self.joint else {}
        return Wishes(self.learner, own, self.augment, vars(self.gan), vars(self.autoencoder))

    @property
    def learner(self) -> str:
        return "end-to-end" if self.classifier else "frozen"

    @property
    def changes(self) -> list[str]:
        return [name for name in self.augment if name in CHANGES]

    @property
    def generates(self) -> bool:
        return any(name in GENERATED for name in self.augment)
