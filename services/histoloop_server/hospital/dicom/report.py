"""The measurements as a TID 1500 Structured Report."""

from collections.abc import Sequence
from typing import Any

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from histoloop.exchange.dicom_values import SCHEME, printable
from histoloop_server.hospital.dicom.identity import class_code, derived_uid, instance_arguments
from histoloop_server.hospital.records import Measurements, Result

_PROCEDURE = Code("analysis", SCHEME, "Classification of a whole-slide image")
_SHARE = Code("share", SCHEME, "Share of tissue")
_UNCERTAIN = Code("uncertain", SCHEME, "Uncertain share of tissue")
_UNUSUAL = Code("unusual", SCHEME, "Unusual share of tissue")
_UNLIKE = Code("unlike-training", SCHEME, "Unlike the training data")
RESEARCH_ONLY = Code("research-only", SCHEME, "For research use only")
_LABEL = Code("slide-label", SCHEME, "Class of the slide")
_PERCENT = Code("%", "UCUM", "percent")
_MM2 = Code("mm2", "UCUM", "square millimeter")


def report(
    sources: Sequence[Dataset], segmentation: Dataset, result: Result, measured: Measurements, classes: Sequence[str]
) -> sr.Comprehensive3DSR:
    model = algorithm(result)
    images = [sr.SourceImageForSegmentation(each.SOPClassUID, each.SOPInstanceUID) for each in sources]
    regions = [
        sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            tracking_identifier=sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
            referenced_segment=sr.ReferencedSegment(
                segmentation.SOPClassUID, segmentation.SOPInstanceUID, segment.SegmentNumber, source_images=images
            ),
            finding_type=class_code(name),
            algorithm_id=model,
            measurements=[_area(measured.areas_mm2.get(name, 0)), _share(_SHARE, measured.shares.get(name, 0))],
        )
        for name, segment in zip(classes, segmentation.SegmentSequence, strict=True)
    ]
    groups = [_whole_slide(result, measured, model), *regions]
    return document([*sources, segmentation], segmentation, result, _PROCEDURE, groups)


def algorithm(result: Result) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(printable(result.model_name), printable(result.model_id))


def document(
    evidence: Sequence[Dataset], slide: Dataset, result: Result, procedure: Code, groups: Sequence[Any]
) -> sr.Comprehensive3DSR:
    """`slide` names the specimen, and `groups` are of TID 1410, 1411 or 1501."""
    content = sr.MeasurementReport(
        observation_context=_context(slide, result), procedure_reported=procedure, imaging_measurements=groups
    )
    return sr.Comprehensive3DSR(
        evidence=evidence,
        content=content[0],
        is_complete=True,
        is_final=result.is_final,
        **instance_arguments(result, "Measurements", 9002),
    )


def _whole_slide(
    result: Result, measured: Measurements, model: sr.AlgorithmIdentification
) -> sr.MeasurementsAndQualitativeEvaluations:
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(derived_uid(result, "tissue"), "All tissue"),
        finding_type=codes.SCT.Tissue,
        algorithm_id=model,
        measurements=[
            _area(measured.tissue_mm2),
            _share(_UNCERTAIN, measured.uncertain),
            _share(_UNUSUAL, measured.unusual),
        ],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(_UNLIKE, codes.SCT.Yes if measured.unlike_training else codes.SCT.No),
            sr.QualitativeEvaluation(RESEARCH_ONLY, codes.SCT.Yes),
        ],
    )
    if measured.slide_label:
        group[0].ContentSequence.append(sr.TextContentItem(_LABEL, printable(measured.slide_label), "CONTAINS"))
    return group


def _context(slide: Dataset, result: Result) -> sr.ObservationContext:
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid(result, "observer"), name="histoloop")
    specimen, subject = (slide.get("SpecimenDescriptionSequence") or [Dataset()])[0], None
    if specimen.get("SpecimenUID"):
        names = specimen.get("SpecimenIdentifier") or None, slide.get("ContainerIdentifier") or None
        subject = sr.SubjectContext(codes.DCM.Specimen, sr.SubjectContextSpecimen(specimen.SpecimenUID, *names))
    return sr.ObservationContext(
        observer_device_context=sr.ObserverContext(codes.DCM.Device, device), subject_context=subject
    )


def _area(mm2: float) -> sr.Measurement:
    return sr.Measurement(codes.SCT.Area, round(float(mm2), 8), _MM2)


def _share(name: Code, share: float) -> sr.Measurement:
    return sr.Measurement(name, round(100 * float(share), 6), _PERCENT)
