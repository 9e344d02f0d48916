"""The audit log. It names images by their hashes, so it holds nothing of a patient and outlives an erasure."""

import threading
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from cachetools import TTLCache

from histoloop_server.observing.logs import request_id
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import Database

if TYPE_CHECKING:
    import pyarrow as pa

# A viewer asks for a slide tile by tile.
_REPEAT_S = 300
_PAGE = 50_000


class Audit:
    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._recent: TTLCache[tuple[object, ...], bool] = TTLCache(100_000, _REPEAT_S)

    def record(self, who: str, project: tuple[str, str], action: str, method: str, request: Any, allowed: bool) -> None:
        """Before the call is served, so that nothing happens unrecorded. `project` is its id and name."""
        event = {"who": who, "scope_id": project[0], "project": project[1], "action": action, "method": method}
        event |= {"subject": _subject(request)}
        # Further pages and repeats of one request are that request.
        own_id: str = getattr(request, "request_id", "")
        is_part = action == "view" or not allowed or own_id or bool(getattr(request, "page_token", None))
        key = (*event.values(), own_id if allowed else None)
        with self._lock:
            if is_part and key in self._recent:
                return
        with self._database.write() as connection:
            connection.execute(
                schema.audit_events.insert().values(
                    **event, allowed=allowed, time=time.time(), request_id=request_id.get()
                )
            )
        with self._lock:
            self._recent[key] = True


def page(connection: sa.Connection, project_id: str, since: float, after: int) -> tuple["pa.Table", int]:
    """And the last event's number, if more may follow. With no project's id, of the whole workspace."""
    import pyarrow as pa

    events = schema.audit_events.c
    query = (
        sa.select(schema.audit_events).where(events.id > after, events.time >= since).order_by(events.id).limit(_PAGE)
    )
    rows = connection.execute(query.filter_by(scope_id=project_id) if project_id else query).all()
    kinds = {"time": pa.timestamp("ms", "UTC")} | dict.fromkeys(("who", "project", "action", "method"), pa.string())
    kinds |= {"allowed": pa.bool_(), "subject": pa.string(), "request_id": pa.string()}
    found = [row._asdict() | {"time": datetime.fromtimestamp(row.time, UTC)} for row in rows]
    return pa.Table.from_pylist(found, pa.schema(kinds.items())), rows[-1].id if len(rows) == _PAGE else 0


def _subject(request: Any) -> str:
    patches = [*getattr(request, "patch_ids", ()), *(each.patch_id for each in getattr(request, "answers", ()))]
    patches += [each.id for each in getattr(request, "edits", ())]
    named = [*patches, getattr(request, "patch_id", ""), getattr(request, "image_id", "")]
    # Whatever else a caller has put there stays out.
    images = sorted({each[:32] for each in named if len(each) >= 32 and not each[:32].strip("0123456789abcdef")})
    parts = [f"{len(patches)} patches"] if len(patches) > 1 else []
    parts += [f"images {' '.join(images)}"] if images else []
    for field in ("job_id", "import_id", "model", "format", "name", "role", "annotator", "dry_run"):
        if value := getattr(request, field, ""):
            parts.append(f"{field} {str(value)[:200]!r}")
    if report := getattr(request, "report", 0):
        parts.append(f"report {report}")
    return "; ".join(parts)
