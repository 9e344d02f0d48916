import json
from types import SimpleNamespace

import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import histoloop
from histoloop.cells.patient_model import PatientModel
from histoloop_server.orchestrator.frozen import archive
from histoloop_server.orchestrator.paging import next_token, position_of
from histoloop_server.orchestrator.patch_id import PatchId, keys_of
from tests.properties.damage import damaged_bytes, damaged_json, read_or_refused
from tests.properties.samples import zipped

PATCHES = st.builds(PatchId, st.binary(min_size=16, max_size=16).map(bytes.hex), *[st.integers(0, 10**9 - 1)] * 4)
RATES = dict.fromkeys(["threshold", "target_sensitivity", "sensitivity", "specificity", "prevalence"], 0.5)
TREE = {"roots": [0], "features": [0, -1, -1], "values": [40, 0, 1], "left": [1, -1, -1], "right": [2, -1, -1]}
MODELS = [
    {"kind": kind, "parameters": parameters, "least_cells": 5, "format_version": 1, **RATES}
    for kind, parameters in [("svm", {"weights": [0.1] * 7, "bias": 0}), ("random_forest", TREE | {"bias": None})]
]
COUNTS = pa.table(
    {"patient": ["a", "b"], "age": [None, 30.0], "normal": [0, 90], "suspect": [0, 3], "abnormal": [0, 9]}
)
ARCHIVE = zipped({"model.json": '{"format": 1, "predictor": {}}'})
LISTING, END = ARCHIVE.index(b"PK\1\2"), ARCHIVE.index(b"PK\5\6")


def with_byte(position, value):
    return ARCHIVE[:position] + bytes([value]) + ARCHIVE[position + 1 :]


@given(PATCHES, st.sampled_from(["", "~" + "0a" * 10]))
def test_a_patchs_id_reads_back(patch, ticket):
    assert PatchId.parse(f"{patch}{ticket}") == patch


@given(damaged_bytes(b"0a" * 16 + b"-1-20-300-4000", [b"-", b"9" * 20, b"\n", "\u0663".encode()]))
def test_a_damaged_id_is_refused_or_has_a_key(content):
    with read_or_refused("not a patch's id"):
        assert len(keys_of([PatchId.parse(content.decode(errors="replace"))])) == 1


@given(st.text() | st.text("09-+ _\u00b2\u0663"))
@example("9" * 5000)
def test_a_page_token_is_a_position_that_a_database_can_hold(token):
    with read_or_refused("not a page token"):
        position = position_of(token)
        assert 0 <= position == position_of(next_token(position, position + 1)) < 2**63


@settings(max_examples=100)
@given(st.sampled_from(MODELS).flatmap(damaged_json))
@example(MODELS[0])
@example(MODELS[1])
def test_a_model_of_patients_that_loads_can_screen_and_be_saved(value):
    with read_or_refused("model.json"):
        model = PatientModel.from_json(json.dumps(value), name="model.json")
        assert PatientModel.from_json(model.to_json()) == model
        assert all(0 <= score <= 1 for score in model.screen(COUNTS)["score"].drop_null().to_pylist())


@given(damaged_bytes(ARCHIVE))
@example(with_byte(LISTING + 6, 185)).via("a later version of ZIP")
@example(with_byte(LISTING + 8, 1)).via("a password")
@example(with_byte(LISTING + 10, 8)).via("another compression")
@example(with_byte(END + 17, 1)).via("a file before the archive's start")
@example(with_byte(28, 255)).via("a file beyond its end")
@example(zipped({"model.json": "[" * 100_000}))
def test_a_damaged_archive_is_refused_before_anything_is_stored(written, content):
    with pytest.raises(histoloop.InvalidInput, match="damaged"):
        archive._unpacked(SimpleNamespace(store=None), written("model.zip", content), "uploads/a")
