"""Tables of what the last model makes of the pool. None waits for a newer one."""

from typing import TYPE_CHECKING

import numpy as np

from histoloop.errors import InvalidInput, NotFound
from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.loop.model import naming
from histoloop_server.orchestrator.loop.sampling import equally_of
from histoloop_server.orchestrator.loop.scorer import Scorer
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.storage.store import digest

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_SCORED = 500_000
_ROWS_PER_CALL = 16_384
_RANKING_ROWS = 16_384
_MAPPED_ROWS = 1200


def scores(state: ProjectState, snapshot: Snapshot, image_id: str) -> "pa.Table":
    import pyarrow as pa

    if snapshot.pools.cases.split(image_id) != "training":
        raise InvalidInput("That image is held out, and its patches are read blind. Predict it as a job.")
    rows = snapshot.pool.in_reading_order(image_id or "none")
    if not len(rows):
        raise NotFound(f"The pool has no patches of an image {image_id[:100]!r}. Add it, or wait for it to be read.")
    if len(rows) > _MOST_SCORED:
        raise InvalidInput(f"That image has over {_MOST_SCORED:,} patches. Predict it as a job.")
    scorer = _scorer(state, snapshot)
    runs = (rows[start : start + _ROWS_PER_CALL] for start in range(0, len(rows), _ROWS_PER_CALL))
    return pa.concat_tables(_assessed(scorer, snapshot, some) for some in runs)


def image_ranking(state: ProjectState, snapshot: Snapshot) -> "pa.Table":
    """By the mean of epistemic + aleatoric over a sample of each. Of very many images, some have no sample."""
    import pyarrow as pa

    table = snapshot.pool.table
    ids, first_part, of_part = np.unique(np.array(table.image_ids, object), return_index=True, return_inverse=True)
    images, uncertainty = of_part[table.parts], np.full(len(ids), np.nan)
    if len(rows := equally_of(images, min(_RANKING_ROWS, 256 * len(ids)))):
        found = _scorer(state, snapshot).scores(rows, ["epistemic", "aleatoric"])
        sizes = np.bincount(images[rows], minlength=len(ids))
        totals = np.bincount(images[rows], found["epistemic"] + found["aleatoric"], len(ids))
        np.divide(totals, sizes, out=uncertainty, where=sizes > 0)
    ranking = pa.table(
        {
            "image_id": pa.array(ids.tolist(), pa.string()),
            "source": pa.array([table.sources[part] for part in first_part.tolist()], pa.string()),
            "patches": np.bincount(images, minlength=len(ids)),
            "uncertainty": pa.array(uncertainty, from_pandas=True),
        }
    )
    return ranking.filter(ranking["patches"].to_numpy() > 0).sort_by([("uncertainty", "descending")])


def embedding_map(state: ProjectState, snapshot: Snapshot) -> "pa.Table":
    """The places stay as they are for as long as the pool does."""
    model, rows = state.model(snapshot, fresh=False), np.arange(min(_MAPPED_ROWS, len(snapshot.pool)))
    content = digest(model.space_key, [snapshot.pool.table.patch_id(row) for row in rows.tolist()])
    unit = state.frozen_sight(snapshot.pool, model).points(rows).unit
    places = state.workspace.inference.lay_out(unit, f"projects/{state.project_id}/maps/{content}.safetensors")
    return _assessed(_scorer(state, snapshot), snapshot, rows, map_x=places[:, 0], map_y=places[:, 1])


def _scorer(state: ProjectState, snapshot: Snapshot) -> Scorer:
    return state.scorer(snapshot, state.model(snapshot, fresh=False))


def _assessed(scorer: Scorer, snapshot: Snapshot, rows: Integers, **more: Floats) -> "pa.Table":
    named = naming(scorer.model.name, scorer.model.public_id, len(rows))
    return snapshot.pool.table[rows].to_arrow(scorer.assess(rows).columns() | more | named)
