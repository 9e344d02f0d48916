"""Results that wait to be delivered. Each is stored as it is sent, so a retry has the same identifiers."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from histoloop.errors import AlreadyExists, Error
from histoloop.ledger import Entry, Ledger
from histoloop_server.hospital.records import Refused, Result

KIND = "delivery"
_FAILURES_IN_A_ROW = 3

_log = logging.getLogger(__name__)


def entries(order_key: str, result: Result, contents: Mapping[str, Sequence[bytes]]) -> list[Entry]:
    """`contents` are by their destinations."""
    return [
        Entry(
            KIND,
            f"{result.id} {to} {number}",
            "pending",
            order_key,
            result.order.patient,
            body={"to": to, "slide": result.order.slide, "note": ""},
            content=content,
        )
        for to, own in contents.items()
        for number, content in enumerate(own)
    ]


def withdrawn(ledger: Ledger, order_key: str) -> list[Entry]:
    return [replace(entry, state="withdrawn") for entry in ledger.find(KIND, ["pending", "refused"], order_key)]


def reopened(ledger: Ledger, order_keys: Collection[str]) -> list[Entry]:
    """Those that were refused. One that a later result has overtaken is withdrawn, or it would arrive last."""

    def is_latest(entry: Entry) -> bool:
        own = [each for each in ledger.find(KIND, topic=entry.topic) if each.body["to"] == entry.body["to"]]
        return own[-1].key.split()[0] == entry.key.split()[0]

    refused = (ledger.get(KIND, entry.key) for entry in ledger.find(KIND, ["refused"]) if entry.topic in order_keys)
    return [replace(entry, state="pending" if is_latest(entry) else "withdrawn") for entry in refused if entry]


class Courier:
    """For one destination. An order's results keep their order, and one that keeps failing holds up no other's."""

    def __init__(self, ledger: Ledger, to: str, send: Callable[[bytes], None]) -> None:
        self._ledger, self._to, self._send = ledger, to, send
        self._failures = Counter[str]()

    def deliver(self) -> None:
        queues, failed = defaultdict[str, list[str]](list), 0
        for entry in self._ledger.find(KIND, ["pending"]):
            if entry.body["to"] == self._to:
                queues[entry.topic].append(entry.key)
        for order_key in sorted(queues, key=self._failures.__getitem__):
            if all(map(self._has_gone, queues[order_key])):
                failed = 0
                del self._failures[order_key]
                continue
            self._failures[order_key] += 1
            if (failed := failed + 1) == _FAILURES_IN_A_ROW:
                return

    def _has_gone(self, key: str) -> bool:
        if (entry := self._ledger.get(KIND, key)) is None or entry.state != "pending":
            return True
        try:
            self._send(entry.content)
            after = replace(entry, state="delivered", content=b"", body=entry.body | {"note": ""})
        except Error as error:
            state = "refused" if isinstance(error, Refused) else "pending"
            after = replace(entry, state=state, body=entry.body | {"note": str(error)})
        if after != entry:
            _log.info("delivery", extra={"fields": {"order": entry.topic, "to": self._to, "outcome": after.state}})
            with suppress(AlreadyExists):
                self._ledger.write(after)
        return after.state != "pending"
