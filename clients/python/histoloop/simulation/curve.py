"""One learning curve: the loop, with known classes standing in for the pathologist."""

import warnings
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from histoloop.errors import InputWarning, InvalidInput
from histoloop.project import Project
from histoloop.simulation.metrics import Metrics, measure
from histoloop.simulation.oracle import Oracle


@dataclass(frozen=True)
class Point:
    """`artifacts` counts the corrupted patches among the `labels` that have been asked for so far."""

    strategy: str
    seed: int
    labels: int
    artifacts: int
    metrics: Metrics


class Examiner:
    """Scores a project's model on test files, less any that are copies of its pool's or of those `also_seen`."""

    def __init__(
        self, project: Project, test: Sequence[str], classes: Mapping[str, str], also_seen: Sequence[str] = ()
    ) -> None:
        self._project, self._classes, self._names = project, classes, project.classes
        (job := project.embed([*test, *also_seen])).finish()
        found, seen = [item.image for item in job.inputs() if item.image], set(also_seen)
        known = [*project.images(), *(image for image in found if image.source in seen)]
        pooled, readable = {image.id for image in known}, [image for image in found if image.source not in seen]
        if slide := next((image for image in (*known, *readable) if image.mpp), None):
            raise InvalidInput(
                f"{slide.source} is a slide, whose folder cannot be each patch's class. Simulate on tiles."
            )
        self._test = [image.source for image in readable if image.id not in pooled]
        if not self._test:
            raise InvalidInput("Every test image is a copy of one in the pool. Remove the duplicates.")
        if copies := len(readable) - len(self._test):
            warnings.warn(f"{copies} test images are copies of pool images, and are not scored.", InputWarning, 2)

    def __call__(self) -> Metrics:
        table = self._project.predict(self._test).wait()
        truth = np.array([self._names.index(self._classes[source]) for source in table["source"].to_pylist()])
        return measure(truth, np.column_stack([table[f"p_{name}"] for name in self._names]))


def learning_curve(
    project: Project,
    oracle: Oracle,
    test: Sequence[str],
    classes: Mapping[str, str],
    budget: int,
    batch_size: int,
    only_at: Container[int] | None = None,
    *,
    name: str = "",
    start: int = 0,
) -> Iterator[Point]:
    """A point after each batch, until the budget or the pool is spent. The project must be new.

    The first `start` labels are drawn at random, the same for every strategy. The points carry `name`, or else the
    strategy's.
    """
    project.add(list(oracle.answers)).finish()
    originals = [file for files in oracle.corrupted.values() for file in files]
    examine, spent, artifacts = Examiner(project, test, classes, originals), 0, 0
    batch = _at_random(project, min(start, budget))
    while spent < budget and (batch := batch or _proposed(project, min(batch_size, budget - spent))):
        project.label({patch: oracle.answers[source] for patch, source in batch.items()})
        spent += len(batch)
        artifacts += sum(source in oracle.corrupted for source in batch.values())
        if only_at is None or spent in only_at:
            yield Point(name or project.strategy, project.seed, spent, artifacts, examine())
        batch = {}


def _proposed(project: Project, count: int) -> dict[str, str]:
    return {patch.id: patch.source for patch in project.next_batch(count)}


def _at_random(project: Project, count: int) -> dict[str, str]:
    pool = sorted((image.tile_id, image.source) for image in project.images()) if count else []
    return dict(pool[position] for position in np.random.default_rng(project.seed).permutation(len(pool))[:count])
