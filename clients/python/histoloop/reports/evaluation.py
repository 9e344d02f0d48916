"""An evaluation in words and tables."""

from collections.abc import Iterator

from histoloop.evaluation import CurvePoint, Estimate, Evaluation
from histoloop.reports.rendering import Section, counted

_OVERALL = {
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "kappa": "kappa",
    "quadratic_kappa": "quadratic kappa",
    "auc": "mean AUC",
    "calibration_error": "calibration error",
    "brier": "Brier score",
}
_OF_CLASSES = {"recall": "recall", "precision": "precision", "auc": "AUC"}
_OF_GROUPS = ("balanced_accuracy", "kappa", "auc", "calibration_error")
_FRACTIONS = ("kappa", "quadratic_kappa", "auc", "brier")


def sections(found: Evaluation, depth: int = 1) -> Iterator[Section]:
    units = {"patch": "patches", "slide": "slides"}[found.unit]
    estimates = {(each.column, each.group, each.metric, each.label): each for each in found.estimates}
    whole = found["accuracy"]
    about = (
        f"Model {found.model} on {counted(whole.count, found.unit, units)} of {counted(whole.cases, 'case')} in "
        f"project {found.project}, {found.evaluated_at[:10]}. In brackets are 95% intervals, from resampling the cases."
    )
    overall = [[title, figure(found[name])] for name, title in _OVERALL.items() if ("", "", name, "") in estimates]
    title = f"{found.split.capitalize()}: {'patches' if found.unit == 'patch' else 'slide labels'}"
    yield Section(title, depth, [about, *found.notes], [["measure", "estimate"], *overall])

    counts = {(each.truth, each.predicted): each.count for each in found.confusion}
    rows = [
        [name, f"{sum(counts.get((name, other), 0) for other in found.classes):,}"]
        + [figure(estimates.get(("", "", metric, name))) for metric in _OF_CLASSES]
        for name in found.classes
    ]
    yield Section("By class", depth + 1, [], [["class", units, *_OF_CLASSES.values()], *rows])

    for column in dict.fromkeys(each.column for each in found.estimates if each.column):
        rows = [
            [each.group, f"{each.cases:,}", f"{each.count:,}"]
            + [figure(estimates.get((column, each.group, metric, ""))) for metric in _OF_GROUPS]
            for each in found.estimates
            if (each.column, each.metric) == (column, "accuracy")
        ]
        yield Section(
            f"By {column}", depth + 1, [], [[column, "cases", units, *map(_OVERALL.__getitem__, _OF_GROUPS)], *rows]
        )

    rows = [[name, *(f"{counts.get((name, other), 0):,}" for other in found.classes)] for name in found.classes]
    hint = f"The {units} of each true class, by what they were taken for. These are counts, with no weights."
    yield Section("Confusions", depth + 1, [hint], [["", *found.classes], *rows])
    rows = [[f"{each.confidence:.0%}", f"{each.accuracy:.0%}", f"{each.count:,}"] for each in found.reliability]
    yield Section("Calibration", depth + 1, [], [["confidence", "right", units], *rows])
    if found.slides:
        yield from sections(found.slides, depth)


def figure(estimate: Estimate | CurvePoint | None) -> str:
    if estimate is None:
        return "none"
    layout = ".3f" if isinstance(estimate, Estimate) and estimate.metric in _FRACTIONS else ".1%"
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value:{layout}} (one case)"
    return f"{estimate.value:{layout}} ({estimate.low:{layout}} to {estimate.high:{layout}})"
