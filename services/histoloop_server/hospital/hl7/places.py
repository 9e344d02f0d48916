"""A place in a message, such as SPM-2.1, and the identifier that is found there."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from hl7apy import load_reference
from hl7apy.exceptions import ChildNotFound

from histoloop.errors import InvalidInput
from histoloop_server.hospital.hl7.encoding import Repetition, Segment, at

_FORM = re.compile(r"([A-Z][A-Z0-9]{2})-([1-9]\d?)(?:\.([1-9]\d?))?(?:\.([1-9]\d?))?(?:\[(.+)\])?")
# Record numbers come before any other of a patient's identifiers, and a social security number after.
_RANKS = {"MR": 0, "PI": 1, "PT": 1, "SS": 3}


@dataclass(frozen=True)
class Identifier:
    """Of a code, the issuer is its coding system."""

    value: str = ""
    issuer: str = ""
    name: str = ""


class Place:
    def __init__(self, spec: str) -> None:
        found = _FORM.fullmatch(spec) if isinstance(spec, str) else None
        if not found or (found[5] and found[1] != "OBX"):
            raise InvalidInput(f"{spec!r} is not an HL7 field. Write it like SPM-2, SPM-2.1.1 or OBX-5[code].")
        self.segment, self._number, self._code = found[1], int(found[2]), found[5]
        self._component, self._subcomponent = int(found[3] or 0), int(found[4] or 1)
        self._type = _data_type(f"{self.segment}_{self._number}")

    def among(self, segments: Iterable[Segment]) -> list[Segment]:
        named = [each for each in segments if each.name == self.segment]
        return named if self._code is None else [each for each in named if each.text(3) == self._code]

    def read(self, segment: Segment) -> Identifier:
        kind = segment.text(2) if self._type == "varies" else self._type
        repetitions = segment.repetitions(self._number)
        if kind == "CX":
            repetitions = sorted(repetitions, key=lambda each: _RANKS.get(at(each, 5), 2))
        found = (self._identifier(each, kind) for each in repetitions)
        return next((each for each in found if each.value), Identifier())

    def _identifier(self, field: Repetition, kind: str) -> Identifier:
        component = self._component or (2 if kind == "EIP" and not at(field, 1) else 1)
        value = at(field, component, self._subcomponent)
        if kind == "EIP" and self._subcomponent == 1:
            return Identifier(value, at(field, component, 2) or at(field, component, 3))
        if (component, self._subcomponent) != (1, 1):
            return Identifier(value)
        if kind == "CX":
            return Identifier(value, at(field, 4) or at(field, 4, 2))
        if kind == "EI":
            return Identifier(value, at(field, 2) or at(field, 3))
        if kind in ("CE", "CNE", "CWE"):
            first = 4 if not value and at(field, 4) else 1
            name = at(field, first + 1)
            return Identifier(at(field, first) or name, at(field, first + 2), name)
        return Identifier(value)


def _data_type(field: str) -> str:
    for version in ("2.5.1", "2.8"):
        try:
            return str(load_reference(field, "Field", version)[2])
        except ChildNotFound:
            continue
    return ""
