from dataclasses import replace
from datetime import UTC, datetime

import hl7
import pytest

from histoloop_server.hospital.hl7.results import Parties, oru
from histoloop_server.hospital.records import Measurements, Order, Result
from tests.hospital.lis import segments, validate_strictly

ORDER = Order("O1", "S1", "P1", slide_issuer="LAB", patient_issuer="1.2.3", block="B1", accession="A1", test="HE")
MEASURED = Measurements(20, {"tumour": 15, "stroma": 0}, {"tumour": 0.75, "stroma": 0}, 0.2, 0.05, True, "tumour")
RESULT = Result("ab" * 16, ORDER, "colon", "m1", datetime(2024, 1, 2, tzinfo=UTC), False, "1.2.4", "1.2.5", MEASURED)
FAILED = replace(RESULT, measurements=None, is_final=True, reason="No tissue.")
HOSTILE = "a|b^c~d\\e&f\rOBX|1\n\x0b\x1c\ré"
TEXTS = pytest.mark.parametrize("text", ["", " ", HOSTILE, HOSTILE * 99, "x" * 70000], ids=lambda text: str(len(text)))


def filled(text):
    order = Order(text, text, text, False, *[text] * 13)
    measured = replace(MEASURED, areas_mm2={text: 1e-9}, shares={text: float("nan")}, slide_label=text)
    result = replace(RESULT, order=order, model_name=text, model_id=text, measurements=measured)
    return result, replace(result, measurements=None, reason=text)


def test_what_a_result_says():
    text = oru(RESULT, Parties()).decode()
    validate_strictly(text)
    values = {(row[3].split("^")[0], row[4]): (row[5], row[6].split("^")[0]) for row in segments(text, "OBX")}
    assert values["AREA", "tumour"] == ("15", "mm2")
    assert values["SHARE", "tumour"] == ("75", "%")
    assert values["SHARE", "stroma"] == ("0", "%")
    assert [values[code, ""][0] for code in ("ACCESSION", "SERIES-UID", "MODEL-ID")] == ["A1", "1.2.5", "m1"]
    assert "unlike" in values["UNLIKE-TRAINING", ""][0]
    assert "research use" in segments(text, "NTE")[0][3]
    assert segments(text, "SPM")[0][2:4] == ["S1&LAB", "B1"]
    assert segments(text, "PID")[0][3] == "P1^^^&1.2.3&ISO"
    assert segments(text, "OBR")[0][2:4] == ["O1", f"{RESULT.id}^HISTOLOOP"]


@pytest.mark.parametrize(("result", "status"), [(RESULT, "P"), (replace(RESULT, is_final=True), "F"), (FAILED, "X")])
def test_status(result, status):
    text = oru(result, Parties()).decode()
    assert {segments(text, "OBR")[0][25], *(row[11] for row in segments(text, "OBX"))} == {status}
    assert ("No tissue." in text) == ("|NM|" not in text) == (status == "X")


def test_identifiers_come_from_the_result():
    assert oru(RESULT, Parties()) == oru(RESULT, Parties())
    headers = [segments(oru(replace(RESULT, id=f"{n:032x}"), Parties()).decode(), "MSH")[0] for n in (1, 2)]
    assert headers[0][10] != headers[1][10]


@TEXTS
def test_any_text_validates(text):
    for result in filled(text):
        validate_strictly(oru(result, Parties(*[text] * 4)))


def test_a_long_reason_is_kept_whole():
    reason = " ".join(["word"] * 100)
    assert segments(oru(replace(FAILED, reason=reason), Parties()).decode(), "OBX")[0][5].replace("~", " ") == reason


def test_another_parser_reads_escaped_text_back():
    message = hl7.parse(oru(replace(FAILED, reason=HOSTILE), Parties()).decode())
    assert message["OBX.F5"] == HOSTILE
