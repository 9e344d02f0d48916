"""The `Round` that strategies see, computed by the workers."""

import numpy as np

from histoloop_server import augmentation
from histoloop_server.arrays import Floats, Integers, Pixels
from histoloop_server.discrimination import Schedule
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.loop.scorer import Scorer
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.points import normalised

# Of rows in a pool's order, which is random. More would not fit in a message.
_MOST_SENT = 100_000
_MOST_LATENTS_SENT = 8192


class WorkerRound(Scorer):
    def __init__(self, state: ProjectState, snapshot: Snapshot, model: Model, leased: Integers) -> None:
        super().__init__(state.workspace, snapshot.project, model, state.sight(snapshot.pool, model))
        self._latents = state.latents(snapshot.pool, model.autoencoder_id)
        self._discriminator: Floats = np.empty(0, np.float32)
        self.classified, self.targets = snapshot.classified, snapshot.targets
        self.chosen: Integers = np.union1d(snapshot.answered, leased)
        self.available = snapshot.rows_except(self.chosen, snapshot.held)
        self.rng = np.random.default_rng(snapshot.project.seed_for(snapshot.labels.events, "selection"))

    def cover(self, rows: Integers, weights: Floats, count: int) -> Integers:
        vectors, chosen = self.vectors(rows, "unit"), self.vectors(self.chosen[:_MOST_SENT], "unit")
        return rows[self._workspace.outliers.cover(vectors, weights, chosen, count, int(self.rng.integers(2**63)))]

    def discriminate(self, labelled: Integers, unlabelled: Integers, rows: Integers, schedule: Schedule) -> Floats:
        if self._latents:
            found = [self._latents(each) for each in (labelled[:_MOST_LATENTS_SENT], unlabelled, rows)]
            # Means of ReLU outputs all point much the same way.
            centre, spread = found[1].mean(axis=0), found[1].std(axis=0)
            vectors = [normalised((each - centre) / (spread + 0.01 * spread.mean() + 1e-9)) for each in found]
        else:
            vectors = [self.vectors(each, "unit") for each in (labelled[-_MOST_SENT:], unlabelled, rows)]
        logits, self._discriminator = self._workspace.inference.discriminate(
            vectors[0], vectors[1], vectors[2], schedule, self._discriminator, int(self.rng.integers(2**63))
        )
        return logits

    def views(self, rows: Integers, count: int) -> Floats:
        def probabilities(patches: Pixels) -> Floats:
            points = self._sight.points_of(np.stack([augmentation.view(patch, self.rng) for patch in patches]))
            return self._score(points, ["probabilities"])["probabilities"]

        blocks = [np.stack([probabilities(patches) for _ in range(count)]) for _, patches in self._sight.patches(rows)]
        return np.concatenate(blocks, axis=1)
