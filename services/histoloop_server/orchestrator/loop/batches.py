"""The patches that users are shown: the next ones to label, similar ones, and unusual ones."""

import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from histoloop.errors import Error, InvalidInput
from histoloop_server.arrays import Floats, Integers, Mask
from histoloop_server.observing.stages import stage
from histoloop_server.orchestrator import images, leases
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.jobs import records as jobs
from histoloop_server.orchestrator.leases import Holder
from histoloop_server.orchestrator.loop import screening
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.loop.round import WorkerRound
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState, rows_of
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.pixels import PixelSource
from histoloop_server.orchestrator.strategies.strategy import top

Offered = TypeVar("Offered")
_LARGEST_BATCH = 10_000


@dataclass(frozen=True)
class ScoredPatch:
    id: PatchId
    source: str
    predicted: str | None
    scores: Mapping[str, float]
    model: str


def next_batch(
    state: ProjectState, size: int, holder: Holder, fresh: bool, still_wanted: Callable[[], bool]
) -> list[ScoredPatch]:
    state.launch()
    snapshot = _with_work_left(state, state.snapshot(), still_wanted)
    return _offer(state, snapshot, size, holder, fresh, partial(_scored, state))


def next_unscored(
    state: ProjectState, snapshot: Snapshot, size: int, holder: Holder, still_wanted: Callable[[], bool]
) -> list[PatchId]:
    """From the last model."""
    snapshot = _with_work_left(state, snapshot, still_wanted)
    return _offer(state, snapshot, size, holder, False, lambda now, _, rows: _ids(now, rows))


def similar(state: ProjectState, patch: PatchId, count: int, fresh: bool, unanswered: bool) -> list[ScoredPatch]:
    snapshot = state.snapshot()
    check_count(count, len(snapshot.pool))
    row, model = rows_of(snapshot, [patch]), _at_hand(state, snapshot, fresh)
    query = state.workspace.outliers.map_vectors(model.space_key, snapshot.pool.table.stored[row]).unit[0]
    passed_over = np.append(snapshot.answered if unanswered else row, row)
    wanted = min(count, len(snapshot.pool)) + len(passed_over)
    rows, cosines = state.workspace.outliers.nearest(model.space_key, snapshot.pool.table.stored, query, wanted)
    others = np.flatnonzero(~np.isin(rows, passed_over))[:count]
    return _scored(state, snapshot, model, rows[others], similarity=cosines[others])


def outliers(state: ProjectState, count: int) -> list[ScoredPatch]:
    snapshot = state.snapshot()
    check_count(count, len(snapshot.pool))
    if not len(snapshot.pool):
        return []
    model = _at_hand(state, snapshot)
    distances = state.workspace.outliers.knn_distance(model.space_key, snapshot.pool.table.stored)
    rows = top(distances, count)
    return _scored(state, snapshot, model, rows, knn_distance=distances[rows])


def _at_hand(state: ProjectState, snapshot: Snapshot, fresh: bool = True) -> Model:
    """A search does not wait for a network to be trained again."""
    return state.model(snapshot, fresh and not snapshot.project.trains_in_jobs)


def _with_work_left(state: ProjectState, snapshot: Snapshot, still_wanted: Callable[[], bool]) -> Snapshot:
    """An empty batch means that the pool is used up, so one that is still being filled is waited for."""
    while snapshot.is_used_up:
        with state.workspace.database.read() as connection:
            filling = jobs.is_running(connection, state.project_id, "add")
        if not ((snapshot := state.snapshot()).is_used_up and filling and still_wanted()):
            break
        time.sleep(0.1)
    return snapshot


def _offer(
    state: ProjectState,
    snapshot: Snapshot,
    size: int,
    holder: Holder,
    fresh: bool,
    describe: Callable[[Snapshot, Model, Integers], list[Offered]],
) -> list[Offered]:
    """Nothing is leased if `describe` fails."""
    check_count(size, len(snapshot.pool) - len(snapshot.answered))
    if snapshot.is_used_up:
        return []
    model = state.model(snapshot, fresh)
    with state.locks.offering:
        leased, snapshot = state.leased(), state.snapshot()
        with stage("choose batch"):
            rows = _choose(state, snapshot, model, size, holder, leased)
        offered = describe(snapshot, model, rows)
        if patches := _ids(snapshot, rows):
            with state.workspace.database.write() as connection:
                leases.grant(connection, state.project_id, patches, holder)
    keep_pixels(state, snapshot, patches)
    return offered


