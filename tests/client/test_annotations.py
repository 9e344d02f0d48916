import json

import highdicom
import numpy as np
import pydicom
import pytest
import shapely
import tifffile
from PIL import Image

import histoloop
from histoloop.exchange import masks, placement
from histoloop.exchange.annotations import read_drawing
from histoloop.exchange.annotations.drawing import outline
from histoloop.exchange.class_mapping import ClassMapping
from histoloop_server.features.images.sources import open_source

GRID = np.array([(x, y, 10, 10) for y in range(0, 100, 10) for x in range(0, 100, 10)])


def image(width=1000, height=800, bounds=None, dicom=None):
    bounds = bounds or (0, 0, width, height)
    return histoloop.ImageInfo(
        "0", "a.svs", width, height, bounds, 0.5, "file", 10, 10, 0, False, "", "", "", {}, "", dicom or {}
    )


def placed(*shapes):
    result = placement.place_shapes(shapes, GRID, (200, 100))
    return {tuple(GRID[cell, :2]): answer for cell, answer in result.labels.items()}, dict(result.skipped)


def test_a_patch_needs_more_than_half_and_the_rest_stays_unlabelled():
    assert placed(("a", shapely.box(4, 0, 25, 10)))[0] == {(0, 0): "a", (10, 0): "a"}


def test_two_shapes_of_a_class_cover_a_patch_together():
    halves = [("a", shapely.box(0, 0, 14, 10)), ("a", shapely.box(16, 0, 30, 10))]
    assert set(placed(*halves)[0]) == {(0, 0), (10, 0), (20, 0)}


@pytest.mark.parametrize("inner", ["b", None])
def test_a_nested_shape_is_cut_out(inner):
    labels, _ = placed(("a", shapely.box(0, 0, 30, 30)), (inner, shapely.box(10, 10, 20, 20)))
    assert (labels.get((10, 10)), len(labels)) == (inner, 9 if inner else 8)


def test_overlapping_classes_label_nothing_there():
    labels, skipped = placed(("a", shapely.box(0, 0, 20, 10)), ("b", shapely.box(10, 0, 30, 10)))
    assert (labels, skipped) == ({(0, 0): "a", (20, 0): "b"}, {placement.CONFLICT: 1})


def test_small_shapes_label_the_patch_that_they_lie_most_in():
    shapes = [
        ("a", shapely.box(9, 1, 13, 3)),
        ("b", shapely.Point(30, 30)),
        ("c", shapely.LineString([(1, 55), (22, 55)])),
    ]
    assert placed(*shapes)[0] == {(10, 0): "a", (30, 30): "b", (0, 50): "c", (10, 50): "c"}


def test_a_small_focus_wins_within_a_region_but_not_beside_one():
    region = ("a", shapely.box(0, 0, 18, 10))
    assert placed(region, ("b", shapely.box(12, 2, 16, 6)))[0][10, 0] == "b"
    assert placed(region, ("b", shapely.box(12, 2, 13, 3)))[0][10, 0] == "a"
    assert placed(region, ("b", shapely.box(18.5, 2, 19.5, 4))) == (
        {(0, 0): "a", (10, 0): "a"},
        {placement.OUTWEIGHED: 1},
    )


def test_shapes_off_the_pool_are_counted():
    shapes = [("a", shapely.box(99, 0, 150, 50)), ("a", shapely.Point(900, 900))]
    assert placed(*shapes) == ({}, {placement.OFF_TISSUE: 1, placement.OUTSIDE: 1})


def test_an_outline_that_crosses_itself_keeps_all_that_it_encloses():
    assert outline([(0, 0), (20, 20), (20, 0), (0, 20)]).area == 200
    overshot = [(0, 0), (30, 0), (30, 30), (0, 30), (0, 5), (20, 5), (20, 20), (10, 20), (10, 0)]
    assert outline(overshot).contains(shapely.Point(15, 10))


