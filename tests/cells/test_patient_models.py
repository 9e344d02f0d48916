import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import xgboost
from scipy.special import expit

from benchmarks.cervical_counts import published_counts
from histoloop.cells.comparison import Comparison, Settings, prepared
from histoloop.cells.counts import checked_counts, features_of
from histoloop.cells.patient_model import PatientModel
from histoloop.cells.scorers import Linear, Trees
from histoloop.errors import InputWarning, InvalidInput
from histoloop.exchange.counts_table import read_counts
from histoloop_server.cells.patients import compare, models, significance
from histoloop_server.cells.patients.folds import Patients
from histoloop_server.cells.patients.thresholds import threshold_for
from histoloop_server.cells.patients.validation import fold_thresholds

pytestmark = pytest.mark.cells

# Positive from 50 abnormal cells at the age of 40, and from fewer in the old.
LINEAR = PatientModel("svm", Linear((0.1, 0, 0, 0.1, 0, 0, 0), -9), 0.5, 0.95, 0.9, 0.9, 0.05)
# Positive only above 30 and up to 35.
STEPS = Trees((0,), (0, -1, 0, -1, -1), (30, 0, 35, 1, 0), (1, -1, 3, -1, -1), (2, -1, 4, -1, -1), None)
FOREST = replace(LINEAR, kind="random_forest", parameters=STEPS)


def cohort(count=120, seed=0, **columns):
    random, is_positive = np.random.default_rng(seed), np.arange(count) % 2 == 0
    made = {
        "patient": [f"P{row}" for row in range(count)],
        "age": random.integers(20, 75, count),
        "normal": random.integers(4000, 12000, count),
        "suspect": random.poisson(30, count),
        "abnormal": random.lognormal(np.where(is_positive, 4.5, 3), 0.6).astype(int),
        "label": np.where(is_positive, "positive", "negative"),
    }
    return pa.table(made | columns)


def rows(*values):
    columns = dict(zip(("age", "normal", "suspect", "abnormal"), zip(*values, strict=True), strict=True))
    return pa.table({"patient": [f"P{row}" for row in range(len(values))], **columns})


@pytest.fixture(scope="module")
def comparison():
    return compare(*prepared(cohort(), None), Settings())


def test_features_are_capped_and_never_nan():
    features = features_of(checked_counts(rows((40, 19000, 600, 400), (30, 90, 6, 4), (50, 0, 0, 0))))
    expected = [[40, 9500, 300, 200, 0.02, 500, 0.05], [30, 90, 6, 4, 0.04, 10, 0.1], [50, 0, 0, 0, 0, 0, 0]]
    np.testing.assert_allclose(features, expected)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (rows((40, 1, 1, 1)).drop_columns("suspect"), "no column 'suspect'"),
        (rows((40, 1, -1, 1)), r"patient P0\): suspect is -1"),
        (rows((40, 1, 1, 0.5)), "abnormal is 0.5"),
        (rows((40, None, 1, 1)), "normal is empty"),
        (rows((1984, 1, 1, 1)), "age is 1984"),
        (rows((40, "many", 1, 1)), "'normal' of the counts is not numbers"),
        (cohort(2, patient=["a", " "]), "Row 2 of the counts names no patient"),
        ("counts.csv", "Give a pyarrow.Table"),
    ],
)
def test_a_wrong_table_is_explained(table, message):
    with pytest.raises(InvalidInput, match=message):
        checked_counts(table)


