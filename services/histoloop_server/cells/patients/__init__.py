"""Compares the four models of patients of Li et al. 2023, from features alone."""

import numpy as np

from histoloop.cells.comparison import Comparison, Settings
from histoloop.cells.counts import AGE, CAP_CELLS, CLASSES, FEATURES
from histoloop.cells.diagnoses import FOLDS, check_enough
from histoloop.errors import InvalidInput
from histoloop_server.arrays import Floats, Integers, Mask
from histoloop_server.cells.patients.folds import Patients
from histoloop_server.cells.patients.models import MODELS
from histoloop_server.cells.patients.significance import differences, friedman_p
from histoloop_server.cells.patients.validation import validated

MOST_ROWS = 20_000


def compare(features: Floats, is_positive: Mask, groups: Integers, settings: Settings) -> Comparison:
    """Takes what `histoloop.cells.comparison.prepared` gives. The rows of a group always share a fold."""
    patients = Patients(np.asarray(features, float), np.asarray(is_positive, bool), np.asarray(groups))
    _check(patients)
    folds = patients.folds(FOLDS, settings.seed)
    models = {kind: validated(kind, patients, folds, settings) for kind in MODELS}
    aucs = {kind: each.fold_aucs for kind, each in models.items()}
    cells = patients.features[:, [FEATURES.index(name) for name in CLASSES]].sum(axis=1).round()
    return Comparison(
        settings=settings,
        patients=len(np.unique(patients.groups)),
        positives=int(patients.is_positive.sum()),
        negatives=int((~patients.is_positive).sum()),
        with_few_cells=int((cells < min(settings.least_cells, CAP_CELLS)).sum()),
        uses_age=bool(np.ptp(patients.features[:, AGE])),
        models=models,
        friedman_p=friedman_p(aucs),
        differences=differences(aucs),
    )


def _check(patients: Patients) -> None:
    features, rows = patients.features, patients.is_positive.size
    if (features.shape, patients.is_positive.shape, patients.groups.shape) != ((rows, len(FEATURES)), (rows,), (rows,)):
        raise InvalidInput(
            f"There are features of shape {features.shape}, {rows:,} diagnoses and {patients.groups.size:,} groups. "
            f"Give {len(FEATURES)} features, a diagnosis and a group for each row."
        )
    if rows > MOST_ROWS:
        raise InvalidInput(f"There are {rows:,} rows, and at most {MOST_ROWS:,} are compared. Take a sample of them.")
    if not ((features >= 0) & (features.round() <= CAP_CELLS)).all():
        raise InvalidInput(f"A feature is not a number from 0 to {CAP_CELLS:,}. Make them from counts with `prepared`.")
    check_enough(patients.is_positive, patients.groups)
