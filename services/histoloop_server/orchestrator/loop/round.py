"""The `Round` that strategies see, computed by the workers."""

from collections.abc import Sequence

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.vectors import Vectors
from histoloop_server.orchestrator.strategies.strategy import SpaceName
from histoloop_server.orchestrator.workspace import Workspace


class WorkerRound:
    def __init__(
        self, workspace: Workspace, snapshot: Snapshot, model: Model, vectors: Vectors, leased: Integers
    ) -> None:
        self._workspace = workspace
        self._snapshot = snapshot
        self._model = model
        self._vectors = vectors
        self._chosen = np.union1d(snapshot.answered, leased)
        self._scores: dict[bytes, dict[str, Floats]] = {}
        self.available = snapshot.rows_except(self._chosen)
        self.class_counts: Integers = np.bincount(snapshot.targets, minlength=len(snapshot.project.classes))
        self.rng = np.random.default_rng(snapshot.project.seed_for(snapshot.labels.events, "selection"))

    def scores(self, rows: Integers, names: Sequence[str]) -> dict[str, Floats]:
        known = self._scores.setdefault(rows.tobytes(), {})
        if "artifact" in names and "artifact" not in known:
            known["artifact"] = self._model.artifact_probability(self._workspace, self.vectors(rows, "smooth"))
        if missing := [name for name in names if name not in known]:
            smooth = self.vectors(rows, "smooth")
            known |= self._workspace.inference.score(self._model.key("head"), smooth, len(self.class_counts), missing)
        return {name: known[name] for name in names}

    def vectors(self, rows: Integers, space: SpaceName) -> Floats:
        return self._vectors(rows, space)

    def lof(self, rows: Integers, space: SpaceName, k: int) -> Floats:
        return self._workspace.outliers.lof(
            self.vectors(self._snapshot.classified, space), self.vectors(rows, space), k
        )

    def cover(self, rows: Integers, weights: Floats, count: int) -> Integers:
        vectors, chosen = self.vectors(rows, "unit"), self.vectors(self._chosen, "unit")
        return rows[self._workspace.outliers.cover(vectors, weights, chosen, count, int(self.rng.integers(2**63)))]
