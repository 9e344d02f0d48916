"""From a snapshot's labels to a model."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from histoloop_server import augmentation
from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.loop.sampling import equally_of
from histoloop_server.orchestrator.loop.sight import Sight
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.patch_id import PatchId, keys_of
from histoloop_server.orchestrator.training import generated
from histoloop_server.orchestrator.training.networks import Network
from histoloop_server.orchestrator.training.stretches import Report
from histoloop_server.orchestrator.training.teacher import Teacher
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.points import Points
from histoloop_server.storage.store import digest
from histoloop_server.storage.tensors import write_arrays

_SELF_TRAINING_ROWS = 4000
_MOST_REFERENCE_ROWS = 8192
# With as many artifacts, they fit in a message.
_MOST_FITTED = 100_000
_MOST_AUGMENTED = 2048


@dataclass(frozen=True)
class Networks:
    autoencoder: Network | None = None
    gan: Network | None = None
    classifier: Network | None = None


class Fitting:
    """Attributes:
    copies: The embeddings of each labelled patch's augmented copies, which one fitting leaves to the next.
    """

    def __init__(
        self,
        workspace: Workspace,
        snapshot: Snapshot,
        copies: dict[PatchId, Floats] | None = None,
        report: Report = lambda share: None,
    ) -> None:
        self._workspace, self._snapshot, self._project = workspace, snapshot, snapshot.project
        self._learning, self._strategy = snapshot.project.learning, snapshot.project.make_strategy()
        self._teacher, self._copies = Teacher(workspace, snapshot), {} if copies is None else copies
        self._report = report

    def train(self, lock: threading.Lock) -> Networks:
        """None until two classes have labels. A job may be training one on request, under the same lock."""
        learning, teacher = self._learning, self._teacher
        has_gan, has_own = learning.joint or learning.generates, bool(learning.classifier and not learning.joint)
        classes = teacher.labelled[1] if has_gan or has_own else self._snapshot.targets
        if not self._project.trains_in_jobs or len(np.unique(classes)) < 2:
            return Networks()
        stages = _stages(self._report, self._strategy.needs_autoencoder + has_gan + has_own)
        with lock:
            autoencoder = teacher.autoencoder(next(stages)) if self._strategy.needs_autoencoder else None
            gan = teacher.gan(next(stages)) if has_gan else None
            own = teacher.classifier(gan, next(stages)) if has_own else None
        return Networks(autoencoder, gan, gan if learning.joint else own)

    def fit(self, networks: Networks, sight: Sight, parent: Model | None) -> Model:
        """Its objects are written under a new id, and its row last, so a failed attempt leaves no model."""
        snapshot, model = self._snapshot, self._model(uuid.uuid4().hex, networks, sight, parent)
        if sight.classifier:
            self._workspace.inference.draw_head(sight.classifier, model.key("head"))
        else:
            self._fit_head(model, sight, networks.gan)
        seen = self._teacher.labelled[0] if sight.classifier else snapshot.classified
        reference = sight.points(seen[:_MOST_REFERENCE_ROWS])
        write_arrays(
            self._workspace.store, model.key("reference"), {"unit": reference.unit, "smooth": reference.smooth}
        )
        with self._workspace.database.write() as connection:
            connection.execute(schema.models.insert().values(vars(model)))
        return model

    def trial(self, sight: Sight) -> Model:
        """A head alone, which is not one of the project's models. It is fitted once for the same inputs."""
        snapshot = self._snapshot
        answers = [
            rows.tolist() for rows in (snapshot.answered, snapshot.artifacts, snapshot.classified, snapshot.targets)
        ]
        model = self._model(digest(sight.space_key, snapshot.pool.version, answers), Networks(), sight, None)
        if not self._workspace.store.exists(model.key("head")):
            self._fit_head(model, sight, None)
        return model

    def _model(self, model_id: str, networks: Networks, sight: Sight, parent: Model | None) -> Model:
        snapshot, project = self._snapshot, self._project
        return Model(
            id=model_id,
            project_id=project.id,
            number=parent.number + 1 if parent else 1,
            parent_id=parent.id if parent else None,
            last_event=snapshot.labels.last_event,
            pool_version=snapshot.pool.version,
            seed=project.seed_for(snapshot.labels.events, "head"),
            space_key=sight.space_key,
            classifier_id=networks.classifier.id if networks.classifier else None,
            autoencoder_id=networks.autoencoder.id if networks.autoencoder else None,
            class_counts=np.bincount(snapshot.targets).tolist(),
            has_rejector=bool(len(snapshot.artifacts) and len(snapshot.classified) and not networks.classifier),
            created_at=time.time(),
        )

    def _fit_head(self, model: Model, sight: Sight, gan: Network | None) -> None:
        snapshot, inference = self._snapshot, self._workspace.inference
        learnt = equally_of(snapshot.targets, _MOST_FITTED)
        labelled = sight.points(snapshot.classified[learnt])
        unlabelled = sight.points(snapshot.rows_except(snapshot.answered, snapshot.held)[:_SELF_TRAINING_ROWS])
        if model.has_rejector:
            artifacts = sight.points(snapshot.artifacts[:_MOST_FITTED])
            examples = Points.joined([labelled, artifacts])
            is_artifact = np.repeat([0, 1], [len(labelled), len(artifacts)])
            seed = self._project.seed_for(snapshot.labels.events, "rejector")
            inference.fit(
                model.key("rejector"),
                "laplace",
                {"plain": True},
                examples,
                is_artifact,
                unlabelled[:0],
                len(examples),
                seed,
            )
            unlabelled = unlabelled[model.artifact_probability(self._workspace, unlabelled) < 0.5]
        parts = [(labelled, snapshot.targets[learnt]), *self._augmented(sight, gan)]
        inference.fit(
            model.key("head"),
            self._strategy.head,
            self._strategy.head_options(),
            Points.joined([points for points, _ in parts]),
            np.concatenate([classes for _, classes in parts]),
            unlabelled,
            len(labelled),
            model.seed,
        )

    def _augmented(self, sight: Sight, gan: Network | None) -> Iterator[tuple[Points, Integers]]:
        if not self._learning.augment or self._learning.classifier:
            return
        rows, classes = (column[:_MOST_AUGMENTED] for column in self._teacher.labelled)
        if self._learning.changes and len(rows):
            embeddings = self._embedded_copies(sight, rows)
            points = self._workspace.outliers.map_vectors(sight.space_key, np.concatenate(embeddings))
            yield points, np.repeat(classes, len(embeddings[0]))
        if gan:
            made = generated.for_training(self._workspace, self._project, gan, sight.feed, rows, classes, sight.side_px)
            yield from ((sight.points_of(patches), given) for patches, given in made)

    def _embedded_copies(self, sight: Sight, rows: Integers) -> list[Floats]:
        ids = {row: sight.feed.table.patch_id(row) for row in rows.tolist()}
        for unwanted in set(self._copies) - set(ids.values()):
            del self._copies[unwanted]
        for some, patches in sight.patches(np.array([row for row in ids if ids[row] not in self._copies], np.int64)):
            self._report(len(self._copies) / len(rows))
            for row, patch in zip(some.tolist(), patches, strict=True):
                rng = np.random.default_rng([self._project.seed, int(keys_of([ids[row]])[0])])
                copies = np.stack([*augmentation.copies(patch, self._learning.changes, rng)])
                self._copies[ids[row]] = sight.embeddings_of(copies)
        return [self._copies[patch] for patch in ids.values()]


def _stages(report: Report, count: int) -> Iterator[Report]:
    """Equal shares of the whole."""

    def stage(number: int) -> Callable[[float], None]:
        return lambda share: report((number + share) / count)

    return map(stage, range(count))
