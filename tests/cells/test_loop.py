"""Correcting fields, training on them, and reading whole slides, through the SDK."""

import numpy as np
import pytest
from PIL import Image

import histoloop
from benchmarks.reader import correct
from histoloop import Nucleus
from histoloop.cells.field import Corrections, Edit
from histoloop.cells.metrics import measure
from tests import made
from tests.cells import drawn
from tests.cells.test_patient_models import LINEAR

pytestmark = pytest.mark.cells
SQUARE = [(10, 10), (20, 10), (20, 20), (10, 20)]


def complete(found, truth):
    for field in found:
        correct(field, truth[field.source])
        field.complete()
    return found


def nuclei_of(table):
    rows = table.to_pylist()
    return [
        Nucleus(r["label"], r["x"], r["y"], tuple(zip(r["outline"][::2], r["outline"][1::2], strict=True)))
        for r in rows
    ]


@pytest.fixture(scope="module")
def taught(new_cell_project, fields):
    """A project with six complete fields and a frozen detector "one". Its test cases are untouched."""
    project = new_cell_project()
    project.add(fields[0]).wait()
    project.study.hold_out(0.2, 0, slides_are_cases=True)
    complete(project.cells.next_fields(6), fields[1])
    project.cells.freeze("one")
    return project


@pytest.fixture
def untaught(new_cell_project, fields):
    (project := new_cell_project()).add(list(fields[1])[:4]).wait()
    return project


def test_the_second_round_is_pre_annotated_and_takes_far_fewer_corrections(taught, fields):
    found = complete(taught.cells.next_fields(4), fields[1])
    assert {field.model for field in found} == {"draft-1"}
    assert 4 * sum(field.corrections.total for field in found) < sum(len(field.nuclei) for field in found)
    first = [row for row in taught.cells.effort().to_pylist() if not row["model"] and row["split"] == "training"]
    assert len(first) == 6
    assert all(row["corrections"] == row["added"] == row["nuclei"] == len(fields[1][row["source"]]) for row in first)
    assert {field.model for field in taught.cells.next_fields(1, fresh=False)} == {"draft-1"}
    assert {field.model for field in taught.cells.next_fields(1)} == {"draft-2"}


def test_held_out_fields_come_blank_and_judge_the_model(taught, fields):
    with pytest.raises(histoloop.InvalidInput, match="No field of cases held out"):
        taught.cells.evaluate()
    found = taught.cells.next_fields(20, queue="test")
    assert {(field.split, field.state, len(field.nuclei)) for field in found} == {("test", "new", 0)}
    complete(found, fields[1])
    metrics = taught.cells.evaluate(model=taught.cells.model("one"))
    assert metrics.fields == len(found) == 5
    assert min(metrics.detection.f1, metrics.mean_ap, metrics.mean_ar, metrics.classes["abnormal"].g_mean) > 0.85
    assert taught.cells.freeze("two").fields == taught.cells.effort()["split"].to_pylist().count("training")


@pytest.mark.parametrize("mpp", [0.5, 0.23])
def test_a_slide_has_each_nucleus_once_across_its_seams(taught, tmp_path, mpp):
    pixels, truth = drawn.field(99, 2100, height=1100, fill=0.9)
    # So that a row and a column of nuclei lie right on the seams.
    pixels, zoom = pixels[12:, 12:], 0.5 / mpp
    truth = [Nucleus(n.label, (n.x - 12) * zoom, (n.y - 12) * zoom) for n in truth if min(n.x, n.y) > 24]
    large = Image.fromarray(pixels).resize((round(pixels.shape[1] * zoom), round(pixels.shape[0] * zoom)))
    slide = made.write_slide(tmp_path / "slide.svs", np.asarray(large), mpp, compression=None)
    job = taught.cells.model("one").detect(slide)
    table = job.wait()
    found = [n for n in nuclei_of(table) if min(n.x, n.y) > 12 * zoom]
    assert len(set(table["field"].to_pylist())) == 6

    def at_seams(nuclei):
        return [n for n in nuclei if min(abs(n.x / zoom - 960), abs(n.x / zoom - 1920), abs(n.y / zoom - 960)) < 12]

    seams = measure(drawn.CLASSES, [(at_seams(truth), at_seams(found), 3 * zoom)]).detection
    assert seams.true_positives > 130
    assert seams.false_positives == 0
    assert measure(drawn.CLASSES, [(truth, found, 3 * zoom)]).detection.f1 > 0.97
    assert np.median(table["area_um2"]) == pytest.approx(np.pi * 6.5**2 / 4, rel=0.25)
    (row,) = job.slides().to_pylist()
    assert row["normal"] + row["suspect"] + row["abnormal"] == len(table)
    assert row["n_abnormal"] == table["label"].to_pylist().count("abnormal")


