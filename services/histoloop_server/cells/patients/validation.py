"""Cross-validates one kind of model, its threshold included."""

import itertools
from collections.abc import Sequence

import numpy as np
from sklearn import metrics

from histoloop.cells.comparison import Candidate, Curve, Settings
from histoloop.cells.counts import FEATURES
from histoloop.cells.diagnoses import FOLDS
from histoloop.cells.patient_model import PatientModel
from histoloop.cells.scorers import Scorer
from histoloop_server.arrays import Floats, Integers
from histoloop_server.cells.patients.folds import Patients
from histoloop_server.cells.patients.models import MODELS
from histoloop_server.cells.patients.thresholds import rates_of, threshold_for

_SHUFFLES = 5
_MOST_POINTS = 1000


def validated(kind: str, patients: Patients, folds: Integers, settings: Settings) -> Candidate:
    fit, truth = MODELS[kind], patients.is_positive
    scorers = [fit(patients.where(folds != fold), settings.seed) for fold in range(FOLDS)]
    scores = _out_of_fold(scorers, patients.features, folds)
    at_target = rates_of(scores >= fold_thresholds(kind, patients, folds, settings)[folds], truth)
    auc = float(metrics.roc_auc_score(truth, scores))
    false_alarms, caught, _ = metrics.roc_curve(truth, scores)
    precision, recall, _ = metrics.precision_recall_curve(truth, scores, drop_intermediate=True)
    return Candidate(
        model=PatientModel(
            kind=kind,
            parameters=fit(patients, settings.seed),
            threshold=threshold_for(settings.sensitivity, scores, truth),
            target_sensitivity=settings.sensitivity,
            sensitivity=at_target.sensitivity,
            specificity=at_target.specificity,
            prevalence=settings.prevalence,
            least_cells=settings.least_cells,
        ),
        auc=auc,
        fold_aucs=tuple(float(metrics.roc_auc_score(truth[folds == k], scores[folds == k])) for k in range(FOLDS)),
        average_precision=float(metrics.average_precision_score(truth, scores)),
        at_half=rates_of(scores >= 0.5, truth),
        at_target=at_target,
        importance={
            name: auc - _shuffled_auc(scorers, patients, folds, column, settings.seed)
            for column, name in enumerate(FEATURES)
        },
        roc=_curve(false_alarms, caught),
        precision_recall=_curve(recall, precision),
    )


def fold_thresholds(kind: str, patients: Patients, folds: Integers, settings: Settings) -> Floats:
    """For each fold, from a cross-validation over the other nine.

    The other folds' ordinary out-of-fold scores would not do: their models have seen this fold. A model fitted without
    two folds serves the inner validation of both, which halves the work.
    """
    inner = np.full((FOLDS, len(folds)), np.nan)
    for pair in itertools.combinations(range(FOLDS), 2):
        scorer = MODELS[kind](patients.where(~np.isin(folds, pair)), settings.seed)
        for outer, scored in (pair, pair[::-1]):
            inner[outer, folds == scored] = scorer.scores(patients.features[folds == scored])
    truth = patients.is_positive
    return np.array(
        [threshold_for(settings.sensitivity, inner[k, folds != k], truth[folds != k]) for k in range(FOLDS)]
    )


def _out_of_fold(scorers: Sequence[Scorer], features: Floats, folds: Integers) -> Floats:
    scores = np.empty(len(folds))
    for fold, scorer in enumerate(scorers):
        scores[folds == fold] = scorer.scores(features[folds == fold])
    return scores


def _shuffled_auc(scorers: Sequence[Scorer], patients: Patients, folds: Integers, column: int, seed: int) -> float:
    """Every kind of model meets the same shuffles."""
    random, features, aucs = np.random.default_rng(seed), patients.features.copy(), []
    for _ in range(_SHUFFLES):
        features[:, column] = random.permutation(features[:, column])
        aucs.append(metrics.roc_auc_score(patients.is_positive, _out_of_fold(scorers, features, folds)))
    return float(np.mean(aucs))


def _curve(across: Floats, up: Floats) -> Curve:
    kept = np.linspace(0, len(across) - 1, min(len(across), _MOST_POINTS)).round().astype(int)
    return tuple(zip(across[kept].round(5).tolist(), up[kept].round(5).tolist(), strict=True))
