import csv
import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image

from histoloop.cli.main import main
from tests import made


@pytest.fixture
def run(capsys, hl, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words, fails=False):
        assert main([*map(str, words), "--workspace", str(workspace), "--json"]) == int(fails)
        return json.loads(capsys.readouterr().out)

    return run


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_add_import_predict_export_status(run, encoder, tmp_path):
    made.write_slide(tmp_path / "slide.svs", made.striped_slide())
    made.write_tiles(tmp_path / "examples", 4)
    project = ("--project", "one")
    added = run(
        "add",
        "slide.svs",
        "--classes",
        "tumour, stroma,mucosa",
        "--encoder",
        encoder,
        "--patch-size",
        32,
        *project,
    )
    assert added["patches"] == 144
    assert "patch_size 32" in run("add", "slide.svs", "--patch-size", 64, *project, fails=True)["error"]
    assert "--new-classes" in run("add", "slide.svs", "--classes", "tumor,stroma", *project, fails=True)["error"]
    assert (
        "has encoder"
        in run("add", "slide.svs", "--encoder", made.write_encoder("e", seed=1), *project, fails=True)["error"]
    )
    assert len(run("add", "slide.svs", "--encoder", encoder, *project)["duplicates"]) == 1
    run("import", "examples", *project)
    assert run("status", *project)["projects"][0]["counts"]["stroma"] == 4

    predicted = run("predict", "slide.svs", "--out", "out", *project)
    assert {row["label"] == made.stripe_of(int(row["x"])) for row in read_csv(predicted["table"])} == {True}
    assert [Image.open(path).format for path in predicted["maps"]] == ["PNG", "PNG"]

    run("export", "--out", "labels.csv", *project)
    run("add", "examples", "--classes", "mucosa,stroma,tumour", "--encoder", encoder, "--project", "two")
    run("import", "labels.csv", "--project", "two")
    run("export", "--out", "again.parquet", "--project", "two")
    again = {(row["id"], row["label"]) for row in pq.read_table("again.parquet").to_pylist()}
    assert again == {(row["id"], row["label"]) for row in read_csv("labels.csv")}
    assert len(again) == 12
    assert "--project" in run("export", fails=True)["error"]


def test_a_class_that_looks_like_a_formula_stays_text(run, encoder, tmp_path):
    made.write_tiles(tmp_path / "t", 1, {"=1+1": (1, 2, 3), "-ve": (200, 2, 3)})
    run("add", "t", "--classes", "=1+1,-ve", "--encoder", encoder, "--project", "formula")
    run("import", "t", "--project", "formula")
    run("export", "--project", "formula")
    assert {row["label"] for row in read_csv("labels.csv")} == {"'=1+1", "'-ve"}
    assert run("import", "labels.csv", "--project", "formula")["counts"] == {"=1+1": 1, "-ve": 1}


@pytest.mark.parametrize("grouping", [[], ["--group-by", r"slide(\d)"]])
def test_simulate(run, hl, tiles, encoder, grouping):
    before = len(hl.projects())
    result = run("simulate", tiles[0], "--budget", 15, "--batch-size", 6, "--seeds", 2, "--encoder", encoder, *grouping)
    focus = [curve for curve in result["curves"] if curve["strategy"] == "focus"]
    assert [(curve["labels"], curve["seeds"]) for curve in focus] == [(6, 2), (12, 2), (15, 2)]
    assert focus[-1]["mean"] > 0.9
    assert len(read_csv("simulation/curves.csv")) == 12
    assert Image.open("simulation/curves.png").width > 500
    assert len(hl.projects()) == before


def test_a_simulations_report_stands_alone_and_shows_names_as_text(run, encoder, tmp_path):
    made.write_tiles(tmp_path / "t", 30, {"<b>$x$": (110, 50, 150), "b": (230, 130, 170), "c": (170, 140, 220)})
    flaws = ["--corrupt", 0.3, "--noise", 0.1, "--rare", "c=0.1", "--no-quality-control"]
    result = run("simulate", "t", "--strategy", "random", "--budget", 99, "--seeds", 1, "--encoder", encoder, *flaws)
    assert (result["points"][-1]["labels"], result["points"][-1]["artifacts"]) == (53, 16)
    page = Path("simulation/report.html").read_text()
    assert "&lt;b&gt;$x$" in page
    assert "<b>" not in page
    assert page.count(' src="data:image/') == page.count(" src=") == 4 + 24


