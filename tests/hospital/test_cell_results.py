"""What a result about cells says in each standard, and what decides it."""

import base64
import io
import re
import subprocess
from dataclasses import replace

import highdicom as hd
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from histoloop.cells.job import Suspect
from histoloop_server.hospital import counting
from histoloop_server.hospital.dicom.objects import cell_objects
from histoloop_server.hospital.hl7.results import Parties, oru
from histoloop_server.hospital.records import Counts, Screening
from histoloop_server.hospital.stains import H_AND_E, stain_doubt
from tests.cluster.programs import program
from tests.hospital.lis import segments, validate_strictly
from tests.hospital.test_dicom_objects import AWKWARD, KNOWN_MESSAGES, headers, read
from tests.hospital.test_fhir import resources
from tests.hospital.test_hl7_results import RESULT, TEXTS, filled

pytestmark = pytest.mark.cells
POSITIVE = Screening("positive", 0.9, 0.4, 55, 6000, 5000)
NEGATIVE = Screening("negative", 0.1, 0.4, None, 6000, 5000)
SCANT = Screening("unsatisfactory", None, 0.4, 55, 6, 5000)
KNOWN_OF_ANNOTATIONS = {
    "Only valid for AnnotationCoordinateType of 3D - attribute <CommonZCoordinateValue>": "Said although it is absent.",
    "only permitted to be empty when actually unknown.*<Laterality>": "It is unknown.",
}
DYES = ["hematoxylin stain", "water soluble eosin stain"]


def counted(screening=POSITIVE, classes=("normal", "abnormal"), result=RESULT):
    Image.new("RGB", (128, 128), "red").save(jpeg := io.BytesIO(), "JPEG")
    gallery = [Suspect("a", 10.5 * rank, 20, classes[-1], 1 / rank, jpeg.getvalue()) for rank in range(1, 8)]
    return replace(result, measurements=Counts(dict.fromkeys(classes, 3000), screening, gallery))


def page(count, classes=("normal", "abnormal"), seed=0):
    rng, angles = np.random.default_rng(seed), np.arange(32) * np.pi / 16
    centres = rng.uniform(10, 590, (count, 1, 2))
    outlines = (centres + 6 * np.column_stack([np.cos(angles), np.sin(angles)])).astype(np.float32)
    return pa.table(
        {name: ["-"] * count for name in ("source", "model", "model_id", "field")}
        | {"x": centres[:, 0, 0], "y": centres[:, 0, 1], "label": rng.choice(classes, count)}
        | {name: rng.random(count, np.float32) for name in ("confidence", "suspicion", "area_um2")}
        | {"outline": pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * 64, outlines.ravel())}
    )


def observed(text):
    """Each value and flag, by its code and any class."""
    return {f"{row[3].split('^')[0]} {row[4]}".strip(): (row[5], row[8]) for row in segments(text, "OBX")}


def unknown_messages(dataset, folder):
    dataset.save_as(path := folder / "object")
    lines = subprocess.run([program("dciodvfy"), path], capture_output=True, errors="replace").stderr.splitlines()
    faults = [line for line in lines if "Error" in line or "Warning" in line]
    assert len(lines) > len(faults), "dciodvfy did not recognise the object"
    assert not any("CommonZCoordinateValue" in group for group in dataset.get("AnnotationGroupSequence", ()))
    known = KNOWN_MESSAGES | (KNOWN_OF_ANNOTATIONS if dataset.Modality == "ANN" else {})
    return {line for line in faults if not any(re.search(each, line) for each in known)}


@pytest.mark.parametrize(("screening", "flag"), [(POSITIVE, "A"), (NEGATIVE, "N"), (SCANT, "")])
def test_the_lis_is_told_the_outcome_of_one_slide(screening, flag):
    validate_strictly(text := oru(counted(screening), Parties()).decode())
    values, (report, outcome, *_, media) = observed(text), resources(counted(screening))
    assert (values["SCREENING"], segments(text, "OBR")[0][25]) == ((screening.outcome, flag), "P")
    assert [values[code][0] for code in ("CELL-TOTAL", "CELLS abnormal", "THRESHOLD")] == ["6000", "3000", "0.4"]
    assert ("SCORE" not in values) == ("TOO-FEW-CELLS" in values) == (screening is SCANT)
    assert values["AGE"][0].startswith(str(screening.age_years or "Unknown"))
    assert "TISS" not in text
    for said in text, report["conclusion"]:
        assert f"this slide: {screening.outcome}" in said
        assert "slide S1 alone, not of the case" in said
    assert [each["coding"][0]["code"] for each in outcome.get("interpretation", [])] == [*flag]
    assert report["media"][0]["link"]["reference"] == f"urn:uuid:{media['id']}"
    assert Image.open(io.BytesIO(base64.b64decode(media["content"]["data"]))).format == "JPEG"