def written(tmp_path, name, content):
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return read_drawing(tmp_path / name)


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: [f], lambda f: {"type": "FeatureCollection", "features": [f]}])
def test_geojson_has_holes_and_is_measured_from_the_bounds(tmp_path, wrap):
    ring = shapely.box(0, 0, 30, 30).difference(shapely.box(10, 10, 20, 20))
    properties = {"name": "mine", "classification": {"names": ["Tumor", "Positive"]}}
    drawing = written(
        tmp_path, "a.geojson", wrap({"type": "Feature", "geometry": ring.__geo_interface__, "properties": properties})
    )
    (shape,) = drawing.on(image(bounds=(100, 50, 500, 500)))
    assert (shape.names, shape.geometry.area, shape.geometry.bounds) == (("Tumor: Positive",), 800, (100, 50, 130, 80))


def test_imagescope_has_ellipses_negative_regions_and_rulers(tmp_path):
    def region(kind, negative, *points):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        return f'<Region Type="{kind}" NegativeROA="{negative}" Text=""><Vertices>{vertices}</Vertices></Region>'

    regions = region(2, 0, (0, 0), (200, 100)) + region(1, 1, ("90,0", 40), (110, 60)) + region(4, 0, (0, 0), (9, 9))
    drawing = written(
        tmp_path,
        "a.xml",
        f'<Annotations><Annotation Id="3" Name="CaP"><Regions>{regions}</Regions></Annotation></Annotations>',
    )
    (shape,) = drawing.on(image(bounds=(100, 50, 500, 500)))
    assert (shape.names, sum(drawing.skipped.values()), shape.geometry.bounds) == (
        ("CaP", "layer 3"),
        1,
        (0, 0, 200, 100),
    )
    assert shape.geometry.area == pytest.approx(np.pi * 5000 - 400, rel=0.005)


def test_labelme_on_a_thumbnail_is_scaled_and_on_another_picture_refused(tmp_path):
    square = {"label": "a", "shape_type": "rectangle", "points": [[20, 20], [10, 10]]}
    drawing = written(
        tmp_path, "a.json", {"shapes": [square], "imageWidth": 100, "imageHeight": 80, "imagePath": "..\\x.png"}
    )
    assert (drawing.on(image())[0].geometry.bounds, drawing.slide_hints) == ((100, 100, 200, 200), ["x.png", "x"])
    with pytest.raises(histoloop.InvalidInput, match="at any scale"):
        drawing.on(image(1000, 1000))


@pytest.mark.parametrize("kind", ["2D", "3D"])
def test_dicom_annotations_written_by_highdicom(public_data, tmp_path, kind):
    path = public_data / "slides/sm_image.dcm"
    slide, corners = (
        pydicom.dcmread(path),
        [np.array([(5, 5), (25, 5), (25, 15.0)]), np.array([(1, 30), (9, 30), (9, 40), (1, 40.0)])],
    )
    to_slide = highdicom.spatial.ImageToReferenceTransformer.for_image(slide, for_total_pixel_matrix=True)
    code = pydicom.sr.codedict.codes.SCT.Nucleus
    data = corners if kind == "2D" else [to_slide(each) for each in corners]
    group = highdicom.ann.AnnotationGroup(1, "1.2", "cells", code, code, "POLYGON", data, "MANUAL")
    highdicom.ann.MicroscopyBulkSimpleAnnotations([slide], kind, [group], "1.3", 1, "1.4", 1, *"abcd").save_as(
        tmp_path / "a.dcm"
    )
    shapes = read_drawing(tmp_path / "a.dcm").on(image(50, 50, dicom=open_source(path).dicom))
    assert [shape.names for shape in shapes] == [("cells", "Nucleus")] * 2
    np.testing.assert_allclose([shape.geometry.bounds for shape in shapes], [(5, 5, 25, 15), (1, 30, 9, 40)], atol=0.01)


