"""A held-out set's random sample: the order in which its patches are read, and how far the answers have come."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from histoloop.answers import UNSURE
from histoloop.errors import InvalidInput
from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator import labels
from histoloop_server.orchestrator.cases import HELD_OUT, Split
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.labels import Answer, Labels
from histoloop_server.orchestrator.leases import Holder
from histoloop_server.orchestrator.loop.pool import Pool
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.study import priorities
from histoloop_server.storage.tensors import read_arrays, write_arrays

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_PER_CALL = 32_768


class Sample:
    """Only answers that were given blind count, and only those about patches that the order has reached.

    So annotations of the easy parts of a slide cannot flatter a model, while those of all of it are a census.

    Attributes:
        rows: Of `pool`, as far as they have been drawn, in that order.
        probabilities: Each one's, of being among them.
        answers: Each one's, if it has any. While readers disagree, the first opinion stands.
        overdue: How many patches of later slides must be read before those are in the sample in their full share.
    """

    def __init__(self, state: ProjectState, snapshot: Snapshot, split: Split) -> None:
        if not len(pool := snapshot.pools[split]):
            raise InvalidInput(
                f"Project {snapshot.project.name!r} has no {split} patches. Hold some cases out with study.hold_out() "
                "or `histoloop hold-out`, and add their slides."
            )
        self.split, self.pool, self._project, self._cases = split, pool, snapshot.project, snapshot.pools.cases
        own = snapshot.labels_of(split)
        self.labels = replace(own, live=[event for event in own.live if not event.suggested])
        rates, turns, draws = _enrolled(state, snapshot, pool)
        order = np.argsort(turns, kind="stable")
        by_row = dict(zip(pool.rows(list(self.labels.agreed)).tolist(), _opinions(self.labels), strict=True))
        self._waiting = order[~np.isin(order, list(by_row))]
        queued = pool.rows([event.patch for event in self.labels.live if event.purpose in HELD_OUT])
        reached, waiting, queued = np.full(draws.max() + 1, -1.0), self._waiting, queued[queued >= 0]
        np.maximum.at(reached, draws[queued], turns[queued])
        ends = np.full(len(reached), turns[waiting][turns[waiting] > reached.max()].min(initial=np.inf), np.float64)
        # Slides that came later count only as far as the queue has caught up with them.
        behind = waiting[turns[waiting] > reached[draws[waiting]]]
        self.overdue = int(np.count_nonzero(turns[behind] < ends[0]))
        np.minimum.at(ends, draws[behind], turns[behind])
        self.rows: Integers = order[turns[order] < ends[draws[order]]]
        self.probabilities = priorities.probabilities(rates[self.rows].astype(np.float64), ends[draws[self.rows]])
        self.answers: list[Answer | None] = [by_row.get(row) for row in self.rows.tolist()]

    @property
    def is_used_up(self) -> bool:
        return not len(self._waiting)

    def next_patches(self, size: int, holder: Holder, leased: Mapping[PatchId, Holder]) -> list[PatchId]:
        """Free ones, then the reader's own leases; another's only if nothing else is left."""
        first = [self.pool.table.patch_id(row) for row in self._waiting[: size + len(leased)].tolist()]
        free = [patch for patch in first if patch not in leased]
        own = [patch for patch in first if patch in leased and leased[patch].is_same_reader(holder)]
        return ([*free, *own] or first)[:size]

    def table(self) -> "pa.Table":
        import pyarrow as pa

        table = self.pool.table[self.rows]
        cases = [self._cases.patient(table.patch_id(row).image_id) or table.source(row) for row in range(len(table))]
        names = [None if each is None else labels.name_of(each, self._project) for each in self.answers]
        return table.to_arrow(
            {
                "case": pa.array(cases, pa.string()),
                "probability": self.probabilities,
                "label": pa.array(names, pa.string()),
            }
        )


def _opinions(given: Labels) -> list[Answer]:
    """For each patch of `agreed`. To leave a disputed one out would leave out the hard ones."""
    opinions: dict[PatchId, list[Answer]] = defaultdict(list)
    for event in given.standing.values():
        if event.answer != UNSURE:
            opinions[event.patch].insert(0 if event.purpose == "adjudication" else len(given.live), event.answer)
    return [opinions[patch][0] if answer is None else answer for patch, answer in given.agreed.items()]


def _enrolled(state: ProjectState, snapshot: Snapshot, pool: Pool) -> tuple[Floats, Floats, Integers]:
    """Each row's rate and turn, and the number of their draw. A patch gets them when it is first met, for good."""
    workspace, project = state.workspace, snapshot.project
    rates, turns = np.zeros((2, len(pool)), np.float32)
    draws = np.zeros(len(pool), np.int64)
    with state.locks.sampling:
        with workspace.database.read() as connection:
            stored = connection.scalars(sa.select(schema.draws.c.key).filter_by(project_id=project.id)).all()
        for number, draw in enumerate(read_arrays(workspace.store, key) for key in stored):
            rows = pool.rows_of_keys(draw["patches"].view(np.uint64))
            rates[rows[rows >= 0]], turns[rows[rows >= 0]] = draw["rates"][rows >= 0], draw["turns"][rows >= 0]
            draws[rows[rows >= 0]] = number
        if len(new := np.flatnonzero(rates == 0)):
            cases = snapshot.pools.cases.numbers(pool.table.image_ids)[pool.table.parts[new]]
            rates[new] = priorities.rates(
                cases, _guesses(state, snapshot, pool, new), pool.flags[new] @ snapshot.distrusted
            )
            turns[new] = priorities.turns(rates[new], np.random.default_rng(project.seed_for(len(stored), "sample")))
            draws[new], key = len(stored), f"projects/{project.id}/draws/{len(stored)}.safetensors"
            draw = {"patches": pool.keys[new].view(np.int64), "rates": rates[new], "turns": turns[new]}
            write_arrays(workspace.store, key, draw)
            with workspace.database.write() as connection:
                connection.execute(schema.draws.insert().values(project_id=project.id, key=key))
    return rates, turns, draws


def _guesses(state: ProjectState, snapshot: Snapshot, pool: Pool, rows: Integers) -> Integers:
    """The draft's classes, where that is quick; otherwise all the same."""
    if snapshot.project.trains_in_jobs or len(np.unique(snapshot.targets)) < 2:
        return np.zeros(len(rows), np.int64)
    workspace, model, found = state.workspace, state.model(snapshot, fresh=True), []
    for some in np.array_split(rows, len(rows) // _ROWS_PER_CALL + 1):
        points = workspace.outliers.map_vectors(model.space_key, pool.table.stored[some])
        scores = workspace.inference.score(model.key("head"), points, len(model.class_counts), ["probabilities"])
        found.append(scores["probabilities"].argmax(axis=1))
    return np.concatenate(found)
