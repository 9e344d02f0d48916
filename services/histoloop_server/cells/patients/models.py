"""The four models of Li et al. 2023, with the settings of their code. Each is fitted on one thread."""

import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import xgboost
from scipy.special import logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from histoloop.cells.scorers import LEAF, Linear, Scorer, Trees
from histoloop_server.arrays import Floats, Integers, Mask
from histoloop_server.cells.patients.folds import Patients

_BOOSTING = {
    "objective": "binary:logistic",
    "eta": 0.05,
    "max_depth": 4,
    "min_child_weight": 4,
    "gamma": 0.6,
    "subsample": 0.8,
    "colsample_bytree": 0.8,
    "alpha": 5e-5,
    "tree_method": "exact",
    "nthread": 1,
}
_MOST_ROUNDS, _PATIENCE, _STOPPING_PARTS = 1000, 25, 5

# One tree's nodes: the feature, the limit or output, and the two children, which are LEAF at a leaf.
Nodes = tuple[Integers, Floats, Integers, Integers]


def logistic_regression(patients: Patients, seed: int) -> Pipeline:
    return _standardised(LogisticRegression(max_iter=1000, random_state=seed), patients)


def svm(patients: Patients, seed: int) -> Pipeline:
    """Its score is the logistic function of the margin, so 0.5 is the SVM's own boundary."""
    return _standardised(LinearSVC(loss="hinge", tol=1e-2, max_iter=100_000, random_state=seed), patients)


def random_forest(patients: Patients, seed: int) -> RandomForestClassifier:
    return RandomForestClassifier(10, random_state=seed).fit(patients.features, patients.is_positive)


def boosted_trees(patients: Patients, seed: int) -> xgboost.Booster:
    """A part of these same patients decides the number of trees. The published code lets the test fold decide."""
    settings, is_aside = _BOOSTING | {"seed": seed}, patients.folds(_STOPPING_PARTS, seed) == 0
    trial = xgboost.train(
        settings,
        _matrix(patients, ~is_aside),
        _MOST_ROUNDS,
        evals=[(_matrix(patients, is_aside), "aside")],
        early_stopping_rounds=_PATIENCE,
        verbose_eval=False,
    )
    return xgboost.train(settings, _matrix(patients, np.ones_like(is_aside)), trial.best_iteration + 1)


def plain_linear(pipeline: Pipeline) -> Linear:
    scaler, model = pipeline
    weights = model.coef_[0] / scaler.scale_
    return Linear(tuple(weights), model.intercept_[0] - weights @ scaler.mean_)


def plain_forest(forest: RandomForestClassifier) -> Trees:
    def nodes(tree: Any) -> Nodes:
        values = np.where(tree.children_left == LEAF, tree.value[:, 0, 1], tree.threshold)
        return tree.feature, values, tree.children_left, tree.children_right

    return _joined([nodes(each.tree_) for each in forest.estimators_], None)


def plain_boosted(booster: xgboost.Booster) -> Trees:
    learner = json.loads(booster.save_raw("json"))["learner"]
    # From XGBoost 3.1 on, this is a list of one.
    base_score = float(learner["learner_model_param"]["base_score"].strip("[]"))
    return _joined(map(_boosted_nodes, learner["gradient_booster"]["model"]["trees"]), logit(base_score))


# The simplest first, as that one wins a tie.
MODELS: dict[str, Callable[[Patients, int], Scorer]] = {
    "logistic_regression": lambda patients, seed: plain_linear(logistic_regression(patients, seed)),
    "svm": lambda patients, seed: plain_linear(svm(patients, seed)),
    "random_forest": lambda patients, seed: plain_forest(random_forest(patients, seed)),
    "xgboost": lambda patients, seed: plain_boosted(boosted_trees(patients, seed)),
}


def _standardised(model: Any, patients: Patients) -> Pipeline:
    return make_pipeline(StandardScaler(), model).fit(patients.features, patients.is_positive)


def _matrix(patients: Patients, is_taken: Mask) -> xgboost.DMatrix:
    return xgboost.DMatrix(patients.features[is_taken], patients.is_positive[is_taken], nthread=1)


def _boosted_nodes(tree: dict[str, Any]) -> Nodes:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    values = np.array(tree["split_conditions"], np.float32)
    # XGBoost goes left below its limit, and we at or below ours.
    values = np.where(left == LEAF, values, np.nextafter(values, np.float32(-np.inf)))
    # Pruning leaves nodes behind that nothing leads to, and reuses their places.
    order = [0]
    for node in order:
        order += [left[node], right[node]] if left[node] != LEAF else []
    places = np.full(len(left) + 1, LEAF)
    places[order] = range(len(order))
    return np.array(tree["split_indices"])[order], values[order], places[left[order]], places[right[order]]


def _joined(trees: Iterable[Nodes], bias: float | None) -> Trees:
    columns = list(zip(*trees, strict=True))
    sizes = [len(each) for each in columns[0]]
    roots = np.cumsum([0, *sizes[:-1]])
    features, values, left, right = map(np.concatenate, columns)
    starts = np.repeat(roots, sizes)
    features, left, right = (np.where(left == LEAF, LEAF, each) for each in (features, left + starts, right + starts))
    return Trees(roots.tolist(), features.tolist(), values.tolist(), left.tolist(), right.tolist(), bias)
