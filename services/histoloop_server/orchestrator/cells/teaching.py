"""The draft detector: trained on the complete fields, and going on from the last one where it may."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from histoloop.errors import InvalidInput
from histoloop_server.arrays import Integers
from histoloop_server.detector_recipe import DetectorCourse
from histoloop_server.orchestrator import projects
from histoloop_server.orchestrator.cases import Cases
from histoloop_server.orchestrator.cells import fields
from histoloop_server.orchestrator.cells.detectors import Detector
from histoloop_server.orchestrator.cells.fields import Version
from histoloop_server.orchestrator.cells.proposing import source_of
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.loop.model import DRAFT
from histoloop_server.orchestrator.loop.state import ProjectState, Untrained
from histoloop_server.orchestrator.training import networks
from histoloop_server.orchestrator.training.networks import Network
from histoloop_server.orchestrator.training.stretches import Arrays, Plan, Report, train
from histoloop_server.storage.store import digest

_FIELDS_PER_OBJECT = 64


class Teaching:
    """A project's fields at one moment.

    Attributes:
        complete: Those that train.
    """

    def __init__(self, state: ProjectState) -> None:
        self._state, self._workspace = state, state.workspace
        with self._workspace.database.read() as connection:
            self.project = projects.by_id(connection, state.project_id)
            self.settings, self.cases = self.project.cell_settings(), Cases(connection, state.project_id)
            self.standing = fields.standing(connection, state.project_id)
        self.complete = [
            each
            for _, each in sorted(self.standing.items())
            if each.state == "complete" and self.cases.split(each.id.image_id) == "training"
        ]
        # A version's number can be used again after an import has been undone.
        self._lessons = {str(each.id): each.request_id for each in self.complete}

    @property
    def id(self) -> str:
        """Of what there is to learn, and of the detector that there is."""
        return digest(self.project.id, self._lessons, self._last and self._last.id)

    @cached_property
    def counts(self) -> Integers:
        """Of each class, in the complete fields."""
        counts = np.zeros(len(self.project.classes), np.int64)
        for each in self.complete:
            counts[: len(each.counts)] += each.counts
        return counts

    def draft(self, fresh: bool) -> Detector | None:
        """None if there is nothing to learn from. Unless `fresh`, the last one will do, or none."""
        if not self.counts.any():
            return None
        if fresh and not self._is_learnt():
            raise Untrained
        return self._detector(self._last, self._known) if self._last else None

    def trained(self, report: Report) -> Detector:
        self.check()
        with self._state.locks.training:
            now = Teaching(self._state)
            if now._last and now._is_learnt():
                return now._detector(now._last, now._known)
            now.check()
            network = train(self._workspace, self.project.id, "detector", now.id, now._plan, report)
        return now._detector(network, now._lessons)

    def check(self) -> None:
        if not self.counts.any():
            raise InvalidInput(
                f"Project {self.project.name!r} has nothing to learn from. Mark the nuclei of a field, and complete it."
            )

    @cached_property
    def _last(self) -> Network | None:
        return networks.latest(self._workspace, self.project.id, "detector")

    @cached_property
    def _known(self) -> Mapping[str, str]:
        return json.loads(self._workspace.store.read(_lessons_key(self._last.folder))) if self._last else {}

    def _is_learnt(self) -> bool:
        return self._known == self._lessons

    def _detector(self, network: Network, lessons: Mapping[str, str]) -> Detector:
        classes = self.project.classes[: network.course["class_count"]]
        return Detector(
            f"{DRAFT}{network.number}",
            network.id,
            network.recipe,
            network.course,
            network.result_key,
            classes,
            self.settings.counted_as(self.project.classes)[: len(classes)],
            len(lessons),
            sorted({field_id.partition("-")[0] for field_id in lessons}),
            self.counts[: len(classes)].tolist(),
        )

    def _plan(self) -> Plan:
        # Weights remember, so once a field has been withdrawn or held out, training starts afresh.
        parent = self._last if self._known.keys() <= self._lessons.keys() else None
        recipe, seed = self.settings.recipe, self.project.seed_for(len(self.complete), "detector")
        course = DetectorCourse(recipe.steps_for(bool(parent)), seed, len(self.project.classes), bool(parent))
        key = _lessons_key(networks.folder_of(self.project.id, self.id))
        self._workspace.store.write(key, json.dumps(self._lessons).encode())
        return Plan(vars(recipe), self._examples(self.complete), lambda: vars(course), parent)

    def _examples(self, versions: Sequence[Version]) -> Iterator[Arrays]:
        """Many fields share an object, as a worker keeps a file open for each."""
        for some in chunks(versions, _FIELDS_PER_OBJECT):
            yield {f"{n}/{name}": a for n, each in enumerate(some) for name, a in self._example(each).items()}

    def _example(self, version: Version) -> Arrays:
        with self._workspace.database.read() as connection:
            nuclei = fields.marks(connection, self.project.id, version.id, version.version).nuclei
        (pixels,) = source_of(self._state, self.project, [version.id]).pictures([version.id])
        scale = np.divide(pixels.shape[1::-1], version.id[3:])
        nuclei = replace(nuclei.moved(scale, -scale * version.id[1:3]), presence=np.ones(len(nuclei), np.float32))
        return {"pixels": pixels, **vars(nuclei)}


def _lessons_key(folder: str) -> str:
    return f"{folder}/fields.json"
