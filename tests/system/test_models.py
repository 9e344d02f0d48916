import json
import shutil
import subprocess
import venv
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import histoloop
from tests import made

TINY = {"strategy": "bald", "learner": "end-to-end", "learner_options": {"network": "cnn", "input_px": 32, "epochs": 8}}


def with_test_reads(project, count=60):
    project.label(made.cohort_answers(project, project.next_reads(count, queue="test")))
    return project


def scores(table):
    return np.column_stack([table[name] for name in table.column_names if name.startswith("p_")])


def test_a_frozen_model_predicts_identically_after_more_labels_more_slides_and_a_restart(encoder, cohort, tmp_path):
    def predicted(model, folder):
        # Under a new name, so that no stored page can answer.
        return model.predict(shutil.copytree(cohort[0], tmp_path / folder)).wait().drop_columns("source")

    with histoloop.connect(tmp_path / "work") as hl:
        project = hl.create_project("p", made.CLASSES, encoder=encoder, patch_size=32, quality_control=False)
        project.add(cohort[0], manifest=cohort[1]).wait()
        project.label(made.cohort_answers(project, project.next_batch(20)))
        before = predicted(project.freeze("v1"), "first")
        project.label({patch.id: "mucosa" for patch in project.next_batch(50)})
        project.add(tmp_path / "slides", manifest=made.write_cohort(tmp_path, seed=1)).wait()
        project.add_class("fat")
        project.rename_class("tumour", "carcinoma")
    with histoloop.connect(tmp_path / "work") as hl:
        project = hl.project("p")
        model = project.model("v1")
        assert predicted(model, "second") == before
        assert set(before["model"].to_pylist()) == {"v1"}
        pool = model.predict().wait()
        assert (
            pool.filter([each in set(before["id"].to_pylist()) for each in pool["id"].to_pylist()]).drop_columns(
                "source"
            )
            == before
        )
        assert predicted(project, "third")["label"] != before["label"]


def test_every_kind_of_prediction_names_its_model(new_study, cohort, tmp_path):
    project = new_study()
    patch = project.next_batch(1)[0]
    assert {patch.model} == set(project.insight.scores(patch.id[:32])["model"].to_pylist())
    assert {patch.model} == set(project.predict().wait()["model"].to_pylist()) == {"draft-2"}
    model = project.freeze("v <1>")
    (job := model.predict(cohort[0] / "P000-0.svs")).wait()
    for table in (job.result(), job.slides(), job.cases()):
        assert (table["model"][0].as_py(), table["model_id"][0].as_py()) == ("v <1>", model.id)
    for path in (
        *job.export(tmp_path, "geojson"),
        *job.export(tmp_path / "p.csv"),
        *job.save_maps(tmp_path, format="ome.tif"),
    ):
        assert model.id.encode() in path.read_bytes()


def test_names_are_checked_and_a_deleted_model_is_gone(new_study, workspace):
    project = new_study(labels=0)
    with pytest.raises(histoloop.InvalidInput, match="two classes"):
        project.freeze("v1")
    project.label(made.cohort_answers(project, project.next_batch(20)))
    model, stored = project.freeze("v1"), set(workspace.rglob("seen.safetensors"))
    for name, error in (
        ("V1", histoloop.AlreadyExists),
        ("draft-3", histoloop.InvalidInput),
        ("", histoloop.InvalidInput),
    ):
        with pytest.raises(error):
            project.freeze(name)
    model.delete()
    assert len(stored - set(workspace.rglob("seen.safetensors"))) == 1
    with pytest.raises(histoloop.NotFound, match="none yet"):
        model.predict()
    project.label(made.cohort_answers(project, project.next_batch(5)))
    project.freeze("v1")
    with pytest.raises(histoloop.NotFound, match="now that of model"):
        model.predict()


