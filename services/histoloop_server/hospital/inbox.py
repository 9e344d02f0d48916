"""Orders as the ledger keeps them, each for one slide."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, cast

from histoloop.errors import AlreadyExists, InvalidInput, NotFound
from histoloop.ledger import Entry, Ledger
from histoloop_server.hospital import outbox
from histoloop_server.hospital.hl7.orders import Message
from histoloop_server.hospital.matching import agree
from histoloop_server.hospital.records import Order

State = Literal["waiting", "reading", "reported", "no result", "quarantined", "cancelled", "closed"]


@dataclass(frozen=True)
class Work:
    """Attributes:
    since: When it was last ordered or retried.
    series: The scan that is being read, or was last.
    done: The scans that have had their result.
    is_answered: The LIS has been given a result, or a "no result".
    """

    order: Order
    state: State = "waiting"
    note: str = ""
    since: float = field(default_factory=time.time)
    series: str = ""
    done: list[str] = field(default_factory=list)
    is_answered: bool = False
    version: int = 0

    @classmethod
    def of(cls, entry: Entry) -> Self:
        body: dict[str, Any] = entry.body | {"order": Order(**entry.body["order"])}
        return cls(**body, state=cast("State", entry.state), version=entry.version)

    @property
    def key(self) -> str:
        names = self.order.number, self.order.number_issuer, self.order.slide, self.order.slide_issuer, self.order.test
        return hashlib.sha256(json.dumps(names).encode()).hexdigest()[:16]

    def entry(self) -> Entry:
        body, order = asdict(self), self.order
        state, version = body.pop("state"), body.pop("version")
        return Entry("order", self.key, state, order.number, order.patient, self.series, body, version=version)

    def again(self, order: Order) -> "Work":
        return Work(order, series=self.series, version=self.version)


def find(ledger: Ledger, *states: State, number: str | None = None) -> list[Work]:
    return [Work.of(entry) for entry in ledger.find("order", states, number)]


def accept(ledger: Ledger, message: Message) -> None:
    """Commits the message together with all that it changes; a repeat changes nothing."""
    while not ledger.get("message", message.key):
        changed: dict[str, Work] = {}
        for order in message.orders:
            known = {work.key: work for work in find(ledger, number=order.number)} | changed
            changed |= {work.key: work for work in (_cancelled if order.is_cancelled else _placed)(order, known)}
        patient = next(
            filter(None, (order.patient for order in (*message.orders, *(w.order for w in changed.values())))), ""
        )
        withdrawn = [entry for key in changed for entry in outbox.withdrawn(ledger, key)]
        whole = Entry("message", message.key, "accepted", message.control_id, patient, content=message.text.encode())
        with suppress(AlreadyExists):
            ledger.write(whole, *(work.entry() for work in changed.values()), *withdrawn)


def retry(ledger: Ledger, wanted: str) -> int:
    """Looks anew at an order, by its key, its number or its slide; with none, at all that are stuck. Gives how many."""
    named = [work for work in find(ledger) if wanted in ("", work.key, work.order.number, work.order.slide)]
    if wanted and not named:
        raise NotFound(f"No order has the key, number or slide {wanted!r}. `histoloop hospital list` shows them.")
    stuck = [work.again(work.order).entry() for work in named if work.state in ("quarantined", "no result")]
    ledger.write(*stuck, *(refused := outbox.reopened(ledger, {work.key for work in named})))
    return len(stuck) + len(refused)


def _placed(order: Order, known: dict[str, Work]) -> list[Work]:
    if (old := known.get((new := Work(order)).key)) is None:
        return [new]
    return [] if old.order == order and old.state not in ("cancelled", "closed") else [old.again(order)]


def _cancelled(order: Order, known: dict[str, Work]) -> list[Work]:
    named = [
        work
        for work in known.values()
        if (work.order.number == order.number and agree(work.order.number_issuer, order.number_issuer))
        and (order.slide == work.order.slide or (order.number and not order.slide))
    ]
    if not named:
        raise InvalidInput("It cancels an order that has not been placed here. Check its number and its slide.")
    if not all(agree(order.patient, work.order.patient) for work in named):
        raise InvalidInput("It cancels an order of another patient. Check its number.")
    return [replace(work, state="cancelled", note="") for work in named]
