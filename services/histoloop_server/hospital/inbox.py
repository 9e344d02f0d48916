"""Orders as the ledger keeps them, each for one slide."""

import hashlib
import json
import time
from collections.abc import Sequence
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
_MATCHED_ON = "patient", "patient_issuer", "birth_date", "accession", "stain"


@dataclass(frozen=True)
class Work:
    """Attributes:
    since: When it was last ordered or retried.
    series: The scan that is being read, or was last.
    done: The scans that have had their result, the last of which was `scanned_at`.
    is_answered: The LIS has been given a result, or a "no result".
    """

    order: Order
    state: State = "waiting"
    note: str = ""
    since: float = field(default_factory=time.time)
    series: str = ""
    done: list[str] = field(default_factory=list)
    scanned_at: str = ""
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
        before = {
            w.key: w for number in {order.number for order in message.orders} for w in find(ledger, number=number)
        }
        known = dict(before)
        for order in message.orders:
            known |= {work.key: work for work in (_cancelled if order.is_cancelled else _placed)(order, known)}
        known |= {work.key: work for work in _left_out(message.orders, known)}
        changed = [work for work in known.values() if work != before.get(work.key)]
        stopped = [w for w in changed if (old := before.get(w.key)) and (w.state, w.since) != (old.state, old.since)]
        withdrawn = [entry for work in stopped for entry in outbox.withdrawn(ledger, work.key)]
        patient = next(filter(None, (order.patient for order in (*message.orders, *(w.order for w in changed)))), "")
        whole = Entry("message", message.key, "accepted", message.control_id, patient, content=message.text.encode())
        with suppress(AlreadyExists):
            ledger.write(whole, *(work.entry() for work in changed), *withdrawn)


def retry(ledger: Ledger, wanted: str) -> int:
    """Looks anew at an order, by its key, its number or its slide; with none, at all that are stuck. Gives how many."""
    named = [work for work in find(ledger) if wanted in ("", work.key, work.order.number, work.order.slide)]
    if wanted and not named:
        raise NotFound(f"No order has the key, number or slide {wanted!r}. `histoloop hospital list` shows them.")
    states = ("quarantined", "no result", *["closed"] * bool(wanted))
    stuck = [w.again(w.order).entry() for w in named if w.state in states or (w.state == "reading" and w.note)]
    ledger.write(*stuck, *(refused := outbox.reopened(ledger, {work.key for work in named})))
    return len(stuck) + sum(entry.state == "pending" for entry in refused)


def _placed(order: Order, known: dict[str, Work]) -> list[Work]:
    if (old := known.get((new := Work(order)).key)) is None:
        return [new]
    if old.state in ("cancelled", "closed"):
        return [old.again(order)] if order.action == "new" else []
    # A later message may leave out what an earlier one said.
    given = {name: value for name, value in vars(order).items() if value and name != "action"}
    order = replace(old.order, **given) if order.patient == old.order.patient else order
    is_same = all(getattr(order, name) == getattr(old.order, name) for name in _MATCHED_ON)
    return [replace(old, order=order) if is_same else old.again(order)]


def _left_out(orders: Sequence[Order], known: dict[str, Work]) -> list[Work]:
    """A change may replace an order's slides, or only add to them. Nothing says which."""
    named, changes = {Work(order).key for order in orders}, [order for order in orders if order.action == "change"]
    return [
        replace(work, state="quarantined", note="A change to its order no longer names this slide and test.")
        for work in known.values()
        if work.key not in named and work.state not in ("cancelled", "closed")
        if any(_is_numbered(work, order) for order in changes)
    ]


def _is_numbered(work: Work, order: Order) -> bool:
    return work.order.number == order.number and agree(work.order.number_issuer, order.number_issuer)


def _cancelled(order: Order, known: dict[str, Work]) -> list[Work]:
    named = [
        work
        for work in known.values()
        if _is_numbered(work, order) and order.slide in ("", work.order.slide) and agree(order.test, work.order.test)
    ]
    if not named:
        raise InvalidInput("It cancels an order that has not been placed here. Check its number and its slide.")
    if not all(agree(order.patient, work.order.patient) for work in named):
        raise InvalidInput("It cancels an order of another patient. Check its number.")
    return [replace(work, state="cancelled", note="") for work in named]