def test_the_gallery_ranks_the_abnormal_nuclei_first(taught, fields, hl):
    source = next(iter(fields[1]))
    (job := taught.cells.model("one").detect([source, list(fields[1])[1]])).wait()
    gallery = hl.job(job.id).gallery(source, 100)
    abnormal = sum(n.label == "abnormal" for n in fields[1][source])
    assert [each.label for each in gallery[:abnormal]] == ["abnormal"] * abnormal
    assert {each.source for each in gallery} == {source}
    red, green, blue = gallery[0].image().getpixel((64, 64))
    assert red > 2 * max(green, blue)
    with pytest.raises(histoloop.NotFound, match="no slide 'nobody'"):
        job.gallery("nobody")


def test_patients_get_a_result_and_too_few_cells_or_an_unread_slide_is_never_negative(taught, tmp_path):
    import pyarrow as pa

    rng = np.random.default_rng(0)
    abnormal = np.r_[rng.integers(0, 2, 30), rng.integers(10, 30, 30)]
    counts = {"patient": [*map(str, range(60))], "age": rng.uniform(25, 65, 60), "normal": 70 - abnormal}
    counts |= {"suspect": abnormal // 2, "abnormal": abnormal, "label": ["negative"] * 30 + ["positive"] * 30}
    compared = taught.screening.compare(pa.table(counts), least_cells=40)
    screen = taught.cells.freeze("screen", detector=taught.cells.model("one"), patients=compared.model)
    assert screen.patients.id == compared.model.id
    kinds = {"well": (240, 0), "ill": (240, 1), "scant": (96, 0), "partly": (240, 0)}
    for seed, (name, (side, share)) in enumerate(kinds.items()):
        Image.fromarray(drawn.field(seed, side, shares=(1, share / 2, share / 2))[0]).save(tmp_path / f"{name}.png")
    (tmp_path / "damaged.png").write_bytes((tmp_path / "ill.png").read_bytes()[:20_000])
    (tmp_path / "copy.png").write_bytes((tmp_path / "scant.png").read_bytes())
    rows = [f"{name}.png,{name},40" for name in kinds] + ["damaged.png,partly,40", "copy.png,scant,40"]
    (tmp_path / "manifest.csv").write_text("\n".join(["slide,patient,age", *rows]))
    with pytest.warns(histoloop.InputWarning):
        taught.set_manifest(tmp_path / "manifest.csv")
    with pytest.warns(histoloop.InputWarning, match="damaged.png: It is damaged"):
        (job := screen.detect(sorted(tmp_path.glob("*.png")))).wait()
    cases = {row["patient"]: row for row in job.cases().to_pylist()}
    assert {name: row["result"] for name, row in cases.items()} == {
        "well": "negative",
        "ill": "positive",
        "scant": "unsatisfactory",
        "partly": "unsatisfactory",
    }
    assert (cases["scant"]["slides"], cases["partly"]["unread"], cases["ill"]["age"]) == (1, 1, 40)
    assert compared.model.screen(job.cases())["result"] == job.cases()["result"]
    assert cases["scant"]["score"] is None
    with pytest.warns(histoloop.InputWarning):
        taught.add([tmp_path / "partly.png", tmp_path / "missing.png"]).wait()
    (pooled := screen.detect()).wait()
    assert [row["result"] for row in pooled.cases().to_pylist() if row["patient"] == "partly"] == ["unsatisfactory"]
    taught.retire(tmp_path / "partly.png")
    assert job.gallery("ILL")[0].label == "abnormal"


def test_a_frozen_model_outlasts_training_and_its_job_can_be_deleted(taught, fields, workspace):
    sources = list(fields[1])[2:5]
    before = (job := taught.cells.model("one").detect(sources)).wait()
    assert list(workspace.glob(f"objects/projects/*/predictions/{job.id}/*.parquet"))
    job.delete()
    assert not list(workspace.glob(f"objects/projects/*/predictions/{job.id}*"))
    complete(taught.cells.next_fields(1, fresh=False), fields[1])
    draft = taught.cells.detect(sources).wait()
    assert taught.cells.model("one").detect(sources).wait().equals(before)
    assert draft["model"][0].as_py().startswith("draft")
    with pytest.raises(histoloop.AlreadyExists):
        taught.cells.freeze("ONE")
    (model := taught.cells.freeze("gone", detector=taught.cells.model("one"))).delete()
    with pytest.raises(histoloop.NotFound, match="no frozen model 'gone'"):
        model.detect(sources)


def test_corrections_are_counted_from_what_was_offered_however_often_a_draft_is_saved(untaught):
    (field,) = untaught.cells.next_fields(1)
    kept, moved, renamed, gone = (field.add("normal", np.add(SQUARE, 15 * n)) for n in range(4))
    field.save(seconds=3)
    field.delete(field.add("normal", at=(5, 5)))
    field.complete(seconds=4)
    assert (field.corrections, field.seconds) == (Corrections(4, 0, 0, 0), 7)
    field.redraw(moved, at=(30, 30))
    field.reclassify(renamed, "abnormal")
    field.reclassify(kept, "suspect")
    field.delete(gone)
    field.save(seconds=1)
    field.reclassify(kept, "normal")
    field.complete(seconds=1)
    again = untaught.cells.field(field.id)
    assert (again.corrections, again.seconds, again.state) == (Corrections(4, 1, 1, 1), 9, "complete")
    assert again.nuclei == field.nuclei
    assert (again.nuclei[0].x, again.nuclei[0].y) == (15, 15)


def test_only_complete_fields_train_and_drafts_come_back_first(untaught):
    draft, skipped = untaught.cells.next_fields(2)
    for field, store in ((draft, draft.save), (skipped, skipped.skip)):
        field.add("normal", SQUARE)
        store()
    with pytest.raises(histoloop.InvalidInput, match="nothing to learn from"):
        untaught.cells.train()
    offered = untaught.cells.next_fields(10)
    assert (offered[0].id, offered[0].nuclei) == (draft.id, draft.nuclei)
    assert len(offered) == 3
    assert skipped.id not in {field.id for field in offered}


def test_two_readers_get_different_fields_and_neither_overwrites_the_other(untaught, workspace):
    with histoloop.connect(workspace, annotator="second") as client:
        other = client.project(untaught.name).cells
        mine, theirs = untaught.cells.next_fields(3), other.next_fields(3)
        assert len({field.id for field in mine + theirs}) == len(mine + theirs) == 4
        (rival := other.field(mine[0].id)).add("abnormal", SQUARE)
        rival.complete()
    mine[0].add("normal", at=(3, 3))
    with pytest.raises(histoloop.AlreadyExists, match="by second"):
        mine[0].complete()
    assert [each.label for each in untaught.cells.field(mine[0].id).nuclei] == ["abnormal"]


def test_a_save_with_the_same_receipt_happens_once(untaught):
    (field,) = untaught.cells.next_fields(1)
    edit = Edit(field.id, field.version, "draft", [Nucleus("normal", 5, 5, id=1)], seconds=2)
    assert [untaught.cells.save(edit, receipt="a").seconds for _ in range(2)] == [2, 2]


@pytest.mark.parametrize(
    ("nuclei", "cause"),
    [
        ([Nucleus("unknown", 5, 5, id=1)], "class 'unknown'"),
        ([Nucleus("normal", 500, 5, id=1)], "outside"),
        ([Nucleus("normal", float("nan"), 5, id=1)], "outside"),
        ([Nucleus("normal", 5, 5, ((1, 1), (2, 2)), id=1)], "pairs of x and y"),
        ([Nucleus("normal", 5, 5, id=1)] * 2, "ids of their own"),
    ],
)
def test_bad_nuclei_are_refused_with_their_cause(taught, nuclei, cause):
    field = next(taught.cells.fields())
    with pytest.raises(histoloop.InvalidInput, match=cause):
        taught.cells.save(Edit(field.id, field.version, "complete", nuclei))
    assert taught.cells.field(field.id).nuclei == field.nuclei


def test_a_slides_fields_are_in_its_own_pixels_and_points_are_enough(new_cell_project, tmp_path):
    pixels, truth = drawn.field(5, 384, fill=1, shares=(1, 0, 0))
    truth = [Nucleus("nucleus", 2 * n.x, 2 * n.y) for n in truth]
    slide = made.write_slide(tmp_path / "a.svs", np.asarray(Image.fromarray(pixels).resize((768, 768))), 0.25)
    project = new_cell_project(["nucleus"], field_size=96, strategy="random")
    project.add(slide).wait()
    complete(project.cells.next_fields(4), {str(slide): truth})
    slide.rename(moved := tmp_path / "moved.svs")
    project.cells.train().wait()
    project.add(moved).wait()
    (field,) = project.cells.next_fields(1)
    assert (field.width, field.image().size, field.mpp) == (192, (96, 96), 0.25)
    assert not any(each.outline for each in field.nuclei)
    complete([field], {str(moved): truth})
    assert field.corrections.total <= 2 < len(field.nuclei)
    with pytest.raises(histoloop.JobFailed, match="another scale"):
        project.add(moved, mpp=0.3).wait()


def test_a_missing_file_does_not_hold_up_the_others(new_cell_project, tmp_path):
    for number in range(3):
        Image.fromarray(drawn.field(500 + number)[0]).save(tmp_path / f"{number}.png")
    (project := new_cell_project()).add(tmp_path).wait()
    (tmp_path / "1.png").unlink()
    assert sorted(field.source[-5:] for field in project.cells.next_fields(3)) == ["0.png", "2.png"]


def test_each_kind_of_project_refuses_the_others_calls(untaught, new_project):
    patch = untaught.patches()["id"][0].as_py()
    for call in (untaught.next_batch, untaught.next_reads, untaught.predict, untaught.embed, untaught.train):
        with pytest.raises(histoloop.InvalidInput, match="is about nuclei"):
            call()
    for call in (
        lambda: untaught.label({patch: "normal"}),
        lambda: untaught.freeze("a"),
        lambda: untaught.similar(patch),
    ):
        with pytest.raises(histoloop.InvalidInput, match="is about nuclei"):
            call()
    cells = new_project().cells
    for call in (cells.next_fields, cells.train, cells.detect, cells.models, cells.effort):
        with pytest.raises(histoloop.InvalidInput, match="classifies patches"):
            call()


def test_grades_come_from_the_names_unless_they_are_given(new_cell_project):
    assert new_cell_project(["Yin", "yin-yang", "yang"]).cells.grades["yin-yang"] == "suspect"
    cells = new_cell_project(["normal", "abnormal", "HSIL"]).cells
    cells.grade({"normal": "normal", "HSIL": "abnormal"})
    assert cells.grades == {"HSIL": "abnormal", "abnormal": "abnormal", "normal": "normal"}
    with pytest.raises(histoloop.InvalidInput, match="cannot have the grade 'bad'"):
        cells.grade({"HSIL": "bad"})


def test_images_with_one_name_or_named_twice_are_each_counted_once(taught, tmp_path, monkeypatch):
    counts = []
    for seed, shares in enumerate([(1, 0, 0), (0, 0, 1)]):
        (folder := tmp_path / str(seed)).mkdir()
        pixels, truth = drawn.field(700 + seed, shares=shares)
        Image.fromarray(pixels).save(folder / "same.png")
        counts.append(len(truth))
        monkeypatch.chdir(folder)
        taught.add("same.png").wait()
    model = taught.cells.model("one")
    (job := model.detect()).wait()
    rows = [(row["normal"], row["abnormal"]) for row in job.slides().to_pylist() if row["source"] == "same.png"]
    assert sorted(rows) == [(0, counts[1]), (counts[0], 0)]
    job = model.detect([folder, folder / "same.png"])
    assert len(job.wait()) == counts[1]
    assert job.cases()["abnormal"].to_pylist() == [counts[1]]
    taught.retire(tmp_path)


def test_a_cancelled_job_goes_on_to_the_same_table(taught, fields):
    model = taught.cells.model("one")
    (job := model.detect(fields[0])).cancel()
    assert job.resume().wait().equals(model.detect(fields[0]).wait())


def test_only_an_admin_sees_what_others_marked_in_held_out_fields(taught, hl):
    ids = {row["split"]: row["id"] for row in taught.cells.effort().to_pylist()}
    viewer, annotator = (hl.reader(taught.access.create_token(r, r)).project.cells for r in ("viewer", "annotator"))
    assert annotator.field(ids["training"]).nuclei
    for call in (
        lambda: annotator.save(Edit(ids["test"], 1, "complete", [])),
        lambda: annotator.field(ids["test"]),
        lambda: viewer.field(ids["training"]),
        lambda: [*annotator.fields()],
    ):
        with pytest.raises(histoloop.Forbidden):
            call()


def test_no_class_is_counted_while_an_added_one_has_no_grade(taught, fields):
    source = next(iter(fields[1]))
    taught.add_class("HSIL")
    (job := taught.cells.detect(source)).wait()
    assert "normal" not in job.cases().column_names
    taught.cells.grade(taught.cells.grades | {"HSIL": "abnormal"})
    (job := taught.cells.detect(source)).wait()
    assert "normal" in job.cases().column_names


def test_an_erased_patients_fields_go_and_the_model_is_flagged(taught, hl, workspace):
    field = next(each for each in taught.cells.fields() if each.split == "training" and not each.model)
    report = hl.erase(field.source, dry_run=False)
    assert f"{taught.name}: one" in report.models
    assert field.id not in taught.cells.effort()["id"].to_pylist()
    assert not (workspace / "objects/images" / field.id[:32]).exists()
    assert field.id[:32].encode() not in b"".join(p.read_bytes() for p in workspace.glob("objects/projects/**/*.json"))
    assert (model := taught.cells.model("one")).is_flagged
    assert len(model.detect(next(taught.cells.fields()).source).wait())


def test_the_detector_is_trained_again_after_an_erasure_of_someone_it_never_saw(new_cell_project, hl, tmp_path):
    for number in range(2):
        Image.fromarray(drawn.field(800 + number)[0]).save(tmp_path / f"{number}.png")
    (project := new_cell_project(detector_options=drawn.QUICK | {"first_steps": 2})).add(tmp_path).wait()
    learnt, other = project.cells.next_fields(2)
    learnt.add("normal", SQUARE)
    learnt.complete()
    project.cells.train().wait()
    hl.erase(other.source, dry_run=False)
    detector = project.cells.freeze("after")
    assert detector.fields == 1
    with pytest.raises(histoloop.InvalidInput, match="never seen a suspect or abnormal"):
        project.cells.freeze("screen", detector=detector, patients=LINEAR)
