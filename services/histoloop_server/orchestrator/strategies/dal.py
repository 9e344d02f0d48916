"""Discriminative active learning (Gissin and Shalev-Shwartz, 2019): the patches that look least like a labelled one."""

from dataclasses import dataclass

import numpy as np

from histoloop_server.arrays import Integers
from histoloop_server.discrimination import Schedule
from histoloop_server.orchestrator.strategies.random import RandomAtFirst
from histoloop_server.orchestrator.strategies.strategy import Round, top

_SUB_BATCHES = 20
_UNLABELLED_PER_LABELLED = 10
_SCHEDULE = Schedule(epochs=50, batch_size=256, learning_rate=1e-3, halvings=0, balanced=True, enough_accuracy=0.98)


@dataclass(frozen=True)
class Dal(RandomAtFirst):
    def choose(self, round_: Round, rows: Integers, count: int) -> Integers:
        picks, order = rows[:0], round_.rng.permutation(rows)
        for part in np.array_split(np.arange(count), min(count, _SUB_BATCHES)):
            labelled, left = np.concatenate([round_.chosen, picks]), np.setdiff1d(rows, picks)
            others = order[~np.isin(order, picks)][: _UNLABELLED_PER_LABELLED * len(labelled)]
            logits = round_.discriminate(labelled, others, left, _SCHEDULE)
            picks = np.concatenate([picks, left[top(-logits, len(part))]])
        return picks