def test_slides_and_cases_have_their_areas_and_labels(new_study, cohort):
    model = with_test_reads(new_study()).freeze("v1")
    (job := model.predict()).wait()
    slides, cases, patch_mm2 = job.slides().to_pylist(), job.cases().to_pylist(), (32 * 0.5 / 1000) ** 2
    patches = job.result().to_pylist()
    for slide in slides:
        own = [row for row in patches if row["source"] == slide["source"]]
        for name in made.CLASSES:
            count = sum(row["label"] == name and row["doubt"] is None for row in own)
            assert (slide[f"mm2_{name}"], slide[f"share_{name}"]) == pytest.approx((count * patch_mm2, count / 36))
        assert slide["unusual"] == sum(row["doubt"] == "unusual" for row in own) / 36
        assert slide["tissue_mm2"] == pytest.approx(36 * patch_mm2)
        assert slide["predicted"] == slide["label"]
    assert np.mean([slide["share_tumour"] for slide in slides[::2]]) == pytest.approx(1 / 3, abs=0.03)
    assert [(case["case"], case["images"], case["predicted"]) for case in cases] == [
        (f"P0{n:02}", 2, "benign; cancer") for n in range(10)
    ]
    assert cases[0]["mm2_stroma"] == pytest.approx(slides[0]["mm2_stroma"] + slides[1]["mm2_stroma"])

    (validated,), tested = model.card().evaluations, model.evaluate().slides
    assert [
        (each.split, each["accuracy"].count, each["accuracy"].cases, each["accuracy"].value)
        for each in (validated, tested)
    ] == [
        ("cross-validation", 10, 5, 1),
        ("test", 6, 3, 1),
    ]


def test_tissue_below_the_least_confidence_is_left_uncalled(new_study):
    (job := new_study().freeze("strict", least_confidence=0.995).predict()).wait()
    table = job.result()
    unsure = (scores(table).max(axis=1) < 0.995) & (np.array(table["doubt"].to_pylist()) != "unusual")
    assert unsure.any()
    assert [doubt == "uncertain" for doubt in table["doubt"].to_pylist()] == unsure.tolist()
    assert np.mean(job.slides()["uncertain"]) == pytest.approx(unsure.mean())


def test_a_slide_unlike_all_that_the_model_has_seen_is_warned_of(new_study, cohort, tmp_path):
    strange = made.write_slide(tmp_path / "another stain.svs", made.striped_slide()[..., [1, 0, 2]].copy())
    job = new_study().freeze("v1").predict([cohort[0], strange])
    with pytest.warns(histoloop.InputWarning, match=r"v1 has seen nothing like \S*another stain\.svs\. Do not"):
        job.wait()
    *usual, last = job.slides().to_pylist()
    assert not any(slide["unlike_training"] for slide in usual)
    assert (last["unlike_training"], last["unusual"], last["predicted"]) == (True, 1, None)


def test_the_card_has_the_facts_and_no_patient_and_keeps_users_text_as_text(new_study, workspace, tmp_path):
    project = new_study()
    project.rename_class("mucosa", "<b>|*mucosa")
    with histoloop.connect(workspace, annotator="second") as hl:
        own = hl.project(project.name)
        own.label({row["id"]: row["label"] for row in project.labels().to_pylist()[:10]}, suggestion_shown=True)
    first = project.freeze("first", description="<script>alert(1)</script>")
    assert "has not been evaluated on a test set" in str(first.card())
    project.rename_class("<b>|*mucosa", "mucosa")
    with_test_reads(project).label(made.cohort_answers(project, project.next_batch(5)))
    assert first.evaluate(by=["patient", "site"])["recall", "mucosa"].value == 1
    assert "also judged 1 other model" in project.freeze("second").evaluate().notes[-1]

    card = first.card()
    assert (card.data.cases, card.data.images, card.data.patches, sum(card.data.labels.values())) == (5, 10, 360, 30)
    assert (card.data.readers, card.data.suggested, card.data.scanners) == (
        {"owner": 30, "second": 10},
        10,
        {"A": 5, "B": 5},
    )
    assert (card.data.agreement[0].patches, card.data.agreement[0].kappa) == (10, 1)
    html, markdown, facts = (first.save_card(tmp_path / f"card.{kind}").read_text() for kind in ("html", "md", "json"))
    for text in (html, markdown):
        assert all(
            words in text
            for words in ("not a cleared medical device", "Test: patches", "also judged", "states no licence")
        )
        assert not any(words in text for words in ("<script", "<b>", "P00", ".svs") if f"\\{words[:2]}" not in text)
    assert r"| \<b\>\|\*mucosa |" in markdown
    assert json.loads(facts)["id"] == first.id


