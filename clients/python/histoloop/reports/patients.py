"""A comparison of the models of patients, in words and tables."""

import base64
import math
from pathlib import Path
from statistics import fmean, stdev

from histoloop.cells.comparison import Comparison
from histoloop.cells.counts import FEATURES
from histoloop.cells.rates import Rates
from histoloop.exchange.extra import needing_files_extra
from histoloop.replacing import replacing
from histoloop.reports.patients_figures import FIGURES
from histoloop.reports.rendering import Section, as_html, counted

_MEASURES = {
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "accuracy": "accuracy",
    "PPV": "ppv",
    "NPV": "npv",
    "F1": "f1",
    "G-mean": "g_mean",
}


def sections(comparison: Comparison) -> list[Section]:
    halves = [[name, *_measures(each.at_half)] for name, each in comparison.models.items()]
    return [
        Section("Models of patients", 1, _overview(comparison)),
        _ranking(comparison),
        _at_target(comparison),
        Section("At the threshold 0.5", 2, table=[["model", *_MEASURES], *halves]),
        _differences(comparison),
        _importance(comparison),
    ]


def write_report(comparison: Comparison, folder: Path) -> list[Path]:
    """The page holds its pictures, so that it can be sent on alone."""
    paths, pictures = [folder / "report.html"], ""
    with needing_files_extra():
        for name, (description, draw) in FIGURES.items():
            paths.append(folder / f"{name}.png")
            with replacing(paths[-1]) as partial:
                draw(comparison, partial)
            source = f"data:image/png;base64,{base64.b64encode(paths[-1].read_bytes()).decode()}"
            pictures += f'<img alt="{description}" src="{source}" style="height: 340px; max-width: 100%">\n'
    with replacing(paths[0]) as partial:
        partial.write_text(as_html(sections(comparison)).replace("<h2>", pictures + "<h2>", 1), encoding="utf-8")
    return paths


def _overview(comparison: Comparison) -> list[str]:
    best, model, rows = (
        comparison.models[comparison.best],
        comparison.model,
        comparison.positives + comparison.negatives,
    )
    of_patients = counted(comparison.patients, "patient")
    ppv, npv = map(_percent, best.predictive_values)
    texts = [
        f"{of_patients if rows == comparison.patients else f'{rows:,} rows of {of_patients}'} "
        f"({comparison.positives:,} positive, {comparison.negatives:,} negative), in {len(best.fold_aucs)} folds with "
        f"seed {comparison.settings.seed}.",
        f"The best by AUC is {comparison.best} ({best.auc:.3f}). It calls a score of {model.threshold:.3g} or more "
        f"positive: sensitivity {model.sensitivity:.1%}, specificity {model.specificity:.1%}. Where "
        f"{_stated(model.prevalence)} of patients are positive, its PPV is {ppv} and its NPV {npv}.",
        f"These figures rest on {counted(best.at_target.false_negatives, 'false negative')} and "
        f"{counted(best.at_target.false_positives, 'false positive')}, and the best of several models looks a little "
        "better than it is. Check it on new patients before relying on it.",
    ]
    if model.specificity < 0.5 or model.threshold == 0:
        texts.append("To reach the target it calls most negative patients positive, so it is of little use as it is.")
    if comparison.with_few_cells:
        texts.append(
            f"Under {model.least_cells:,} cells: {counted(comparison.with_few_cells, 'row')}, counted here by score "
            "alone. In screening, such a slide is positive or unsatisfactory, never negative."
        )
    return texts if comparison.uses_age else [*texts, "Age is not used, as it was unknown or the same for all."]


def _ranking(comparison: Comparison) -> Section:
    rows = [
        [name, f"{m.auc:.3f}", f"{fmean(m.fold_aucs):.3f} ± {stdev(m.fold_aucs):.3f}", f"{m.average_precision:.3f}"]
        for name, m in comparison.models.items()
    ]
    return Section("Out-of-fold scores", 2, table=[["model", "AUC", "by fold (mean ± SD)", "average precision"], *rows])


def _at_target(comparison: Comparison) -> Section:
    prevalence = _stated(comparison.settings.prevalence)
    rows = [
        [name, *_measures(each.at_target), *map(_percent, each.predictive_values)]
        for name, each in comparison.models.items()
    ]
    return Section(
        f"At the threshold for {_stated(comparison.settings.sensitivity)} sensitivity",
        2,
        ["Each fold's threshold was chosen without it, so the sensitivity can fall on either side of the target."],
        [["model", *_MEASURES, f"PPV at {prevalence}", f"NPV at {prevalence}"], *rows],
    )


def _differences(comparison: Comparison) -> Section:
    rows = [[f"{d.first} and {d.second}", f"{d.p:.2g}", f"{d.adjusted_p:.2g}"] for d in comparison.differences]
    text = (
        f"Friedman's test of the folds' AUCs gives p = {comparison.friedman_p:.2g}. Folds share training patients, so "
        "take these tests as a guide."
    )
    return Section("Whether the models differ", 2, [text], [["pair", "Wilcoxon p", "Holm-adjusted"], *rows])


def _importance(comparison: Comparison) -> Section:
    rows = [[name, *(f"{each.importance[name]:z.3f}" for each in comparison.models.values())] for name in FEATURES]
    text = "The AUC lost when a feature is shuffled. Features made of the same counts can stand in for each other."
    return Section("Importance of the features", 2, [text], [["feature", *comparison.models], *rows])


def _measures(rates: Rates) -> list[str]:
    return [_percent(getattr(rates, name)) for name in _MEASURES.values()]


def _percent(share: float) -> str:
    """A rare condition's NPV must not be rounded up to certainty."""
    if math.isnan(share):
        return "-"
    return f"{min(share, 0.9999):.2%}" if 0.999 < share < 1 else f"{share:.1%}"


def _stated(share: float) -> str:
    return f"{share * 100:g}%"
