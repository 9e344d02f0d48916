"""Manifests, regions and quality control, through the SDK."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image

import histoloop
from tests import made, made_formats


@pytest.fixture
def slides(tmp_path):
    (folder := tmp_path / "slides").mkdir()
    for seed, (name, mpp) in enumerate([("007", None), ("b", 0.5), ("extra", 0.5)]):
        made.write_slide(folder / f"{name}.svs", made.striped_slide(seed=seed), mpp)
    return folder


def described(project):
    return {Path(image.source).stem: image for image in project.images()}


def test_a_manifest_gives_scales_and_patients_and_lists_what_is_unmatched(new_project, slides, tmp_path):
    (manifest := tmp_path / "m.csv").write_text(
        "Slide;Patient;Site;MPP;Stain\n007;001;North;0,25;HE\nB.svs;2;South;;PAS\nlate;3;;;\n"
    )
    project = new_project()
    with pytest.warns(histoloop.InputWarning, match=r"(?s)1 rows of the manifest match no image.*late.*extra\.svs"):
        report = project.add(slides, manifest=manifest).wait().manifest
    assert report == histoloop.ManifestReport(["late"], [str(slides / "extra.svs")], [])
    first = described(project)["007"]
    assert (first.patient, first.site, first.mpp, first.mpp_origin, first.columns) == (
        "001",
        "North",
        0.25,
        "manifest",
        {"Stain": "HE"},
    )
    assert described(project)["b"].mpp_origin == "file"

    project.add(made.write_slide(tmp_path / "late.svs", made.striped_slide(seed=9))).wait()
    manifest.write_text("slide,patient,mpp\nextra,4,0.25\nb,22,\n")
    with pytest.warns(histoloop.InputWarning, match=r"added again.*extra\.svs"):
        project.set_manifest(manifest)
    assert {name: image.patient for name, image in described(project).items()} == {
        "007": "001",
        "b": "22",
        "extra": "4",
        "late": "3",
    }
    assert project.add(slides, manifest=manifest).wait().manifest == histoloop.ManifestReport([], [], [])
    assert described(project)["extra"].patch_width == 64


@pytest.mark.parametrize(("copy", "cause"), [("old/b.svs", "fits 2 files"), ("c.svs", "different patients")])
def test_a_manifest_never_guesses_whose_slide_a_file_is(new_project, slides, tmp_path, copy, cause):
    (slides / "old").mkdir()
    shutil.copy(slides / "b.svs", slides / copy)
    (tmp_path / "m.csv").write_text("slide,patient,mpp\n007,1,0.5\nb,2,\nc,3,\nextra,4,\n")
    with pytest.warns(histoloop.InputWarning):
        result = new_project().add(slides, manifest=tmp_path / "m.csv").wait()
    assert cause in result.failures[-1].message


def test_a_dicom_series_is_one_slide_and_its_label_is_never_shown(new_project, tmp_path):
    made_formats.write_dicom_series(tmp_path / "case", made.striped_slide())
    project = new_project()
    assert (project.add(tmp_path).wait().patches, len(project.images())) == (144, 1)
    assert project.predict(tmp_path).wait().num_rows == 144
    assert project.pictures.overview(project.images()[0]).convert("L").getextrema()[0] > 20


@pytest.mark.parametrize("kind", ["outline", "mask", "manifest"])
def test_a_region_takes_the_place_of_tissue_detection_and_quality_control(new_project, tmp_path, kind):
    slide = made_formats.write_leica(tmp_path / "a.scn", made.striped_slide(), offset=(200, 72))
    (tmp_path / "r.geojson").write_text(json.dumps(shapely.box(64, 128, 192, 160).__geo_interface__))
    mask = np.zeros((40, 40), np.uint8)
    mask[8:10, 4:12] = 255
    Image.fromarray(mask).save(tmp_path / "r.png")
    (tmp_path / "m.csv").write_text("slide,mask\na,r.png\n")
    given = {"outline": {"region": tmp_path / "r.geojson"}, "mask": {"region": tmp_path / "r.png"}}
    project = new_project(quality_control=True)
    project.add(slide).wait()
    project.add(slide, **given.get(kind, {"manifest": tmp_path / "m.csv"})).wait()
    patches = project.patches().to_pylist()
    assert [(patch["x"], patch["y"]) for patch in patches] == [(264, 200), (296, 200), (328, 200), (360, 200)]
    assert [(patch["glass"] > 0.5, patch["held"]) for patch in patches[:2]] == [(True, False)] * 2
    assert project.predict(slide).wait().num_rows == 4


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """A slide of stroma with a stroke of green pen across its top three rows of patches."""
    pixels = made.texture(made.COLOURS["stroma"], 1024, 1024, np.random.default_rng(0))
    pixels[:192] = pixels[:192] * np.array([0.1, 0.9, 0.55])
    return made.write_slide(tmp_path_factory.mktemp("marked") / "marked.svs", pixels)


def pen_offered(project, answer, rounds):
    counts = []
    for _ in range(rounds):
        batch = project.next_batch(20)
        project.label({patch: answer if patch.y < 192 else made.CLASSES[patch.x // 512] for patch in batch})
        counts.append(sum(patch.y < 192 for patch in batch))
    return counts


@pytest.mark.parametrize("strategy", ["focus", "random"])
def test_pen_is_kept_out_of_the_first_batches_and_comes_last(new_project, marked, tmp_path, strategy):
    project = new_project(quality_control=True, patch_size=64, strategy=strategy)
    project.add(marked).wait()
    (summary,) = project.quality().to_pylist()
    assert (summary["patches"], summary["pen"], summary["held"]) == (256, 48, 48)
    assert pen_offered(project, histoloop.ARTIFACT, rounds=8) == [0, 0, 0, 1, 0, 0, 0, 0]
    assert len(project.next_batch(500)) == 96
    assert [path.name for path in project.save_quality_maps(tmp_path)] == ["marked-quality.png"]


def test_answers_or_a_class_for_it_overrule_a_flag(new_project, marked):
    project = new_project(quality_control=True, patch_size=64)
    project.add(marked).wait()
    assert pen_offered(project, "mucosa", rounds=5) == [0, 0, 0, 1, 2]
    assert project.quality()["held"].to_pylist() == [0]
    wanted = new_project(["tissue", "Pen marks"], quality_control=True, patch_size=64)
    wanted.add(marked).wait()
    assert any(patch.y < 192 for patch in wanted.next_batch(5))


def test_every_real_slide_is_read_or_refused_with_the_way_out(new_project, public_data):
    with pytest.warns(histoloop.InputWarning):
        result = (project := new_project(patch_size=224)).add(public_data / "slides").wait()
    causes = {Path(item.source).stem.rpartition("_")[2][:7]: item.message for item in result.failures}
    assert list(described(project)) == ["cmu-1-small-region"]
    expected = {"dicom": "mpp=0.25", "tcga-cr": "mpp=0.25", "vectra": "fluorescence", "jpegls": "smaller patch_size"}
    assert all(way_out in causes[name] for name, way_out in expected.items())
    for name, settings, mpp in [
        ("small_dicom.dcm", {"patch_size": 224}, 0.5),
        ("tcga-cr-7395-01a-01-ts1.svs", {"patch_size": 224}, 0.5),
        ("multi_frame_jpeg_camelyon_challenge_image.dcm", {"mpp": 29}, None),
    ]:
        assert new_project(**settings).add(public_data / "slides" / name, mpp=mpp).wait().patches > 3


def test_photographs_beside_a_slide_are_not_added(new_project, slides):
    for name in ("b_label.jpg", "B.svs.macro.png"):
        Image.new("RGB", (64, 64), "yellow").save(slides / name)
    result = new_project().add(slides, mpp=0.5).wait()
    assert (result.images, [item.message for item in result.duplicates]) == (
        3,
        ["It is the macro of b.svs.", "It is the label of b.svs."],
    )