def _ids(snapshot: Snapshot, rows: Integers) -> list[PatchId]:
    return [snapshot.pool.table.patch_id(row) for row in rows.tolist()]


def _choose(
    state: ProjectState,
    snapshot: Snapshot,
    model: Model,
    size: int,
    holder: Holder,
    leased: Mapping[PatchId, Holder],
) -> Integers:
    """Free patches, then held ones, then the client's own leases; another's only if nothing else is left."""
    rows = snapshot.pool.rows(list(leased))
    open_: Mask = (rows >= 0) & ~np.isin(rows, snapshot.answered)
    repeated: Mask = np.array([other.batch_id == holder.batch_id for other in leased.values()], bool)
    if repeated.any():
        return rows[open_ & repeated]
    own: Mask = np.array([other.is_same_reader(holder) for other in leased.values()], bool)
    round_ = WorkerRound(state, snapshot, model, rows[open_])
    if len(round_.chosen) == len(snapshot.pool):
        return rows[open_ & own if (open_ & own).any() else open_][:size]
    suspects = np.setdiff1d(snapshot.held, round_.chosen)
    examples = _examples(snapshot, round_, suspects, size)
    count = min(size - len(examples), len(round_.available))
    picks = round_.strategy.select(round_, count) if count else rows[:0]
    rest = np.setdiff1d(suspects, examples)
    mildest = rest[top(-snapshot.pool.table.quality[rest].max(axis=1).astype(np.float32), size)]
    return np.concatenate([picks, examples, mildest, rows[open_ & own]])[:size]


def _examples(snapshot: Snapshot, round_: WorkerRound, suspects: Integers, size: int) -> Integers:
    """A few typical held patches, from whose answers we learn whether their kind is really an artifact here."""
    flags, picks = snapshot.pool.flags, suspects[:0]
    for kind, count in screening.examples_wanted(
        len(snapshot.answered),
        size,
        flags[round_.chosen],
        flags[snapshot.classified],
        flags[suspects] & snapshot.distrusted,
    ):
        rows = np.setdiff1d(suspects[flags[suspects, kind]][:2000], picks)
        picks = np.concatenate([picks, round_.cover(rows, np.ones(len(rows)), count)])
    return picks


def _scored(
    state: ProjectState, snapshot: Snapshot, model: Model, rows: Integers, **extra: Floats
) -> list[ScoredPatch]:
    table = snapshot.pool.table
    found = state.scorer(snapshot, model).assess(rows)
    scores = found.scores | extra
    return [
        ScoredPatch(
            table.patch_id(row), table.source(row), label, {name: float(v[i]) for name, v in scores.items()}, model.name
        )
        for i, (row, label) in enumerate(zip(rows.tolist(), found.labels, strict=True))
    ]


def keep_pixels(state: ProjectState, snapshot: Snapshot, patches: list[PatchId]) -> None:
    """In the background."""
    threading.Thread(target=_keep_pixels, args=[state, snapshot, patches], daemon=True).start()


def _keep_pixels(state: ProjectState, snapshot: Snapshot, patches: list[PatchId]) -> None:
    for some in chunks(patches, 64):
        with state.workspace.database.read() as connection:
            known = images.find(connection, state.project_id, [patch.image_id for patch in some])
        # Whoever asks to see one of them is told what went wrong.
        with contextlib.suppress(Error):
            PixelSource(state.workspace, snapshot.project.cut, known).keep([p for p in some if p.image_id in known])


def check_count(count: int, most_possible: int) -> None:
    if count < 1 or min(count, most_possible) > _LARGEST_BATCH:
        raise InvalidInput(f"{count} patches were asked for. Ask for 1 to {_LARGEST_BATCH:,} at a time.")
