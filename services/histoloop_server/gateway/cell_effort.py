"""The route that says how far a cell project's fields have come, and what they took."""

from collections import defaultdict

from fastapi import APIRouter

from histoloop_server.gateway.access import AnyReader
from histoloop_server.gateway.places import Json

router = APIRouter(prefix="/cells")
_LISTED = ("id", "state", "split", "nuclei", "corrections", "seconds")


@router.get("/effort")
def effort(reader: AnyReader) -> Json:
    """Only an admin is told of the other readers. An import took no effort, so no detector is charged with it."""
    classes, rows = reader.project.classes, reader.project.cells.effort().to_pylist()
    complete = [row for row in rows if row["state"] == "complete"]
    training = [row for row in complete if row["split"] == "training"]
    return {
        "splits": _totals(complete, "split"),
        "classes": [sum(row.get(f"n_{name}", 0) for row in training) for name in classes],
        "detectors": _totals([row for row in training if not row["imported"]], "model"),
        "readers": _totals(complete, "annotator") if reader.is_owner else [],
        "own": [
            {name: row[name] for name in _LISTED}
            for row in rows
            if row["annotator"] == reader.name and not row["imported"]
        ],
    }


def _totals(rows: list[Json], by: str) -> list[Json]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[by]].append(row)
    return [
        {"name": name, "fields": len(own)}
        | {column: sum(row[column] for row in own) for column in ("nuclei", "corrections", "seconds")}
        # So that draft-9 comes before draft-10.
        for name, own in sorted(groups.items(), key=lambda group: (len(group[0]), group[0]))
    ]
