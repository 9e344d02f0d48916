"""From true classes and predictions to an `Evaluation`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from histoloop.evaluation import Confusion, Estimate, Evaluation, Reliability
from histoloop.metrics import Tallies
from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.study.intervals import intervals

_FEW_CASES = 10
_MOST_GROUPS = 100


@dataclass(frozen=True)
class Outcomes:
    """A row for each patch or slide.

    Attributes:
        order: The classes that have one.
        groups: For some columns of the manifest, each row's cell.
    """

    unit: Literal["patch", "slide"]
    classes: Sequence[str]
    truth: Integers
    probabilities: Floats
    weights: Floats
    cases: Integers
    order: Sequence[int] = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def tallies(self, rows: Integers | slice = slice(None)) -> Tallies:
        cases = np.unique(self.cases[rows], return_inverse=True)[1]
        return Tallies(self.truth[rows], self.probabilities[rows], self.weights[rows], cases)


def evaluation(
    outcomes: Outcomes, project: str, model: str, model_id: str, split: str, notes: Sequence[str]
) -> Evaluation:
    tallies, classes, notes = outcomes.tallies(), list(outcomes.classes), list(notes)
    estimates = list(_estimates(outcomes, np.arange(len(outcomes.truth)), "", ""))
    for column, cells in outcomes.groups.items():
        groups, positions = np.unique(np.array(cells, object), return_inverse=True)
        if len(groups) > _MOST_GROUPS:
            notes.append(f"The column {column} has over {_MOST_GROUPS} values, too many to measure each.")
            continue
        for position, group in enumerate(groups):
            estimates += _estimates(outcomes, np.flatnonzero(positions == position), column, group or "not given")
    if absent := [name for name, weight in zip(classes, tallies.actual.sum(axis=0), strict=True) if not weight]:
        notes.append(f"There is no example of {', '.join(absent)}, so the means over classes leave that out.")
    if tallies.case_count < _FEW_CASES:
        notes.append(f"With fewer than {_FEW_CASES} cases, the intervals are rough and may be too narrow.")
    confusion = tallies.confusion()
    return Evaluation(
        project,
        model,
        model_id,
        split,
        outcomes.unit,
        now(),
        classes,
        estimates,
        [Confusion(classes[i], classes[j], int(confusion[i, j])) for i, j in np.argwhere(confusion).tolist()],
        [Reliability(*each) for each in tallies.reliability()],
        notes,
    )


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _estimates(outcomes: Outcomes, rows: Integers, column: str, group: str) -> Iterator[Estimate]:
    truth, predicted = outcomes.truth[rows], outcomes.probabilities[rows].argmax(axis=1)
    for metric, target, *figures in intervals(outcomes.tallies(rows), outcomes.order, np.random.default_rng(0)):
        own = rows if target is None else rows[(predicted if metric == "precision" else truth) == target]
        label, (value, low, high) = "" if target is None else outcomes.classes[target], figures
        assert value is not None
        yield Estimate(metric, label, column, group, value, low, high, len(own), len(np.unique(outcomes.cases[own])))
