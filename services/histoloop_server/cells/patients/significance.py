"""Whether models differ, from their AUCs on the same folds."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from histoloop.cells.comparison import Difference

# Equal AUCs can differ in their last bits, which would break ties.
_DECIMALS = 12


def friedman_p(aucs: Mapping[str, Sequence[float]]) -> float:
    table = np.round(list(aucs.values()), _DECIMALS)
    return 1.0 if (table == table[0]).all() else float(stats.friedmanchisquare(*table).pvalue)


def differences(aucs: Mapping[str, Sequence[float]]) -> tuple[Difference, ...]:
    pairs = list(itertools.combinations(aucs, 2))
    plain = [_wilcoxon_p(aucs[first], aucs[second]) for first, second in pairs]
    return tuple(Difference(*pair, p, adjusted) for pair, p, adjusted in zip(pairs, plain, holm(plain), strict=True))


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in adjusted[np.argsort(order)]]


def _wilcoxon_p(first: Sequence[float], second: Sequence[float]) -> float:
    gaps = np.round(np.subtract(first, second), _DECIMALS)
    # One unequal fold is as likely to favour either model.
    return float(stats.wilcoxon(gaps[gaps != 0]).pvalue) if np.count_nonzero(gaps) > 1 else 1.0
