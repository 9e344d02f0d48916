"""How well nuclei were found and classified."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from histoloop.cells.matching import candidates, confidences, matched
from histoloop.cells.nucleus import Nucleus
from histoloop.cells.rates import Rates
from histoloop.reports import cells as reports
from histoloop.reports.rendering import as_text


@dataclass(frozen=True)
class CellMetrics:
    """Means are over the classes that have a true nucleus.

    Attributes:
        detection: Whatever the class. It has no true negatives.
        classes: Each against the rest. A missed nucleus is a false negative, and an invented one a false positive.
        average_precision: By class, over the nuclei that were reported.
        confusion: (true, found), with a last row and column for no nucleus.
    """

    fields: int
    detection: Rates
    classes: dict[str, Rates]
    average_precision: dict[str, float]
    average_recall: dict[str, float]
    confusion: list[list[int]]

    def __str__(self) -> str:
        return as_text(reports.metrics(self))

    @property
    def mean_ap(self) -> float:
        return _mean(self.average_precision.values())

    @property
    def mean_ar(self) -> float:
        return _mean(self.average_recall.values())


def measure(
    classes: Sequence[str], fields: Iterable[tuple[Sequence[Nucleus], Sequence[Nucleus], float]]
) -> CellMetrics:
    """Each field has its true nuclei, its found ones, and the pixels within which a point counts as found."""
    number, count = {name: position for position, name in enumerate(classes)}, 0
    confusion = np.zeros((len(classes) + 1,) * 2, np.int64)
    ranked: dict[str, list[tuple[float, bool]]] = {name: [] for name in classes}
    for truth, found, radius_px in fields:
        count += 1
        partner = matched(pairs := candidates(truth, found, radius_px))
        right = matched([pair for pair in pairs if found[pair.found].label == truth[pair.true].label])
        for row, (each, confidence) in enumerate(zip(found, confidences(found), strict=True)):
            confusion[number[truth[partner[row]].label] if row in partner else -1, number[each.label]] += 1
            ranked[each.label].append((confidence, row in right))
        for row in set(range(len(truth))) - set(partner.values()):
            confusion[number[truth[row].label], -1] += 1
    actual, called, hits = confusion.sum(axis=1).tolist(), confusion.sum(axis=0).tolist(), confusion.diagonal().tolist()
    rates = {
        name: Rates(hits[i], called[i] - hits[i], actual[i] - hits[i], sum(actual) - actual[i] - called[i] + hits[i])
        for name, i in number.items()
    }
    present = {name: actual[i] for name, i in number.items() if actual[i]}
    return CellMetrics(
        count,
        Rates(int(confusion[:-1, :-1].sum()), actual[-1], called[-1], 0),
        rates,
        {name: _summed_precision(ranked[name]) / total for name, total in present.items()},
        {name: sum(is_right for _, is_right in ranked[name]) / total for name, total in present.items()},
        confusion.tolist(),
    )


def _summed_precision(ranked: Sequence[tuple[float, bool]]) -> float:
    """At each right one, going down the confidences. Ties share the precision at their end."""
    confidence, is_right = np.array(sorted(ranked, reverse=True)).reshape(-1, 2).T
    last = np.searchsorted(-confidence, -confidence, "right")
    return float((np.cumsum(is_right)[last - 1] / last * is_right).sum())


def _mean(values: Iterable[float]) -> float:
    return sum(found) / len(found) if (found := list(values)) else math.nan