def test_a_spreadsheet_is_read_as_it_was_meant(tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text(
        "Counts for May\nPatient ID;Age (years);Normal cells;yin-yang;yang;Diagnosis;site\n"
        "007;41,5;9.897;6;70;HSIL;A\n008;n/a;10.000;0;0.0;;B\nTotal;;19.897;6;70;;\n"
    )
    assert read_counts(path).to_pydict() == {
        "patient": ["007", "008"],
        "age": [41.5, None],
        "normal": [9897, 10000],
        "suspect": [6, 0],
        "abnormal": [70, 0],
        "label": ["HSIL", None],
        "site": ["A", "B"],
    }
    with pytest.raises(InvalidInput, match="line 3: its diagnosis is 'HSIL'"):
        read_counts(path, label="negative")


@pytest.mark.parametrize(
    "row", ["a,40,9.000,1,1", "a,40,,1,1", "a,40,-5,1,1", "a,40,2.5,1,1", "a,400,1,1,1", ",4,1,1,1"]
)
def test_a_doubtful_row_is_refused(tmp_path, row):
    (tmp_path / "c.csv").write_text(f"patient,age,normal,suspect,abnormal\n{row}\n")
    with pytest.raises(InvalidInput, match=r"c\.csv, line 2"):
        read_counts(tmp_path / "c.csv")


def test_too_few_cells_are_never_negative():
    counts = rows((40, 5000, 0, 0), (40, 4999, 0, 0), (40, 100, 0, 90), (119, 0, 0, 0), (40, 30000, 0, 90))
    screened = LINEAR.screen(counts)
    assert screened["result"].to_pylist() == ["negative", "unsatisfactory", "positive", "unsatisfactory", "negative"]
    assert screened["cells"].to_pylist() == [5000, 4999, 190, 0, 30090]
    assert LINEAR.screen(screened) == screened
    assert FOREST.screen(counts[:0]).schema == screened.schema


def test_an_unknown_age_scores_as_the_worst_age(comparison):
    for model in (LINEAR, FOREST, *(each.model for each in comparison.models.values())):
        unknown = model.screen(cohort(20, 1).drop_columns("age"))["score"].to_numpy()
        known = [model.screen(cohort(20, 1, age=[age] * 20))["score"].to_numpy() for age in np.arange(15, 100.1, 0.5)]
        np.testing.assert_allclose(unknown, np.max(known, axis=0))


def test_plain_models_score_as_the_libraries_do():
    patients = Patients(*prepared(cohort(400), None))
    new = np.concatenate([prepared(cohort(400, 1), None)[0], patients.features])
    # Halves fall exactly on the trees' limits.
    new[::2, :4] += 0.5
    regression, svm = models.logistic_regression(patients, 0), models.svm(patients, 0)
    forest, boosted = models.random_forest(patients, 0), models.boosted_trees(patients, 0)
    for plain, expected in [
        (models.plain_linear(regression), regression.predict_proba(new)[:, 1]),
        (models.plain_linear(svm), expit(svm.decision_function(new))),
        (models.plain_forest(forest), forest.predict_proba(new)[:, 1]),
        (models.plain_boosted(boosted), boosted.predict(xgboost.DMatrix(new))),
    ]:
        np.testing.assert_allclose(plain.scores(new), expected, atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        {"left": [0, -1, 3, -1, -1]},
        {"right": [2, -1, 0, -1, -1]},
        {"right": [2, -1, 3, -1, -1]},
        {"left": [1, -1, 9, -1, -1]},
        {"left": [1, -1, -1, -1, -1]},
        {"left": [1]},
        {"roots": []},
        {"features": [7, -1, 0, -1, -1]},
        {"values": [30, 0, 35, 2, 0]},
        {"values": [float("nan"), 0, 35, 1, 0]},
        {"values": [10**400, 0, 35, 1, 0]},
        {"bias": "1"},
        {"kind": "svm"},
        {"kind": []},
        {"threshold": 2},
        {"least_cells": True},
        {"format_version": 2},
        {"parameters": None},
        {"surplus": 1},
    ],
)
def test_a_damaged_model_is_refused(change):
    value = json.loads(FOREST.to_json())
    (value["parameters"] if set(change) <= set(value["parameters"]) else value).update(change)
    with pytest.raises(InvalidInput, match="not a usable model"):
        PatientModel.from_json(json.dumps(value))


@pytest.mark.parametrize("wrong", [{"sensitivity": 95}, {"sensitivity": 0}, {"prevalence": 1}, {"seed": -1}])
def test_wrong_settings_are_refused(wrong):
    with pytest.raises(InvalidInput, match=next(iter(wrong))):
        Settings(**wrong)


def test_a_comparison_travels_and_is_saved(comparison, tmp_path):
    assert Settings.from_json(Settings(0.9, 0.01, 100, 3).to_json()) == Settings(0.9, 0.01, 100, 3)
    assert Comparison.from_json(comparison.to_json()) == comparison
    assert f"The best by AUC is {comparison.best}" in str(comparison)
    names = [path.name for path in comparison.save(tmp_path) if path.stat().st_size]
    assert names == ["report.html", "roc.png", "precision_recall.png", "importance.png", "model.json"]
    loaded = PatientModel.load(tmp_path / "model.json")
    assert loaded == comparison.model
    assert loaded.id == comparison.model.id != replace(loaded, threshold=0.123).id
    for each in comparison.models.values():
        assert "abnormal" in max(each.importance, key=each.importance.get)


