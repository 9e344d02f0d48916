from dataclasses import dataclass, field

import numpy as np
import pytest

import histoloop
from histoloop_server.inference.scores import SCORES
from histoloop_server.orchestrator.strategies import STRATEGIES, make_strategy, ohicsa
from histoloop_server.orchestrator.strategies.focal import Focal
from histoloop_server.orchestrator.strategies.focus import Focus
from histoloop_server.outliers.coverage import cover
from histoloop_server.outliers.lof import LocalOutlierFactor


@dataclass
class FakeRound:
    draws: np.ndarray
    points: np.ndarray
    reference: np.ndarray
    class_counts: np.ndarray
    available: np.ndarray
    artifact: np.ndarray | None = None
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self):
        self.class_names = [str(number) for number in range(len(self.class_counts))]
        self.chosen = len(self.points) + np.arange(len(self.reference))
        self.classified, self.targets = self.chosen, np.arange(len(self.chosen)) % len(self.class_counts)

    def views(self, rows, count):
        return np.resize(self.draws, (count, *self.draws.shape[1:]))[:, rows]

    def discriminate(self, labelled, unlabelled, rows, schedule):
        return (self.vectors(rows, "unit") @ self.vectors(labelled, "unit").T).max(axis=1)

    def scores(self, rows, names):
        artifact = np.zeros(len(self.points)) if self.artifact is None else self.artifact
        return {name: artifact[rows] if name == "artifact" else SCORES[name](self.draws[:, rows]) for name in names}

    def vectors(self, rows, space):
        return np.concatenate([self.points, self.reference])[rows]

    def lof(self, rows, space, k):
        return LocalOutlierFactor(self.reference, k)(self.points[rows])

    def cover(self, rows, weights, count):
        return rows[cover(self.points[rows], weights, self.reference, count, self.rng)]


