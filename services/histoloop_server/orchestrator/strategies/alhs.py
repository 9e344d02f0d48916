"""ALHS: Sun et al., Using deep learning in pathology image analysis: A novel active learning strategy based on latent
representation, 2023."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.discrimination import Schedule
from histoloop_server.options import ranged
from histoloop_server.orchestrator.strategies.random import RandomAtFirst
from histoloop_server.orchestrator.strategies.strategy import Evidence, Round, top

_MOST_TRAINED_ON = 4096


@dataclass(frozen=True)
class Alhs(RandomAtFirst):
    """Sorts the pool by how labelled it looks, cuts it into as many parts as there are picks, and takes one from each.

    Attributes:
        rule: What the pick within a part is the highest of.
        stratified: If False, take the patches that look least labelled, as the paper's ablation does.
        autoencoder: If False, the discriminator reads what the head does, as in the other ablation.
        epochs: Of the discriminator. The paper has 100.
    """

    rule: Literal["entropy", "margin", "least_confidence", "random"] = "entropy"
    stratified: bool = True
    autoencoder: bool = True
    epochs: int = ranged(10, 1, 1000)

    @property
    def needs_autoencoder(self) -> bool:
        return self.autoencoder

    def choose(self, round_: Round, rows: Integers, count: int) -> Integers:
        schedule = Schedule(
            self.epochs, batch_size=64, learning_rate=0.01, halvings=4, balanced=False, enough_accuracy=2
        )
        logits = round_.discriminate(round_.chosen, round_.rng.permutation(rows)[:_MOST_TRAINED_ON], rows, schedule)
        order = top(-logits, len(rows))
        if not self.stratified:
            return rows[order[:count]]
        scores = round_.rng.random(len(rows)) if self.rule == "random" else self.score(round_, rows)
        parts = map(np.sort, np.array_split(order, count))
        return rows[[int(part[scores[part].argmax()]) for part in parts]]

    def score(self, evidence: Evidence, rows: Integers) -> Floats:
        return super().score(evidence, rows) if self.rule == "random" else evidence.scores(rows, [self.rule])[self.rule]