def test_embed_leaves_only_its_table(tmp_path, tiles, encoder, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["embed", str(tiles[0]), "--out", "out", "--format", "parquet", "--encoder", str(encoder)]) == 0
    assert "120 patches" in capsys.readouterr().out
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "embeddings.parquet"]
    assert set(pq.read_table("out/embeddings.parquet")["source"].to_pylist()) == set(tiles[1])


def test_a_missing_workspace_is_not_created(tmp_path, capsys):
    assert main(["status", "--workspace", str(tmp_path / "typo")]) == 1
    assert "no workspace at" in capsys.readouterr().err
    assert not (tmp_path / "typo").exists()


@pytest.mark.slow
def test_doctor_reports_the_devices_in_use(run):
    report = run("doctor")
    assert set(report["devices"]) == {"features", "inference", "outliers", "generative", "cells"}
    assert "torch" in report["packages"]


def test_the_command_line_loads_nothing_heavy_until_it_runs():
    program = "import sys, histoloop.cli.main; print({'grpc', 'numpy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_cohort_from_manifest_to_exports(run, encoder, tmp_path):
    made.write_slide(tmp_path / "a.svs", made.striped_slide(), mpp=None)
    Path("m.csv").write_text("slide;mpp;site\na;0,5;North\n")
    Image.fromarray((made.striped_slide()[::8, ::8, 0] < 140).astype("u1")).save("a_mask.png")
    project = ("--project", "cohort")
    run("add", "a.svs", "--manifest", "m.csv", "--classes", "x,y", "--encoder", encoder, "--patch-size", 32, *project)
    assert run("quality", "--out", "qc", *project)["files"] == ["qc/quality.csv", "qc/a-quality.png"]
    dry = run("import", "a_mask.png", "--dry-run", *project)
    assert (list(dry["unmapped"]), dry["counts"]) == (["1"], {})
    done = run("import", "a_mask.png", "--site-map", "north", "1=x", "--map", "0=y", "--overlays", "seen", *project)
    assert (done["counts"], done["overlays"]) == ({"x": 48, "y": 96}, ["seen/a-import.png"])
    assert run("export", "consensus", "--format", "geojson", *project)["files"] == ["consensus/a.geojson"]
    assert run("export", "embeddings", *project)["files"] == ["embeddings/a.h5"]
    assert len(run("predict", "--maps", "all", "--map-format", "ome.tif", *project)["maps"]) == 6
    assert run("import", "--undo", done["id"], *project)[0]["undone"]
    assert run("status", *project)["projects"][0]["answered"] == 0


def test_simulate_refuses_slides_in_class_folders(run, encoder):
    for seed, name in enumerate("aabbb"):
        Path(name).mkdir(exist_ok=True)
        made.write_slide(Path(name, f"{seed}.svs"), made.striped_slide(seed=seed))
    assert "is a slide" in run("simulate", ".", "--seeds", 1, "--encoder", encoder, fails=True)["error"]


def test_simulate_compares_learners_and_augmentations_and_shows_what_was_generated(run, tiles, encoder):
    arms = ["focus", "focus+reconstruct+flip", "alhs+end-to-end"]
    given = (
        "gan.input_px=16 gan.first_steps=20 gan.steps=5 learner.network=small learner.epochs=5 alhs.stratified=False"
    )
    options = [word for option in given.split() for word in ("--option", option)]
    sizes = ["--start", 9, "--budget", 12, "--seeds", 1]
    result = run("simulate", tiles[0], "--strategy", ",".join(arms), *sizes, "--encoder", encoder, *options)
    assert [(point["strategy"], point["labels"]) for point in result["points"]] == [
        (a, n) for a in arms for n in (9, 12)
    ]
    page = Path("simulation/report.html").read_text()
    assert page.count("<p>Generated: ") == 3
    assert "belongs to nothing" in run("simulate", tiles[0], "--option", "focal.neighbours=3", fails=True)["error"]


