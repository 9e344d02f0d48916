"""Labels in, and labels, predictions, embeddings and maps out, through the SDK."""

import json
import xml.etree.ElementTree as ET

import h5py
import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

import histoloop
from tests import made, made_formats


def feature(name, geometry):
    properties = {"classification": {"name": name}} if name else {}
    return {"type": "Feature", "geometry": geometry.__geo_interface__, "properties": properties}


def labelled(project):
    return {(row["id"], row["label"], row["annotator"]) for row in project.labels().to_pylist()}


@pytest.fixture(scope="module")
def offset_slide(tmp_path_factory):
    """Scanned at 0.3 µm/px, from (200, 72) on, so that a patch is 53 pixels."""
    return made_formats.write_leica(tmp_path_factory.mktemp("offset") / "a.scn", made.striped_slide(), (200, 72), 0.3)


@pytest.fixture
def project(new_project, tmp_path):
    project = new_project()
    project.add(made.write_slide(tmp_path / "a.svs", made.striped_slide())).wait()
    return project


@pytest.fixture
def drawing(tmp_path):
    features = [feature("Tumor", shapely.box(128, 128, 192, 192)), feature("STROMA", shapely.box(256, 128, 288, 160))]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    return tmp_path / "a.geojson"


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a.csv", None), ("a.parquet", None), ("out", "geojson"), ("a.geojson", None), ("out", "folders")],
)
@pytest.mark.parametrize("share", [0.3, 1])
def test_export_then_import_returns_the_same_labels(new_project, offset_slide, tmp_path, name, kind, share):
    classes = ["=cmd|x", "a/b: ü", "007"]
    first, second = new_project(classes), new_project(classes[::-1])
    for project in (first, second):
        project.add(offset_slide).wait()
    rng, answers = np.random.default_rng(0), [*classes, histoloop.ARTIFACT, histoloop.UNSURE]
    first.label(
        {patch: answers[rng.integers(5)] for patch in first.patches()["id"].to_pylist() if rng.random() < share}
    )
    first.export_labels(tmp_path / name, kind)
    assert second.import_labels(tmp_path / name).small == 0
    assert labelled(second) == labelled(first)
    assert {(row["x"] % 53, row["y"] % 53, row["size"]) for row in second.labels().to_pylist()} == {
        (200 % 53, 72 % 53, 53)
    }


@pytest.mark.parametrize("kind", ["csv", "geojson"])
def test_raw_labels_keep_their_annotators_and_consensus_drops_disputes(project, new_project, workspace, tmp_path, kind):
    agreed, disputed = project.next_batch(2)
    project.label({agreed: "tumour", disputed: "tumour"})
    with histoloop.connect(workspace, annotator="second") as other:
        other.project(project.name).label({agreed: "tumour", disputed: "stroma"})
    assert [(row["id"], row["annotator"]) for row in project.labels(consensus=True).to_pylist()] == [
        (agreed.id, "owner; second")
    ]
    (copy := new_project()).add(tmp_path / "a.svs").wait()
    copy.import_labels(*project.export_labels(tmp_path / f"raw.{kind}"))
    assert labelled(copy) == labelled(project)


def test_geojson_is_merged_and_in_qupaths_frame(new_project, offset_slide, tmp_path):
    (project := new_project()).add(offset_slide).wait()
    project.label(
        {row["id"]: "tumour" for row in project.patches().to_pylist() if row["x"] in (359, 412) and row["y"] == 231}
    )
    (path,) = project.export_labels(tmp_path, "geojson")
    (only,) = json.loads(path.read_text())["features"]
    assert shapely.geometry.shape(only["geometry"]).equals(shapely.box(159, 159, 265, 212))
    assert len(only["geometry"]["coordinates"][0]) == 5
    assert only["properties"]["classification"] == {"name": "tumour", "color": [213, 94, 0]}


def test_a_dry_run_shows_what_an_import_would_do(project, drawing, tmp_path):
    with pytest.raises(histoloop.InvalidInput, match=r"nothing was imported: Tumor\. Map each"):
        project.import_labels(drawing)
    report = project.import_labels(drawing, dry_run=True)
    assert (report.id, report.counts, report.unmapped) == (None, {"stroma": 1}, {"Tumor": 1})
    assert [path.name for path in report.save_overlays(tmp_path / "overlays")] == ["a-import.png"]
    assert (labelled(project), project.imports()) == (set(), [])


