import json
import os
import shutil
import subprocess
import sys

import pytest

import histoloop
from histoloop.cli.main import main
from histoloop_server.detector_recipe import DetectorRecipe
from tests import made
from tests.cluster.programs import free_port
from tests.cluster.servers import Cluster

pytestmark = pytest.mark.cluster


def seen(hl):
    project = hl.project("moving")
    tables = project.labels(), project.study.sample("test"), project.model("v1").predict().wait()
    return [
        *tables,
        project.images(),
        project.model("v1").card(),
        [(p.id, p.image().tobytes()) for p in project.next_batch(5)],
    ]


def test_a_folder_moves_to_a_cluster_and_a_backup_of_that_opens_as_a_folder(encoder, tmp_path):
    manifest = made.write_cohort(tmp_path, 5)
    with histoloop.connect(tmp_path / "laptop") as hl:
        project = hl.create_project("moving", made.CLASSES, encoder=encoder, patch_size=32)
        project.add(tmp_path / "slides", manifest=manifest).wait()
        project.study.hold_out(0.4, 0)
        project.label(made.cohort_answers(project, batch := project.next_batch(30)))
        project.undo(batch[0])
        project.label(made.cohort_answers(project, project.next_reads(20, queue="test")))
        project.freeze("v1").evaluate()
        token, expected = project.access.create_token("colleague", "admin"), seen(hl)

    with Cluster() as cluster:
        assert "has format" in cluster.stores().run("migrate").stdout
        assert json.loads(cluster.run("restore", tmp_path / "laptop", "--json").stdout)["in_place"] == 0
        assert "has projects" in cluster.run("restore", tmp_path / "laptop").stderr
        for folder in ("slides", "laptop"):
            shutil.rmtree(tmp_path / folder)
        with cluster.services(gateway=False, workers=("features", "inference", "outliers")).connect(token) as hl:
            assert seen(hl) == expected
            assert "neither empty nor an earlier backup" in cluster.run("backup", tmp_path).stderr
            assert cluster.run("backup", tmp_path / "backup").returncode == 0
            hl.project("moving").label({batch[0].id: "stroma"})
        with cluster.connect() as hl:
            erased = next(image for image in expected[3] if image.split == "training")
            hl.erase(erased.patient, dry_run=False)
            assert list((tmp_path / "backup").rglob(f"{erased.id}*"))
            assert cluster.run("backup", tmp_path / "backup").returncode == 0
            assert not list((tmp_path / "backup").rglob(f"{erased.id}*"))
            later = seen(hl)

    assert main(["restore", str(tmp_path / "backup"), "--workspace", str(tmp_path / "again")]) == 0
    for folder in ("again", "backup"):
        with histoloop.connect(tmp_path / folder) as hl:
            assert seen(hl) == later
            assert "ErasePatient" in hl.access.audit()["method"].to_pylist()


def test_a_backup_of_a_folder_in_use_says_which_slides_it_lacks_or_takes_them_along(
    new_project, workspace, tmp_path, capsys
):
    (project := new_project()).add(slide := made.write_slide(tmp_path / "a.svs", made.striped_slide())).wait()
    assert main(["backup", str(tmp_path / "backup"), "--workspace", str(workspace)]) == 0
    assert "1 images are read in place" in capsys.readouterr().out
    assert main(["backup", str(tmp_path / "backup"), "--slides", "--workspace", str(workspace)]) == 0
    slide.unlink()
    assert main(["backup", str(tmp_path / "backup"), "--workspace", str(workspace)]) == 0
    with histoloop.connect(tmp_path / "backup") as hl:
        assert hl.project(project.name).next_batch(1)[0].image().size == (32, 32)


def test_a_backup_is_safe_from_an_emptied_source_restores_into_it_and_tells_of_lost_objects(
    encoder, tiles, tmp_path, capsys
):
    def run(action, workspace="work"):
        return main(
            [action, str(tmp_path / "backup"), "--workspace", str(tmp_path / workspace)]
        ), capsys.readouterr().err

    with histoloop.connect(tmp_path / "work") as hl:
        hl.create_project("lost", made.CLASSES, encoder=encoder, patch_size=32).add(tiles[0]).wait()
        assert run("backup") == (0, "")
        hl.delete_project("lost")
        assert "has none of the projects" in run("backup")[1]
        assert run("restore") == (0, "")
        assert hl.project("lost").status().patches == 120
    shutil.rmtree(tmp_path / "backup/objects/tiles")
    assert "objects that the database refers to are missing" in run("restore", "other")[1]


@pytest.mark.slow
def test_a_bundle_of_weights_serves_a_site_with_no_network(tmp_path, tiles):
    def run(*words, **settings):
        command = [sys.executable, "-m", "histoloop", *map(str, words)]
        return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)

    network = "resnet18.a1_in1k"
    assert "apache-2.0" in run("bundle", tmp_path / "weights", "--networks", network).stdout
    cut_off = {
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HISTOLOOP_CACHE": str(tmp_path / "cache"),
    }
    adding = [
        "add",
        tiles[0],
        "--classes",
        "a,b",
        "--strategy",
        "bald",
        "--learner",
        "end-to-end",
        "--option",
        f"learner.network={network}",
    ]
    assert (
        "Added 120 images"
        in run(*adding, "--workspace", tmp_path / "work", **cut_off, HISTOLOOP_WEIGHTS=str(tmp_path / "weights")).stdout
    )
    program = "import sys, histoloop; histoloop.connect(sys.argv[1]).create_cell_project('cells', ['a'])"
    site = os.environ | cut_off | {"HISTOLOOP_WEIGHTS": str(tmp_path / "weights")}
    subprocess.run([sys.executable, "-c", program, tmp_path / "work"], env=site, check=True)
    assert list((tmp_path / "weights/hub").glob(f"*{DetectorRecipe().resolved().backbone}"))
    assert not (tmp_path / "cache").exists()
