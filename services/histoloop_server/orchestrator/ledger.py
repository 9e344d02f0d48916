"""The public API's messages about a project's inbox and outbox."""

import sqlalchemy as sa

from histoloop.errors import AlreadyExists
from histoloop.v1 import ledger_pb2 as pb
from histoloop_server.orchestrator.calls import Calls, Context, once
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.paging import position_of

_PAGE = 1000
_FIELDS = [field.name for field in pb.LedgerEntry.DESCRIPTOR.fields]
_table = schema.ledger


class LedgerCalls(Calls):
    def WriteLedger(self, request: pb.WriteLedgerRequest, context: Context) -> pb.WriteLedgerResponse:
        project_id = self._project(request.project).id
        with self._database.write() as connection:
            if is_repeat(connection, once(request.request_id)):
                return pb.WriteLedgerResponse()
            last = connection.scalar(sa.select(sa.func.max(_table.c.position))) or 0
            for position, entry in enumerate(request.entries, last + 1):
                own = {"project_id": project_id, "kind": entry.kind, "key": entry.key}
                if (connection.scalar(sa.select(_table.c.version).filter_by(**own)) or 0) != entry.version:
                    raise AlreadyExists(f"The {entry.kind} has changed since it was read. Read it again.")
                values = {name: getattr(entry, name) for name in _FIELDS} | own | {"version": entry.version + 1}
                change = (
                    _table.update().filter_by(**own) if entry.version else _table.insert().values(position=position)
                )
                connection.execute(change.values(values))
        return pb.WriteLedgerResponse()

    def ReadLedger(self, request: pb.ReadLedgerRequest, context: Context) -> pb.ReadLedgerResponse:
        names = [name for name in _FIELDS if request.key or name != "content"]
        query = (
            sa.select(_table.c.position, *(_table.c[name] for name in names))
            .filter_by(project_id=self._project(request.project).id, kind=request.kind)
            .where(_table.c.position > position_of(request.page_token))
        )
        query = query.where(_table.c.state.in_(list(request.states))) if request.states else query
        query = query.filter_by(topic=request.topic) if request.HasField("topic") else query
        query = query.filter_by(key=request.key) if request.key else query
        with self._database.read() as connection:
            rows = connection.execute(query.order_by("position").limit(_PAGE)).all()
        return pb.ReadLedgerResponse(
            entries=[pb.LedgerEntry(**dict(zip(names, row[1:], strict=True))) for row in rows],
            next_page_token=str(rows[-1].position) if len(rows) == _PAGE else "",
        )