def random_round(size=200, counts=(5, 3, 0), **more):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(size + sum(counts), 6)).astype(np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    draws = rng.dirichlet(np.ones(len(counts)), (4, size))
    return FakeRound(draws, points[:size], points[size:], np.array(counts), np.arange(0, size, 2), **more)


@pytest.mark.parametrize("name", STRATEGIES)
class TestEveryStrategy:
    @pytest.mark.parametrize("counts", [(0, 0, 0), (4, 0, 0), (5, 3, 0), (1,) * 40])
    @pytest.mark.parametrize("count", [1, 20, 100])
    def test_picks_exactly_that_many_available_rows(self, name, counts, count):
        round_ = random_round(counts=counts)
        picks = make_strategy(name, {}).select(round_, count).tolist()
        assert len(set(picks)) == len(picks) == count
        assert set(picks) <= set(round_.available)

    def test_repeats_itself_from_the_same_seed(self, name):
        first, second = (make_strategy(name, {}).select(random_round(), 10) for _ in range(2))
        assert first.tolist() == second.tolist()

    def test_fills_the_batch_when_everything_looks_like_an_artifact(self, name):
        assert len(set(make_strategy(name, {}).select(random_round(artifact=np.ones(200)), 30))) == 30

    def test_refuses_an_unknown_option(self, name):
        with pytest.raises(histoloop.InvalidInput, match="no option 'speed'"):
            make_strategy(name, {"speed": 1})


@pytest.mark.parametrize("case", ["focal_score", "focal_score_sum", "focal_score_mnist"])
def test_focal_matches_its_worked_example(worked_examples, case):
    given, expected = worked_examples[case]
    arrays = [np.array(given[name]) for name in ("probs", "query", "reference", "counts")]
    round_ = FakeRound(*arrays, available=np.arange(5))
    focal = Focal(given["lambda_al"], given["lambda_ood"], given["k"], given["aleatoric_reduction"] == "sum")
    np.testing.assert_allclose(focal.score(round_, round_.available), expected["score"], rtol=1e-4, atol=1e-6)
    assert focal.select(round_, 5).tolist() == expected["ranking"]


def test_focus_offers_a_few_rejected_patches_and_no_more():
    artifact = np.where(np.arange(200) < 100, 0.9, 0)
    picks = [Focus().select(random_round(artifact=artifact, rng=np.random.default_rng(seed)), 20) for seed in range(30)]
    assert 0 < (np.concatenate(picks) < 100).mean() < 0.05


def test_focus_prefers_the_rare_class_at_equal_uncertainty():
    round_ = random_round(counts=(50, 50, 1))
    round_.draws = np.where(np.arange(200)[:, None] < 100, [0.6, 0.4, 0], [0.4, 0, 0.6])[None]
    assert (Focus().select(round_, 10) >= 100).mean() >= 0.7


@pytest.mark.parametrize("name", ["least-confidence", "margin", "entropy", "bald", "mean-std", "epistemic"])
def test_a_baseline_takes_its_worked_examples_highest(worked_examples, name):
    given, expected = worked_examples[name.replace("-", "_")]
    round_ = FakeRound(np.array(given["probs"]), np.eye(5), np.eye(5), np.array([1, 1, 1]), np.arange(5))
    assert make_strategy(name, {}).select(round_, 2).tolist() == expected["top2"]


@pytest.mark.parametrize("case", ["alhs", "alhs_budget_exceeds_pool"])
def test_alhs_matches_its_worked_example(worked_examples, case):
    given, expected = worked_examples[case]
    size = len(given["p_labelled"])
    round_ = FakeRound(
        np.array([given["task_probs"]]), np.eye(size), np.eye(size), np.array([1, 1, 1]), np.arange(size)
    )
    round_.discriminate = lambda *_: np.array(given["p_labelled"])
    count = min(given["budget"], size)
    for rule, picks in expected["selected"].items():
        assert make_strategy("alhs", {"rule": rule}).select(round_, count).tolist() == picks
    at_random = make_strategy("alhs", {"rule": "random"}).select(round_, count)
    assert all(pick in part for pick, part in zip(at_random, expected["parts"], strict=True))
    if "top_k_ablation" in expected:
        assert make_strategy("alhs", {"stratified": False}).select(round_, count).tolist() == expected["top_k_ablation"]


@pytest.mark.parametrize("case", ["binary_10", "binary_7", "multiclass", "multiclass_no_normal"])
def test_the_committee_and_its_control_match_the_worked_example(worked_examples, case):
    given, expected = worked_examples[f"committee_{case}"]
    votes, informative = np.array(given["votes"]), np.array(expected["informative"])
    size, classes = votes.shape
    draws = np.eye(classes)[np.array([np.repeat(np.arange(classes), row) for row in votes]).T]
    round_ = FakeRound(draws, np.eye(size), np.eye(size), np.ones(classes), np.arange(size))
    options = {"trees": len(draws), "normal_class": "" if given["normal_class"] is None else "0"}
    assert (-make_strategy("committee", options).score(round_, round_.available)).tolist() == expected["excess"]
    assert informative[make_strategy("committee", options).select(round_, informative.sum())].all()
    assert not informative[
        make_strategy("committee", options | {"control": True}).select(round_, (~informative).sum())
    ].any()


@pytest.mark.parametrize("case", ["binary", "k3", "truncated"])
def test_ohicsas_diversity_matches_its_worked_example(worked_examples, case):
    given, expected = worked_examples[f"ohicsa_diversity_{case}"]
    arrays = [np.array(given[name]) for name in ("labelled_features", "labels", "candidates")]
    np.testing.assert_allclose(ohicsa.diversity(*arrays, given["k"]), expected["diversity"], rtol=1e-7)


@pytest.mark.parametrize("case", ["theta_0.5", "theta_0.8", "constant"])
def test_ohicsas_score_matches_its_worked_example(worked_examples, case):
    given, expected = worked_examples[f"ohicsa_score_{case}"]
    score = ohicsa.mixed(np.array(given["uncertainty"]), np.array(given["diversity"]), given["theta"])
    np.testing.assert_allclose(score, expected["score"], rtol=1e-7, atol=1e-9)


def test_ohicsa_runs_from_gan_bald_to_pure_diversity():
    def picks(name, **options):
        return make_strategy(name, options).select(random_round(), 10).tolist()

    assert picks("ohicsa", theta=1) == picks("gan-bald") == picks("bald") != picks("ohicsa")
    round_ = on_a_circle([5, 100, 170, 40], [0, 180])
    assert make_strategy("ohicsa", {"theta": 0}).select(round_, 2).tolist() == [1, 3]


def test_aift_scores_the_quarter_of_the_views_that_are_surest_of_the_likeliest_class():
    first = np.array([0.6, 0.05, 0.9, 0.55, 0.7, 0.6, 0.6, 0.6])
    views = np.stack([first, 1 - first], axis=1)[:, None]
    entropy = -sum(p * np.log(p) for p in (0.9, 0.1, 0.7, 0.3))
    divergence = 2 * (0.2 * np.log(0.9 / 0.7) - 0.2 * np.log(0.1 / 0.3))
    score = make_strategy("aift", {"diversity_weight": 3}).of_views(views)
    assert score.tolist() == pytest.approx([entropy + 3 * divergence])


def on_a_circle(degrees, labelled, draws=None):
    def points(angles):
        return np.column_stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))])

    draws = np.full((1, len(degrees), 2), 0.5) if draws is None else draws
    return FakeRound(draws, points(degrees), points(labelled), np.array([1, 1]), np.arange(len(degrees)))


@pytest.mark.parametrize("name", ["coreset", "dal"])
def test_each_pick_counts_as_labelled_for_the_next(name):
    assert make_strategy(name, {}).select(on_a_circle([10, 175, 180, 100, 275], [0, 0]), 3).tolist() == [2, 4, 3]


def test_o_medal_takes_the_farthest_from_the_moving_centroid_among_the_most_uncertain():
    draws = np.array([[[0.5, 0.5]] * 5 + [[0.9, 0.1]]])
    round_ = on_a_circle([120, 125, 250, 10, 20, 180], [0, 0], draws)
    assert make_strategy("o-medal", {}).select(round_, 2).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("alhs", {"rule": "best"}, "one of entropy"),
        ("committee", {"trees": 2.5}, "whole number"),
        ("ohicsa", {"theta": 2}, "from 0 to 1"),
        ("focal", {"lambda_al": float("nan")}, "a number"),
        ("focal", {"kl_weight": "1"}, "a number"),
    ],
)
def test_an_option_of_the_wrong_kind_is_explained(name, options, message):
    with pytest.raises(histoloop.InvalidInput, match=message):
        make_strategy(name, options)
