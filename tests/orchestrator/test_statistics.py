import numpy as np
import pytest

from benchmarks.interval_coverage import WORLDS, coverage
from histoloop.metrics import Tallies
from histoloop_server.orchestrator.study import forecast, priorities
from histoloop_server.orchestrator.study.intervals import intervals


@pytest.mark.slow
def test_the_intervals_of_500_studies_cover_the_truth_92_to_98_percent_of_the_time():
    found = coverage(WORLDS["30 patients, 600 reads"])
    for metric in ("balanced_accuracy", "accuracy", "kappa", "quadratic_kappa", "auc", "brier"):
        assert 0.92 <= found[metric, None] <= 0.98, metric
    assert min(found.values()) >= 0.92


def _found(truth, called, cases):
    tallies = Tallies(np.array(truth), np.eye(2)[called] * 0.8 + 0.1, np.ones(len(truth)), np.array(cases))
    return {each[:2]: each[2:] for each in intervals(tallies, (), np.random.default_rng(0))}


def test_a_perfect_score_on_few_cases_is_not_given_as_certain():
    truth = [0, 1] * 500
    value, low, high = _found(truth, truth, np.arange(1000) // 200)["accuracy", None]
    assert (value, high) == (1, 1)
    assert low == pytest.approx(0.025 ** (1 / 5))


def test_one_case_gives_no_interval():
    found = _found([0, 0, 1, 1], [0, 1, 1, 1], [0, 1, 1, 1])
    assert found["recall", 1] == (1, None, None)
    assert found["recall", 0][1] is not None


def test_any_beginning_of_the_order_gives_unbiased_totals_and_favours_what_is_rare():
    rng = np.random.default_rng(0)
    guesses, cases = (rng.random(2000) < 0.02).astype(int), np.minimum(rng.geometric(0.3, 2000), 8)
    rates = priorities.rates(cases, guesses, rng.random(2000) < 0.2)
    totals, drawn = [], []
    for _ in range(1000):
        turns = priorities.turns(rates, rng)
        *read, following = np.argsort(turns)[:101]
        totals.append(np.bincount(guesses[read], 1 / priorities.probabilities(rates[read], turns[following]), 2))
        drawn.append(guesses[read].mean())
    assert np.mean(totals, axis=0) == pytest.approx(np.bincount(guesses), rel=0.03)
    assert np.mean(drawn) > 4 * guesses.mean()


def test_the_forecast_follows_a_power_law_and_expects_nothing_of_a_flat_or_falling_curve():
    labels = np.array([30, 45, 60, 80, 110, 150, 200])
    curves = np.array([0.95 - 1.5 * labels**-0.6, np.full(7, 0.8), np.linspace(0.8, 0.7, 7)])
    assert forecast.gains(labels, curves, 100) == pytest.approx([1.5 * (200**-0.6 - 300**-0.6), 0, 0], abs=1e-9)
