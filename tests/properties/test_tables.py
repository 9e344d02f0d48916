import csv
import io

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import histoloop
from histoloop.exchange.counts_table import read_counts
from histoloop.exchange.label_table import place_of, read_labels
from histoloop.exchange.manifest import read_manifest
from histoloop.exchange.table_reader import read_table
from histoloop.exchange.table_writer import write_table
from tests.client.test_annotations import image
from tests.properties.damage import damaged_bytes, promptly, read_or_refused
from tests.properties.samples import TABLES, parquet, unzipped, workbook, zipped

CELLS = st.text("a0é ,;|\t\n\"'=-@", max_size=6).map(str.strip)
ROWS = st.lists(st.tuples(CELLS.filter(bool), CELLS, CELLS), min_size=1, max_size=4)
HEADINGS = ("slide", "patient", "note")
PIECES = (b'"', b";", b"\n", b"-", b",", b"e99", b"9" * 400, b"\0.json", b".png", b"\xff")
SHEET, BOOK = "xl/worksheets/sheet1.xml", unzipped(TABLES["a.xlsx"])


def cells_of(path):
    return [tuple(row.cells.values()) for row in read_table(path, {"slide": (), "patient": ()}, ["slide"])]


def with_sheet(content):
    return "a.xlsx", zipped(BOOK | {SHEET: content})


def with_ending(ending):
    return with_sheet(BOOK[SHEET].replace(b"</sheetData>", ending))


@given(ROWS, st.sampled_from(["csv", "parquet"]))
def test_a_table_that_we_wrote_reads_back(written, rows, kind):
    table = pa.table(list(zip(*rows, strict=True)), names=HEADINGS)
    assert cells_of(write_table([table], written(f"a.{kind}", b""), kind)) == rows


@given(ROWS, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.booleans())
def test_the_separator_and_a_title_change_nothing(written, rows, separator, quoting, has_title):
    rows = [tuple(cell.replace("'", "a") for cell in row) for row in rows]
    title = [["Slides, 2024"], []] * has_title
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows([*title, HEADINGS, *rows])
    assert cells_of(written("a.csv", text.getvalue().encode())) == rows


@given(st.lists(st.integers(0, 2_000_000), min_size=3, max_size=3), st.sampled_from(["", ",", ".", " ", "'"]))
@example([9000, 0, 0], ".")
def test_a_count_with_thousands_set_off_is_never_another_number(written, counts, mark):
    cells = ";".join(f"{count:,}".replace(",", mark) for count in counts)
    with read_or_refused("a.csv"):
        table = read_counts(written("a.csv", f"patient;normal;suspect;abnormal\na;{cells}".encode()))
        assert [table[name][0].as_py() for name in ("normal", "suspect", "abnormal")] == counts


@pytest.mark.parametrize(
    "file",
    [
        ("a.csv", b"PK,slide,patient\n1,a,12\n"),
        ("a.parquet", parquet(pa.table([["x"], ["y"], ["a"], ["12"], ["z"]], names=["", "", *HEADINGS]))),
        ("a.parquet", parquet(pa.table({"slide": [b"a"], "patient": [12.0]}))),
        ("a.xlsx", workbook([["slide", None, "patient"], ["a", "x", 12, None, "a note"]])),
    ],
    ids=["begins like a ZIP", "unnamed columns", "bytes and floats", "unheaded cells"],
)
def test_a_cell_stays_in_its_column(written, file):
    assert [(row.slide, row.patient) for row in read_manifest(written(*file))] == [("a", "12")]


def test_a_formatted_cell_in_a_sheets_far_corner_costs_nothing(written):
    path = written(*with_ending(b'<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'))
    with promptly():
        assert [row.slide for row in read_manifest(path)] == ["a.svs", "b.svs"]


def test_a_negative_size_is_not_a_point(written):
    (row,) = read_labels(written("a.csv", b"slide,label,x,y,size\na,b,1,2,-10"))
    with pytest.raises(histoloop.InvalidInput, match="size is -10"):
        place_of(row, image())


@settings(max_examples=100)
@given(
    st.tuples(st.just("a.csv"), damaged_bytes(TABLES["a.csv"], PIECES))
    | st.tuples(st.just("a.parquet"), damaged_bytes(TABLES["a.parquet"]))
    | damaged_bytes(BOOK[SHEET], PIECES).map(with_sheet)
)
@example(("a.csv", b"slide,mpp\na," + b"1" * 100_000 + b"x"))
@example(("a.csv", b"slide,mpp\na,1" + b" " * 100_000 + b"x"))
@example(("a.csv", b"slide,label,x,y\na,b,1," + b"9" * 400))
@example(("a.csv", b"slide,region\na,\0.json"))
@example(("a.csv", b"slide," + b",".join(b"%d" % number for number in range(20_000)) + b"\na" * 3000))
@example(("a.parquet", TABLES["a.parquet"].replace(b"high", b"hi\xff\xff")))
@example(("a.parquet", parquet(pa.table({"slide": ["a"], "seen": pa.array([2**62], pa.timestamp("us"))}))))
@example(with_ending(b'</sheetData><mergeCells><mergeCell ref="M1:XFD1048576"/></mergeCells>'))
@example(with_ending(b'</sheetData><hyperlinks><hyperlink location="A1" ref="M1:XFD1048576"/></hyperlinks>'))
def test_a_damaged_table_is_read_or_refused(written, file):
    path = written(*file)
    with read_or_refused(path.parent):
        assert read_manifest(path)
    with read_or_refused(path):
        assert len(read_counts(path))
    with read_or_refused(path):
        assert all(np.isfinite(place_of(row, image()).bounds).all() for row in read_labels(path))
