import base64
import dataclasses
import re
import subprocess
import tracemalloc
from datetime import UTC, datetime
from io import BytesIO

import highdicom as hd
import numpy as np
import pydicom
import pytest

from histoloop.errors import InvalidInput
from histoloop_server.hospital.dicom.objects import result_objects
from histoloop_server.hospital.dicom.sending import store, stow
from histoloop_server.hospital.records import UNCALLED, Measurements, Order, Patches, Result
from tests.cluster.programs import program
from tests.hospital.slides import write_scan
from tests.made import CLASSES, stripe_of, striped_slide

AWKWARD = ["Tumör \\ 腫瘍\n", "é" * 70 + "a", "é" * 70 + "b"]
KNOWN_MESSAGES = {
    r"Warning - Unrecognized defined term <QUANTITY> for value 4 of attribute <(Image|Frame) Type>": (
        "highdicom's default for a map whose meaning is in its Real World Value Mapping. Defined terms may be extended."
    ),
    r"Unrecognized defined term <99HISTOLOOP> for value 1 of attribute <Coding Scheme Designator>": (
        "A private scheme, declared in the Coding Scheme Identification Sequence."
    ),
}


def headers(folder, **options):
    paths = write_scan(folder, striped_slide()[:600], **{"downsamples": (1, 4, 16), **options})
    return [pydicom.dcmread(path, stop_before_pixels=True) for path in paths]


def made(classes=CLASSES, **changes):
    areas, shares = (dict(zip(classes, values, strict=True)) for values in ([0.01, 0.02, 1 / 3], [0.1, 0.2, 0.4]))
    measured = Measurements(0.5, areas, shares, 0.25, 0.05, True, classes[0])
    when = datetime(2026, 2, 3, 4, 5, 6, tzinfo=UTC)
    result = Result("0123456789abcdef" * 2, Order("O1", "S1", "P1"), "colon", "m1", when, measurements=measured)
    return dataclasses.replace(result, **changes)


def striped_patches(classes=CLASSES):
    """The top two thirds of the tissue, with one patch uncalled."""
    rectangles = np.array([(x, y, 32, 32) for x in range(128, 512, 32) for y in range(128, 384, 32)])
    calls = np.array([CLASSES.index(stripe_of(x)) for x in rectangles[:, 0]])
    calls[3] = UNCALLED
    uncertainty = np.linspace(0, 1, len(calls), dtype=np.float32)
    return Patches(classes, ["#ff0000", "#00ff00", "#0000ff"], rectangles, calls, uncertainty)


def read(contents):
    return [pydicom.dcmread(BytesIO(content)) for content in contents]


def placement(image):
    """Slide millimetres of the first pixel, and of a step across and a step down."""
    origin = image.TotalPixelMatrixOriginSequence[0]
    down, across = image.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
    steps = np.array(image.ImageOrientationSlide, float).reshape(2, 3)[:, :2] * [[across], [down]]
    return np.array([origin.XOffsetInSlideCoordinateSystem, origin.YOffsetInSlideCoordinateSystem], float), steps


def values_at(image, base, points):
    """Segment numbers or stored values at level-0 pixels, found through slide coordinates."""
    (base_origin, base_steps), (origin, steps) = placement(base), placement(image)
    millimetres, values = base_origin + (points + 0.5) @ base_steps, np.zeros(len(points), int)
    size = np.array([image.Columns, image.Rows])
    for index, frame in enumerate(image.pixel_array.reshape(-1, image.Rows, image.Columns)):
        group = image.PerFrameFunctionalGroupsSequence[index]
        at = group.PlanePositionSlideSequence[0]
        corner = np.array([at.XOffsetInSlideCoordinateSystem, at.YOffsetInSlideCoordinateSystem], float)
        first_px = np.array([at.ColumnPositionInTotalImagePixelMatrix, at.RowPositionInTotalImagePixelMatrix]) - 1
        assert np.allclose(corner, origin + first_px @ steps)
        weight = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber if image.Modality == "SEG" else 1
        within = np.floor((millimetres - corner) @ np.linalg.inv(steps)).astype(int)
        inside = np.all((within >= 0) & (within < size), axis=1)
        values[inside] += weight * frame[within[inside, 1], within[inside, 0]].astype(int)
    return values


