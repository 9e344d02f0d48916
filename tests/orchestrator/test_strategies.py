from dataclasses import dataclass, field

import numpy as np
import pytest

import histoloop
from histoloop_server.inference.scores import SCORES
from histoloop_server.orchestrator.strategies import STRATEGIES, make_strategy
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

    def scores(self, rows, names):
        artifact = np.zeros(len(self.points)) if self.artifact is None else self.artifact
        return {name: artifact[rows] if name == "artifact" else SCORES[name](self.draws[:, rows]) for name in names}

    def vectors(self, rows, space):
        return self.points[rows]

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
