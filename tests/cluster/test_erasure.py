"""A marker is planted in one patient's id, file names, files' content and manifest cells."""

import shutil
import subprocess
import zipfile

import numpy as np
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from PIL import Image

import histoloop
from tests import made
from tests.cluster.programs import program
from tests.cluster.servers import fetch

pytestmark = pytest.mark.cluster
MARKER = "ZEBRA7731"


@pytest.fixture
def planted(tmp_path):
    """The folder, its manifest, and the patient's files."""
    manifest, folder = made.write_cohort(tmp_path, 5, seed=4), tmp_path / "slides"
    (own := folder / f"case {MARKER}").mkdir()
    for number in (0, 1):
        made.write_slide(own / f"{MARKER}-{number}.svs", made.striped_slide(seed=900 + number))
    tiles = made.write_tiles(tmp_path / "tiles", 3, seed=901)
    for number, tile in enumerate(tiles):
        shutil.move(tile, own / f"{MARKER} tile 0.png" if number == 0 else folder / f"tile{number}-0.png")
    Image.new("RGB", (40, 40)).save(own / f"{MARKER}-0_label.png")
    (own / f"{MARKER} broken.svs").write_bytes(b"II*\0")
    later = made.write_slide(tmp_path / f"{MARKER} predicted only.svs", made.striped_slide(seed=902))
    for file in (*own.iterdir(), later):
        file.write_bytes(file.read_bytes() + MARKER.encode())
    names = [f"{MARKER}-0", f"{MARKER}-1", f"{MARKER} tile 0", f"{MARKER} broken", later.stem, f"{MARKER} never added"]
    rows = [f"{name},{MARKER},north,A,cancer,born {MARKER}" for name in names] + [
        f"tile{n}-0,P400,south,A,," for n in range(1, 9)
    ]
    manifest.write_text("\n".join([manifest.read_text(), *rows]))
    (tmp_path / f"{MARKER}.csv").write_text(f"slide,label\n{MARKER} tile 0.png,tumour")
    return folder, manifest, later


def used(hl, encoder, planted):
    """Two projects and a deleted one, which have done with the patient all that can be done."""
    folder, manifest, later = planted
    projects = [
        hl.create_project(f"erasing {n}", made.CLASSES, encoder=encoder, patch_size=32, quality_control=False)
        for n in range(3)
    ]
    for project in projects:
        project.add(folder, manifest=manifest).wait()
    hl.delete_project(projects.pop().name)
    project = projects[0]
    project.study.hold_out({"patient": "P401"}, 0)
    project.import_labels(folder.parent / f"{MARKER}.csv")
    own = [row for row in project.patches().to_pylist() if MARKER in row["source"]]
    project.label({row["id"]: made.stripe_of(row["x"]) for row in own[1:200:20]})
    project.label(
        {
            row["id"]: made.cohort_class(0, row["x"])
            for row in project.patches().to_pylist()
            if "P400-0" in row["source"]
        }
    )
    project.pictures.patches([row["id"] for row in own[:5]])
    project.pictures.region(own[-1]["id"][:32], (0, 0, 640, 640), (64, 64))
    project.insight.embedding_map()
    model = project.freeze("v1")
    (job := model.predict([folder, later])).wait()
    projects[1].predict().wait()
    embeddings = [row for row in project.embed([folder, later]).wait().to_pylist() if MARKER in row["source"]]
    return project, model, job, embeddings


def holding(folders, needles):
    """The files that have any of them in their name or content, even compressed."""
    found = []
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        content = bytes(path) + path.read_bytes()
        if path.suffix == ".parquet":
            content += str(pq.read_table(path).to_pylist()).encode()
        found += [path] if any(needle in content for needle in needles) else []
    return found


def erased_without_trace(hl, encoder, planted, places):
    """`places` gives the folders to search."""
    project, model, job, embeddings = used(hl, encoder, planted)
    vectors = [
        np.array(row["embedding"], "<f4").tobytes()
        for row in (*embeddings[::60], *(r for r in embeddings if "tile" in r["source"]))
    ]
    ids = sorted({row["id"][:32] for row in embeddings})
    needles = [MARKER.encode(), MARKER.lower().encode(), *vectors]
    assert all(holding(places(), [needle]) for needle in needles)
    others = [row for row in project.labels().to_pylist() if MARKER not in row["source"]]

    foreseen = hl.erase(MARKER.lower(), dry_run=True)
    assert (foreseen.images, foreseen.labels, foreseen.manifest_rows, foreseen.models) == (4, 11, 12, ["erasing 0: v1"])
    assert len(project.labels()) == len(others) + 11
    assert hl.erase(MARKER, dry_run=False) == foreseen

    assert holding(places(), needles) == []
    assert not [path for folder in places() for path in folder.rglob("*") if any(each in str(path) for each in ids)]
    assert project.labels().to_pylist() == others
    assert len(project.images()) == 18
    with pytest.raises(histoloop.JobFailed, match="erased"):
        job.wait()
    with pytest.raises(histoloop.NotFound):
        hl.erase(MARKER, dry_run=True)
    flagged = project.model("v1")
    assert (flagged.card().is_flagged, flagged.id != model.id) == (True, True)
    with zipfile.ZipFile(flagged.save(planted[0].parent / "v1.histoloop")) as archive:
        space, reference = (
            safetensors.numpy.load(archive.read(f"{name}.safetensors")) for name in ("space", "reference")
        )
    assert (len(space["bank"]), len(space["radii"]), len(reference["unit"])) == (4 * 72 + 8, 4 * 72 + 8, len(others))
    assert len(flagged.predict().wait()) == len(project.predict().wait()) == 5 * 72 + 8
    assert project.next_batch(5)[0].image().size == (32, 32)