def assert_on_the_right_pixels(seg, uncertainty_map, base, patches):
    calls, uncertainty = np.zeros((600, 640), int), np.full((600, 640), -0.001)
    for (x, y, w, h), call, value in zip(patches.rectangles, patches.calls, patches.uncertainty, strict=True):
        calls[y : y + h, x : x + w], uncertainty[y : y + h, x : x + w] = call + 1, value
    points = np.argwhere(calls >= 0)[:, ::-1]
    assert np.array_equal(values_at(seg, base, points), calls.ravel())
    mapping = uncertainty_map.SharedFunctionalGroupsSequence[0].RealWorldValueMappingSequence[0]
    real = values_at(uncertainty_map, base, points) * mapping.RealWorldValueSlope + mapping.RealWorldValueIntercept
    assert np.allclose(real, uncertainty.ravel(), atol=0.00051)


@pytest.mark.hospital
@pytest.mark.parametrize("way", ["STOW-RS", "C-STORE"])
def test_objects_read_back_from_a_pacs_lie_on_the_right_pixels(orthanc, tmp_path, way):
    levels, patches = headers(tmp_path, downsamples=(1, 2, 16)), striped_patches()
    orthanc.store(tmp_path.glob("*.dcm"))
    basic = base64.b64encode(f"{orthanc.user}:{orthanc.password}".encode()).decode()
    for content in result_objects(levels[::-1], made(), patches) * 2:
        if way == "STOW-RS":
            stow(orthanc.url, content, {"Authorization": f"Basic {basic}"})
        else:
            store("127.0.0.1", orthanc.dicom_port, orthanc.ae_title, "HISTOLOOP", content)
    [seg], [report], [uncertainty] = (orthanc.datasets(modality) for modality in ("SEG", "SR", "OT"))
    assert_on_the_right_pixels(seg, uncertainty, levels[0], patches)
    assert (seg.SegmentationType, seg.TotalPixelMatrixColumns, seg.TotalPixelMatrixRows) == ("BINARY", 320, 300)
    assert {(each.StudyInstanceUID, each.PatientID) for each in (seg, report, uncertainty)} == {
        (levels[0].StudyInstanceUID, "P1")
    }
    for image in seg, uncertainty:
        assert (image.FrameOfReferenceUID, image.ContainerIdentifier) == (levels[0].FrameOfReferenceUID, "S1")


@pytest.mark.hospital
@pytest.mark.parametrize("case", ["usual", "awkward names", "none called", "no patches"])
def test_dciodvfy_has_only_known_messages(tmp_path, case):
    classes = AWKWARD if case == "awkward names" else CLASSES
    patches = striped_patches(classes)
    if case == "none called":
        patches.calls[:] = UNCALLED
    if case == "no patches":
        patches = Patches(classes, patches.colours, patches.rectangles[:0], patches.calls[:0], patches.uncertainty[:0])
    contents = result_objects(headers(tmp_path), made(classes, model_name="".join(classes)), patches)
    unknown = set()
    for content, kind in zip(contents, ["Segmentation", "Comprehensive3DSR", "ParametricMap"], strict=True):
        (path := tmp_path / "object").write_bytes(content)
        lines = subprocess.run([program("dciodvfy"), path], capture_output=True, errors="replace").stderr.splitlines()
        lines.remove(kind)
        unknown |= {(kind, line) for line in lines if not any(re.search(known, line) for known in KNOWN_MESSAGES)}
    assert not unknown, "\n".join(map(str, sorted(unknown)))
    seg = read(contents)[0]
    assert len({segment.SegmentLabel for segment in seg.SegmentSequence}) == 3
    assert seg.pixel_array.any() == (case in ("usual", "awkward names"))


def test_the_report_holds_the_measurements_and_refers_to_the_segments(tmp_path):
    contents = result_objects(headers(tmp_path), made(), striped_patches())
    seg, report = read(contents)[0], hd.sr.srread(BytesIO(contents[1]))
    groups = report.content.get_volumetric_roi_measurement_groups()
    assert [group.finding_type.meaning for group in groups] == CLASSES
    assert [[each.value for each in group.get_measurements()] for group in groups[:2]] == [[0.01, 10], [0.02, 20]]
    references = [group.referenced_segment for group in groups]
    assert [(each.referenced_sop_instance_uid, each.referenced_segment_numbers) for each in references] == [
        (seg.SOPInstanceUID, [number]) for number in (1, 2, 3)
    ]
    tissue = {
        item.name.meaning: item.value
        for item in report.content[0].ContentSequence[-1].ContentSequence[0].ContentSequence
    }
    assert [tissue[name] for name in ("Area", "Uncertain share of tissue", "Unusual share of tissue")] == [0.5, 25, 5]
    assert [tissue[name] for name in ("Algorithm Name", "Algorithm Version")] == ["colon", "m1"]
    assert (tissue["Class of the slide"], tissue["Unlike the training data"].meaning) == ("tumour", "Yes")
    assert (report.PreliminaryFlag, report.ContentQualification) == ("PRELIMINARY", "RESEARCH")
    assert read(result_objects(headers(tmp_path), made(is_final=True), striped_patches()))[1].PreliminaryFlag == "FINAL"
    red = hd.color.CIELabColor.from_dicom_value(seg.SegmentSequence[0].RecommendedDisplayCIELabValue)
    assert red.to_rgb(clip=True) == (255, 0, 0)


