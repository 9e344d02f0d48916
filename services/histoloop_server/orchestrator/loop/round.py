"""The `Round` that strategies see, computed by the workers."""

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.discrimination import Schedule
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.loop.scorer import Scorer
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.vectors import Vectors
from histoloop_server.orchestrator.workspace import Workspace


class WorkerRound(Scorer):
    def __init__(
        self, workspace: Workspace, snapshot: Snapshot, model: Model, vectors: Vectors, leased: Integers
    ) -> None:
        super().__init__(workspace, snapshot.project, model, vectors)
        self._discriminator: Floats = np.empty(0, np.float32)
        self.chosen: Integers = np.union1d(snapshot.answered, leased)
        self.available = snapshot.rows_except(self.chosen, snapshot.held)
        self.rng = np.random.default_rng(snapshot.project.seed_for(snapshot.labels.events, "selection"))

    def cover(self, rows: Integers, weights: Floats, count: int) -> Integers:
        vectors, chosen = self.vectors(rows, "unit"), self.vectors(self.chosen, "unit")
        return rows[self._workspace.outliers.cover(vectors, weights, chosen, count, int(self.rng.integers(2**63)))]

    def discriminate(self, labelled: Integers, unlabelled: Integers, rows: Integers, schedule: Schedule) -> Floats:
        vectors = (self.vectors(labelled, "unit"), self.vectors(unlabelled, "unit"), self.vectors(rows, "unit"))
        seed = int(self.rng.integers(2**63))
        logits, self._discriminator = self._workspace.inference.discriminate(
            *vectors, schedule, self._discriminator, seed
        )
        return logits
