"""One learning curve: the loop, with known classes standing in for the pathologist."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from histoloop.errors import InputWarning, InvalidInput
from histoloop.project import Project
from histoloop.simulation.splits import Split


@dataclass(frozen=True)
class Point:
    strategy: str
    seed: int
    labels: int
    balanced_accuracy: float
    accuracy: float


def learning_curve(
    project: Project, split: Split, classes: Mapping[str, str], budget: int, batch_size: int
) -> Iterator[Point]:
    """A point after each batch, until the budget or the pool is spent. The project must be new."""
    adding = project.add(split.pool)
    adding.wait()
    pooled = {item.image.id for item in adding.inputs() if item.image}
    test, spent = split.test, 0
    while spent < budget and (batch := project.next_batch(min(batch_size, budget - spent))):
        project.label({patch.id: classes[patch.source] for patch in batch})
        job = project.predict(test)
        table = job.wait()
        if not spent:
            test = _fair([(item.source, item.image.id) for item in job.inputs() if item.image], pooled)
        spent += len(batch)
        kept = set(test)
        predicted = zip(table["source"].to_pylist(), table["label"].to_pylist(), strict=True)
        hits: dict[str, list[bool]] = defaultdict(list)
        for source, label in predicted:
            if source in kept:
                hits[classes[source]].append(label == classes[source])
        accuracy = fmean(hit for of_class in hits.values() for hit in of_class)
        yield Point(project.strategy, project.seed, spent, fmean(map(fmean, hits.values())), accuracy)


def _fair(readable: Sequence[tuple[str, str]], pooled: set[str]) -> list[str]:
    """The test files, less copies of pool files, which the model may have been told the answer to."""
    fair = [source for source, image_id in readable if image_id not in pooled]
    if not fair:
        raise InvalidInput("Every test image is a copy of one in the pool. Remove the duplicates.")
    if copies := len(readable) - len(fair):
        warnings.warn(
            f"{copies} test images are copies of pool images, and are not scored.", InputWarning, stacklevel=2
        )
    return fair
