import itertools
import json
from collections import Counter

import numpy as np
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from histoloop.exchange.nuclei.filling import Marked, fill
from histoloop.exchange.nuclei.fitting import fit
from histoloop.exchange.nuclei.readers import read_nuclei
from histoloop.exchange.slide_index import SlideIndex
from tests.client.test_annotations import image
from tests.properties.damage import damaged_bytes, damaged_json, read_or_refused
from tests.properties.samples import feature

FIELD = "0a" * 16 + "-0-0-10-10"
MARKS = {"histoloop_field": FIELD, "histoloop_state": "complete", "histoloop_image": "0a" * 16}
CORNERS = [[1, 1], [6, 2], [3, 7]]
TABLE = f"slide;x;y;class;confidence;outline;field;state\na;3.5;3;a;0.5;1 1 6 2 3 7;{FIELD};draft\na;8;8;a".encode()
PIECES = (b";", b"\n", b"-", b" ", b"e99", b"9" * 12, b"0", b"nan")


def coco(*annotations, **picture):
    return {
        "images": [{"id": 1, "file_name": "a.png", "width": 20, "height": 20, **MARKS, **picture}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [{"image_id": 1, "category_id": 1, **each} for each in annotations],
    }


def masked(counts, size):
    return {"segmentation": {"counts": counts, "size": size}, "bbox": [0, 0, 1, 1]}


def compressed(runs):
    text = ""
    for position, run in enumerate(runs):
        value, has_more = run - (runs[position - 2] if position > 2 else 0), True
        while has_more:
            value, bits = divmod(value, 32)
            has_more = value != (-1 if bits & 16 else 0)
            text += chr(48 + bits + 32 * has_more)
    return text


DOCUMENTS = [
    coco(
        masked([5, 2, 2, 2, 5], [4, 4]), {"segmentation": [[1, 1, 6, 2, 3, 7]], "score": 0.5}, {"keypoints": [1, 2, 2]}
    ),
    {"imageWidth": 20, "imageHeight": 20, **MARKS, "shapes": [{"label": "a", "points": CORNERS, "score": 0.5}]},
    [
        feature("Polygon", [[[0, 0], [10, 0], [10, 10], [0, 10]]], "histoloop field: draft"),
        feature("Polygon", [CORNERS]) | {"properties": {"objectType": "cell", "measurements": {"Confidence": 0.5}}},
    ],
]


def check_usable(path):
    drawings, slide = [], image()
    with read_or_refused(path.name):
        drawings = read_nuclei(path)
    for drawing in drawings:
        with read_or_refused():
            SlideIndex([slide]).find(drawing.slide_hints)
            found = fit(drawing.on(slide), slide)
            nuclei = [nucleus for _, nucleus in found.nuclei]
            assert all(0 <= each.x < slide.width and 0 <= each.y < slide.height for each in nuclei)
            fill(Marked(slide, nuclei, found.areas), [FIELD], Counter())


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)).filter(np.any), st.booleans())
def test_a_run_length_mask_is_its_set_pixels(written, mask, is_compressed):
    runs = [0] * int(mask[0, 0]) + [len([*run]) for _, run in itertools.groupby(mask.T.flat)]
    content = coco(masked(compressed(runs) if is_compressed else runs, mask.shape), histoloop_field="")
    (shape,) = read_nuclei(written("a.json", json.dumps(content).encode()))[0].shapes
    rows, columns = np.indices(mask.shape)
    assert shape.geometry.area == mask.sum()
    np.testing.assert_array_equal(shapely.contains_xy(shape.geometry, columns + 0.5, rows + 0.5), mask)


@settings(max_examples=150)
@given(st.one_of(*map(damaged_json, DOCUMENTS)))
@example(coco(masked([0, 0], [0, 4])))
@example(coco(masked([0, 1, 2**50 - 1], [2**50, 1])))
@example(coco(masked("o" * 1_000_000, [4, 4])))
@example(coco(histoloop_image=[1]))
def test_json_of_any_structure_gives_usable_nuclei_or_is_refused(written, value):
    check_usable(written("a.json", json.dumps(value).encode()))


@given(damaged_bytes(TABLE, PIECES))
def test_a_damaged_table_gives_usable_nuclei_or_is_refused(written, content):
    check_usable(written("a.csv", content))
