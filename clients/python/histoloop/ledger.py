"""A project's durable inbox and outbox, which the hospital service keeps its work in."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from histoloop.transport.connection import Connection, new_id
from histoloop.v1 import ledger_pb2 as pb


@dataclass(frozen=True)
class Entry:
    """Attributes:
    topic: What it is looked up by.
    patient: Erasing this patient deletes it, and any job's input in a folder named `path_part`.
    version: How often it has been written.
    """

    kind: str
    key: str
    state: str
    topic: str = ""
    patient: str = ""
    path_part: str = ""
    body: dict[str, Any] = field(default_factory=dict)
    content: bytes = field(default=b"", repr=False)
    version: int = 0


@dataclass(frozen=True)
class Ledger:
    """`Project.ledger`."""

    _connection: Connection
    _project: str

    def write(self, *entries: Entry) -> None:
        """All or none. It raises `AlreadyExists` if one has been written since it was read."""
        request = pb.WriteLedgerRequest(request_id=new_id(), project=self._project)
        for entry in entries:
            values = dict(vars(entry))
            request.entries.add(body_json=json.dumps(values.pop("body")), **values)
        self._connection.call(lambda api: api.WriteLedger, request)

    def find(self, kind: str, states: Sequence[str] = (), topic: str | None = None) -> list[Entry]:
        """Oldest first, and without their content."""
        return self._read(pb.ReadLedgerRequest(project=self._project, kind=kind, states=states, topic=topic))

    def get(self, kind: str, key: str) -> Entry | None:
        return next(iter(self._read(pb.ReadLedgerRequest(project=self._project, kind=kind, key=key))), None)

    def _read(self, request: pb.ReadLedgerRequest) -> list[Entry]:
        names = [name for name in Entry.__dataclass_fields__ if name != "body"]
        return [
            Entry(body=json.loads(each.body_json), **{name: getattr(each, name) for name in names})
            for page in self._connection.pages(lambda api: api.ReadLedger, request)
            for each in page.entries
        ]
