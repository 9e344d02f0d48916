"""The table of a project's cases."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_table import table_of
from histoloop_server.orchestrator.study import columns

if TYPE_CHECKING:
    import pyarrow as pa

_DESCRIBED = ("site", "scanner", "label")


def cases(state: ProjectState, snapshot: Snapshot) -> "pa.Table":
    table, known = snapshot.pools.whole.table, snapshot.pools.cases
    with state.workspace.database.read() as connection:
        rows = columns.rows_of_images(connection, state.project_id, table.image_ids)
    described, sizes = [columns.cells(rows, name) for name in _DESCRIBED], np.bincount(table.parts, minlength=len(rows))
    parts: dict[str, list[int]] = defaultdict(list)
    for part in np.flatnonzero(sizes).tolist():
        parts[known.key(table.image_ids[part])].append(part)
    found = [
        (
            min(known.patient(table.image_ids[part]) or table.sources[part] for part in own),
            known.split(table.image_ids[own[0]]),
            len({table.image_ids[part] for part in own}),
            int(sizes[own].sum()),
            *(columns.joined(cells[part] for part in own) for cells in described),
        )
        for own in parts.values()
    ]
    kinds = {"case": "string", "split": "string", "images": "int64", "patches": "int64"}
    return table_of(sorted(found), kinds | dict.fromkeys(_DESCRIBED, "string"))
