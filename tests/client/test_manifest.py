import datetime

import openpyxl
import pytest

import histoloop
from histoloop.exchange.manifest import read_manifest
from histoloop_server.orchestrator.manifest import Manifest, Row

CLEAN = "slide,patient,site,mpp,label,Date\n007.svs,0012,Köln,0.25,high,2024-03-01\nb,13,Bonn,1.125,low,\n"
EXPECTED = [
    ("007.svs", "0012", "Köln", 0.25, "high", {"Date": "2024-03-01"}),
    ("b", "13", "Bonn", 1.125, "low", {"Date": ""}),
]


def read(path):
    return [(row.slide, row.patient, row.site, row.mpp, row.label, dict(row.columns)) for row in read_manifest(path)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("0.25", "0,25").replace("1.125", "1,125"),
        CLEAN.replace(",", "\t").replace("0.25", "0.25 µm"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("slide,patient,site,mpp,label", "File Name,PATIENT_ID,Centre,µm/px,Slide label"),
        "Slides of the 2024 study,,,,,\n\n" + CLEAN.replace("\nb", "\n,,,,,\n\nb") + "\n\n",
        "Slide\n" + CLEAN,
        CLEAN + CLEAN,
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    assert read(tmp_path / "m.csv") == EXPECTED


def test_a_workbook_is_read_as_excel_shows_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (
        ["Study"],
        [],
        CLEAN.partition("\n")[0].split(","),
        ["007.svs", 12, "Köln", 0.25, "high", datetime.date(2024, 3, 1)],
    ):
        sheet.append(row)
    sheet.append(["b", 13.0, "Bonn", "1,125", "low"])
    sheet["B4"].number_format = "0000"
    book.save(tmp_path / "m.xlsx")
    assert read(tmp_path / "m.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name,patient\na,1\n", "no row of headings with 'slide'"),
        (b"slide,mpp\na,0,25\n", "line 2: it has more cells"),
        (b"slide,mpp\na,40x\n", "line 2: mpp is '40x'"),
        (b"slide,mpp\na,250\n", "line 2: mpp is 250"),
        (b"slide,patient\na,1\nA,2\n", "line 3: A is also on line 2"),
        (b"slide,patient\n,1\n", "line 2: it names no slide"),
        (b"slide,patient,Patient\na,1,2\n", "two columns"),
        (b'slide,note\na,"open\nb,shut\n', "quotation mark"),
        (b"slide,site\na,K\xf6ln\n", "CSV UTF-8"),
        (b"slide\n", "no row under"),
        (b"PK\3\4", "not a whole .xlsx"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "m.csv").write_bytes(content)
    with pytest.raises(histoloop.InvalidInput, match=f"m.csv.*{message}"):
        read_manifest(tmp_path / "m.csv")


@pytest.mark.parametrize(
    ("slide", "path", "fits"),
    [
        ("A.SVS", "/data/a.svs", True),
        ("a", "/data/a.ome.tiff", True),
        ("S24.1", "/data/S24.1.svs", True),
        ("7", "/data/007.svs", True),
        ("north\\a.svs", "/data/north/a.svs", True),
        ("D:\\scans\\a.svs", "/data/a.svs", True),
        ("case1", "/data/case1/level0.dcm", True),
        ("north/a.svs", "/data/south/a.svs", False),
        ("a.svs", "/data/aa.svs", False),
        ("S24", "/data/S24.1.svs", False),
        ("data", "/data/a.svs", False),
    ],
)
def test_a_row_finds_its_file(slide, path, fits):
    assert (Manifest([Row(slide, "", "", "", 0, {}, "")]).row_of(path) is not None) == fits


def test_folders_that_tell_another_machines_paths_apart_must_match():
    manifest = Manifest(
        [Row(slide, "", "", "", 0, {}, "") for slide in ("D:/scans/north/1.svs", "D:/scans/south/2.svs")]
    )
    assert manifest.row_of("/data/north/1.svs")
    assert not manifest.row_of("/data/south/1.svs")
    assert manifest.row_of("/data/1.svs")


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Slide", "Patient No.", "Resolution (µm/px)"], ["a", "P1", 0.25], ["b", None, 0.5]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "m.xlsx")
    assert [(row[1], row[3]) for row in read(tmp_path / "m.xlsx")] == [("P1", 0.25), ("P1", 0.5)]
