"""Files, good and bad, through the SDK."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import histoloop
from tests import made, made_formats


@pytest.fixture
def slide(tmp_path):
    return made.write_slide(tmp_path / "slide.svs", made.striped_slide())


def test_a_slide_from_pixels_to_maps(new_project, slide, tmp_path):
    project = new_project()
    assert project.add(slide).wait().patches == 144
    for _ in range(2):
        batch = project.next_batch(8)
        project.label({patch.id: made.stripe_of(patch.x) for patch in batch})
    patch = batch[0]
    assert np.array_equal(patch.image(), made.striped_slide()[patch.y : patch.y + 32, patch.x : patch.x + 32])
    job = project.predict(made.write_slide(tmp_path / "new.svs", made.striped_slide(seed=1)))
    # Its tints are other than the only slide's that the model knows.
    with pytest.warns(histoloop.InputWarning, match="seen nothing like"):
        assert all(row["label"] == made.stripe_of(row["x"]) for row in job.wait().to_pylist())
    paths = job.save_maps(tmp_path / "maps")
    assert [path.name for path in paths] == ["new-classes.png", "new-uncertainty.png"]
    picture = np.asarray(Image.open(paths[0]).convert("RGB"), int)
    red, blue = (np.nonzero(sign * (picture[..., 0] - picture[..., 2]) > 110)[1] for sign in (1, -1))
    assert len(red) > 10_000
    assert np.median(red) < np.median(blue)


@pytest.mark.parametrize(("mpp", "size"), [(0.25, 64), (0.2, 80), (0.499, 32), (0.65, 25)])
def test_slides_are_resampled_to_the_projects_scale(new_project, tmp_path, mpp, size):
    project = new_project()
    project.add(made.write_slide(tmp_path / "a.svs", made.striped_slide(), mpp)).wait()
    (patch,) = project.next_batch(1)
    assert (patch.size, patch.x % size, patch.image().size) == (size, 0, (32, 32))


def test_a_scale_is_never_guessed(new_project, tmp_path):
    made.write_slide(tmp_path / "stated.svs", made.striped_slide(), 0.5)
    unstated = made.write_slide(tmp_path / "unstated.svs", made.striped_slide(seed=1), None)
    project = new_project()
    with pytest.raises(histoloop.JobFailed, match=r"unstated\.svs: It states no usable scale.*mpp=0\.25"):
        project.add(unstated).wait()
    project.add(tmp_path, mpp=0.25).wait()
    assert {(Path(row["source"]).stem, row["size"]) for row in project.patches().to_pylist()} == {
        ("stated", 32),
        ("unstated", 64),
    }
    assert set(project.predict(unstated).wait()["size"].to_pylist()) == {64}


def test_a_wrong_scale_can_be_corrected_until_it_has_labels(new_project, slide):
    project = new_project()
    project.add(slide).wait()
    (outdated,) = project.next_batch(1)
    assert project.add(slide, mpp=0.25).wait().patches == 36
    with pytest.raises(histoloop.NotFound, match="left the pool"):
        project.label({outdated: "tumour"})
    project.label({project.next_batch(1)[0]: "tumour"})
    with pytest.raises(histoloop.JobFailed, match="with labels"):
        project.add(slide, mpp=0.5).wait()
    assert (project.status().patches, project.labels().num_rows) == (36, 1)


def test_each_bad_file_is_named_with_its_cause_and_the_rest_go_on(new_project, tmp_path, slide):
    good = made.write_tiles(tmp_path, 2)
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.svs").write_text("not a slide")
    (tmp_path / "cut.png").write_bytes(Path(next(iter(good))).read_bytes()[:-400])
    (tmp_path / "half.svs").write_bytes(slide.read_bytes()[:20_000])
    (tmp_path / "dangling.png").symlink_to("nowhere")
    (tmp_path / os.fsdecode(b"\xff.png")).touch()
    (tmp_path / "notes.txt").touch()
    (tmp_path / "._resource.png").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    made.write_slide(tmp_path / "coarse.svs", made.striped_slide(), mpp=4)
    job = new_project().add([tmp_path, tmp_path / "missing"])
    with pytest.warns(histoloop.InputWarning, match=r"(?s)8 of 15 files.*empty\.png: It is empty"):
        result = job.wait()
    causes = {Path(item.source).name: item.message for item in result.failures}
    assert (result.images, result.patches) == (7, 150)
    expected = {
        "cut.png": "damaged",
        "text.svs": "not a slide",
        "half.svs": "again",
        "coarse.svs": "too coarse",
    }
    for name, cause in (
        expected | {"dangling.png": "No such file", "missing": "No such file", "?.png": "Rename"}
    ).items():
        assert cause in causes[name]


def test_a_file_that_crashes_the_reader_is_named_and_the_rest_go_on(new_project, tmp_path, slide):
    # OpenSlide follows a null pointer when a Leica slide names no objective.
    path = made_formats.write_leica(tmp_path / "a.scn", made.striped_slide())
    path.write_bytes(path.read_bytes().replace(b"objective>", b"something>"))
    with pytest.warns(histoloop.InputWarning, match=r"a\.scn: Reading it crashed"):
        assert new_project().add(tmp_path).wait().patches == 144


def test_a_slide_that_breaks_midway_is_left_out_whole_and_can_be_retried(new_project, tmp_path):
    path = made.write_slide(tmp_path / "a.svs", made.striped_slide(1216, seed=5), reductions=(1, 2))
    whole = path.read_bytes()
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[0].dataoffsets[-23]
    path.write_bytes(whole[:offset] + bytes(200) + whole[offset + 200 :])
    project = new_project()
    with pytest.raises(histoloop.JobFailed, match=r"a\.svs: It is damaged"):
        (job := project.add(path)).wait()
    assert project.status().patches == 0
    path.write_bytes(whole)
    assert job.resume().wait().patches == project.status().patches == 900


def test_an_empty_folder_is_an_error_until_it_is_filled(new_project, tmp_path):
    with pytest.raises(histoloop.JobFailed, match="holds no images"):
        (job := new_project().add([tmp_path, tmp_path / "later"])).wait()
    made.write_tiles(tmp_path / "later", 1)
    assert job.resume().wait().images == 3


@pytest.mark.parametrize("labelled", [0, 2])
def test_an_overwritten_slide_gives_way_and_keeps_its_labels(new_project, slide, labelled):
    project = new_project()
    project.add(slide).wait()
    project.label(dict.fromkeys(project.next_batch(2)[:labelled], "tumour"))
    project.add(made.write_slide(slide, made.striped_slide(seed=21))).wait()
    assert (project.status().patches, project.labels().num_rows) == (144 + labelled, labelled)
    assert [patch.image().size for patch in project.next_batch(30)] == [(32, 32)] * 30
    assert project.predict().wait()["label"].to_pylist() == ["tumour" if labelled else None] * 144


def test_duplicates_join_the_pool_once_and_are_each_predicted(new_project, tmp_path, slide):
    tile = next(iter(made.write_tiles(tmp_path, 1)))
    shutil.copy(tile, tmp_path / "copy.png")
    shutil.copy(slide, tmp_path / "copy.svs")
    project = new_project()
    result = project.add(tmp_path).wait()
    assert (result.images, result.patches, len(result.duplicates)) == (4, 147, 2)
    assert len(project.add(tmp_path).wait().duplicates) == 6
    assert project.status().patches == 147
    assert project.predict(tmp_path).wait().num_rows == 147 + 145


def test_sources_are_given_back_as_they_were_given(new_project, tmp_path, monkeypatch):
    made.write_tiles(tmp_path / "ü x", 1, {"a": (1, 2, 3)})
    monkeypatch.chdir(tmp_path)
    project = new_project()
    project.add("./ü x/").wait()
    assert project.next_batch(1)[0].source == "./ü x/a/slide0_0_0.png"


def test_a_workspace_inside_an_added_folder_is_not_read_as_images(tmp_path, slide, encoder):
    with histoloop.connect(tmp_path / "work") as hl:
        project = hl.create_project("p", made.CLASSES, encoder=encoder, patch_size=32)
        project.add(slide).wait()
        project.next_batch(1)[0].image()
        assert [item.source for item in project.add(tmp_path).wait().duplicates] == [str(slide)]
        assert project.status().images == 1


def test_a_moved_or_changed_file_is_named_and_nothing_is_lost(new_project, tmp_path):
    slide = made.write_slide(tmp_path / "slide.svs", made.striped_slide(seed=11))
    project = new_project()
    project.add(slide).wait()
    (seen,) = project.next_batch(1)
    pixels, other = np.asarray(seen.image()), project.similar(seen, 1)[0]
    project.label({seen: "tumour"})
    moved = slide.rename(tmp_path / "moved.svs")
    with pytest.raises(histoloop.UnreadableFile, match=r"slide\.svs: It is no longer there"):
        other.image()
    made.write_slide(slide, made.striped_slide(seed=12))
    with pytest.raises(histoloop.UnreadableFile, match=r"slide\.svs: It has changed"):
        other.image()
    assert np.array_equal(seen.image(), pixels)
    assert histoloop.Batch([seen, other])._repr_html_().count("moved or changed") == 1
    assert project.predict().wait().num_rows == 144
    project.add(moved).wait()
    assert other.image().size == (32, 32)
    assert project.labels()["source"].to_pylist() == [str(moved)]


def test_a_job_can_be_cancelled_and_resumed(new_project, tmp_path):
    project = new_project()
    job = project.add(made.write_slide(tmp_path / "a.svs", made.striped_slide(2560)))
    with pytest.raises(histoloop.Timeout):
        job.wait(timeout_s=0)
    job.cancel()
    with pytest.raises(histoloop.JobFailed, match="cancelled"):
        job.wait()
    assert job.resume().wait().patches == project.status().patches == 72 * 72
    table = project.predict().wait()
    assert len(set(table["id"].to_pylist())) == table.num_rows == 72 * 72


def test_embedding_needs_no_project(hl, slide, encoder, capsys):
    table = hl.embed(slide, encoder=encoder, patch_size=64).wait()
    embeddings = np.stack(table["embedding"].to_numpy())
    stripes = np.array([made.stripe_of(x) for x in table["x"].to_pylist()])
    assert embeddings.shape == (36, 24)
    distances = np.linalg.norm(embeddings - embeddings[0], axis=1)
    assert distances[stripes == stripes[0]].max() < distances[stripes != stripes[0]].min()
