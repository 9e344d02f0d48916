"""Cell projects and models of patients, from the command line."""

import numpy as np
import pytest

from benchmarks.reader import correct
from tests.cells import drawn
from tests.system.test_cli import read_csv, run  # noqa: F401

pytestmark = pytest.mark.cells


def test_from_images_to_a_result_for_each_patient(run, hl, fields, tmp_path):  # noqa: F811
    options = [word for name, value in drawn.QUICK.items() for word in ("--option", f"detector.{name}={value}")]
    run("add", fields[0], "--cells", "--classes", "a,b,c", *options, "--grade", "a=normal", "--grade", "c=abnormal")
    assert "has detector_options" in run("add", fields[0], "--option", "detector.steps=1", fails=True)["error"]
    assert "nothing to learn from" in run("cells", "train", fails=True)["error"]
    project = hl.project("main")
    for theirs, ours in zip("abc", drawn.CLASSES, strict=True):
        project.rename_class(theirs, ours)
    run("hold-out", "--test", 0.1, "--validation", 0, "--slides-are-cases")
    for field in project.cells.next_fields(6) + project.cells.next_fields(2, queue="test"):
        correct(field, fields[1][field.source])
        field.complete()
    assert run("status")["projects"][0]["complete"] == len(run("cells")) == 8
    assert run("cells", "evaluate")["detection"]["f1"] > 0.9

    rng, table = np.random.default_rng(0), tmp_path / "counts.csv"
    rows = [
        f"{n};{rng.integers(25, 65)};12;0;{3 * (n % 2) + rng.integers(2)};{'HSIL' if n % 2 else 'NILM'}"
        for n in range(40)
    ]
    table.write_text("\n".join(["Patient;Age;Normal;Suspect;Abnormal;Diagnosis", *rows]))
    compared = run("patients", table, "--positive-labels", "HSIL", "--least-cells", 5)
    assert compared["models"][compared["best"]]["auc"] > 0.99
    assert run("patients", table, "--model", "patients/model.json")["negative"] == 20

    assert (
        "Freeze the detector first"
        in run("cells", "freeze", "--name", "x", "--patients", "patients/model.json", fails=True)["error"]
    )
    run("cells", "freeze", "--name", "detector")
    run("cells", "freeze", "--name", "one", "--model", "detector", "--patients", "patients/model.json")
    sources = list(fields[1])[:3]
    found = run("cells", "detect", *sources, "--model", "one")
    assert (
        found["nuclei"]
        == len(read_csv(found["table"]))
        == pytest.approx(sum(len(fields[1][s]) for s in sources), abs=2)
    )
    assert {row["result"] for row in read_csv(found["cases"]) if int(row["abnormal"]) > 2} == {"positive"}
    assert (tmp_path / found["gallery"]).read_text().count("<figure>") == found["nuclei"]

    run("cells", "export", "--format", "geojson", "--out", "marked")
    run("add", fields[0], "--cells", "--classes", ",".join(drawn.CLASSES), *options, "--project", "copy")
    run("import", "marked/nuclei", "--project", "copy")
    assert sum(row["nuclei"] for row in run("cells", "--project", "copy")) == sum(
        project.cells.effort()["nuclei"].to_pylist()
    )
    run("cells", "delete", "--model", "one", "--project", "main")
    assert [each["name"] for each in run("cells", "models", "--project", "main")] == ["detector"]
