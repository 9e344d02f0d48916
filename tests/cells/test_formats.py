"""Nuclei out to files and in from them."""

import json
import shutil
import subprocess
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
import shapely
from PIL import Image

import histoloop
from histoloop import Nucleus
from histoloop.cells.field import Edit
from histoloop.exchange.nuclei import export_nuclei, size
from histoloop.exchange.results import Results, rectangles_of
from tests import made_formats
from tests.cells import drawn

pytestmark = pytest.mark.cells
OFFSET = (300, 200)
SQUARE = [(10, 10), (20, 10), (20, 20), (10, 20)]
NAMES = {"csv": "a.csv", "parquet": "a.parquet", "coco": "a.json", "geojson": "a", "labelme": "a", "dicom": "a"}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Three small images, and a slide with a bounds offset at twice the project's resolution."""
    folder = tmp_path_factory.mktemp("images")
    for number in range(3):
        Image.fromarray(drawn.field(700 + number, height=72)[0]).save(folder / f"tile{number}.png")
    made_formats.write_leica(folder / "slide.scn", drawn.field(7, 384, fill=1)[0], OFFSET, 0.25)
    return folder


@pytest.fixture(scope="module")
def project_of(new_cell_project):
    def create(paths, classes=drawn.CLASSES, field_size=64):
        (project := new_cell_project(classes, field_size=field_size)).add(paths).wait()
        return project

    return create


@pytest.fixture(scope="module")
def marked(project_of, images):
    """On the small images and on the slide: a complete field, a complete one without nuclei, and a draft."""
    project = project_of(images)
    ids = {image.mpp: [] for image in project.images()}
    for image in project.images():
        ids[image.mpp] += project.patches(image)["id"].to_pylist()[-3:]
    for own in ids.values():
        for field_id, state, count in zip(own, ("complete", "complete", "draft"), (3, 0, 2), strict=True):
            corner = rectangles_of([field_id])[0, :2]
            nuclei = [
                replace(Nucleus.outlined("abnormal", corner + np.array([(-2, 30), (9.5, 28), (7, 41.5)])), id=1),
                Nucleus("normal", *(corner + np.array([50.125, 7])), confidence=0.75, id=2),
                replace(Nucleus.outlined("suspect", corner + np.array(SQUARE[::-1])), id=3),
            ]
            project.cells.save(Edit(field_id, 0, state, nuclei[:count]))
    return project


@pytest.fixture(scope="module")
def shared(project_of, images):
    return project_of(images)


@pytest.fixture
def blank(shared):
    yield shared
    for each in reversed(shared.imports()):
        if not each.undone:
            shared.undo_import(each.id)
    assert not list(shared.cells.fields())


def described(nuclei):
    return sorted((n.label, round(n.x), round(n.y), n.confidence, sorted(n.outline)) for n in nuclei)


def contents(project):
    return {field.id: (field.state, described(field.nuclei)) for field in project.cells.fields()}


def nuclei_in(project):
    return [each for field in project.cells.fields() for each in field.nuclei]


