"""Samples of rows whose order is already random."""

import numpy as np

from histoloop_server.arrays import Integers


def equally_of(groups: Integers, count: int) -> Integers:
    """At most `count` positions, ascending: the first of each group, and equally many as far as each has them."""
    by_group, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    rank = np.empty(len(groups), np.int64)
    rank[by_group] = np.arange(len(groups)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.sort(np.argsort(rank, kind="stable")[:count])
