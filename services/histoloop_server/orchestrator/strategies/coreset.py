"""Greedy k-centres (Sener and Savarese, 2018): again and again, the patch farthest from all that are chosen."""

from dataclasses import dataclass

import numpy as np

from histoloop_server.arrays import Integers
from histoloop_server.orchestrator.strategies.random import RandomAtFirst
from histoloop_server.orchestrator.strategies.strategy import Round

_BLOCK_ROWS = 512


@dataclass(frozen=True)
class Coreset(RandomAtFirst):
    def choose(self, round_: Round, rows: Integers, count: int) -> Integers:
        # Between unit vectors, the nearest has the largest cosine.
        vectors, chosen = round_.vectors(rows, "unit"), round_.vectors(round_.chosen, "unit")
        nearest = np.full(len(rows), -np.inf)
        for start in range(0, len(chosen), _BLOCK_ROWS):
            nearest = np.maximum(nearest, (vectors @ chosen[start : start + _BLOCK_ROWS].T).max(axis=1))
        picks = []
        for _ in range(count):
            picks.append(pick := nearest.argmin())
            nearest = np.maximum(nearest, vectors @ vectors[pick])
            nearest[pick] = np.inf
        return rows[np.array(picks)]
