"""A slide's counts, its screening result and its most suspicious cells as a TID 1500 Structured Report."""

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from histoloop.cells.job import Suspect
from histoloop.cells.patient_model import NEGATIVE, POSITIVE, UNSATISFACTORY
from histoloop.exchange.dicom_values import SCHEME, printable
from histoloop_server.hospital.dicom.identity import class_code, derived_uid
from histoloop_server.hospital.dicom.report import RESEARCH_ONLY, algorithm, document
from histoloop_server.hospital.hl7.findings import remarks
from histoloop_server.hospital.records import Counts, Result, Screening

_PROCEDURE = Code("cell-analysis", SCHEME, "Detection of nuclei in a whole-slide image")
_COUNT = Code("cell-count", SCHEME, "Number of cells")
_SCREENING = Code("screening", SCHEME, "Screening result of this slide")
_SCORE = Code("score", SCHEME, "Screening score")
_THRESHOLD = Code("threshold", SCHEME, "Least score that is positive")
_SUSPICION = Code("suspicion", SCHEME, "Suspicion")
_CELLS = Code("{cells}", "UCUM", "cells")
_OUTCOMES = {
    POSITIVE: codes.SCT.Positive,
    NEGATIVE: codes.SCT.Negative,
    UNSATISFACTORY: Code(UNSATISFACTORY, SCHEME, "Unsatisfactory"),
}


def cell_report(source: Dataset, slide: Dataset, result: Result, counts: Counts) -> sr.Comprehensive3DSR:
    """`source` is level 0, and `slide` names the specimen."""
    classes = [
        sr.MeasurementsAndQualitativeEvaluations(
            tracking_identifier=sr.TrackingIdentifier(derived_uid(result, f"class {number}"), printable(name)),
            finding_type=class_code(name),
            algorithm_id=algorithm(result),
            measurements=[sr.Measurement(_COUNT, count, _CELLS)],
        )
        for number, (name, count) in enumerate(counts.by_class.items(), 1)
    ]
    suspects = [_suspect(source, result, rank, each) for rank, each in enumerate(counts.gallery, 1)]
    return document([source], slide, result, _PROCEDURE, [_whole_slide(result, counts), *classes, *suspects])


def _whole_slide(result: Result, counts: Counts) -> sr.MeasurementsAndQualitativeEvaluations:
    screening = counts.screening
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(derived_uid(result, "cells"), "All cells of this slide"),
        finding_type=codes.SCT.Cell,
        algorithm_id=algorithm(result),
        measurements=[sr.Measurement(_COUNT, counts.total, _CELLS), *(_numbers(screening) if screening else [])],
        qualitative_evaluations=[
            *([sr.QualitativeEvaluation(_SCREENING, _OUTCOMES[screening.outcome])] if screening else []),
            sr.QualitativeEvaluation(RESEARCH_ONLY, codes.SCT.Yes),
        ],
    )
    for remark in remarks(result):
        group[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, printable(remark), "CONTAINS"))
    return group


def _numbers(screening: Screening) -> list[sr.Measurement]:
    stated = [
        (_SCORE, screening.score, codes.UCUM.NoUnits),
        (_THRESHOLD, screening.threshold, codes.UCUM.NoUnits),
        (codes.DCM.SubjectAge, screening.age_years, codes.UCUM.Year),
    ]
    return [sr.Measurement(name, round(value, 8), unit) for name, value, unit in stated if value is not None]


def _suspect(
    source: Dataset, result: Result, rank: int, suspect: Suspect
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    image = sr.SourceImageForRegion(source.SOPClassUID, source.SOPInstanceUID)
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(derived_uid(result, f"cell {rank}"), f"Gallery cell {rank}"),
        referenced_region=sr.ImageRegion("POINT", np.array([[suspect.x, suspect.y]]), image, "VOLUME"),
        finding_type=class_code(suspect.label),
        algorithm_id=algorithm(result),
        measurements=[sr.Measurement(_SUSPICION, round(suspect.suspicion, 4), codes.UCUM.NoUnits)],
    )
