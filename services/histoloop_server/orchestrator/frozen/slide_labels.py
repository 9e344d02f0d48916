"""Learns the manifest's slide labels from what a model finds in the slides, and tries that on held-out ones."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from histoloop.reports.rendering import counted
from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator import images, manifest
from histoloop_server.orchestrator.cases import Cases
from histoloop_server.orchestrator.frozen import summaries
from histoloop_server.orchestrator.frozen.predictor import DOUBTS, Predictor
from histoloop_server.orchestrator.frozen.summaries import Summaries
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.loop.pool import Pool
from histoloop_server.orchestrator.manifest import Row
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.study import columns
from histoloop_server.orchestrator.study.measuring import Outcomes
from histoloop_server.orchestrator.training.feed import Feed
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.regression import softmax_regression

if TYPE_CHECKING:
    import pyarrow as pa

_LEAST_CASES = 2
_ROWS_PER_CALL = 8192


@dataclass(frozen=True)
class _Slide:
    image: Image
    row: Row
    label: str
    case: str


def learn(
    workspace: Workspace, predictor: Predictor, pool: Pool, go_on: Callable[[], None]
) -> tuple[Predictor, Outcomes | None, list[str]]:
    """The predictor with its regression, that one's cross-validation, and notes for its card."""
    slides, notes = _labelled(workspace, predictor.project, pool.image_ids), []
    cases = Counter(label for label, _ in {(slide.label, slide.case) for slide in slides})
    labels = sorted(label for label, count in cases.items() if count >= _LEAST_CASES)
    if slides and len(labels) < 2:
        return predictor, None, [f"It predicts no slide label, as no two had {_LEAST_CASES} training cases each."]
    if not slides:
        return predictor, None, []
    if rare := len(cases) - len(labels):
        notes.append(f"It never predicts {counted(rare, 'slide label')} that only one training case had.")
    slides = [slide for slide in slides if slide.label in labels]
    features, _ = _features(workspace, predictor.project, predictor, pool, slides, go_on)
    outcomes = _outcomes(slides, labels, np.empty(0), ("site", "scanner"))
    weights, probabilities = workspace.inference.fit_slide_model(features, outcomes.truth, outcomes.cases)
    learnt = replace(predictor, slide_labels=labels, slide_weights=weights.tolist())
    return learnt, replace(outcomes, probabilities=probabilities), notes


def held_out(
    workspace: Workspace,
    project: Project,
    predictor: Predictor,
    pool: Pool,
    image_ids: Sequence[str],
    by: Sequence[str],
    go_on: Callable[[], None],
) -> tuple[Outcomes, list[str]] | None:
    """How it does on those images, with notes; or None if it or they have no labels."""
    if not (predictor.slide_labels and (slides := _labelled(workspace, project, image_ids))):
        return None
    known = {label.casefold(): label for label in predictor.slide_labels}
    slides = [replace(slide, label=known.get(slide.label.casefold(), slide.label)) for slide in slides]
    features, is_called = _features(workspace, project, predictor, pool, slides, go_on)
    if not (called := [slide for slide, own in zip(slides, is_called, strict=True) if own]):
        return None
    strange = sorted({slide.label for slide in called} - set(predictor.slide_labels))
    probabilities = softmax_regression(np.array(predictor.slide_weights), features[is_called > 0])
    notes = (
        [f"The model does not have the label {', '.join(strange)}, so all of that counts against it."]
        if strange
        else []
    )
    if uncalled := len(slides) - len(called):
        notes.append(f"Left out: {counted(uncalled, 'slide')} with no tissue that the model would call.")
    padded = np.pad(probabilities, ((0, 0), (0, len(strange))))
    return _outcomes(called, [*predictor.slide_labels, *strange], padded, by), notes


def _labelled(workspace: Workspace, project: Project, image_ids: Sequence[str]) -> list[_Slide]:
    """Those that are whole, in an order that depends only on their content."""
    with workspace.database.read() as connection:
        if not (rows := manifest.read(connection, project.id)):
            return []
        known, cases = images.find(connection, project.id, image_ids), Cases(connection, project.id)
    whole = [
        (image, rows[image.row_key]) for _, image in sorted(known.items()) if image.row_key in rows and image.complete
    ]
    whole = [(image, row) for image, row in whole if not (image.file.is_tile or image.retired)]
    labels = columns.cells([row for _, row in whole], "label")
    return [
        _Slide(*each, label, cases.key(each[0].file.id)) for each, label in zip(whole, labels, strict=True) if label
    ]


def _features(
    workspace: Workspace,
    project: Project,
    predictor: Predictor,
    pool: Pool,
    slides: Sequence[_Slide],
    go_on: Callable[[], None],
) -> tuple[Floats, Integers]:
    """And how many of each one's patches were called."""
    positions = {slide.image.file.id: position for position, slide in enumerate(slides)}
    of_row = np.array([positions.get(image_id, -1) for image_id in pool.table.image_ids])[pool.table.parts]
    rows = np.argsort(of_row, kind="stable")[np.count_nonzero(of_row < 0) :]

    def pages() -> Iterator[tuple[Integers, "pa.Table"]]:
        for some in np.array_split(rows, len(rows) // _ROWS_PER_CALL + 1):
            go_on()
            yield of_row[some], predictor.predict(workspace, Feed.of_pool(workspace, project, pool.table[some]))

    counts = Summaries.of(pages(), predictor.project.classes).counts
    areas = summaries.patch_areas(project, [slide.image for slide in slides])
    return summaries.features(counts, areas), counts[:, : -len(DOUBTS)].sum(axis=1)


def _outcomes(slides: Sequence[_Slide], labels: list[str], probabilities: Floats, by: Sequence[str]) -> Outcomes:
    truth = np.array([labels.index(slide.label) for slide in slides])
    cases = np.unique([slide.case for slide in slides], return_inverse=True)[1]
    groups = columns.chosen([slide.row for slide in slides], None, by)
    return Outcomes("slide", labels, truth, probabilities, np.ones(len(slides)), cases, (), groups)
