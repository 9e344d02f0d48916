"""From a draft to a frozen model, with copies of its objects and the facts for its card."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from histoloop.errors import InvalidInput
from histoloop.model_card import ModelCard, TrainingData
from histoloop.transport.messages import encoder_info
from histoloop.v1.resources_pb2 import Encoder
from histoloop.version import __version__
from histoloop_server.orchestrator import labels
from histoloop_server.orchestrator.frozen import records, slide_labels
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.frozen.records import Frozen
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_id import image_keys_of
from histoloop_server.orchestrator.reading.agreement import agreements
from histoloop_server.orchestrator.study import columns, measuring
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.store import ObjectStore, digest
from histoloop_server.storage.tensors import write_arrays

LONGEST_DESCRIPTION = 5000
_SAME_PATIENTS = (
    "Each slide's label is from a regression that never saw its case. The patch model did learn from these cases, so "
    "only held-out ones show the whole."
)


@dataclass(frozen=True)
class Wish:
    name: str
    description: str
    least_confidence: float


def freeze(state: ProjectState, folder_id: str, wish: Wish, fresh: bool, go_on: Callable[[], None]) -> Frozen:
    workspace, snapshot = state.workspace, state.snapshot()
    if not 0 <= wish.least_confidence < 1 or len(wish.description) > LONGEST_DESCRIPTION:
        raise InvalidInput(
            f"Give a least_confidence from 0 to below 1, and a description of at most "
            f"{LONGEST_DESCRIPTION:,} characters."
        )
    with workspace.database.read() as connection:
        if earlier := records.by_folder(connection, folder_id):
            return earlier
        records.check_name(connection, state.project_id, wish.name)
    # The model may know a little more than that snapshot, or a little less; but cases may have been held out meanwhile.
    while (model := state.trained_model(snapshot, fresh)).pool_version < (
        snapshot := state.snapshot()
    ).project.split_version:
        go_on()
    draft = replace(Predictor.of_draft(state, snapshot, model), name=wish.name, least_confidence=wish.least_confidence)
    with housing(workspace, predictor := draft.housed(state.project_id, folder_id)):
        for name, key in predictor.objects().items():
            with workspace.store.local_path(draft.objects()[name]).open("rb") as file:
                workspace.store.write(key, file)
        seen = np.unique(image_keys_of(snapshot.pool.image_ids).view(np.int64))
        write_arrays(workspace.store, predictor.model.key("seen"), {"images": seen})
        predictor, outcomes, notes = slide_labels.learn(workspace, predictor, snapshot.pool, go_on)
        predictor = replace(predictor, id=fingerprint(workspace.store, predictor))
        card = _card(workspace, snapshot, predictor, wish.description, notes)
        if outcomes:
            about = snapshot.project.name, predictor.name, predictor.id, "cross-validation"
            card = replace(card, evaluations=[measuring.evaluation(outcomes, *about, [_SAME_PATIENTS])])
        with workspace.database.write() as connection:
            records.add(connection, frozen := Frozen(predictor, card))
    return frozen


@contextmanager
def housing(workspace: Workspace, predictor: Predictor) -> Iterator[None]:
    """Leaves nothing in the model's folder unless the model has been recorded."""
    try:
        yield
    except BaseException:
        with workspace.database.read() as connection:
            if records.by_folder(connection, predictor.model.id) is None:
                workspace.store.delete_below(predictor.model.folder)
        raise


def fingerprint(store: ObjectStore, predictor: Predictor) -> str:
    hashes = {name: hashlib.sha256(store.read(key)).hexdigest() for name, key in predictor.objects().items()}
    project, classifier = predictor.project, predictor.classifier
    reading = [vars(project.cut), classifier and classifier.recipe, predictor.distrusted, predictor.least_confidence]
    return digest(hashes, project.classes, reading, predictor.slide_labels, predictor.slide_weights)[:16]


def _card(
    workspace: Workspace, snapshot: Snapshot, predictor: Predictor, description: str, notes: list[str]
) -> ModelCard:
    project = snapshot.project
    return ModelCard(
        name=predictor.name,
        id=predictor.id,
        origin=project.name,
        frozen_at=measuring.now(),
        version=__version__,
        description=description,
        classes=list(project.classes),
        order=[project.classes[target] for target in project.order],
        encoder=encoder_info(Encoder(**project.encoder)),
        patch_size=project.patch_size_px,
        mpp=project.mpp,
        strategy=project.strategy,
        network=project.learning.classifier.network if project.learning.classifier else "",
        augment=list(project.learning.augment),
        least_confidence=predictor.least_confidence,
        data=_data(workspace, snapshot, predictor.model.last_event),
        slide_labels=list(predictor.slide_labels),
        notes=notes,
        evaluations=[],
    )


def _data(workspace: Workspace, snapshot: Snapshot, last_event: int) -> TrainingData:
    project, image_ids = snapshot.project, snapshot.pool.image_ids
    given = replace(snapshot.labels, live=[event for event in snapshot.labels.live if event.id <= last_event])
    with workspace.database.read() as connection:
        rows = columns.rows_of_images(connection, project.id, image_ids)
    cases = [snapshot.pools.cases.key(image_id) for image_id in image_ids]
    sites, scanners = (
        dict(Counter(cell for cell, _ in set(zip(columns.cells(rows, name), cases, strict=True)) if cell))
        for name in ("site", "scanner")
    )
    return TrainingData(
        cases=len(set(cases)),
        images=len(image_ids),
        patches=len(snapshot.pool),
        labels=labels.tally(given.agreed.values(), project),
        suggested=sum(event.suggested for event in given.standing.values()),
        sites=sites,
        scanners=scanners,
        readers=dict(Counter(event.author for event in given.standing.values())),
        agreement=agreements(given),
    )