def test_a_second_making_gives_the_same_bytes_and_another_result_other_identifiers(tmp_path):
    levels = headers(tmp_path)
    first = result_objects(levels, made(), striped_patches())
    assert result_objects(levels[::-1], made(), striped_patches()) == first
    assert {each.ContentDate + each.InstanceCreationTime for each in read(first)} == {"20260203040506"}
    both = read(first + result_objects(levels, made(id="f" * 32), striped_patches()))
    assert len({uid for each in both for uid in (each.SOPInstanceUID, each.SeriesInstanceUID)}) == 12


def test_a_padded_split_level_short_of_attributes_carries_results(tmp_path):
    base, level, coarse = headers(tmp_path)
    other = headers(tmp_path)[1]
    other.SOPInstanceUID = "1.2.3.4"
    for number, part in enumerate([level, other], 1):
        part.TotalPixelMatrixColumns = part.TotalPixelMatrixRows = 256
        part.ConcatenationUID, part.InConcatenationNumber = "1.2.3", number
        del part.DimensionOrganizationType
    del base.PatientBirthDate, base.StudyID, base.AccessionNumber
    base.PatientSex = "U"
    seg, _, uncertainty = read(result_objects([other, coarse, base, level], made(), striped_patches()))
    assert_on_the_right_pixels(seg, uncertainty, base, striped_patches())
    referenced = [each.ReferencedSOPInstanceUID for each in seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence]
    assert (referenced, seg.TotalPixelMatrixRows) == ([level.SOPInstanceUID, other.SOPInstanceUID], 256)


def test_text_in_the_slides_character_set_survives(tmp_path):
    levels = headers(tmp_path, slide="Ä1", SpecificCharacterSet="ISO_IR 100", PatientName="TËST^É")
    seg, report, _ = read(result_objects(levels, made(AWKWARD), striped_patches(AWKWARD)))
    assert seg.PatientName == report.PatientName == "TËST^É"
    assert seg.SpecimenDescriptionSequence[0].SpecimenIdentifier == "Ä1"
    assert (seg.SegmentSequence[0].SegmentLabel, seg.SegmentSequence[1].TrackingID) == ("Tumör / 腫瘍", AWKWARD[1])


@pytest.mark.parametrize(
    ("absent", "cause"),
    [("FrameOfReferenceUID",) * 2, ("ImageOrientationSlide",) * 2, ("SharedFunctionalGroupsSequence", "PixelSpacing")],
)
def test_a_slide_that_cannot_be_placed_is_refused(tmp_path, absent, cause):
    [level] = headers(tmp_path, downsamples=[1])
    del level[absent]
    with pytest.raises(InvalidInput, match=cause):
        result_objects([level], made(), striped_patches())


def test_a_huge_slide_with_only_level_0_is_drawn_on_a_reduced_grid(tmp_path):
    [base] = headers(tmp_path, downsamples=[1])
    base.TotalPixelMatrixColumns, base.TotalPixelMatrixRows = 100_000, 80_000
    rectangles = np.array([(0, 0, 512, 512), (99_328, 512, 512, 512), (1024, 79_360, 512, 512)])
    patches = dataclasses.replace(
        striped_patches(), rectangles=rectangles, calls=np.arange(3), uncertainty=np.ones(3, np.float32)
    )
    result_objects(headers(tmp_path), made(), striped_patches())  # Loads highdicom's tables.
    tracemalloc.start()
    try:
        seg = read(result_objects([base], made(), patches))[0]
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    points = np.vstack([rectangles[:, :2] + offset for offset in (0, 511, 512)])
    assert values_at(seg, base, points).tolist() == [1, 2, 3, 1, 2, 3, 0, 0, 0]