@pytest.mark.parametrize("settings", [{}, TINY], ids=["frozen", "end-to-end"])
def test_a_model_moves_to_another_workspace_and_is_validated_there(new_study, cohort, tmp_path, settings):
    model = with_test_reads(new_study(**settings)).freeze("v1")
    model.evaluate()
    expected, archive = model.predict(cohort[0]).wait(), model.save(tmp_path / "v1.histoloop")
    assert b"P00" not in zipfile.ZipFile(archive).read("model.json")
    with histoloop.connect(tmp_path / "hospital") as hl:
        moved = hl.import_model(archive, project="ours")
        assert moved.card() == model.card()
        assert moved.predict(cohort[0]).wait() == expected
        with pytest.raises(histoloop.AlreadyExists):
            hl.import_model(archive, project="ours")
        project = hl.project("ours")
        project.add(tmp_path / "slides", manifest=made.write_cohort(tmp_path, 4, seed=1)).wait()
        project.add(cohort[0], manifest=cohort[1]).wait()
        project.study.hold_out(1, 0)
        with_test_reads(project, 200)
        found = moved.evaluate()
        assert (found["accuracy"].cases, found.notes[1]) == (9, "Left out: 5 cases that the model had learnt from.")
        assert [each.project for each in moved.card().evaluations if each.split == "test"] == ["ours", model.project]