def test_add_sets_how_a_project_learns_and_cannot_change_it(run, hl, tiles, encoder):
    same = ["add", tiles[0], "--project", "learner", "--classes", "a,b", "--strategy", "focal", "--encoder", encoder]
    for _ in range(2):
        run(*same, "--learner", "end-to-end", "--augment", "none", "--option", "learner.epochs=7")
    project = hl.project("learner")
    assert (project.augment, project.learner_options["epochs"], project.learner_options["head"]) == ([], 7, "bayesian")
    assert "has learner_options" in run(*same, "--option", "learner.epochs=8", fails=True)["error"]
    hl.delete_project("learner")


def test_hold_out_advise_freeze_evaluate_and_move(run, hl, cohort, encoder):
    own, settings = ("--project", "study"), ("--encoder", encoder, "--patch-size", 32, "--no-quality-control")
    run(
        "add",
        cohort[0],
        "--classes",
        ",".join(made.CLASSES),
        "--order",
        "mucosa,tumour",
        "--manifest",
        cohort[1],
        *settings,
        *own,
    )
    cases = run("hold-out", "--test", "patient=P000, P001", "--validation", "0.2", *own)
    assert [case["case"] for case in cases if case["split"] == "test"] == ["P000", "P001"]
    project = hl.project("study")
    for queue in ("training", "validation", "test"):
        project.label(made.cohort_answers(project, project.next_reads(30, queue=queue)))
    assert run("advise", *own)["verdict"] == "continue"
    assert run("evaluate", *own)["split"] == "validation"
    assert "freeze" in run("evaluate", "--split", "test", *own, fails=True)["error"]

    frozen = run("model", "freeze", "v/1", *own)
    assert run("model", *own) == [frozen]
    assert "quadratic_kappa" in {each["metric"] for each in run("evaluate", "--model", "v/1", *own)["estimates"]}
    assert run("model", "card", "v/1", *own)["evaluations"][0]["split"] == "test"
    assert len(read_csv(run("export", "test-sample", *own)["files"][0])) == 30
    assert len(read_csv(run("export", "cases", *own)["files"][0])) == 10
    assert Path(run("model", "onnx", "v/1", *own)["files"][0]).parent == Path()

    assert (
        run("model", "import", *run("model", "save", "v/1", *own)["files"], "--as", "v2", "--project", "moved")["id"]
        == frozen["id"]
    )
    predicted = run("predict", cohort[0] / "P000-0.svs", "--model", "v2", "--project", "moved")
    assert [(row["model"], row["predicted"]) for row in read_csv(predicted["slides"])] == [("v2", "cancer")]
    run("model", "delete", "v/1", *own)
    assert run("model", "list", *own) == []
    assert {case["split"] for case in run("hold-out", "--release", *own)} == {"training"}


def test_access_and_erase(run, encoder, tmp_path):
    manifest, own = made.write_cohort(tmp_path, 2, seed=8), ("--project", "guarded")
    run("add", "slides", "--classes", "a,b", "--manifest", manifest, "--encoder", encoder, "--patch-size", 32, *own)
    assert "--role" in run("access", "token", "reader", *own, fails=True)["error"]
    assert len(run("access", "token", "reader", "--role", "viewer", "--days", 1, *own)["token"]) > 32
    run("access", "group", "=team", "--role", "admin", "--all-projects")
    assert [(each["name"], each["project"]) for each in run("access", "--all-projects")] == [
        ("reader", "guarded"),
        ("=team", ""),
    ]
    assert run("access", "revoke", "reader", *own) == []
    assert run("erase", "p800") == run("erase", "p800", "--yes")
    assert [row["case"] for row in read_csv(run("export", "cases", *own)["files"][0])] == ["P801"]
    events = read_csv(run("access", "audit", "--all-projects", "--out", "audit.csv")["files"][0])
    assert [row["subject"] for row in events if row["method"] == "ErasePatient"] == ["dry_run 'True'", ""]
