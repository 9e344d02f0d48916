"""How the models of patients did in cross-validation, and what was asked of them."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from histoloop.cells.counts import MOST_CELLS
from histoloop.cells.diagnoses import prepared
from histoloop.cells.patient_model import LEAST_CELLS, PatientModel
from histoloop.cells.plain_values import number, parsed, whole, with_keys
from histoloop.cells.rates import Rates
from histoloop.errors import InvalidInput
from histoloop.reports.rendering import as_text

__all__ = ["Candidate", "Comparison", "Difference", "Settings", "prepared"]

Curve = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Settings:
    """Attributes:
    sensitivity: The share of positive patients that the threshold is to catch.
    prevalence: The share of positive patients among those who will be screened, for the predictive values.
    least_cells: With fewer, a patient who is not positive is unsatisfactory.
    seed: Decides the folds, and the models' own sampling.
    """

    sensitivity: float = 0.95
    prevalence: float = 0.05
    least_cells: int = LEAST_CELLS
    seed: int = 0

    def __post_init__(self) -> None:
        vars(self).update(
            sensitivity=number("sensitivity", self.sensitivity, 0, 1),
            prevalence=number("prevalence", self.prevalence, 0, 1),
            least_cells=whole("least_cells", self.least_cells, 0, MOST_CELLS),
            seed=whole("seed", self.seed, 0, 2**32 - 1),
        )
        if self.sensitivity == 0:
            raise InvalidInput("sensitivity is 0, which asks to find nobody. Give a share such as 0.95.")
        if self.prevalence in (0, 1):
            raise InvalidInput(f"prevalence is {self.prevalence:g}. Give a share between 0 and 1, such as 0.01 for 1%.")

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        name = "The text of the settings"
        return cls(**with_keys(name, parsed(name, text), [field.name for field in fields(cls)]))


@dataclass(frozen=True)
class Candidate:
    """One kind of model. Every figure is of patients that the model in question had not seen.

    Attributes:
        model: Fitted again on all patients, with its threshold from all the out-of-fold scores.
        auc: Of the out-of-fold scores, pooled; so are `average_precision` and the curves.
        at_half: With the threshold 0.5.
        at_target: With each fold's threshold chosen for the target sensitivity without that fold.
        importance: By feature, the AUC that is lost when it is shuffled.
        roc: Points of (1 - specificity, sensitivity).
        precision_recall: Points of (sensitivity, PPV).
    """

    model: PatientModel
    auc: float
    fold_aucs: tuple[float, ...]
    average_precision: float
    at_half: Rates
    at_target: Rates
    importance: Mapping[str, float]
    roc: Curve
    precision_recall: Curve

    @property
    def predictive_values(self) -> tuple[float, float]:
        """The PPV and the NPV at the target sensitivity and the stated prevalence."""
        return self.at_target.predictive_values(self.model.prevalence)


@dataclass(frozen=True)
class Difference:
    """Wilcoxon's signed-rank test of two models' AUCs, fold by fold. `adjusted_p` is Holm's, over all pairs."""

    first: str
    second: str
    p: float
    adjusted_p: float


@dataclass(frozen=True, repr=False)
class Comparison:
    """Attributes:
    positives: Rows, as are `negatives` and `with_few_cells`. A patient may have several.
    friedman_p: Of the hypothesis that all the models have the same AUC, fold by fold.
    """

    settings: Settings
    patients: int
    positives: int
    negatives: int
    with_few_cells: int
    uses_age: bool
    models: Mapping[str, Candidate]
    friedman_p: float
    differences: tuple[Difference, ...]

    @property
    def best(self) -> str:
        """The name of the model with the highest AUC; of equals, the simplest."""
        return max(self.models, key=lambda name: self.models[name].auc)

    @property
    def model(self) -> PatientModel:
        return self.models[self.best].model

    def __repr__(self) -> str:
        from histoloop.reports.patients import sections

        return as_text(sections(self))

    def save(self, folder: str | Path) -> list[Path]:
        """Writes report.html, roc.png, precision_recall.png, importance.png, and the best model as model.json."""
        from histoloop.reports.patients import write_report

        # The model comes first, as it needs no plotting library.
        model = self.model.save(Path(folder) / "model.json")
        return [*write_report(self, Path(folder)), model]

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"), allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        value = parsed("The comparison", text)
        try:
            value["settings"] = Settings(**value["settings"])
            value["models"] = {name: _candidate(each) for name, each in value["models"].items()}
            value["differences"] = tuple(Difference(**each) for each in value["differences"])
            return cls(**value)
        except (KeyError, TypeError, AttributeError) as error:
            raise InvalidInput(
                f"The comparison is not as this version writes it ({error!r}). Use one version for client and server."
            ) from error


def _candidate(value: dict[str, Any]) -> Candidate:
    value["model"] = PatientModel.from_plain(value["model"])
    value["fold_aucs"] = tuple(value["fold_aucs"])
    value |= {name: Rates(**value[name]) for name in ("at_half", "at_target")}
    value |= {name: tuple(map(tuple, value[name])) for name in ("roc", "precision_recall")}
    return Candidate(**value)
