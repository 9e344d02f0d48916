"""The plots of a comparison of the models of patients."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from histoloop.cells.comparison import Comparison
from histoloop.cells.counts import FEATURES
from histoloop.plotting import new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
_CHANCE = "#999999"
_SHARES = (-0.02, 1.02)


def roc(comparison: Comparison, path: Path) -> None:
    with new_figure(path, (5, 4.6)) as figure:
        axes = figure.subplots()
        _roc_curves(axes, comparison)
        axes.plot([0, 1], [0, 1], ":", color=_CHANCE)
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=_SHARES, ylim=_SHARES)
        axes.set_title("ROC, out of fold (dots: at the target sensitivity)", fontsize=10)
        axes.legend(loc="lower right", fontsize=8)
        # Good models differ only in the corner.
        if min(each.auc for each in comparison.models.values()) > 0.95:
            corner = axes.inset_axes((0.42, 0.36, 0.54, 0.46), xlim=(-0.005, 0.2), ylim=(0.8, 1.005))
            _roc_curves(corner, comparison)
            corner.tick_params(labelsize=7)


def precision_recall(comparison: Comparison, path: Path) -> None:
    share = comparison.positives / (comparison.positives + comparison.negatives)
    with new_figure(path, (5, 4.6)) as figure:
        axes = figure.subplots()
        for (name, each), colour in zip(comparison.models.items(), _COLOURS, strict=True):
            label = f"{name}, AP {each.average_precision:.3f}"
            axes.plot(*zip(*each.precision_recall, strict=True), color=colour, label=label, drawstyle="steps-post")
        axes.axhline(share, linestyle=":", color=_CHANCE)
        axes.set(xlabel="Sensitivity (recall)", ylabel="PPV (precision)", xlim=_SHARES, ylim=_SHARES)
        axes.set_title(f"Precision and recall, out of fold ({share:.0%} positive)", fontsize=10)
        axes.legend(loc="best", fontsize=8)


def importance(comparison: Comparison, path: Path) -> None:
    places, height = np.arange(len(FEATURES)), 0.8 / len(comparison.models)
    with new_figure(path, (6.2, 4.6)) as figure:
        axes = figure.subplots()
        for index, ((name, each), colour) in enumerate(zip(comparison.models.items(), _COLOURS, strict=True)):
            losses = [each.importance[feature] for feature in FEATURES]
            axes.barh(places - 0.4 + index * height, losses, height, align="edge", color=colour, label=name)
        axes.set_yticks(places, FEATURES)
        axes.invert_yaxis()
        axes.axvline(0, color="black", linewidth=0.6)
        axes.set_xlabel("AUC lost when the feature is shuffled")
        axes.set_title("Importance, out of fold", fontsize=10)
        axes.legend(loc="best", fontsize=8)


def _roc_curves(axes: "Axes", comparison: Comparison) -> None:
    for (name, each), colour in zip(comparison.models.items(), _COLOURS, strict=True):
        axes.plot(*zip(*each.roc, strict=True), color=colour, label=f"{name}, AUC {each.auc:.3f}")
        axes.plot(1 - each.at_target.specificity, each.at_target.sensitivity, "o", color=colour, mec="white", zorder=3)


FIGURES: dict[str, tuple[str, Callable[[Comparison, Path], None]]] = {
    "roc": ("ROC curves", roc),
    "precision_recall": ("Precision-recall curves", precision_recall),
    "importance": ("Importance of the features", importance),
}
