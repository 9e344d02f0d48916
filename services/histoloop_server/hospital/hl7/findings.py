"""What a result says, alike in HL7 v2 and in FHIR."""

import math
import re
from dataclasses import dataclass

from histoloop.cells.patient_model import NEGATIVE, POSITIVE, UNSATISFACTORY
from histoloop_server.hospital.records import Counts, Result, Screening

REPORT_CODE, REPORT_NAME = "SLIDE-ANALYSIS", "Slide image analysis"
_WARNING = "This slide is unlike those that the model was trained on. Its measurements may be wrong."
_FLAGS = {POSITIVE: "A", NEGATIVE: "N", UNSATISFACTORY: ""}
_ALWAYS_SAID = "NO-RESULT", "SCREENING", "SCORE-NOTE"


@dataclass(frozen=True)
class Finding:
    """Attributes:
    unit: In UCUM.
    class_name: Tells apart the findings of one code.
    flag: "A" for abnormal or "N" for normal, as both standards spell them.
    """

    code: str
    name: str
    value: str | float
    unit: str = ""
    class_name: str = ""
    flag: str = ""


def findings(result: Result) -> list[Finding]:
    if (measured := result.measurements) is None:
        found = [Finding("NO-RESULT", "No result", result.reason.strip() or "No reason was recorded.")]
    elif isinstance(measured, Counts):
        found = [
            *(_screening(measured.screening) if measured.screening else []),
            _number("CELL-TOTAL", "Number of cells", measured.total, "{cells}"),
            *(_number("CELLS", f"Number of {name} cells", n, "{cells}", name) for name, n in measured.by_class.items()),
        ]
    else:
        found = [
            Finding("SLIDE-LABEL", "Slide label", measured.slide_label),
            Finding("UNLIKE-TRAINING", "Warning", _WARNING if measured.unlike_training else "", flag="A"),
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


def remarks(result: Result) -> list[str]:
    """What a reader must see even if no finding is shown."""
    found = [f"{each.name}: {each.value}" for each in findings(result) if each.flag or each.code in _ALWAYS_SAID]
    if isinstance(result.measurements, Counts):
        found.append(f"This is the result of slide {result.order.slide} alone, not of the case or of the patient.")
    return found


def is_oid(issuer: str) -> bool:
    return bool(re.fullmatch(r"[0-2](\.(0|[1-9][0-9]*)){2,}", issuer))


def _screening(screening: Screening) -> list[Finding]:
    score, age, needed = screening.score, screening.age_years, screening.least_cells
    too_few = f"The slide has {screening.cells} graded cells, and cannot be called negative with fewer than {needed}."
    is_overruled = screening.outcome == NEGATIVE and score is not None and score >= screening.threshold
    overruled = "The score reaches the threshold, but a slide with no suspect or abnormal cell is never positive."
    unknown = "Unknown. The score is the highest that any plausible age would give."
    return [
        Finding("SCREENING", "Screening result of this slide", screening.outcome, flag=_FLAGS[screening.outcome]),
        Finding("TOO-FEW-CELLS", "Warning", too_few if screening.cells < needed else "", flag="A"),
        *([] if score is None else [_number("SCORE", "Screening score", score, "1")]),
        _number("THRESHOLD", "Least score that is positive", screening.threshold, "1"),
        Finding("SCORE-NOTE", "Note on the score", overruled if is_overruled else ""),
        Finding("AGE", "Age used", unknown) if age is None else _number("AGE", "Age used", age, "a"),
    ]


def _number(code: str, name: str, value: float, unit: str, class_name: str = "") -> Finding:
    return Finding(code, name, round(float(value), 4) if math.isfinite(value) else "Not measured", unit, class_name)
