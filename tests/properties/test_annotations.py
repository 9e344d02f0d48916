import json
import struct

import numpy as np
import pytest
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import histoloop
from histoloop.exchange.annotations import read_drawing
from histoloop.exchange.masks import read_mask
from tests.client.test_annotations import image
from tests.properties import samples
from tests.properties.damage import damaged_bytes, damaged_json, promptly, read_or_refused
from tests.properties.samples import MASKS, TRIANGLES, WRITERS, feature, labelme_mask, png, tiff

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")

CORNERS = st.lists(st.tuples(*[st.integers(0, 40).map(lambda n: n / 4)] * 2), min_size=1, max_size=7)
FILES = {name: write(TRIANGLES) for name, write in WRITERS.items()}
PICTURES = array_shapes(min_dims=2, max_dims=2, max_side=40)


def check_usable(path):
    with read_or_refused(path.name):
        for shape in read_drawing(path).on(image(bounds=(0, 0, 1000, 800))):
            assert shape.geometry.is_valid
            assert np.isfinite(shape.geometry.bounds).all()
            assert "".join([*shape.names, shape.annotator]).encode() is not None


def with_tag(content, code, value):
    """A TIFF with another value in one of its 32-bit tags."""
    start = content.index(struct.pack("<HHI", code, 4, 1)) + 8
    return content[:start] + struct.pack("<I", value) + content[start + 4 :]


@given(st.lists(st.tuples(st.sampled_from(["tumour", "Köln"]), CORNERS), min_size=1, max_size=3))
def test_every_format_gives_the_same_shapes(written, outlines):
    first, *others = (
        [(shape.names[0], shape.geometry) for shape in read_drawing(written(name, write(outlines))).shapes]
        for name, write in WRITERS.items()
    )
    assert all(other == first for other in others)
    for (name, geometry), (given_name, corners) in zip(first, outlines, strict=True):
        assert name == given_name
        assert geometry.is_valid
        assert shapely.MultiPoint(corners).convex_hull.buffer(1e-9).covers(geometry)


@given(arrays(bool, PICTURES))
@example(np.indices((120, 120)).sum(axis=0) % 2 == 0)
def test_a_labelme_mask_is_its_set_pixels(written, mask):
    with promptly():
        drawing = read_drawing(written("a.json", json.dumps({"shapes": [labelme_mask(png(mask))]}).encode()))
    (traced,) = [shape.geometry for shape in drawing.shapes] or [shapely.Polygon()]
    rows, columns = np.indices(mask.shape)
    assert (traced.is_valid, traced.area) == (True, mask.sum())
    np.testing.assert_array_equal(shapely.contains_xy(traced, columns + 3.5, rows + 5.5), mask)


@settings(max_examples=150)
@given(damaged_json(samples.EVERY_GEOMETRY) | damaged_json(samples.EVERY_SHAPE | {"imageWidth": 0}))
@example(feature("Point", [10**400, 1]))
@example(feature("Point", [1, 1], annotator="\ud800"))
@example({"shapes": [], "imageWidth": float("inf")})
@example({"shapes": [{"shape_type": "rectangle", "points": [[1, 2], [8, 2]]}]})
@example({"shapes": [labelme_mask(b"text")]})
@example({"shapes": [labelme_mask(MASKS["a.png"][:-30])]})
def test_json_of_any_structure_gives_usable_shapes_or_is_refused(written, value):
    check_usable(written("a.json", json.dumps(value).encode()))


@settings(max_examples=150)
@given(st.one_of(st.tuples(st.just(name), damaged_bytes(content)) for name, content in FILES.items()))
@example(("a.dcm", FILES["a.dcm"].replace(b"CS", b"C\2")))
@example(("a.dcm", FILES["a.dcm"].replace(b"UL\4\0", b"UL\3\0")))
@example(("a.dcm", samples.dicom(TRIANGLES, syntax="1.2.840.10008.1.2.1.99")[:-9]))
def test_a_damaged_file_gives_usable_shapes_or_is_refused(written, file):
    check_usable(written(*file))


def test_a_picture_of_negative_size_does_not_mirror_the_shapes(written):
    with pytest.raises(histoloop.InvalidInput, match="width or height"):
        read_drawing(written("a.json", b'{"shapes": [], "imageWidth": -100, "imageHeight": -80}'))


@pytest.mark.parametrize("starts", [[7, 1], [0, 6], [1, 99], [7], [1, 4]], ids=str)
def test_dicom_outlines_are_not_cut_at_impossible_places(written, starts):
    content = samples.dicom([("a", TRIANGLES[0][1] + TRIANGLES[1][1])], starts)
    with pytest.raises(histoloop.InvalidInput, match="LongPrimitivePointIndexList"):
        read_drawing(written("a.dcm", content))


def test_dicom_that_is_cut_anywhere_loses_no_group_unnoticed(written):
    for length in range(len(FILES["a.dcm"])):
        with pytest.raises(histoloop.InvalidInput, match=r"a\.dcm"):
            read_drawing(written("a.dcm", FILES["a.dcm"][:length]))


@given(
    arrays(np.uint8, PICTURES),
    st.sampled_from(["u1", "u2", "i8", "f4"]),
    st.sampled_from([{"tile": (16, 16)}, {"rowsperstrip": 3}, {"tile": (32, 16), "compression": "zlib"}]),
    st.integers(1, 40),
)
def test_a_tiff_mask_is_every_nth_pixel_however_it_is_stored(written, values, dtype, layout, least_px):
    mask = read_mask(written("a.tif", tiff(values.astype(dtype), photometric="minisblack", **layout)), least_px)
    np.testing.assert_array_equal(mask.values, values[:: mask.stride, :: mask.stride])


@pytest.mark.parametrize(
    "values",
    [
        np.full((2, 2), 2**32 + 1),
        np.full((2, 2), np.inf),
        np.full((2, 2), 1j),
        np.full((2, 2, 3), (0, 65535, 0), np.uint16),
    ],
    ids=["wide", "infinite", "complex", "deep colour"],
)
def test_a_masks_values_are_not_taken_for_others(written, values):
    with pytest.raises(histoloop.InvalidInput, match=r"a\.tif"):
        read_mask(written("a.tif", tiff(values, photometric="rgb" if values.ndim == 3 else None)), 9)


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_that_is_cut_short_is_not_filled_with_black(written, name):
    whole = read_mask(written(name, MASKS[name]), 99).values
    for length in range(0, len(MASKS[name]), 5):
        with read_or_refused(name):
            np.testing.assert_array_equal(read_mask(written(name, MASKS[name][:length]), 99).values, whole)


@settings(max_examples=100)
@given(st.one_of(st.tuples(st.just(name), damaged_bytes(content)) for name, content in MASKS.items()))
@example(("a.tif", with_tag(MASKS["strips.tif"], 256, 0))).via("no width")
@example(("a.tif", with_tag(MASKS["strips.tif"], 257, 2**31))).via("the height")
@example(("a.tif", with_tag(MASKS["tiles.tif"], 322, 2**26))).via("a tile's width")
@example(("a.bmp", MASKS["a.bmp"][:18] + struct.pack("<II", 24, 80_000_000) + MASKS["a.bmp"][26:]))
def test_a_damaged_mask_has_pixels_or_is_refused(written, file):
    with read_or_refused(file[0]):
        assert read_mask(written(*file), 64).values.size
