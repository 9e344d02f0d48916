"""The arms of a simulation: a strategy, and after each "+" a learner or an augmentation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from histoloop.errors import InvalidInput

_LEARNERS = ("frozen", "end-to-end")


@dataclass(frozen=True)
class Arm:
    """`augment` is None for the strategy's own."""

    name: str
    strategy: str
    learner: str
    augment: Sequence[str] | None

    @property
    def has_own_network(self) -> bool:
        """One that the learner's options describe, and that is not part of a CVAE-GAN."""
        return self.learner == "end-to-end" and self.strategy not in ("ohicsa", "gan-bald")


def arms_of(
    names: Sequence[str], learner: str, augment: Sequence[str] | None, strategies: Mapping[str, Sequence[str]]
) -> list[Arm]:
    """`learner` and `augment` hold unless an arm names its own. `strategies` has each one's learners."""
    if not names:
        raise InvalidInput("--strategy is empty. Name one or more, such as focus,random; or all.")
    arms = {}
    for given in names:
        first, *more = (part.strip() for part in given.split("+"))
        learners, own = [part for part in more if part in _LEARNERS], [part for part in more if part not in _LEARNERS]
        for strategy in strategies if first == "all" else [first]:
            name = "+".join([strategy, *more])
            chosen = learners[-1] if learners else learner
            if chosen not in strategies.get(strategy, [chosen]) and (first == "all" or not learners):
                name, chosen = "+".join([strategy, *own, "frozen"]), "frozen"
            arms[name] = Arm(name, strategy, chosen, [part for part in own if part != "none"] if own else augment)
    return list(arms.values())
