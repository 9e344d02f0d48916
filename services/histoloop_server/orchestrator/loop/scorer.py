"""The `Evidence` that a model gives about some vectors, computed by the workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.strategies import make_strategy
from histoloop_server.orchestrator.strategies.strategy import SpaceName
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.tensors import read_arrays

_OUTLIER_NEIGHBOURS = 10


@dataclass(frozen=True)
class Assessment:
    """`scores` has `p_<class>`, `epistemic`, `aleatoric`, `outlier` and `acquisition`."""

    labels: list[str | None]
    scores: dict[str, Floats]


class Scorer:
    def __init__(
        self, workspace: Workspace, project: Project, model: Model, vectors: Callable[[Integers, SpaceName], Floats]
    ) -> None:
        self._workspace = workspace
        self.class_names: Sequence[str] = project.classes
        self._model = model
        self._vectors = vectors
        self._scores: dict[bytes, dict[str, Floats]] = {}
        self.strategy = make_strategy(project.strategy, project.strategy_options)
        self.class_counts: Integers = np.zeros(len(project.classes), np.int64)
        self.class_counts[: len(model.class_counts)] = model.class_counts

    def scores(self, rows: Integers, names: Sequence[str]) -> dict[str, Floats]:
        known = self._scores.setdefault(rows.tobytes(), {})
        if "artifact" in names and "artifact" not in known:
            known["artifact"] = self._model.artifact_probability(self._workspace, self.vectors(rows, "smooth"))
        if missing := [name for name in names if name not in known]:
            smooth = self.vectors(rows, "smooth")
            known |= self._workspace.inference.score(self._model.key("head"), smooth, len(self.class_names), missing)
        return {name: known[name] for name in names}

    def vectors(self, rows: Integers, space: SpaceName) -> Floats:
        return self._vectors(rows, space)

    def lof(self, rows: Integers, space: SpaceName, k: int) -> Floats:
        reference = read_arrays(self._workspace.store, self._model.key("reference"))[space]
        return self._workspace.outliers.lof(reference, self.vectors(rows, space), k)

    def assess(self, rows: Integers) -> Assessment:
        found = self.scores(rows, ["probabilities", "epistemic", "aleatoric"])
        p = found.pop("probabilities")
        scores = {f"p_{name}": p[:, i] for i, name in enumerate(self.class_names)} | found
        scores["outlier"] = self.lof(rows, "unit", _OUTLIER_NEIGHBOURS)
        scores["acquisition"] = self.strategy.score(self, rows).astype(np.float32)
        return Assessment([self.class_names[i] if self.class_counts.any() else None for i in p.argmax(axis=1)], scores)
