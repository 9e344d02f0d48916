"""Measures a model on a held-out set: on the sampled patches, and on the slides' labels."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.errors import InvalidInput
from histoloop.evaluation import Evaluation
from histoloop.reports.rendering import counted
from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.cases import Split
from histoloop_server.orchestrator.frozen import slide_labels
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_id import image_keys_of
from histoloop_server.orchestrator.patch_table import PatchTable
from histoloop_server.orchestrator.study import columns
from histoloop_server.orchestrator.study.measuring import Outcomes, evaluation
from histoloop_server.orchestrator.study.sample import Sample
from histoloop_server.orchestrator.training.feed import Feed

_USUAL_GROUPS = ("site", "scanner")
_ROWS_PER_CALL = 16_384


@dataclass(frozen=True)
class Reference:
    """The sampled patches that have a class."""

    table: PatchTable
    image_ids: list[str]
    truth: Integers
    weights: Floats
    cases: Integers

    @classmethod
    def of(cls, sample: Sample, snapshot: Snapshot, without_cases: set[str]) -> "Reference":
        cases, drawn = snapshot.pools.cases, sample.pool.table[sample.rows]
        ids = [drawn.image_ids[part] for part in drawn.parts.tolist()]
        kept = [
            i
            for i, each in enumerate(sample.answers)
            if isinstance(each, int) and cases.key(ids[i]) not in without_cases
        ]
        rows, own = np.array(kept, np.int64), [ids[i] for i in kept]
        truth = np.array([sample.answers[i] for i in kept], np.int64)
        return cls(drawn[rows], own, truth, 1 / sample.probabilities[rows], cases.numbers(own))

    def outcomes(self, snapshot: Snapshot, probabilities: Floats) -> Outcomes:
        project = snapshot.project
        return Outcomes("patch", project.classes, self.truth, probabilities, self.weights, self.cases, project.order)


def evaluate(
    state: ProjectState,
    snapshot: Snapshot,
    predictor: Predictor,
    split: Split,
    by: Sequence[str] | None,
    go_on: Callable[[], None],
) -> Evaluation:
    """`go_on` raises once the result is no longer wanted."""
    workspace, project, sample = state.workspace, snapshot.project, Sample(state, snapshot, split)
    image_ids = sample.pool.image_ids
    is_seen = np.isin(image_keys_of(image_ids).view(np.int64), predictor.seen(workspace))
    seen = {snapshot.pools.cases.key(image_ids[position]) for position in np.flatnonzero(is_seen)}
    unseen = [each for each in image_ids if snapshot.pools.cases.key(each) not in seen]
    if not unseen:
        raise InvalidInput(
            f"Model {predictor.name} was frozen before the {split} cases were held out, and has learnt from all of "
            "them. Freeze another."
        )
    if not len((reference := Reference.of(sample, snapshot, seen)).truth):
        raise InvalidInput(
            f"No patch of the {split} sample has a class yet. Read some with next_reads(queue={split!r}), or choose "
            "that queue under Label on the page."
        )
    probabilities = np.zeros((len(reference.truth), len(project.classes)), np.float32)
    for rows in np.array_split(np.arange(len(probabilities)), len(probabilities) // _ROWS_PER_CALL + 1):
        go_on()
        scorer = predictor.scorer(workspace, Feed.of_pool(workspace, project, reference.table[rows]))
        probabilities[np.ix_(rows, np.array(predictor.class_ids))] = scorer.scores(rows - rows[0], ["probabilities"])[
            "probabilities"
        ]
    with workspace.database.read() as connection:
        groups = columns.chosen(columns.rows_of_images(connection, project.id, reference.image_ids), by, _USUAL_GROUPS)
    leaked = [f"Left out: {counted(len(seen), 'case')} that the model had learnt from."] if seen else []
    about = project.name, predictor.name, predictor.id, split
    outcomes = replace(reference.outcomes(snapshot, probabilities), groups=groups)
    found = evaluation(outcomes, *about, [*_notes(sample, snapshot, predictor), *leaked])
    if slides := slide_labels.held_out(workspace, project, predictor, sample.pool, unseen, list(groups), go_on):
        return replace(found, slides=evaluation(slides[0], *about, [*slides[1], *leaked]))
    return found


def _notes(sample: Sample, snapshot: Snapshot, predictor: Predictor) -> list[str]:
    counts, total = Counter(sample.answers), len(sample.pool)
    notes = [
        f"All {total:,} patches of the set were read."
        if len(sample.rows) == total and not counts[None]
        else f"{len(sample.rows):,} of the set's {total:,} patches were drawn at random, and are weighted to match."
    ]
    reasons = {ARTIFACT: "answered as artifacts", UNSURE: "answered as unsure", None: "with no answer yet"}
    if left_out := [f"{counts[answer]:,} {reason}" for answer, reason in reasons.items() if counts[answer]]:
        notes.append(f"Left out: {'; '.join(left_out)}.")
    if sample.overdue:
        notes.append(
            f"Slides that were added later lack their share of the sample, until {sample.overdue:,} more are read."
        )
    if disputed := sum(answer is None for answer in sample.labels.agreed.values()):
        notes.append(f"Readers disagree on {disputed:,}, where the first opinion stands until they are adjudicated.")
    if later := [name for i, name in enumerate(snapshot.project.classes) if i not in predictor.class_ids]:
        notes.append(f"The model does not have the class {', '.join(later)}, so all of that counts against it.")
    return notes