@pytest.mark.filterwarnings("ignore::histoloop.InputWarning")
def test_after_an_erasure_the_marker_is_nowhere_in_a_folder(encoder, planted, tmp_path):
    with histoloop.connect(tmp_path / "work") as hl:
        erased_without_trace(hl, encoder, planted, lambda: [tmp_path / "work"])


@pytest.mark.filterwarnings("ignore::histoloop.InputWarning")
def test_after_an_erasure_the_marker_is_nowhere_in_the_cluster(cluster, provider, remote, encoder, planted, tmp_path):
    def places():
        shutil.rmtree(copy := tmp_path / "copy", ignore_errors=True)
        for key in cluster.objects():
            cluster.s3.fget_object("histoloop", key, str(copy / key))
        cluster.sql("CHECKPOINT")
        subprocess.run([program("pg_dump"), cluster.database_url, "--file", copy / "dump.sql"], check=True)
        for name, process in cluster.processes.items():
            shutil.copy(process.log, copy)
            (copy / f"{name}.metrics").write_text(
                fetch(f"{cluster.monitors[name]}/metrics")[1] if name in cluster.monitors else ""
            )
        (copy / "traces").write_bytes(b"".join(provider.traces))
        return [copy, cluster.folder / "postgres/data/base", *(cluster.folder / name for name in cluster.monitors)]

    erased_without_trace(remote, encoder, planted, places)


def test_an_erasure_waits_for_no_job_and_finds_a_slide_that_has_no_patient(new_project, hl, tmp_path):
    project = new_project(encoder=made.write_encoder(tmp_path, side=128))
    job = project.add(slide := made.write_slide(tmp_path / "alone.svs", made.striped_slide(2368, seed=11)))
    with pytest.raises(histoloop.InvalidInput, match="is running"):
        hl.erase(str(slide), dry_run=False)
    job.wait()
    assert hl.erase(str(slide), dry_run=False).files == [str(slide)]
    assert (project.status().patches, slide.exists()) == (0, True)


@pytest.mark.filterwarnings("ignore::histoloop.InputWarning")
def test_an_erasure_spares_a_namesake_and_reaches_copied_models_and_deleted_projects(encoder, tmp_path):
    manifest = made.write_cohort(tmp_path, 3, seed=4)
    (other := tmp_path / "other").mkdir()
    namesake = made.write_slide(other / "P400-0.svs", made.striped_slide(seed=77))
    (tmp_path / "other.csv").write_text("slide,patient\nP400-0,someone else")
    with histoloop.connect(tmp_path / "work") as hl:
        first, second = (hl.create_project(name, made.CLASSES, encoder=encoder, patch_size=32) for name in "ab")
        first.add(tmp_path / "slides", manifest=manifest).wait()
        first.label(made.cohort_answers(first, first.next_batch(30)))
        second.add(namesake, manifest=tmp_path / "other.csv").wait()
        (model := first.freeze("v1")).predict(other).wait()
        (unfinished := model.predict([tmp_path / "slides/P401-0.svs", tmp_path / "absent.svs"])).wait()
        hl.import_model(model.save(tmp_path / "v1.histoloop"), project="copy")
        folders = set((tmp_path / "work").glob("objects/projects/*/models/*"))

        assert str(namesake) not in hl.erase("P400", dry_run=False, named_in="a").files
        assert len(second.images()) == 1
        assert not any(folder.exists() for folder in folders)
        with pytest.raises(histoloop.InvalidInput, match="changed by an erasure"):
            unfinished.resume()

        image_id = next(image.id for image in first.images() if image.patient == "P402")
        hl.delete_project("a")
        for dry_run, message in ((True, "Any erasure deletes them"), (False, "have been deleted")):
            assert (tmp_path / "work/objects/images" / image_id).exists()
            with pytest.raises(histoloop.NotFound, match=message):
                hl.erase("P402", dry_run=dry_run)
        assert not (tmp_path / "work/objects/images" / image_id).exists()
