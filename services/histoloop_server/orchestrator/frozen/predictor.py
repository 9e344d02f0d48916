"""All that a prediction depends on, as of one moment: a draft that a job has pinned, or a frozen model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from histoloop_server.arrays import Floats, Integers, Mask
from histoloop_server.orchestrator.loop.model import Model, naming
from histoloop_server.orchestrator.loop.scorer import Scorer
from histoloop_server.orchestrator.loop.sight import Sight
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.training import networks
from histoloop_server.orchestrator.training.feed import Feed
from histoloop_server.orchestrator.training.networks import Network
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.store import digest
from histoloop_server.storage.tensors import mapped_arrays, read_arrays

if TYPE_CHECKING:
    import pyarrow as pa

# Why a patch is left uncalled. The first that applies is given.
DOUBTS = ("artifact", "unusual", "uncertain")
LEAST_CONFIDENCE = 0.6


@dataclass(frozen=True)
class Predictor:
    """Attributes:
    project: Its settings and classes as they were.
    class_ids: For each of those classes, the id that it has in the project that now holds the model.
    distrusted: For each kind of quality flag, whether it marks an artifact.
    slide_weights: A regression from a slide's summary to `slide_labels`.
    """

    name: str
    id: str
    project: Project
    model: Model
    classifier: Network | None
    familiarity_key: str
    class_ids: Sequence[int]
    distrusted: Sequence[bool]
    least_confidence: float = LEAST_CONFIDENCE
    slide_labels: Sequence[str] = ()
    slide_weights: Sequence[Sequence[float]] = ()
    is_frozen: bool = False

    @classmethod
    def of_draft(cls, state: ProjectState, snapshot: Snapshot, model: Model) -> "Predictor":
        workspace, project, pool = state.workspace, snapshot.project, snapshot.pool
        bank = pool.table[pool.bank]
        cases = snapshot.pools.cases.numbers([bank.image_ids[part] for part in bank.parts.tolist()])
        key = f"projects/{project.id}/familiarity/{digest(pool.bank_id, cases.tolist())}.safetensors"
        if not workspace.store.exists(key):
            workspace.outliers.fit_familiarity(key, bank.stored, cases)
        classifier = networks.of_model(workspace, project.id, model.classifier_id)
        distrusted = (snapshot.distrusted & project.quality_control).tolist()
        return cls(
            model.name, model.public_id, project, model, classifier, key, [*range(len(project.classes))], distrusted
        )

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Predictor":
        parts = {
            "project": Project.from_record(record["project"]),
            "model": Model(**record["model"]),
            "classifier": Network(**record["classifier"]) if record["classifier"] else None,
        }
        return cls(**{**record, **parts})

    def record(self) -> dict[str, Any]:
        return asdict(self)

    def objects(self) -> dict[str, str]:
        """The keys of those that its predictions depend on, by name."""
        model = self.model
        keys = {"head": model.key("head"), "reference": model.key("reference"), "familiarity": self.familiarity_key}
        keys |= {"rejector": model.key("rejector")} if model.has_rejector else {}
        return keys | ({"classifier": self.classifier.result_key} if self.classifier else {"space": model.space_key})

    def housed(self, project_id: str, folder_id: str) -> "Predictor":
        """Frozen, with all its objects in a folder of its own, which the caller fills."""
        model = replace(
            self.model, id=folder_id, project_id=project_id, parent_id=None, classifier_id=None, autoencoder_id=None
        )
        unlinked: dict[str, Any] = {"id": "", "project_id": project_id, "example_keys": [], "start_key": ""}
        return replace(
            self,
            project=replace(self.project, id=project_id),
            model=replace(model, space_key=model.key("space")),
            classifier=self.classifier and replace(self.classifier, **unlinked, result_key=model.key("classifier")),
            familiarity_key=model.key("familiarity"),
            is_frozen=True,
        )

    def seen(self, workspace: Workspace) -> Integers:
        """The keys of a frozen model's training images. A draft has seen no case that is held out."""
        return (
            read_arrays(workspace.store, self.model.key("seen"))["images"] if self.is_frozen else np.empty(0, np.int64)
        )

    def limits(self, workspace: Workspace) -> Floats:
        """The strangeness above which a patch is unusual, and the median above which a slide is."""
        return np.array(mapped_arrays(workspace.store, self.familiarity_key)["limits"])

    def scorer(self, workspace: Workspace, feed: Feed) -> Scorer:
        sight = Sight(workspace, self.project, feed, self.model.space_key, self.classifier)
        return Scorer(workspace, self.project, self.model, sight)

    def predict(self, workspace: Workspace, feed: Feed) -> "pa.Table":
        """A row for each of the feed's."""
        import pyarrow as pa

        scorer, rows = self.scorer(workspace, feed), np.arange(len(feed.table))
        found, scores = scorer.assess(rows), scorer.scores(rows, ["probabilities", "artifact"])
        strangeness = workspace.outliers.strangeness(self.familiarity_key, feed.table.stored)
        doubts = np.column_stack(
            [
                self._is_flagged(feed) | (scores["artifact"] > 0.5),
                strangeness > self.limits(workspace)[0],
                scores["probabilities"].max(axis=1) < self.least_confidence,
            ]
        )
        doubt = pa.array(DOUBTS).take(pa.array(doubts.argmax(axis=1), mask=~doubts.any(axis=1)))
        own = {"strangeness": strangeness, "doubt": doubt}
        return feed.table.to_arrow(found.columns() | own | naming(self.name, self.id, len(rows)))

    def _is_flagged(self, feed: Feed) -> Mask:
        """By quality control, which leaves a region that the user gave alone."""
        table = feed.table
        flagged: Mask = (table.quality > 127) @ np.array(self.distrusted, bool)
        parts = np.unique(table.parts[flagged]).tolist()
        known = feed.find([table.image_ids[part] for part in parts]) if parts else {}
        regions = [part for part in parts if (image := known.get(table.image_ids[part])) and image.region_key]
        return flagged & ~np.isin(table.parts, regions)