def test_undoing_an_import_keeps_earlier_and_later_answers(project, drawing):
    at = {(row["x"], row["y"]): row["id"] for row in project.patches().to_pylist()}
    project.label({at[128, 128]: "mucosa"})
    with pytest.warns(histoloop.InputWarning, match="1 labels replace an earlier answer"):
        report = project.import_labels(drawing, mapping={"tumor": "tumour"})
    assert report.counts == {"tumour": 4, "stroma": 1}
    project.label({at[160, 160]: "stroma"})
    project.undo_import(report.id)
    assert labelled(project) == {(at[128, 128], "mucosa", "owner"), (at[160, 160], "stroma", "owner")}
    assert project.imports() == [histoloop.ImportRecord(report.id, str(drawing), 5, True)]


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([], "holds no annotations"),
        ([feature("", shapely.Point(200, 200))], "no class"),
        ([feature("tumour", shapely.Point(9e4, 9))], "outside"),
    ],
)
def test_an_import_of_nothing_says_why(project, drawing, features, cause):
    drawing.write_text(json.dumps(features))
    with pytest.raises(histoloop.InvalidInput, match=f"(?s)a.geojson labels no patch.*{cause}"):
        project.import_labels(drawing)


def test_a_folder_of_masks_with_a_mapping_for_each_site(new_project, tmp_path):
    (tmp_path / "masks").mkdir()
    mask = np.zeros((80, 80), np.uint8)
    mask[16:20, 16:24] = 2
    slides = [
        made.write_slide(tmp_path / f"{name}.svs", made.striped_slide(seed=seed)) for seed, name in enumerate("ab")
    ]
    for name in ("a_mask", "B", "stray"):
        Image.fromarray(mask).save(tmp_path / f"masks/{name}.png")
    (tmp_path / "m.csv").write_text("slide,site\na,North\nb,South\n")
    (project := new_project()).add(slides, manifest=tmp_path / "m.csv").wait()
    with pytest.warns(histoloop.InputWarning, match=r"stray\.png: The project has no image"):
        project.import_labels(tmp_path / "masks", site_mapping={"north": {2: "tumour"}, "south": {2: "stroma"}})
    found = {(row["source"][-5], row["x"], row["y"], row["label"]) for row in project.labels().to_pylist()}
    assert found == {(name, x, 128, label) for name, label in (("a", "tumour"), ("b", "stroma")) for x in (128, 160)}


def test_a_table_of_points_and_a_table_of_tiles(project, tmp_path):
    (tile,) = made.write_tiles(tmp_path, 1, {"x": (200, 9, 99)})
    project.add(tile).wait()
    (tmp_path / "t.csv").write_text("Labels\nFile;X;Y;Class\nA.svs;140,5;170;Tumour\nslide0_0_0;;;mucosa\n")
    project.import_labels(tmp_path / "t.csv")
    assert {(row["x"], row["y"], row["label"]) for row in project.labels().to_pylist()} == {
        (128, 160, "tumour"),
        (0, 0, "mucosa"),
    }


def test_real_annotations_on_their_own_images(new_project, public_data, tmp_path):
    project, folder = new_project(patch_size=16), public_data / "annotations"
    # That slide is a speck of bare glass.
    Image.new("L", (5, 5), 1).save(tmp_path / "all.png")
    project.add(public_data / "slides/sm_image.dcm", region=tmp_path / "all.png").wait()
    project.add(folder / "primitives.jpg").wait()
    assert project.import_labels(folder / "sm_annotations.dcm", mapping={"nuclei": "tumour"}).counts == {"tumour": 2}
    assert project.import_labels(folder / "primitives.json", mapping={"octagon": "stroma", "*": None}).counts == {
        "stroma": 1
    }


@pytest.fixture
def prediction(project, drawing):
    project.import_labels(drawing, mapping={"tumor": "tumour"})
    (job := project.predict()).wait()
    return job


def test_predictions_as_class_folders_and_regions(project, prediction, tmp_path):
    table, pixels = prediction.result(), made.striped_slide()
    prediction.export(tmp_path / "folders", "folders")
    for row in table.to_pylist():
        picture = Image.open(tmp_path / "folders" / row["label"] / f"a_{row['id']}.png")
        assert np.array_equal(picture, pixels[row["y"] : row["y"] + 32, row["x"] : row["x"] + 32])
    with pytest.raises(histoloop.InvalidInput, match="not empty"):
        prediction.export(tmp_path / "folders", "folders")
    features = json.loads(prediction.export(tmp_path / "p.geojson")[0].read_text())["features"]
    areas = {f["properties"]["classification"]["name"]: shapely.geometry.shape(f["geometry"]).area for f in features}
    assert areas == {name: 1024 * table["label"].to_pylist().count(name) for name in ("tumour", "stroma")}
    with pytest.raises(histoloop.InvalidInput, match="csv, parquet, geojson, folders"):
        prediction.export(tmp_path, "hdf5")


