"""A result as an ORU^R01 of HL7 v2.5.1."""

import hashlib
import re
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from histoloop_server.hospital.hl7.encoding import STRING_LENGTH, Value, escape, segment, timestamp
from histoloop_server.hospital.hl7.findings import REPORT_CODE, REPORT_NAME, Finding, findings, is_oid, notice, remarks
from histoloop_server.hospital.records import Counts, Measurements, Result

_LOCAL, _NULL = "99HLP", '""'
_SLIDE = "SLIDE", "Microscope slide", _LOCAL
_CODE_LENGTH, _TEXT_LENGTH = 20, 65536


@dataclass(frozen=True)
class Parties:
    """MSH-3 to MSH-6."""

    application: str = "HISTOLOOP"
    facility: str = ""
    receiving_application: str = ""
    receiving_facility: str = ""


def oru(result: Result, parties: Parties) -> bytes:
    order, made_at = result.order, timestamp(result.made_at)
    status = "X" if result.measurements is None else "F" if result.is_final else "P"
    placer, filler = _entity(order.number, order.number_issuer), _entity(result.id, parties.application)
    test = (
        (order.test, order.test_name, order.test_system) if order.test.strip() else (REPORT_CODE, REPORT_NAME, _LOCAL)
    )
    header: dict[int, Value] = {
        3: _authority(parties.application),
        4: _authority(parties.facility),
        5: _authority(parties.receiving_application),
        6: _authority(parties.receiving_facility),
        7: made_at,
        9: ("ORU", "R01", "ORU_R01"),
        10: hashlib.sha256(result.id.encode()).hexdigest()[:20],
        11: "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }
    patient: dict[int, Value] = {
        1: "1",
        3: (order.patient.strip() or _NULL, "", "", _authority(order.patient_issuer)),
        5: (order.family_name.strip() or _NULL, order.given_name),
        7: _date(order.birth_date),
        8: order.sex if len(escape(order.sex)) <= _CODE_LENGTH else "U",
    }
    slide, block = _entity(order.slide, order.slide_issuer), _entity(order.block, "")
    notes = [notice(result), *(remarks(result) if isinstance(result.measurements, Counts) else [])]
    # Only a model of tissue implies what the specimen is.
    kind = ("TISS", "Tissue", "HL70487") if isinstance(result.measurements, Measurements) else _SLIDE
    segments = [
        segment("MSH", header),
        segment("PID", patient),
        segment("ORC", {1: "RE", 2: placer, 3: filler}),
        segment("OBR", {1: "1", 2: placer, 3: filler, 4: test, 7: made_at, 22: made_at, 25: status}),
        *(segment("NTE", {1: str(number), 3: note}, _TEXT_LENGTH) for number, note in enumerate(notes, 1)),
        *(_observation(number, each, status) for number, each in enumerate(findings(result), 1)),
        segment("SPM", {1: "1", 2: (slide,), 3: (block,), 4: kind}),
    ]
    return "".join(segments).encode(errors="replace")


def _observation(number: int, finding: Finding, status: str) -> str:
    is_text = isinstance(finding.value, str)
    fields: dict[int, Value] = {
        1: str(number),
        2: "TX" if is_text else "NM",
        3: (finding.code, finding.name, _LOCAL),
        4: finding.class_name,
        5: _lines(finding.value) if isinstance(finding.value, str) else f"{finding.value:.4f}".rstrip("0").rstrip("."),
        6: "" if is_text else (finding.unit, finding.unit, "UCUM"),
        8: finding.flag,
        11: status,
    }
    return segment("OBX", fields)


def _lines(text: str) -> list[str]:
    """Validators hold OBX-5 to a string's length, so longer text repeats the field."""
    if len(escape(text)) <= STRING_LENGTH:
        return [text]
    widest = max(len(escape(each)) for each in set(text))
    return textwrap.wrap(text, STRING_LENGTH // widest, replace_whitespace=False, max_lines=100, placeholder="...")


def _authority(name: str) -> tuple[str, ...]:
    """An HD, whose namespace is too short for some names."""
    if is_oid(name):
        return "", name, "ISO"
    return (name,) if len(escape(name)) <= _CODE_LENGTH else ("", name, "L")


def _entity(value: str, issuer: str) -> Value:
    return (value, *_authority(issuer)) if value else ""


def _date(text: str) -> str:
    with suppress(ValueError):
        if re.fullmatch("[1-9][0-9]{7}", text) and date.fromisoformat(text):
            return text
    return ""