@pytest.mark.parametrize(
    ("name", "kinds", "first_name"),
    [
        ("TCGA-EJ-5518-01Z-00-DX1.xml", 4 * "A", "CaP"),
        ("asap-dot.xml", "P", None),
        ("asap-pointset.xml", 5 * "P", None),
        ("asap-polygon.xml", "A", None),
        ("primitives.json", "AAAALPLA", "rectangle"),
        *((f"qupath-{name}.json", "A", name) for name in ("brush", "ellipse", "polygon", "rectangle", "wand")),
        *((f"qupath-{name}.json", "L", name) for name in ("line", "polyline")),
        ("qupath-point.json", "P", "point"),
        ("qupath-multipoint.json", "PPP", "multipoint"),
        ("sm_annotations.dcm", "PP", "nuclei"),
    ],
)
def test_real_files_give_their_points_lines_and_areas(public_data, name, kinds, first_name):
    shapes = read_drawing(public_data / "annotations" / name).shapes
    assert "".join("PLA"[shapely.get_dimensions(shape.geometry)] for shape in shapes) == kinds
    assert all(shape.geometry.is_valid for shape in shapes)
    assert next(iter(shapes[0].names), None) == first_name


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", "<a>" * 5000, "nested more than 100"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "entities"),
        ("a.xml", "<Annotations><Annotation>", "not valid XML"),
        ("a.xml", "<html/>", "neither ASAP nor ImageScope"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.json", '{"type": "Feature"}', "'geometry' is missing"),
        ("a.json", '{"type": "Point", "coordinates": [NaN, 1]}', "not a usable number"),
        ("a.json", "7", "does not hold annotations"),
        ("a.dcm", "text", "not a whole DICOM"),
        ("a.qpdata", "", "not a kind of file"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(histoloop.InvalidInput, match=rf"{name}.*{message}"):
        written(tmp_path, name, content)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(2 << 30)
    with pytest.raises(histoloop.InvalidInput, match="larger than 1 GiB"):
        read_drawing(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.png", lambda path, values: Image.fromarray(values).save(path)),
        ("a.png", lambda path, values: Image.fromarray(np.dstack([values] * 3)).save(path)),
        ("a.tif", lambda path, values: tifffile.imwrite(path, values.astype(np.uint16), rowsperstrip=7)),
        (
            "a.tif",
            lambda path, values: tifffile.imwrite(path, np.dstack([values, 0 * values, 0 * values]), tile=(48, 48)),
        ),
    ],
)
def test_a_mask_at_any_scale(tmp_path, name, write):
    values = np.zeros((1000, 1000), np.uint8)
    values[:100, 100:270], values[900:, 900:] = 1, 3
    values[520:550, 520:550] = 3
    write(tmp_path / name, values)
    mask, mapping = masks.read_mask(tmp_path / name, 300), ClassMapping(["a", "b"], {1: "a", "3": "B"}, {})
    result = placement.place_mask(
        mask, (0, 0, 100, 100), lambda value: mapping(mask.names(value), optional=not value), GRID
    )
    assert (result.labels, mapping.unknown) == ({1: "a", 2: "a", 55: "b", 99: "b"}, {})


def test_a_mapping_prefers_the_site_then_the_general_one_then_the_class():
    mapping = ClassMapping(["Tumour", "stroma"], {2: "stroma", "x": None, "": "ARTIFACT"}, {"North": {2: "tumour"}})
    asked = [
        (["2"], "north"),
        (["2"], "south"),
        (["note", "TUMOUR"], ""),
        (["X", "stroma"], ""),
        ([], ""),
        (["fat"], "south"),
    ]
    assert [mapping(*question) for question in asked] == ["Tumour", "stroma", "Tumour", None, "ARTIFACT", None]
    assert mapping.unknown == {"fat (site south)": 1}


def test_qupaths_detections_give_way_to_its_annotations(tmp_path):
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [1, 1]},
            "properties": {"objectType": kind, "name": kind},
        }
        for kind in ("cell", "annotation")
    ]
    assert [shape.names for shape in written(tmp_path, "a.json", features).shapes] == [("annotation",)]
    assert [shape.names for shape in written(tmp_path, "a.json", features[:1]).shapes] == [("cell",)]


def test_a_mask_with_a_channel_for_each_class_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((2, 50, 50), np.uint8))
    with pytest.raises(histoloop.InvalidInput, match="several channels"):
        masks.read_mask(tmp_path / "a.tif", 50)


def test_a_mask_on_glass_does_not_label_the_tissue_that_its_rim_touches():
    values = np.zeros((200, 200), np.int32)
    values[:52, :52] = 1
    mask, tissue = masks.Mask(values, 1, 200, 200, False), GRID + np.array([50, 50, 0, 0])
    assert placement.place_mask(mask, (0, 0, 200, 200), lambda value: "a" if value else None, tissue).labels == {}
