"""Greedy weighted coverage, after MaxHerding and Uncertainty Herding (Bae et al., 2024 and 2025)."""

import heapq

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.outliers.neighbours import nearest

_BANDWIDTH = 0.5
_MOST_CANDIDATES = 4000
_MOST_REFERENCES = 8000


def cover(vectors: Floats, weights: Floats, chosen: Floats, count: int, rng: np.random.Generator) -> Integers:
    """Take, `count` times, the row c with the largest Σ_n u(n)·max(0, k(c, n) − m(n)).

    u is the weights, k(a, b) = exp(−|a − b|² / 0.5), and m(n) the largest k between n and anything in
    `chosen` or taken so far. All vectors have length 1. A large problem is sampled in proportion to u.
    """
    count = min(count, len(vectors))
    if not count:
        return np.empty(0, np.int64)
    share = np.maximum(weights.astype(np.float64), 1e-30)
    share /= share.sum()
    race = rng.exponential(size=len(share)) / share
    candidates = np.sort(np.argsort(race)[: max(count, _MOST_CANDIDATES)])
    if len(vectors) > _MOST_REFERENCES:
        drawn, mass = np.unique(rng.choice(len(share), _MOST_REFERENCES, p=share), return_counts=True)
        references, u = vectors[drawn], mass.astype(np.float32)
    else:
        references, u = vectors, (share * len(share)).astype(np.float32)

    covered = np.zeros(len(references), np.float32)
    if len(chosen):
        covered = np.exp(-(nearest(references, chosen, 1)[0][:, 0] ** 2) / _BANDWIDTH)

    def gains(rows: Integers) -> tuple[Floats, Floats]:
        kernel = vectors[rows] @ references.T
        kernel -= 1
        kernel *= 2 / _BANDWIDTH
        np.exp(kernel, out=kernel)
        return (np.maximum(kernel, covered) - covered) @ u, kernel

    # Gains only fall, so a stale one is an upper bound and few need recomputing.
    first = np.concatenate([gains(block)[0] for block in np.array_split(candidates, len(candidates) // 128 + 1)])
    queue = [(-float(gain), int(row), 0) for gain, row in zip(first, candidates, strict=True)]
    heapq.heapify(queue)
    picks: list[int] = []
    while len(picks) < count:
        if queue[0][2] == len(picks):
            picks.append(heapq.heappop(queue)[1])
            covered = np.maximum(covered, gains(np.array(picks[-1:]))[1][0])
            continue
        stale = np.array([heapq.heappop(queue)[1] for _ in range(min(32, len(queue)))])
        for gain, row in zip(gains(stale)[0], stale, strict=True):
            heapq.heappush(queue, (-float(gain), int(row), len(picks)))
    return np.array(picks, np.int64)
