"""What a result says, alike in HL7 v2 and in FHIR."""

import math
import re
from dataclasses import dataclass

from histoloop_server.hospital.records import Result

REPORT_CODE, REPORT_NAME = "SLIDE-ANALYSIS", "Slide image analysis"
_WARNING = "This slide is unlike those that the model was trained on. Its measurements may be wrong."


@dataclass(frozen=True)
class Finding:
    """Attributes:
    unit: In UCUM.
    tissue_class: Tells apart the findings of one code.
    """

    code: str
    name: str
    value: str | float
    unit: str = ""
    tissue_class: str = ""
    is_warning: bool = False


def findings(result: Result) -> list[Finding]:
    if (measured := result.measurements) is None:
        found = [Finding("NO-RESULT", "No result", result.reason.strip() or "No reason was recorded.")]
    else:
        found = [
            Finding("SLIDE-LABEL", "Slide label", measured.slide_label),
            Finding("UNLIKE-TRAINING", "Warning", _WARNING if measured.unlike_training else "", is_warning=True),
            _number("TISSUE-AREA", "Tissue area", measured.tissue_mm2, "mm2"),
            *(_number("AREA", f"Area of {name}", area, "mm2", name) for name, area in measured.areas_mm2.items()),
            *(_number("SHARE", f"Share of {name}", 100 * part, "%", name) for name, part in measured.shares.items()),
            _number("UNCERTAIN", "Share of uncertain tissue", 100 * measured.uncertain, "%"),
            _number("UNUSUAL", "Share of unusual tissue", 100 * measured.unusual, "%"),
        ]
    found += [
        Finding("MODEL", "Model", result.model_name),
        Finding("MODEL-ID", "Model id", result.model_id),
        Finding("BLOCK", "Block", result.order.block),
        Finding("ACCESSION", "Accession number", result.order.accession),
        Finding("STUDY-UID", "DICOM study", result.study_uid),
        Finding("SERIES-UID", "DICOM series", result.series_uid),
    ]
    return [each for each in found if str(each.value).strip()]


def notice(result: Result) -> str:
    return f"For research use only, not for diagnosis. Model: {result.model_name} ({result.model_id})."


def is_oid(issuer: str) -> bool:
    return bool(re.fullmatch(r"[0-2](\.(0|[1-9][0-9]*)){2,}", issuer))


def _number(code: str, name: str, value: float, unit: str, tissue_class: str = "") -> Finding:
    return Finding(code, name, round(float(value), 4) if math.isfinite(value) else "Not measured", unit, tissue_class)