def test_labels_are_obvious_or_named():
    for labels in ([True, False], [1.0, 0.0], ["Yang", "yin "]):
        assert prepared(cohort(20, label=labels * 10), None)[1].tolist() == [True, False] * 10
    assert prepared(cohort(30, label=["HSIL", "hsil.\0", "NILM"] * 10), "HSIL")[1].sum() == 20
    graded = cohort(40, label=["HSIL", "NILM", "LSIL", "NILM"] * 10)
    assert prepared(graded, ["hsil", "LSIL"])[1].tolist() == [True, False] * 20
    with pytest.raises(InvalidInput, match=r"'HSIL', 'LSIL', 'NILM'\. Name those"):
        prepared(graded, None)
    with pytest.raises(InvalidInput, match="No patient has the label 'HISL'"):
        prepared(graded, ["HISL", "LSIL"])
    with pytest.raises(InvalidInput, match="9 positive and 9 negative"):
        prepared(cohort(18), None)
    with pytest.warns(InputWarning, match=r"no diagnosis: 2 rows \(P20, P21\)"):
        assert len(prepared(cohort(22, label=["a", "b"] * 10 + [None, "N/A"]), "a")[0]) == 20


def test_some_ages_must_not_be_missing():
    with pytest.raises(InvalidInput, match=r"age is missing in 1 row \(P0\)"):
        prepared(cohort(20, age=[None] + [40] * 19), None)


def test_the_smallest_cohort_without_ages_is_compared():
    with pytest.warns(InputWarning, match="counts alone"):
        found = compare(*prepared(cohort(20).drop_columns("age"), None), Settings())
    assert "Age is not used" in str(found)
    for each in found.models.values():
        assert each.model.screen(cohort(5))["score"] == each.model.screen(cohort(5).drop_columns("age"))["score"]


def test_ids_change_nothing():
    telling = cohort(patient=[f"{'yin' if row % 2 else 'yang'}/{999 - row}" for row in range(120)])
    for ours, theirs in zip(prepared(cohort(), None), prepared(telling, None), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_shuffled_labels_give_chance_even_where_patients_repeat():
    labels = np.random.default_rng(1).permutation(cohort(200)["label"])
    spellings = [[f"{row + 1:0{width}}" for row in range(200)] for width in (1, 6)]
    found = compare(*prepared(pa.concat_tables(cohort(200, label=labels, patient=s) for s in spellings)), Settings())
    assert found.patients == 200
    for each in found.models.values():
        assert 0.35 < each.auc < 0.62
        assert each.at_target.specificity < 0.2


@pytest.mark.parametrize("kind", ["logistic_regression", "xgboost"])
def test_a_folds_threshold_owes_nothing_to_that_fold(kind):
    patients = Patients(*prepared(cohort(80), None))
    folds = patients.folds(10, 0)
    flipped = replace(patients, is_positive=patients.is_positive ^ (folds == 3))
    before, after = (fold_thresholds(kind, each, folds, Settings()) for each in (patients, flipped))
    assert np.flatnonzero(before == after).tolist() == [3]


def test_the_threshold_reaches_the_target():
    scores, is_positive = np.array([0.9, 0.8, 0.6, 0.2, 0.7, 0.4, 0.1]), np.arange(7) < 4
    assert [threshold_for(target, scores, is_positive) for target in (0.5, 0.75, 0.76)] == pytest.approx(
        [0.75, 0.5, 0.15]
    )


def test_significance_is_adjusted_and_survives_ties():
    assert significance.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    equal = {name: [1.0] * 10 for name in "abcd"}
    assert significance.friedman_p(equal) == 1
    assert {each.adjusted_p for each in significance.differences(equal)} == {1}
    worse = equal | {"a": np.linspace(0.5, 0.9, 10).tolist()}
    assert significance.friedman_p(worse) < 0.001
    assert significance.differences(worse)[0].adjusted_p == pytest.approx(6 * 2 / 2**10)


def test_the_published_counts_reach_the_papers_level(public_data):
    counts = published_counts(public_data / "cervical_counts")
    assert counts["patient"][0].as_py().endswith("\\00011810")
    found = compare(*prepared(counts, None), Settings())
    best = found.models[found.best]
    assert (found.positives, found.negatives, found.with_few_cells) == (211, 189, 6)
    assert best.auc >= 0.99
    # The folds alone move the accuracy by up to a point either side of the paper's 97%.
    assert min(best.at_half.accuracy, best.at_target.accuracy) >= 0.96


def test_any_positive_slide_makes_its_patient_positive_and_test_patients_are_left_out():
    labels = ["HSIL; NILM"] * 10 + ["NILM"] * 14
    table = cohort(24, label=labels).append_column("split", pa.array(["training"] * 22 + ["test"] * 2))
    with pytest.warns(InputWarning, match="held out for testing: 2 rows"):
        assert prepared(table, "HSIL")[1].tolist() == [True] * 10 + [False] * 12
