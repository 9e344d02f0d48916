"""95% intervals from resampling whole cases, as the patches of one patient are far from independent.

Percentiles of the resamples are too narrow with few cases, and have no width at all when every answer is right. So the
resamples give only the variance. That becomes a number of independent trials, and those Clopper and Pearson's
interval, after Korn and Graubard (1998).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from histoloop.metrics import Tallies
from histoloop_server.arrays import Floats

_RESAMPLES = 1000
_MOST_RESAMPLED_CELLS = 20_000_000


class Interval(NamedTuple):
    """`target` is a class, for a measure of one. There are no bounds unless two cases bear on it."""

    metric: str
    target: int | None
    value: float
    low: float | None
    high: float | None


def resamples(case_count: int, rng: np.random.Generator) -> Floats:
    """(resamples, cases): how often each is drawn."""
    count = min(_RESAMPLES, max(100, _MOST_RESAMPLED_CELLS // case_count))
    drawn = rng.integers(case_count, size=(count, case_count)) + case_count * np.arange(count)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)


def intervals(tallies: Tallies, order: Sequence[int], rng: np.random.Generator) -> Iterator[Interval]:
    """Of every measure that has a value."""
    once, times = tallies.once, resamples(tallies.case_count, rng)
    totals, balanced = tallies.totals, class_balanced(tallies)
    overall = {
        "balanced_accuracy": (tallies.balanced_accuracy, balanced, 0),
        "accuracy": (tallies.accuracy, totals, 0),
        "kappa": (tallies.kappa, totals, -1),
        **({"quadratic_kappa": (lambda t: tallies.kappa(t, order), totals, -1)} if order else {}),
        "auc": (tallies.auc, balanced, 0),
        "brier": (tallies.brier, totals, 0),
    }
    for name, (measure, weights, least) in overall.items():
        if not np.isnan(value := float(measure(once)[0])):
            yield Interval(name, None, value, *bounds(value, measure(times), weights, least))
    yield _calibration(tallies, times)
    by_class = {
        "recall": (tallies.recall, tallies.actual),
        "precision": (tallies.precision, tallies.called),
        "auc": (tallies.class_auc, tallies.actual),
    }
    for name, (of_each, weights) in by_class.items():
        resampled = of_each(times)
        for target, value in enumerate(of_each(once)[0].tolist()):
            if not np.isnan(value):
                yield Interval(name, target, value, *bounds(value, resampled[:, target], weights[:, target]))


def class_balanced(tallies: Tallies) -> Floats:
    """Each case's weight in a mean over classes."""
    return np.asarray((tallies.actual / np.maximum(tallies.actual.sum(axis=0), 1e-300)).sum(axis=1))


def bounds(
    value: float, resampled: Floats, weights: Floats, least: float = 0
) -> tuple[float, float] | tuple[None, None]:
    """For a measure from `least` to 1, in which the cases have those weights."""
    from scipy.special import betaincinv

    if np.count_nonzero(weights) < 2 or np.isnan(resampled).all():
        return None, None
    cases, t = _cases_and_quantile(weights)
    share = min(1, max(0, (value - least) / (1 - least)))
    variance = float(np.nanvar(resampled)) / (1 - least) ** 2 * cases / (cases - 1)
    # With no spread to go by, each case counts as one trial.
    trials = share * (1 - share) / variance * (1.96 / t) ** 2 if variance > 1e-20 and 0 < share < 1 else cases
    right, wrong = share * trials, (1 - share) * trials
    low, high = betaincinv(right, wrong + 1, 0.025) if right else 0, betaincinv(right + 1, wrong, 0.975) if wrong else 1
    return least + (1 - least) * float(low), least + (1 - least) * float(high)


def _calibration(tallies: Tallies, times: Floats) -> Interval:
    """Chance alone opens gaps, so the estimate is too high; the lower bound allows for that."""
    gaps, resampled = tallies.calibration_gaps(tallies.once), tallies.calibration_gaps(times)
    value = float(np.abs(gaps).sum())
    low, high = bounds(value, np.abs(resampled).sum(axis=1), tallies.totals)
    if low is not None:
        cases, t = _cases_and_quantile(tallies.totals)
        noise = resampled.std(axis=0) * (cases / (cases - 1)) ** 0.5
        low = min(low, float(np.maximum(np.abs(gaps[0]) - t * noise, 0).sum()))
    return Interval("calibration_error", None, value, low, high)


def _cases_and_quantile(weights: Floats) -> tuple[float, float]:
    """A few large cases tell less than their number suggests: Kish's effective number, and Student's t for it."""
    from scipy.special import stdtrit

    cases = max(2.0, float(weights.sum() ** 2 / (weights**2).sum()))
    return cases, float(stdtrit(cases - 1, 0.975))
