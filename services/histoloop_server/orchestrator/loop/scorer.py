"""The `Evidence` that a model gives about some vectors, computed by the workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.loop.sight import Sight
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.strategies.strategy import SpaceName
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.points import Points
from histoloop_server.storage.tensors import read_arrays

_OUTLIER_NEIGHBOURS = 10


@dataclass(frozen=True)
class Assessment:
    """`scores` has `p_<class>`, `epistemic`, `aleatoric`, `outlier` and `acquisition`."""

    labels: list[str | None]
    scores: dict[str, Floats]

    def columns(self) -> dict[str, Any]:
        import pyarrow as pa

        return {"label": pa.array(self.labels, pa.string()), **self.scores}


class Scorer:
    def __init__(self, workspace: Workspace, project: Project, model: Model, sight: Sight) -> None:
        self._workspace = workspace
        self.class_names: Sequence[str] = project.classes
        self.model = model
        self._sight = sight
        self._scores: dict[bytes, dict[str, Floats]] = {}
        self.strategy = project.make_strategy()
        self.class_counts: Integers = np.zeros(len(project.classes), np.int64)
        self.class_counts[: len(model.class_counts)] = model.class_counts

    def scores(self, rows: Integers, names: Sequence[str]) -> dict[str, Floats]:
        known = self._scores.setdefault(rows.tobytes(), {})
        if "artifact" in names and "artifact" not in known:
            known["artifact"] = (
                self.model.artifact_probability(self._workspace, self._sight.points(rows))
                if self.model.has_rejector
                else np.zeros(len(rows), np.float32)
            )
        if missing := [name for name in names if name not in known]:
            known |= self._score(self._sight.points(rows), missing)
        return {name: known[name] for name in names}

    def vectors(self, rows: Integers, space: SpaceName) -> Floats:
        points = self._sight.points(rows)
        return points.unit if space == "unit" else points.smooth

    def lof(self, rows: Integers, space: SpaceName, k: int) -> Floats:
        reference = read_arrays(self._workspace.store, self.model.key("reference"))[space]
        return self._workspace.outliers.lof(reference, self.vectors(rows, space), k)

    def assess(self, rows: Integers) -> Assessment:
        found = self.scores(rows, ["probabilities", "epistemic", "aleatoric"])
        p = found.pop("probabilities")
        scores = {f"p_{name}": p[:, i] for i, name in enumerate(self.class_names)} | found
        scores["outlier"] = self.lof(rows, "unit", _OUTLIER_NEIGHBOURS)
        scores["acquisition"] = self.strategy.score(self, rows).astype(np.float32)
        return Assessment([self.class_names[i] if self.class_counts.any() else None for i in p.argmax(axis=1)], scores)

    def _score(self, points: Points, names: Sequence[str]) -> dict[str, Floats]:
        return self._workspace.inference.score(self.model.key("head"), points, len(self.class_names), names)
