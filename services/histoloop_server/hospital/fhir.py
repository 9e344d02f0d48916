"""A result as a FHIR R4 transaction, and its delivery."""

import json
import re
import uuid
from base64 import b64encode
from collections.abc import Mapping
from datetime import UTC
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

import requests

from histoloop.errors import Unavailable
from histoloop_server.hospital import gallery
from histoloop_server.hospital.hl7.findings import REPORT_CODE, REPORT_NAME, Finding, findings, is_oid, notice, remarks
from histoloop_server.hospital.records import Counts, Refused, Result

_CODES = "urn:histoloop:finding"
_MEDIA_TYPE = "application/fhir+json"
_INTERPRETATIONS = {"A": "Abnormal", "N": "Normal"}
_TIMEOUT_S = 30
_Json = dict[str, Any]


def bundle(result: Result) -> bytes:
    order, found, root = result.order, findings(result), uuid.UUID(result.id)
    made_at = result.made_at.astimezone(UTC).isoformat(timespec="seconds")
    specimen = _reference("Specimen", order.slide, order.slide_issuer)
    shared = {
        "status": "cancelled" if result.measurements is None else "final" if result.is_final else "preliminary",
        "basedOn": [_reference("ServiceRequest", order.number, order.number_issuer)],
        "subject": _reference("Patient", order.patient, order.patient_issuer),
        "effectiveDateTime": made_at,
        "issued": made_at,
    }
    context = shared | {"specimen": specimen, "note": [{"text": notice(result)}]}
    observations = [
        _entry("Observation", uuid.uuid5(root, f"{each.code}/{each.class_name!a}"), context | _observation(each))
        for each in found
    ]
    pictures = [
        _entry("Media", uuid.uuid5(root, "gallery"), {"subject": shared["subject"], "issued": made_at} | each)
        for each in _galleries(result)
    ]
    report = shared | {
        "identifier": [{"system": "urn:histoloop:result", "value": result.id}],
        "code": _concept(_CODES, REPORT_CODE, order.test_name.strip() or REPORT_NAME),
        "specimen": [specimen],
        "result": [{"reference": each["fullUrl"]} for each in observations],
        "media": [{"comment": gallery.TITLE, "link": {"reference": each["fullUrl"]}} for each in pictures],
        "conclusion": "\n".join([*remarks(result), notice(result)]),
    }
    entries = [_entry("DiagnosticReport", uuid.uuid5(root, "report"), report), *observations, *pictures]
    content = _tidy({"resourceType": "Bundle", "type": "transaction", "entry": entries})
    return json.dumps(content, ensure_ascii=False, allow_nan=False).encode()


def send(url: str, content: bytes, headers: Mapping[str, str], ca_file: str = "") -> None:
    """`url` is the server's base."""
    if _call(url, headers, ca_file, content).get("type") != "transaction-response":
        raise Unavailable(f"{_name(url)} did not confirm the transaction. Check that the URL is its base.")


def check(url: str, headers: Mapping[str, str], ca_file: str = "") -> None:
    if _call(url, headers, ca_file).get("resourceType") != "CapabilityStatement":
        raise Unavailable(f"{_name(url)} gave no capability statement. Check that the URL is its base.")


def _call(url: str, headers: Mapping[str, str], ca_file: str, content: bytes | None = None) -> _Json:
    """Errors quote neither the library nor the server, which repeat credentials and patient data."""
    try:
        base = urlsplit(url)
        response = requests.request(
            "GET" if content is None else "POST",
            base._replace(path=base.path.rstrip("/") + ("/metadata" if content is None else "")).geturl(),
            data=content,
            headers={"Accept": _MEDIA_TYPE, "Content-Type": f"{_MEDIA_TYPE}; charset=utf-8", **headers},
            verify=ca_file or True,
            timeout=_TIMEOUT_S,
            allow_redirects=False,
        )
    except (OSError, ValueError) as error:
        advice = "Check its URL, its certificate and the headers."
        raise Unavailable(f"{_name(url)} cannot be reached ({type(error).__name__}). {advice}") from None
    status = response.status_code
    said = f"{_name(url)} answered {status}."
    if status in (401, 403):
        raise Unavailable(f"{said} Check the credentials.")
    if status in (408, 429) or status >= 500:
        raise Unavailable(f"{said} The call may be repeated.")
    if status >= 300:
        raise Refused(f"{said} " + ("Give the URL that it redirects to." if status < 400 else "Its log says why."))
    try:
        answer = response.json()
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _name(url: str) -> str:
    host = re.split("[/?#]", url.split("://")[-1].rpartition("@")[2])[0]
    return f"The FHIR server at {host}"


def _entry(kind: str, key: uuid.UUID, content: _Json) -> _Json:
    return {
        "fullUrl": key.urn,
        "resource": {"resourceType": kind, "id": str(key)} | content,
        "request": {"method": "PUT", "url": f"{kind}/{key}"},
    }


def _observation(finding: Finding) -> _Json:
    content: _Json = {"code": _concept(_CODES, finding.code, finding.name)}
    if finding.flag:
        system = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"
        content["interpretation"] = [_concept(system, finding.flag, _INTERPRETATIONS[finding.flag])]
    if isinstance(finding.value, str):
        return content | {"valueString": finding.value}
    unit = {"unit": finding.unit, "system": "http://unitsofmeasure.org", "code": finding.unit}
    return content | {"valueQuantity": {"value": finding.value, **unit}}


def _galleries(result: Result) -> list[_Json]:
    if not (isinstance(counts := result.measurements, Counts) and counts.gallery):
        return []
    with BytesIO() as file:
        gallery.picture(result, counts.gallery).save(file, "JPEG", quality=92, subsampling=0)
        content = {"contentType": "image/jpeg", "title": gallery.TITLE, "data": b64encode(file.getvalue()).decode()}
    return [{"status": "completed", "content": content}]


def _concept(system: str, code: str, text: str) -> _Json:
    return {"coding": [{"system": system, "code": code}], "text": text}


def _reference(kind: str, value: str, issuer: str) -> _Json:
    if is_oid(issuer):
        issuer = f"urn:oid:{issuer}"
    source = {"system": issuer} if re.fullmatch(r"(https?|urn):\S+", issuer) else {"assigner": {"display": issuer}}
    return {"type": kind, "identifier": {"value": value, **source}} if value.strip() else {}


def _tidy(value: Any) -> Any:
    """FHIR allows neither empty elements nor control characters."""
    if isinstance(value, dict):
        return {name: kept for name, each in value.items() if (kept := _tidy(each)) not in ("", [], {})}
    if isinstance(value, list):
        return [kept for each in value if (kept := _tidy(each))]
    if isinstance(value, str):
        return re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]", "\ufffd", value).strip()
    return value
