"""Tables about the answers: who gave them, where they clash, and which to look at again."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from histoloop.answers import UNSURE
from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator import labels
from histoloop_server.orchestrator.access import grants
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_table import table_of
from histoloop_server.orchestrator.reading import reads
from histoloop_server.orchestrator.reading.agreement import agreements
from histoloop_server.points import Points

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_REVIEWED = 20_000
_MOST_ON_CURVE = 4000
_CURVE_POINTS = 10
_LEAST_ON_CURVE = 10


def readers(state: ProjectState, snapshot: Snapshot) -> "pa.Table":
    with state.workspace.database.read() as connection:
        invited = grants.names(connection, state.project_id)
    answers = Counter(event.annotator for event in snapshot.all_labels.standing.values())
    kinds = Counter((event.annotator, event.purpose) for event in snapshot.all_labels.live)
    return table_of(
        [(n, n in invited, answers[n], kinds[n, "second"], kinds[n, "repeat"]) for n in sorted({*invited, *answers})],
        {"name": "string", "invited": "bool", "answers": "int64", "second_reads": "int64", "repeats": "int64"},
    )


def agreement(state: ProjectState, snapshot: Snapshot) -> "pa.Table":
    return table_of(
        [tuple(vars(each).values()) for each in agreements(snapshot.all_labels)],
        {"reader": "string", "other": "string", "patches": "int64", "agreement": "double", "kappa": "double"},
    )


def disputes(state: ProjectState, snapshot: Snapshot) -> "pa.Table":
    rows = [
        (str(patch), annotator, labels.name_of(answer, snapshot.project))
        for patch, answer, annotator in snapshot.all_labels.rows(consensus=False)
        if snapshot.all_labels.agreed[patch] is None
    ]
    return table_of(rows, dict.fromkeys(("id", "annotator", "label"), "string"))


def examples(state: ProjectState, snapshot: Snapshot) -> "pa.Table":
    found = reads.examples(snapshot.labels, state.leased())
    rows = [(str(patch), snapshot.project.classes[answer]) for patch, answer in found.items()]
    return table_of(rows, dict.fromkeys(("id", "label"), "string"))


def review(state: ProjectState, snapshot: Snapshot, annotator: str) -> "pa.Table":
    """Suspicion is one minus the probability that a head which never saw the patch gives its answer.

    An answer that its own reader's repeat contradicts comes before all others. Among everyone's answers, disputed ones
    come next and overruled ones last; one reader is not told how the others answered.
    """
    project, rows = snapshot.project, snapshot.classified[:_MOST_REVIEWED]
    probabilities = _cross_validated(state, snapshot, _points(state, snapshot, rows), snapshot.targets[: len(rows)])
    of_patch = {snapshot.pool.table.patch_id(row): p for row, p in zip(rows.tolist(), probabilities, strict=True)}
    repeats = {(e.patch, e.annotator): e for e in snapshot.labels.live if e.purpose == "repeat"}
    found = []
    for (patch, who), event in reversed(snapshot.labels.standing.items()):
        if annotator in ("", who):
            p, repeat = of_patch.get(patch), repeats.get((patch, who))
            suspicion = suggested = None
            if p is not None and p.any() and isinstance(event.answer, int):
                suspicion, suggested = 1 - float(p[event.answer]), project.classes[int(p.argmax())]
            differs = repeat and repeat.id > event.id and repeat.answer != event.answer
            again = labels.name_of(repeat.answer, project) if repeat and differs else None
            agreed = snapshot.labels.agreed[patch]
            stands = annotator or event.answer in (agreed, UNSURE)
            standing = None if stands else "disputed" if agreed is None else "overruled"
            found.append(
                (str(patch), who, labels.name_of(event.answer, project), suspicion, suggested, again, standing)
            )
    found.sort(key=lambda row: (row[6] == "overruled", row[5] is None, row[6] is None, -(row[3] or 0)))
    kinds = dict.fromkeys(("id", "annotator", "label", "suspicion", "suggested", "repeated_as", "standing"), "string")
    return table_of(found, kinds | {"suspicion": "double"})


def learning_curve(state: ProjectState, snapshot: Snapshot) -> "pa.Table":
    in_order = [(patch, answer) for patch, answer in snapshot.labels.agreed.items() if isinstance(answer, int)]
    rows = snapshot.pool.rows([patch for patch, _ in in_order[:_MOST_ON_CURVE]])
    targets = np.array([answer for _, answer in in_order[:_MOST_ON_CURVE]], np.int64)[rows >= 0]
    points, curve = _points(state, snapshot, rows[rows >= 0]), []
    for count in np.unique(np.linspace(0, len(targets), _CURVE_POINTS + 1).astype(int)).tolist():
        if count >= _LEAST_ON_CURVE and len(seen := np.unique(given := targets[:count])) > 1:
            p = _cross_validated(state, snapshot, points[:count], given)
            is_right = p.any(axis=1) & (p.argmax(axis=1) == given)
            curve.append((count, float(np.mean([is_right[given == target].mean() for target in seen]))))
    return table_of(curve, {"labels": "int64", "balanced_accuracy": "double"})


def _points(state: ProjectState, snapshot: Snapshot, rows: Integers) -> Points:
    """In the encoder's space, as a classifier that was trained on these labels would know them by heart."""
    if not len(rows):
        return Points.plain(np.zeros((0, 1), np.float32))
    return state.frozen_sight(snapshot.pool, state.model(snapshot, fresh=False)).points(rows)


def _cross_validated(state: ProjectState, snapshot: Snapshot, points: Points, targets: Integers) -> Floats:
    if not len(targets):
        return np.zeros((0, len(snapshot.project.classes)), np.float32)
    return state.workspace.inference.cross_validate(points.smooth, targets, len(snapshot.project.classes))