def test_every_map_as_a_picture_and_as_a_pyramid_of_its_values(prediction, tmp_path):
    layers = ["classes", "epistemic", "aleatoric", "outlier", "acquisition"]
    assert [Image.open(path).format for path in prediction.save_maps(tmp_path, layers)] == ["PNG"] * 5
    rows = prediction.result().to_pylist()
    for layer, path in zip(layers, prediction.save_maps(tmp_path, layers, "ome.tif"), strict=True):
        with tifffile.TiffFile(path) as tiff:
            values, levels = tiff.asarray(), len(tiff.series[0].levels)
            step = round(float(ET.fromstring(tiff.ome_metadata).find(".//{*}Pixels").get("PhysicalSizeX")) / 0.5)
        expected = [made.CLASSES.index(row["label"]) + 1 if layer == "classes" else row[layer] for row in rows]
        assert (values.shape, levels > 1) == ((640 // step,) * 2, True)
        assert [values[row["y"] // step, (row["x"] + 31) // step] for row in rows] == expected
        assert not values[0, 0] > 0


def test_embeddings_as_hdf5(new_project, tmp_path):
    slides = [made.write_slide(tmp_path / f"{side}.svs", made.striped_slide(side)) for side in (2560, 640)]
    (project := new_project()).add(slides).wait()
    table = (job := project.embed()).wait()
    paths = job.export(tmp_path / "h5", "hdf5")
    assert [path.name for path in paths] == ["2560.h5", "640.h5"]
    with h5py.File(paths[0]) as file:
        np.testing.assert_array_equal(file["features"], np.stack(table["embedding"].to_numpy())[:5184])
        np.testing.assert_array_equal(file["coords"], np.column_stack([table["x"], table["y"]])[:5184])
        assert (file["coords"].attrs["patch_size"], file["coords"].attrs["patch_level"]) == (32, 0)


def test_an_export_of_another_slide_is_not_put_on_the_only_one(project, new_project, offset_slide, tmp_path):
    project.label({project.next_batch(1)[0]: "tumour"})
    (other := new_project()).add(offset_slide).wait()
    with pytest.raises(histoloop.InvalidInput, match="no image 'x'"):
        other.import_labels(*project.export_labels(tmp_path / "x.geojson"))


def test_a_labelme_folder_holds_pictures_that_are_no_masks(project, tmp_path):
    (folder := tmp_path / "labelme").mkdir()
    Image.fromarray(made.striped_slide()[::4, ::4]).save(folder / "a.png")
    square = {"label": "tumour", "shape_type": "rectangle", "points": [[32, 32], [48, 48]]}
    (folder / "a.json").write_text(json.dumps({"shapes": [square], "imageWidth": 160, "imageHeight": 160}))
    assert project.import_labels(folder).counts == {"tumour": 4}


def test_class_folders_that_were_added_already_import_beside_a_stray_file(new_project, tmp_path):
    made.write_tiles(tmp_path, 2)
    (tmp_path / "info.json").write_text("{}")
    (project := new_project()).add(tmp_path).wait()
    with pytest.warns(histoloop.InputWarning, match=r"info\.json"):
        assert project.import_labels(tmp_path).counts == dict.fromkeys(made.CLASSES, 2)


def test_focals_rule_gives_a_patch_its_commonest_grade_from_a_twentieth(project, tmp_path):
    mask = np.zeros((640, 640), np.uint8)
    mask[128:160, 128:288] = 1
    mask[128:130, 128:144] = 2
    mask[128:130, 160:180], mask[130:132, 160:176] = 3, 2
    mask[128:160, 192:212] = 4
    mask[130:160, 224:288], mask[128:130, 270:288] = 0, 0
    Image.fromarray(mask).save(tmp_path / "a.png")
    mapping = {1: "stroma", 2: "tumour", 3: "mucosa", 4: histoloop.ARTIFACT}
    project.import_labels(tmp_path / "a.png", mapping=mapping, normal_class="stroma")
    found = {row["x"]: row["label"] for row in project.labels().to_pylist()}
    assert found == {128: "stroma", 160: "mucosa", 192: histoloop.ARTIFACT, 224: "stroma"}
    with pytest.raises(histoloop.InvalidInput, match="normal class is 'benign'"):
        project.import_labels(tmp_path / "a.png", normal_class="benign")