def test_a_negative_whose_score_reaches_the_threshold_says_why():
    said = ["no suspect" in oru(counted(replace(NEGATIVE, score=score)), Parties()).decode() for score in (0.1, 0.4)]
    assert said == [False, True]


def test_a_model_that_does_not_screen_gives_only_counts():
    result = replace(RESULT, measurements=Counts({"nucleus": 0}))
    assert not {"SCREENING", "SCORE", "AGE"} & set(values := observed(oru(result, Parties()).decode()))
    assert (values["CELL-TOTAL"], "media" in resources(result)[0]) == (("0", ""), False)


@TEXTS
def test_any_text_validates(text):
    result = counted(classes=[text], result=filled(text)[0])
    validate_strictly(oru(result, Parties()))
    assert resources(result)


@pytest.mark.parametrize("classes", [("normal", "abnormal"), AWKWARD], ids=["usual", "awkward names"])
def test_the_objects_are_valid_and_the_same_on_a_second_making(tmp_path, classes):
    result, nuclei = counted(SCANT, classes), counting.nuclei([page(40, classes)], 10)
    result = replace(result, model_name="".join(classes))
    contents, again = (
        cell_objects(headers(tmp_path), result, nuclei, dict.fromkeys(classes, "#ff0000")) for _ in range(2)
    )
    assert contents == again
    assert [each.Modality for each in read(contents)] == ["SR", "OT", "ANN"]
    for each in read(contents):
        assert not unknown_messages(each, tmp_path), each.Modality
        assert (each.PatientID, "preliminary" in each.SeriesDescription) == ("P1", True)
    assert sum(group.NumberOfAnnotations for group in read(contents)[2].AnnotationGroupSequence) == 40
    cells = hd.sr.srread(io.BytesIO(contents[0])).content.get_planar_roi_measurement_groups()
    assert [cell.roi.value.tolist() for cell in cells] == [[[10.5 * rank, 20]] for rank in range(1, 8)]


def test_every_nucleus_is_kept_but_only_the_most_suspicious_have_outlines():
    pages = [page(count, seed=count) for count in (30, 0, 5, 40)]
    rows = counting.nuclei(pages, 20).to_pylist()
    every = sorted(pa.concat_tables(pages[::3] + pages[2:3])["suspicion"].to_pylist())
    assert sorted(row["suspicion"] for row in rows) == every
    assert sorted(row["suspicion"] for row in rows if row["outline"]) == every[-20:]
    assert counting.nuclei(pages[1:2]) is None
    assert all(counting.nuclei(pages)["outline"].to_pylist())


@pytest.mark.parametrize(
    ("born", "age"),
    [("19700102", 56), ("19700103", 55), ("", None), ("19701399", None), ("20270101", None), ("18000101", None)],
)
def test_the_age_is_that_on_the_day_of_the_scan(born, age):
    assert counting.age_of(born, "20260102120000") == age


@pytest.mark.parametrize(
    ("accepted", "stated", "fits"),
    [
        (["Papanicolaou"], ["PAP"], True),
        (["Papanicolaou"], [*DYES, "orange G stain", "light green SF stain"], True),
        (["Papanicolaou"], DYES, False),
        (["Papanicolaou", *DYES], DYES, False),
        (["Papanicolaou"], ["H&E"], False),
        (["Papanicolaou", "H&E"], DYES, True),
        (H_AND_E, ["Papanicolaou stain"], False),
        (H_AND_E, [*DYES, "orange G stain"], False),
    ],
)
def test_papanicolaou_and_h_and_e_are_not_taken_for_each_other(accepted, stated, fits):
    assert (not stain_doubt(accepted, stated)) == fits
