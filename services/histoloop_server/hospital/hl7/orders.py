"""Order messages, read by a site's field mapping."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

from histoloop.errors import InvalidInput
from histoloop_server.hospital.hl7.encoding import (
    CHARSETS,
    STRING_LENGTH,
    Cause,
    Rejection,
    Segment,
    decode,
    escape,
    read,
)
from histoloop_server.hospital.hl7.nesting import CANCELLING, MOST_PAIRS, nest
from histoloop_server.hospital.hl7.places import Identifier, Place
from histoloop_server.hospital.records import Action, Order

__all__ = ["RESPONSES", "Fields", "Message", "Rejection", "parse"]

RESPONSES = {("OML", "O21"): ("ORL", "O22"), ("OML", "O33"): ("ORL", "O34"), ("ORM", "O01"): ("ORR", "O02")}
MOST_SEGMENTS = 5000
_ORDERING = ("NW", "XO", "XX", "SC", "SN", "RO", "PA", "CH")
_ACTIONS: dict[str, Action] = {"XO": "change", "XX": "change", "RO": "change", "SC": "status"}
_OPTIONAL = ("block", "accession", "test", "stain")
_REQUESTS_NUMBER = Place("OBR-2")
_LONGEST_NAME = 1000


@dataclass(frozen=True)
class Fields:
    """Where a sender puts things. An empty `block`, `accession`, `test` or `stain` is not read.

    Attributes:
        charset: For messages that leave MSH-18 empty, by HL7's name or Python's.
    """

    slide: str = "SPM-2"
    block: str = "SPM-3"
    accession: str = "SPM-30"
    patient: str = "PID-3"
    test: str = "OBR-4"
    number: str = "ORC-2"
    stain: str = ""
    charset: str = "UTF-8"

    def __post_init__(self) -> None:
        _ = self.places
        try:
            is_usable = b"MSH|".decode(CHARSETS.get(str(self.charset).upper(), str(self.charset)), "replace") == "MSH|"
        except (LookupError, ValueError):
            is_usable = False
        if not is_usable:
            raise InvalidInput(f"charset: {self.charset!r} is not supported. Write it like UTF-8, 8859/1 or cp1252.")

    @cached_property
    def places(self) -> dict[str, Place]:
        places = {}
        for name, spec in asdict(self).items():
            if name != "charset" and (spec != "" or name not in _OPTIONAL):
                try:
                    places[name] = Place(spec)
                except InvalidInput as error:
                    raise InvalidInput(f"{name}: {error}") from None
        return places


@dataclass(frozen=True)
class Message:
    """Attributes:
    key: The same for a repeat, whatever its time (MSH-7) and line ends.
    unread: The names of segments that are in `text` and gave nothing to `orders`.
    """

    key: str
    control_id: str
    text: str = field(repr=False)
    orders: list[Order] = field(repr=False)
    unread: list[str]


def parse(content: bytes, fields: Fields) -> Message:
    text, codec = decode(content, fields.charset)
    header, *rest = segments = read(text, codec)
    kind = header.text(9), header.text(9, 2)
    if kind not in RESPONSES:
        what = "a result, not an order" if kind[0] in ("ORU", "OUL") else "not a supported type"
        advice = "Send only OML^O21, OML^O33 or ORM^O01 here."
        raise Rejection(f"The message is {what} (MSH-9). {advice}", Cause.UNSUPPORTED_MESSAGE_TYPE)
    if not header.text(10):
        raise Rejection("MSH-10 is empty. Give each message a control id.", Cause.REQUIRED_FIELD_MISSING)
    if any(each.name == "MSH" for each in rest):
        raise Rejection("The frame has a second MSH. Send one message a frame.")
    if len(segments) > MOST_SEGMENTS:
        raise Rejection(f"The message has over {MOST_SEGMENTS} segments. Split it.")
    reader = _Reader(fields, {header})
    orders = [order for orc, scopes in nest(segments, kind[1] == "O33") for order in reader.orders(orc, scopes)]
    timeless = [header.fields[:7], header.fields[8:], *(each.fields for each in rest)]
    return Message(
        key=hashlib.sha256(json.dumps(timeless).encode()).hexdigest(),
        control_id=header.text(10),
        text=text,
        orders=orders,
        unread=list(dict.fromkeys(each.name for each in segments if each not in reader.used)),
    )


@dataclass
class _Reader:
    fields: Fields
    used: set[Segment]
    pairs: int = 0
    identifiers: dict[tuple[Place, Segment], Identifier] = field(default_factory=dict)

    def orders(self, orc: Segment, scopes: list[list[Segment]]) -> list[Order]:
        self.used.add(orc)
        if orc.text(1) not in _ORDERING + CANCELLING:
            advice = "Send NW for an order, or CA to cancel it."
            raise Rejection(f"The order control in ORC-1 is not supported. {advice}", Cause.TABLE_VALUE_NOT_FOUND)
        is_cancelled = orc.text(1) in CANCELLING or orc.text(5) in ("CA", "DC")
        scope_of = {each: scope for scope in scopes for each in self.fields.places["slide"].among(scope)}
        self.pairs += len(scope_of) or 1
        if self.pairs > MOST_PAIRS:
            raise Rejection(f"The message has over {MOST_PAIRS} pairs of an order and a slide. Split it.")
        found = [[each, *scope] for each, scope in scope_of.items()] or scopes[:1]
        orders = [self._order(scope, is_cancelled) for scope in found]
        # Each order is stored with a copy of them.
        if any(len(o.family_name + o.given_name + o.sex + o.test_name) > _LONGEST_NAME for o in orders):
            where = "The patient's name and sex (PID-5, PID-8) and the test's name"
            raise Rejection(f"{where} have over {_LONGEST_NAME} characters. Shorten them.", Cause.DATA_TYPE_ERROR)
        if is_cancelled:
            # A specimen with no slide must not widen the cancellation of some slides to the whole order.
            orders = [each for each in orders if each.slide] or orders
        action: Action = _ACTIONS.get(orc.text(1), "new")
        return list({(each.slide, each.slide_issuer): replace(each, action=action) for each in orders}.values())

    def _order(self, scope: list[Segment], is_cancelled: bool) -> Order:
        found = {name: self._find(name, scope) for name in ("slide", "patient", "number", *_OPTIONAL)}
        if not found["number"].value and self.fields.number == "ORC-2":
            found["number"] = self._read(_REQUESTS_NUMBER, scope)
        for name in ("number",) if is_cancelled else ("slide", "patient", "number"):
            if not found[name].value:
                raise Rejection(
                    f"An order has no {name} in {getattr(self.fields, name)}. "
                    f"Send it there, or set `{name}` under [orders.fields] in the site file.",
                    Cause.REQUIRED_FIELD_MISSING,
                )
        order = Order(
            number=found["number"].value,
            number_issuer=found["number"].issuer,
            slide=found["slide"].value,
            slide_issuer=found["slide"].issuer,
            patient=found["patient"].value,
            patient_issuer=found["patient"].issuer,
            is_cancelled=is_cancelled,
            block=found["block"].value,
            accession=found["accession"].value,
            test=found["test"].value,
            test_name=found["test"].name,
            test_system=found["test"].issuer,
            stain=found["stain"].value,
        )
        if not (pid := next((each for each in scope if each.name == "PID"), None)):
            return order
        self.used.add(pid)
        born = pid.text(7)[:8] if re.match("[0-9]{8}", pid.text(7)) else ""
        return replace(order, family_name=pid.text(5), given_name=pid.text(5, 2), birth_date=born, sex=pid.text(8))

    def _find(self, name: str, scope: list[Segment]) -> Identifier:
        found = self._read(self.fields.places[name], scope) if name in self.fields.places else Identifier()
        if max(len(escape(found.value)), len(escape(found.issuer))) > STRING_LENGTH:
            where = f"The {name} in {getattr(self.fields, name)}"
            raise Rejection(f"{where} has over {STRING_LENGTH} characters. Send its id alone.", Cause.DATA_TYPE_ERROR)
        return found

    def _read(self, place: Place, scope: list[Segment]) -> Identifier:
        for nearest in place.among(scope)[:1]:
            if (place, nearest) not in self.identifiers:
                self.identifiers[place, nearest] = place.read(nearest)
            if (found := self.identifiers[place, nearest]).value:
                self.used.add(nearest)
                return found
        return Identifier()