def saved(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def feature(ring, name="normal", kind="annotation", **more):
    properties = {"objectType": kind} | ({"classification": {"name": name}} if name else {})
    return {"type": "Feature", "geometry": polygon(ring), "properties": properties, **more}


def polygon(ring):
    return {"type": "Polygon", "coordinates": [np.array([*ring, ring[0]]).tolist()]}


def detections(project):
    """An outline in each of two pages, and a point, on the slide and on the first small image."""
    found, pages = project.images(), []
    for image in found[:2]:
        field_id = project.patches(image)["id"][-1].as_py()
        corner = rectangles_of([field_id])[0, :2]
        for label, shift, is_point in ("normal", 0, False), ("abnormal", 20, False), ("normal", 40, True):
            x, y = (corner + shift + 15.0).tolist()
            outline = [] if is_point else (corner + shift + np.array(SQUARE)).ravel().tolist()
            row = {"source": image.source, "x": x, "y": y, "label": label, "confidence": 0.5, "p_normal": 0.25}
            row |= {"area_um2": None if is_point else 25, "outline": outline, "model": "one", "field": field_id}
            kinds = {name: pa.string() if isinstance(value, str) else pa.float32() for name, value in row.items()}
            pages.append(pa.Table.from_pylist([row], pa.schema(kinds | {"outline": pa.list_(pa.float32())})))
    pages = [pages[0], pa.concat_tables(pages[1:4]), pa.concat_tables(pages[4:])]
    return Results(lambda: pages, found, project.pictures), pa.concat_tables(pages).to_pylist()


@pytest.mark.parametrize("format", NAMES)
def test_peoples_fields_come_back_in_another_project(marked, blank, tmp_path, format):
    written = marked.cells.export(tmp_path / NAMES[format], format, drafts=True)
    assert set(written) == {path for path in tmp_path.rglob("*") if path.is_file()}
    report = blank.cells.import_nuclei(tmp_path / NAMES[format])
    assert contents(blank) == contents(marked)
    assert f"Import {report.id}: 10 nuclei in 6 fields (4 complete, 2 drafts)" in str(report)


@pytest.mark.parametrize("format", NAMES)
def test_a_detectors_nuclei_come_back(blank, tmp_path, format):
    results, rows = detections(blank)
    written = export_nuclei(results, tmp_path / NAMES[format], format)
    assert len(written) == (4 if NAMES[format] == "a" else 1)
    # A table has no row for the two images in which nothing was found.
    with (
        nullcontext()
        if format in ("csv", "parquet")
        else pytest.warns(histoloop.InputWarning, match="2 images have no")
    ):
        report = blank.cells.import_nuclei(tmp_path / NAMES[format])
    rings = [tuple(zip(row["outline"][::2], row["outline"][1::2], strict=True)) for row in rows]
    expected = [Nucleus(r["label"], r["x"], r["y"], ring, 0.5) for r, ring in zip(rows, rings, strict=True)]
    assert described(nuclei_in(blank)) == described(expected)
    assert (report.complete, report.drafts) == (1, 1)


def test_qupath_gets_detections_and_annotations_from_the_slides_bounds(marked, tmp_path):
    results, rows = detections(marked)
    first = json.loads(export_nuclei(results, tmp_path, "geojson")[0].read_text())["features"][0]
    assert results.images[0].bounds[:2] == OFFSET
    assert shapely.geometry.shape(first["geometry"]).centroid.coords[0] == (rows[0]["x"] - 300, rows[0]["y"] - 200)
    assert first["properties"]["objectType"] == "detection"
    assert first["properties"]["measurements"] == {"Confidence": 0.5, "Area µm^2": 25, "Probability: normal": 0.25}
    features = [
        each for path in marked.cells.export(tmp_path, "geojson") for each in json.loads(path.read_text())["features"]
    ]
    assert [each["properties"]["objectType"] for each in features] == ["annotation"] * 10
    with pytest.raises(histoloop.InvalidInput, match="several images"):
        marked.cells.export(tmp_path / "a.geojson")
    with pytest.raises(histoloop.InvalidInput, match="does not tell its format"):
        marked.cells.export(tmp_path / "a.json")


def test_cocos_pictures_fit_their_outlines_and_serve_as_small_images(marked, project_of, tmp_path):
    file, *pictures = marked.cells.export(tmp_path, "coco")
    root = json.loads(file.read_text())
    shown = {each["id"]: each for each in root["images"] if each["file_name"].startswith("slide")}
    assert [Image.open(tmp_path / each["file_name"]).size for each in shown.values()] == [(64, 64)] * 2
    own = [each for each in root["annotations"] if each["image_id"] in shown]
    assert [each["bbox"] for each in own] == [[0, 14, 4.75, 6.75], [25.06, 3.5, 0, 0], [5, 5, 5, 5]]
    assert own[2]["area"] == 25
    assert (other := project_of(pictures)).cells.import_nuclei(file).complete == 4
    assert sorted(each.x for each in nuclei_in(other) if each.label == "suspect") == [7.5, 15]


def test_a_larger_field_is_a_draft_if_only_part_of_it_was_complete(marked, project_of, images, tmp_path):
    marked.cells.export(tmp_path, "geojson")
    report = project_of(images / "slide.scn", field_size=192).cells.import_nuclei(tmp_path / "slide.geojson")
    assert (report.complete, report.drafts, sum(report.counts.values())) == (0, 1, 3)


def test_a_nucleus_whose_outline_leans_out_of_its_field_stays_in_it(blank, tmp_path):
    field_id = blank.patches(blank.images()[0])["id"][-1].as_py()
    marks = {"histoloop_field": field_id, "histoloop_state": "complete", "imageWidth": 64, "imageHeight": 64}
    shapes = [{"label": "normal", "points": np.subtract(SQUARE, (16, 0)).tolist()}]
    blank.cells.import_nuclei(saved(tmp_path / "a.json", marks | {"shapes": shapes}))
    assert [(field.id, len(field.nuclei)) for field in blank.cells.fields()] == [(field_id, 1)]


def test_a_dicom_slides_nuclei_are_valid_and_in_its_study(project_of, tmp_path):
    more = {"StudyInstanceUID": "1.2.9", "PatientName": "Müller^Zoë", "SpecificCharacterSet": "ISO_IR 100"}
    slide = made_formats.write_dicom(tmp_path / "slide.dcm", drawn.field(8, 192, fill=1)[0], **more)
    field = (project := project_of(slide)).cells.next_fields(1)[0]
    field.add("normal", np.add(SQUARE[::-1], (field.x, field.y)))
    field.complete()
    (file,) = project.cells.export(tmp_path / "nuclei.dcm")
    found = pydicom.dcmread(file)
    assert (found.StudyInstanceUID, found.PatientName) == ("1.2.9", "Müller^Zoë")
    assert found.ReferencedImageSequence[0].ReferencedSOPInstanceUID == pydicom.dcmread(slide).SOPInstanceUID
    ring = np.frombuffer(found.AnnotationGroupSequence[0].PointCoordinatesData, "<f4").reshape(-1, 2)
    # Counter-clockwise with y upwards is clockwise as the slide is seen.
    assert shapely.LinearRing(ring).is_ccw
    if shutil.which("dciodvfy"):
        said = subprocess.run(["dciodvfy", file], capture_output=True, text=True, errors="replace").stderr
        # It says that of every file in two dimensions, though the attribute is absent.
        assert [line for line in said.splitlines() if "Error" in line and "CommonZCoordinateValue" not in line] == []
    slide.unlink()
    with pytest.warns(histoloop.InputWarning, match="study of their own"):
        project.cells.export(file)


def test_cocos_masks_keypoints_boxes_and_crowds(blank, tmp_path):
    # Both are columns 10 to 12 of rows 5 to 8, the second as pycocotools packs it.
    runs = [725, 4, 68, 4, 68, 4, 96 * 72 - 873]
    given = [
        {"segmentation": {"size": [72, 96], "counts": runs}, "category_id": 1},
        {"segmentation": {"size": [72, 96], "counts": "ef04T2000cj5"}, "category_id": 2},
        {"keypoints": [0, 0, 0, 30, 40, 2], "bbox": [0, 0, 1, 1], "category_id": 1},
        {"bbox": [50, 20, 10, 6], "segmentation": [], "category_id": 1},
        {"bbox": [70, 20, 10, 6], "iscrowd": 1, "category_id": 1},
    ]
    root = {
        "images": [
            {"id": 4, "file_name": "train\\tile1.png", "width": 96, "height": 72},
            {"id": 5, "file_name": "x.png"},
        ],
        "categories": [{"id": 1, "name": "Normal"}, {"id": 2, "name": "suspect"}],
        "annotations": [each | {"image_id": 4} for each in given],
    }
    with pytest.raises(histoloop.InvalidInput, match=r"Normal \(crowd\)"):
        blank.cells.import_nuclei(file := saved(tmp_path / "tile0.json", root))
    with pytest.warns(histoloop.InputWarning, match="no image 'x"):
        report = blank.cells.import_nuclei(file, mapping={"normal (crowd)": None})
    box = [(10, 5), (10, 9), (13, 5), (13, 9)]
    expected = [("normal", 12, 7, None, box), ("normal", 30, 40, None, []), ("normal", 55, 23, None, [])]
    assert described(nuclei_in(blank)) == [*expected, ("suspect", 12, 7, None, box)]
    assert (report.complete, report.drafts) == (0, 1)


def test_qupaths_cells_give_their_nuclei_and_awkward_outlines_are_mended(blank, tmp_path):
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    features = [
        feature([(0, 0), (30, 0), (30, 30), (0, 30)], "Tumor"),
        feature([(5, 5), (25, 5), (25, 28), (5, 28)], kind="cell", nucleusGeometry=polygon(SQUARE)),
        feature([(40, 10), (50, 10), (50, 20), (39, 20), (39, 21), (40, 21)], "suspect"),
        feature([(90, 40), (110, 40), (110, 50), (90, 50)], "abnormal"),
        feature(np.column_stack([50 + 8 * np.cos(angles), 50 + 8 * np.sin(angles)]), "abnormal"),
        feature(np.add(SQUARE, 200)),
        feature(SQUARE, geometry={"type": "Point", "coordinates": [-0.5, 60]}),
    ]
    with pytest.warns(histoloop.InputWarning, match="1 outlines were taken for regions.*\n +1 shapes lie outside"):
        blank.cells.import_nuclei(saved(tmp_path / "tile0.geojson", features))
    crossed, spilt, fine, cut, cell = nuclei_in(blank)
    assert (cut.x, cut.y) == (0, 60)
    assert (crossed.x, crossed.y, shapely.Polygon(crossed.outline).area) == (45, 15, 100)
    assert shapely.Polygon(spilt.outline).bounds == (90, 40, 96, 50)
    assert shapely.Polygon(fine.outline).area == pytest.approx(64 * np.pi, rel=0.01)
    assert list(cell.outline) == SQUARE
    assert blank.cells.effort()["state"].to_pylist() == ["draft"]
    whole = [feature([(0, 0), (96, 0), (96, 72), (0, 72)], None), features[1]]
    assert blank.cells.import_nuclei(saved(tmp_path / "tile1.geojson", whole), dry_run=True).complete == 1


def test_a_slides_fields_are_drafts_unless_said_and_a_centre_on_a_seam_is_in_one(blank, tmp_path):
    field_id = blank.patches(blank.images()[0])["id"][-1].as_py()
    x, y = rectangles_of([field_id])[0, :2]
    file = saved(tmp_path / "points.csv", f"X;Y;Class\n{x};{y};normal\n{x},125;{y + 5},5;normal\n")
    assert blank.cells.import_nuclei(file, slide="slide", dry_run=True).id is None
    assert not contents(blank)
    first = blank.cells.import_nuclei(file, slide="slide")
    assert (first.drafts, first.complete) == (1, 0)
    second = blank.cells.import_nuclei(file, slide="slide", complete=True)
    assert [(each.id, each.state, each.nuclei[1].x) for each in blank.cells.fields()] == [
        (field_id, "complete", x + 0.125)
    ]
    blank.undo_import(second.id)
    assert blank.cells.field(field_id).state == "draft"


def test_classes_are_mapped_and_peoples_fields_are_left_alone(project_of, images, tmp_path):
    cells = project_of(sorted(images.glob("*.png")), ["nucleus"]).cells
    saved(tmp_path / "tile0.json", [feature(SQUARE, None)])
    saved(tmp_path / "tile1.json", [feature(SQUARE, None), feature(np.add(SQUARE, 30), "dust")])
    with pytest.raises(histoloop.InvalidInput, match=r"dust\. Map each to one of nucleus, or to None"):
        cells.import_nuclei(tmp_path)
    with pytest.warns(histoloop.InputWarning, match="1 nuclei are of a class that was left out"):
        cells.import_nuclei(tmp_path, mapping={"dust": None})
    assert sorted(cells.effort()["state"].to_pylist()) == ["complete", "draft"]
    (field,) = (each for each in cells.fields() if each.state == "complete")
    field.add("nucleus", at=(40, 40))
    field.complete()
    with pytest.warns(histoloop.InputWarning, match="1 fields were left alone"):
        assert cells.import_nuclei(tmp_path, mapping={"*": "nucleus"}).complete == 1
    assert len(cells.field(field.id).nuclei) == 2
    cells.import_nuclei(tmp_path / "tile0.json", replace=True)
    assert len(cells.field(field.id).nuclei) == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "image,x,class\ntile0,1,normal", "no column headed 'y'"),
        ("a.csv", "image,x,y,class\nslide,1.234,5,normal", "thousands or decimals"),
        ("a.csv", "image,x,y\ntile0,1,5", "shapes with no class"),
        ("a.csv", "image,x,y,class\nnone,1,5,normal", "no image 'none'"),
        ("a.json", {"images": [], "categories": []}, "'annotations' is missing"),
        ("tile0.json", [feature([(-5, -5), (200, -5), (200, 200), (-5, 200)])], "taken for regions"),
        ("a.pdf", "", "not a kind of file"),
    ],
)
def test_bad_files_are_refused_with_their_cause(blank, tmp_path, name, content, cause):
    with pytest.raises(histoloop.InvalidInput, match=cause):
        blank.cells.import_nuclei(saved(tmp_path / name, content))


