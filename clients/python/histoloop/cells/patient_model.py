"""A fitted model that gives each patient a result. It is a plain value, and holds no patient's row."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from histoloop.cells.counts import AGE, MOST_CELLS, Floats, cell_totals, checked_counts, features_of, is_partial
from histoloop.cells.plain_values import number, parsed, whole, with_keys
from histoloop.cells.scorers import Linear, Scorer, Trees
from histoloop.errors import InvalidInput
from histoloop.exchange.documents import read_bytes
from histoloop.replacing import replacing

FORMAT_VERSION = 1
# The Bethesda system's limit for an adequate liquid-based slide.
LEAST_CELLS = 5000
KINDS: dict[str, type[Scorer]] = {
    "logistic_regression": Linear,
    "svm": Linear,
    "random_forest": Trees,
    "xgboost": Trees,
}
POSITIVE, NEGATIVE, UNSATISFACTORY = "positive", "negative", "unsatisfactory"


@dataclass(frozen=True, repr=False)
class PatientModel:
    """Attributes:
    threshold: A score of at least this is positive. It was chosen to reach `target_sensitivity`.
    sensitivity: Cross-validated, with the choice of the threshold inside each fold; so is `specificity`.
    prevalence: The share of positive patients at which predictive values are stated. It changes no result.
    least_cells: With fewer, a patient who is not positive is unsatisfactory.
    """

    kind: str
    parameters: Scorer
    threshold: float
    target_sensitivity: float
    sensitivity: float
    specificity: float
    prevalence: float
    least_cells: int = LEAST_CELLS
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if not isinstance(self.parameters, _scorer_of(self.kind)):
            raise InvalidInput(f"The parameters are not those of a model of the kind {self.kind}.")
        for name in ("threshold", "target_sensitivity", "sensitivity", "specificity", "prevalence"):
            vars(self)[name] = number(name, getattr(self, name), 0, 1)
        vars(self)["least_cells"] = whole("least_cells", self.least_cells, 0, MOST_CELLS)
        whole("format_version", self.format_version, FORMAT_VERSION, FORMAT_VERSION)

    def __repr__(self) -> str:
        return (
            f"<PatientModel {self.id}: {self.kind}, positive from {self.threshold:.3g}, "
            f"sensitivity {self.sensitivity:.1%}, specificity {self.specificity:.1%}>"
        )

    @property
    def id(self) -> str:
        """Changes with anything in the model."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()[:16]

    def screen(self, counts: pa.Table) -> pa.Table:
        """Appends `cells`, `score` and `result`, in place of any columns of those names.

        The score runs from 0 to 1, and is not a probability. Where the age is unknown, it is the highest that any
        plausible age would give. Nobody is positive without a suspect or abnormal cell, nor negative with
        `unread` slides.
        """
        counts = checked_counts(counts)
        cells, scores = cell_totals(counts), self._scores(features_of(counts))
        # A model may take a lack of normal cells for disease, so scant slides are positive only on the cells seen.
        is_scant = cells < max(1, self.least_cells)
        filled = counts["normal"].to_numpy() + is_scant * (2 * self.least_cells - cells)
        refilled = counts.set_column(counts.column_names.index("normal"), "normal", [filled])
        is_positive = (np.minimum(scores, self._scores(features_of(refilled))) >= self.threshold) & (
            cells > counts["normal"].to_numpy()
        )
        results = np.select([is_positive, is_scant | is_partial(counts)], [POSITIVE, UNSATISFACTORY], NEGATIVE)
        # A low score beside "unsatisfactory" would be read as a negative.
        shown = np.ma.masked_where(results == UNSATISFACTORY, scores)
        for name, column in {"cells": cells, "score": shown, "result": results}.items():
            if name in counts.column_names:
                counts = counts.drop_columns(name)
            counts = counts.append_column(name, pa.array(column))
        return counts

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes, *, name: object = "The text") -> Self:
        try:
            return cls.from_plain(parsed("It", text))
        except InvalidInput as error:
            raise InvalidInput(
                f"{name} is not a usable model of patients. {error} Use a model.json as histoloop saved it."
            ) from error

    @classmethod
    def from_plain(cls, value: dict[str, Any]) -> Self:
        if (version := value.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise InvalidInput(f"Its format is {version!r:.20}, and this version of histoloop reads {FORMAT_VERSION}.")
        with_keys("It", value, [field.name for field in fields(cls)])
        scorer = _scorer_of(value["kind"])
        parameters = with_keys("Its parameters", value["parameters"], [field.name for field in fields(scorer)])
        value = value | {"parameters": scorer(**parameters)}
        return cls(**value)

    def save(self, path: str | Path) -> Path:
        with replacing(Path(path)) as partial:
            partial.write_text(self.to_json() + "\n", encoding="utf-8")
        return Path(path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.from_json(read_bytes(Path(path)), name=path)

    def _scores(self, features: Floats) -> Floats:
        is_unknown = np.isnan(features[:, AGE])
        scores = np.zeros(len(features))
        scores[~is_unknown] = self.parameters.scores(features[~is_unknown])
        if len(supposed := features[is_unknown]):
            for age in self.parameters.telling_ages():
                supposed[:, AGE] = age
                scores[is_unknown] = np.maximum(scores[is_unknown], self.parameters.scores(supposed))
        return scores


def _scorer_of(kind: object) -> type[Scorer]:
    if not isinstance(kind, str) or kind not in KINDS:
        raise InvalidInput(f"The kind {kind!r:.40} is not one of {', '.join(KINDS)}.")
    return KINDS[kind]
