"""The measures of a yes-or-no call, for cells and for patients."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Rates:
    """A measure is NaN where it has nothing to count."""

    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int

    @property
    def sensitivity(self) -> float:
        """Also called recall."""
        return _share(self.true_positives, self.false_negatives)

    @property
    def specificity(self) -> float:
        return _share(self.true_negatives, self.false_positives)

    @property
    def ppv(self) -> float:
        """Also called precision."""
        return _share(self.true_positives, self.false_positives)

    @property
    def npv(self) -> float:
        return _share(self.true_negatives, self.false_negatives)

    @property
    def accuracy(self) -> float:
        return _share(self.true_positives + self.true_negatives, self.false_positives + self.false_negatives)

    @property
    def f1(self) -> float:
        return _share(2 * self.true_positives, self.false_positives + self.false_negatives)

    @property
    def g_mean(self) -> float:
        return math.sqrt(self.sensitivity * self.specificity)

    def predictive_values(self, prevalence: float) -> tuple[float, float]:
        """The PPV and the NPV where that share is positive."""
        caught, cleared = self.sensitivity * prevalence, self.specificity * (1 - prevalence)
        return _share(caught, 1 - prevalence - cleared), _share(cleared, prevalence - caught)


def _share(part: float, rest: float) -> float:
    return part / (part + rest) if part + rest else math.nan
