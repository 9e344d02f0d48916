"""A cytology route, from the order to the PACS and the LIS."""

import highdicom as hd
import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from histoloop.cells.counts import FEATURES
from histoloop.cells.patient_model import PatientModel
from histoloop.cells.scorers import Linear
from tests.cells import drawn
from tests.cells.test_loop import complete
from tests.hospital.lis import FhirServer, Lis, segments, validate_strictly
from tests.hospital.rig import Rig
from tests.hospital.slides import write_scan
from tests.hospital.test_cell_results import observed, unknown_messages

pytestmark = [pytest.mark.hospital, pytest.mark.cells]
ROUTE = '[[routes]]\nmodel = "{}"\ntests = ["{}"]\nstains = ["Papanicolaou"]\n'


@pytest.fixture(scope="module")
def project(hl, tmp_path_factory):
    """Its model "counter" only counts, and "v1" also screens."""
    folder, truth = tmp_path_factory.mktemp("fields"), {}
    for number in range(6):
        pixels, truth[str(folder / f"{number}.png")] = drawn.field(number)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    (project := hl.create_cell_project("cytology", drawn.CLASSES, detector_options=drawn.QUICK)).add(folder).wait()
    complete(project.cells.next_fields(6), truth)
    by_share = Linear(tuple(40.0 * (name == "share abnormal") for name in FEATURES), -2.0)
    patients = PatientModel("logistic_regression", by_share, 0.5, 0.9, 0.9, 0.9, 0.1, least_cells=40)
    project.cells.freeze("v1", detector=project.cells.freeze("counter"), patients=patients)
    return project


@pytest.fixture
def rig(hl, workspace, project, orthanc, tmp_path, monkeypatch):
    monkeypatch.setenv("PACS_PASSWORD", orthanc.password)
    with Lis() as lis, FhirServer() as fhir:
        yield (own := Rig(hl, workspace, project, tmp_path, orthanc, lis, fhir))
        if own.listener:
            own.listener.stop()


def test_each_slide_of_a_case_gets_its_own_screening_result(rig, capsys):
    rig.configure(route='stains = ["Papanicolaou"]', tables=ROUTE.format("counter", "COUNT"))
    assert rig.command(capsys, "check")[0] == 0
    slides = {
        "ill": drawn.field(1, 264, shares=(2, 1, 1)),
        "well": drawn.field(2, 264, shares=(1, 0, 0)),
        "scant": drawn.field(3, 264, shares=(1, 0, 0), fill=0.1),
        "empty": drawn.field(4, 264, fill=0),
        "counted": drawn.field(5, 264),
    }
    for name, (pixels, _) in slides.items():
        rig.pacs.store(write_scan(rig.folder, pixels, name, stains=["Pap stain"], syntax=uid.JPEG2000Lossless))
    rig.pacs.store(write_scan(rig.folder, slides["well"][0], "tissue"))
    rig.start().order(["ill", "scant", "empty", "tissue"])
    rig.order("well", number="O2", birth_date="")
    rig.order("counted", number="O3", test="COUNT")
    rig.settle(**dict.fromkeys(slides, "reported"), tissue="quarantined")
    assert "not Papanicolaou's" in rig.orders()["tissue"].note

    for text in rig.lis.received:
        validate_strictly(text)
    told = {segments(text, "SPM")[0][2].split("&")[0]: observed(text) for text in rig.lis.received}
    assert rig.statuses() == ["P"] * 5
    assert {name: own.get("SCREENING") for name, own in told.items()} == {
        "ill": ("positive", "A"),
        "well": ("negative", "N"),
        "scant": ("unsatisfactory", ""),
        "empty": ("unsatisfactory", ""),
        "counted": None,
    }
    totals = {name: int(own["CELL-TOTAL"][0]) for name, own in told.items()}
    assert totals == pytest.approx({name: len(nuclei) for name, (_, nuclei) in slides.items()}, rel=0.05)
    assert (told["ill"]["AGE"][0], told["well"]["AGE"][0][:7]) == ("56", "Unknown")
    assert told["ill"]["MODEL-ID"][0] == rig.project.cells.model("v1").id
    assert sorted(len(bundle["entry"][0]["resource"].get("media", [])) for bundle in rig.fhir.received) == [0, *[1] * 4]

    reports, galleries, marks = map(rig.pacs.datasets, ("SR", "OT", "ANN"))
    assert [len(reports), len(galleries), len(marks)] == [5, 4, 4]
    for each in *reports, *galleries, *marks:
        assert not unknown_messages(each, rig.folder), each.Modality
    (gallery,) = (each for each in galleries if each.ContainerIdentifier == "ill")
    Image.fromarray(gallery.pixel_array).save(rig.folder / "gallery.png")
    red, green, blue = gallery.pixel_array[52 + 64, 8 + 64].tolist()
    assert red > 2 * max(green, blue)
    (report,) = (each for each in reports if "this slide: positive" in str(each.to_json()))
    worst = hd.sr.Comprehensive3DSR.from_dataset(report).content.get_planar_roi_measurement_groups()[0].roi.value[0]
    assert min(np.hypot(*worst - (n.x, n.y)) for n in slides["ill"][1] if n.label == "abnormal") < 3
    source = gallery.SourceImageSequence[0].ReferencedSOPInstanceUID
    (own,) = (each for each in marks if each.ReferencedImageSequence[0].ReferencedSOPInstanceUID == source)
    assert sum(group.NumberOfAnnotations for group in own.AnnotationGroupSequence) == totals["ill"]

    rig.until(lambda: all(job.kind != "detect" for job in rig.hl.jobs(rig.project.name)))
    assert not list(rig.workspace.glob("objects/projects/*/uploads/*"))


def test_a_route_of_cells_needs_its_stain_and_its_model(rig, capsys):
    rig.configure(tables=ROUTE.format("absent", "OTHER") + ROUTE.format("v1", "PAP"))
    code, outcomes = rig.command(capsys, "check")
    assert (code, outcomes["model v1 for PAP"]) == (1, "ok")
    assert 'stains = ["Papanicolaou"]' in outcomes["model v1 for HE"]
    assert "no frozen model 'absent'" in outcomes["model absent for OTHER"]
    assert rig.spawn().wait(60) == 1
    assert "which stain it reads" in (rig.folder / "log").read_text()