def test_an_archive_that_is_damaged_or_does_not_fit_is_refused_by_name(new_study, new_project, hl, tmp_path):
    good = new_study().freeze("v1").save(tmp_path / "good")

    def changed(name, change):
        with zipfile.ZipFile(good) as source, zipfile.ZipFile(path := tmp_path / "bad", "w") as target:
            for member in source.namelist():
                target.writestr(member, change(source.read(member)) if member == name else source.read(member))
        return path

    (tmp_path / "cut").write_bytes(good.read_bytes()[:-500])
    (tmp_path / "empty").touch()
    names = [project.name for project in hl.projects()]
    for make, message in [
        (lambda: tmp_path / "cut", "damaged"),
        (lambda: tmp_path / "empty", "damaged"),
        (lambda: tmp_path / "absent", "cannot be opened"),
        (lambda: changed("head.safetensors", lambda content: content[:-1] + b"x"), "does not match its id"),
        (lambda: changed("encoder/model.onnx", lambda content: content + b" "), "encoder's files"),
        (lambda: changed("model.json", lambda content: content.replace(b'"format": 1', b'"format": 2')), "Upgrade"),
        (lambda: changed("model.json", lambda content: b"[]"), "damaged"),
    ]:
        with pytest.raises(histoloop.InvalidInput, match=rf"{tmp_path}.*{message}"):
            hl.import_model(make(), project="new")
    assert [project.name for project in hl.projects()] == names
    for host, message in (
        (new_project(["tumour", "fat"]), "no class 'stroma'"),
        (new_project(mpp=1), "another encoder"),
    ):
        with pytest.raises(histoloop.InvalidInput, match=message):
            hl.import_model(good, project=host.name)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"strategy": "focal"},
        {"strategy": "committee"},
        {"encoder": {"layout": "nhwc", "side": 64}},
        {"encoder": {"batch": 4}},
        pytest.param(TINY, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_onnx_file_gives_the_models_scores(new_project, tiles, tmp_path, settings):
    if "encoder" in settings:
        settings = {"encoder": made.write_encoder(tmp_path, **settings["encoder"])}
    project = new_project([*made.CLASSES, "never labelled"], **settings)
    known = made.write_tiles(tmp_path / "pool", 200, seed=5)
    project.add(tmp_path / "pool").wait()
    project.label({patch.id: known[patch.source] for patch in project.next_batch(24)})
    model = project.freeze("v1")
    blends = made.write_tiles(tmp_path / "blends", 12, {"a": (170, 90, 160), "b": (200, 135, 195)})
    table = model.predict([*blends, *list(known)[::30]]).wait()
    onnx.checker.check_model(path := model.export_onnx(tmp_path / "v1.onnx"))
    session, pixels = onnxruntime.InferenceSession(path), np.stack([Image.open(f) for f in table["source"].to_pylist()])
    outputs = map(
        np.concatenate, zip(*(session.run(None, {"pixels": some}) for some in np.split(pixels, 11)), strict=True)
    )
    found = dict(zip((each.name for each in session.get_outputs()), outputs, strict=True))
    assert found.pop("probabilities") == pytest.approx(scores(table), abs=0.02)
    assert {"epistemic", "aleatoric"} <= set(found)
    for name, values in found.items():
        assert values == pytest.approx(table[name].to_numpy(), abs=0.02, rel=0.02), name
    facts = session.get_modelmeta().custom_metadata_map
    assert (json.loads(facts["classes"]), facts["id"]) == (project.classes, model.id)


def test_a_model_whose_encoder_has_no_onnx_form_says_how_else_to_move_it(new_study, tmp_path):
    with pytest.raises(histoloop.InvalidInput, match=r"texture cannot be written as an ONNX file.*archive"):
        new_study(encoder=histoloop.Encoder("texture", input_px=32)).freeze("v1").export_onnx(tmp_path / "v1.onnx")
    assert not list(tmp_path.iterdir())


_ALONE = """
import importlib.util, sys, numpy, onnxruntime
assert not any(map(importlib.util.find_spec, ["histoloop", "histoloop_server", "onnx", "torch", "PIL"]))
session, pixels = onnxruntime.InferenceSession(sys.argv[1]), numpy.load(sys.argv[2], mmap_mode="r")
found = [session.run(["probabilities"], {"pixels": pixels[i : i + 4]})[0] for i in range(0, len(pixels), 4)]
numpy.save(sys.argv[3], numpy.concatenate(found))
"""


@pytest.mark.slow
def test_the_onnx_file_alone_gives_the_same_class_on_kathers_tiles(hl, public_data, tmp_path):
    files = sorted((public_data / "kather2016").glob("*/*.jpg"))
    project = hl.create_project("kather", sorted({file.parent.name for file in files}))
    project.add([file for file in files if "HE-0" in file.name and "HE-03" not in file.name]).wait()
    for _ in range(5):
        project.label({patch.id: Path(patch.source).parent.name for patch in project.next_batch(20)})
    model = project.freeze("v1")
    table = model.predict(files).wait()
    np.save(tmp_path / "pixels.npy", np.stack([Image.open(file) for file in table["source"].to_pylist()]))

    venv.create(tmp_path / "bare")
    packages = next((tmp_path / "bare").glob("lib/*/site-packages"))
    for name in ("numpy", "numpy.libs", "onnxruntime"):
        (packages / name).symlink_to(Path(np.__file__).parents[1] / name)
    given = model.export_onnx(tmp_path / "v1.onnx"), tmp_path / "pixels.npy", tmp_path / "found.npy"
    subprocess.run(
        [tmp_path / "bare/bin/python", "-I", "-c", _ALONE, *given], check=True, env={"ORT_DISABLE_TELEMETRY": "1"}
    )
    same = np.load(given[2]).argmax(axis=1) == scores(table).argmax(axis=1)
    print(f"The same class on {same.sum():,} of {len(same):,} tiles.")
    assert len(same) == 5000
    assert same.mean() >= 0.995