def test_too_much_for_one_message_is_refused_before_it_is_read(blank, tmp_path, monkeypatch):
    monkeypatch.setattr(size, "_MOST_MB", 1)
    pq.write_table(pa.table({"outline": [[0.0] * 100] * 2000}), tmp_path / "a.parquet")
    saved(tmp_path / "b.json", "," * 100_000)
    with pytest.raises(histoloop.InvalidInput, match="more than 1 MB of nuclei"):
        blank.cells.import_nuclei(tmp_path)


@pytest.mark.filterwarnings("ignore::histoloop.InputWarning")
def test_public_outlines_and_points(project_of, public_data):
    image = public_data / "nuclei/monuseg/TCGA-21-5784-01Z-00-DX1.jpg"
    cells = project_of([image, public_data / "nuclei/crchistophenotypes/img1.jpg"], ["nucleus"]).cells
    report = cells.import_nuclei(image.with_suffix(".xml"))
    assert report.complete == 1
    assert report.counts["nucleus"] >= 0.99 * image.with_suffix(".xml").read_text().count("<Region ")
    table = public_data / "nuclei/crchistophenotypes/nuclei.csv"
    report = cells.import_nuclei(table, mapping={"*": "nucleus"})
    assert (report.counts["nucleus"], len(report.problems)) == (table.read_text().count("img1.jpg"), 74)


def test_an_image_without_marks_or_with_an_open_line_is_not_taken_for_complete(new_cell_project, tmp_path):
    square, line = {"label": "normal", "points": [[9, 9], [19, 9], [19, 19], [9, 19]]}, [[40, 40], [50, 40], [50, 50]]
    files = {"whole": [square], "untouched": [], "open": [square, square | {"points": line, "shape_type": "linestrip"}]}
    for seed, (name, shapes) in enumerate(files.items()):
        Image.fromarray(drawn.field(900 + seed)[0]).save(tmp_path / f"{name}.png")
        (tmp_path / f"{name}.json").write_text(json.dumps({"shapes": shapes, "imagePath": f"{name}.png"}))
    (project := new_cell_project()).add(sorted(tmp_path.glob("*.png"))).wait()
    with pytest.warns(histoloop.InputWarning, match="yet to be annotated"):
        project.cells.import_nuclei(tmp_path)
    states = {field.source.rpartition("/")[2]: field.state for field in project.cells.fields()}
    assert states == {"whole.png": "complete", "open.png": "draft"}
