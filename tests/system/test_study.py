import re
import time
from collections import Counter

import pytest
from sklearn import metrics

import histoloop
from tests import made

TINY = {"strategy": "bald", "learner": "end-to-end", "learner_options": {"network": "cnn", "input_px": 16, "epochs": 3}}


def splits(project):
    return {row["case"]: row["split"] for row in project.study.cases().to_pylist()}


def images_of(project, split):
    return {image.id for image in project.images() if image.split == split}


def read(project, queue, count):
    project.label(made.cohort_answers(project, patches := project.next_reads(count, queue=queue)))
    return patches


def test_whole_patients_are_held_out_with_each_stratum_in_its_share(new_project, cohort):
    for seed in range(3):
        project = new_project(seed=seed)
        project.add(cohort[0], manifest=cohort[1]).wait()
        cases = project.study.hold_out(0.4, 0.2, stratify=["Site"]).to_pylist()
        assert Counter((row["split"], row["site"]) for row in cases) == {
            (split, site): count
            for split, count in (("test", 2), ("validation", 1), ("training", 2))
            for site in ("north", "south")
        }
        assert {(image.patient, image.split) for image in project.images()} == set(splits(project).items())
    assert {name: (own.cases, own.patches) for name, own in project.status().held_out.items()} == {
        "test": (4, 288),
        "validation": (2, 144),
    }


def test_holding_out_again_changes_nothing_and_then_takes_only_new_patients(new_study, tmp_path):
    before = splits(project := new_study(labels=0))
    project.study.hold_out(0.3, 0.2)
    assert splits(project) == before
    project.add(tmp_path / "slides", manifest=made.write_cohort(tmp_path, seed=1)).wait()
    assert Counter(splits(project).values())["training"] == 15
    project.study.hold_out(0.3, 0.2)
    assert before.items() <= splits(project).items()
    assert Counter(splits(project).values()) == {"training": 10, "test": 6, "validation": 4}


def test_a_site_can_be_held_out_before_its_slides_are_added(new_project, cohort):
    project = new_project()
    with pytest.warns(histoloop.InputWarning, match="match no image"):
        project.set_manifest(cohort[1])
    project.study.hold_out({"site": "NORTH"}, {"patient": ["p000"]})
    project.add(cohort[0]).wait()
    assert {(image.site, image.split) for image in project.images() if image.patient != "P000"} == {
        ("north", "test"),
        ("south", "training"),
    }
    assert splits(project)["P000"] == "validation"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"test": 0.9, "validation": 0.2}, "together"),
        ({"test": float("nan")}, "cannot be held out"),
        ({"test": 0.94, "validation": 0.05}, "too few"),
        ({"stratify": ["stain"]}, r"no values in a column 'stain'.*Scanner Model"),
        ({"test": {"site": "east"}}, "No slide has the site 'east'.*north, south"),
        ({"test": {"site": "north"}, "validation": {"age": 41}}, "other held-out set"),
        ({"test": "a fifth"}, "wrong type"),
    ],
)
def test_a_hold_out_that_cannot_be_is_refused_and_changes_nothing(new_project, cohort, arguments, message):
    project = new_project()
    project.add(cohort[0], manifest=cohort[1]).wait()
    with pytest.raises(histoloop.InvalidInput, match=message):
        project.study.hold_out(**arguments)
    assert set(splits(project).values()) == {"training"}


def test_an_image_with_no_patient_is_never_assumed_to_be_another_patients(new_project, new_study, cohort, tmp_path):
    project = new_project()
    project.add(cohort[0]).wait()
    with pytest.raises(histoloop.InvalidInput, match=r"P000-0\.svs has no patient"):
        project.study.hold_out()
    assert Counter(project.study.hold_out(slides_are_cases=True)["split"].to_pylist())["test"] == 4
    with pytest.raises(histoloop.JobFailed, match="no patient"):
        new_study(labels=0).add(made.write_slide(tmp_path / "stray.svs", made.striped_slide())).wait()


def test_a_held_out_patient_stays_so_under_a_new_name_and_takes_later_slides_along(new_study, cohort, tmp_path):
    project = new_study(labels=0)
    held, patient = images_of(project, "test"), min(name for name, split in splits(project).items() if split == "test")
    renamed = tmp_path / "renamed.csv"
    renamed.write_text(cohort[1].read_text().replace(",P0", ",code ") + f"\nlate,CODE  {patient[2:]},north,A,,")
    project.add(made.write_slide(tmp_path / "late.svs", made.striped_slide()), manifest=renamed).wait()
    assert held < images_of(project, "test")
    assert [image.split for image in project.images() if image.source.endswith("late.svs")] == ["test"]


def test_splits_follow_the_slides_when_patients_are_renumbered_before_or_after_adding(new_project, cohort, tmp_path):
    project = new_project()
    with pytest.warns(histoloop.InputWarning):
        project.set_manifest(cohort[1])
    project.study.hold_out({"site": "north"}, {"patient": "P000"})
    for shift in (1, 2):
        renumbered = re.sub(r",P0(\d\d)", lambda found, by=shift: f",P0{int(found[1]) + by:02}", cohort[1].read_text())
        (shifted := tmp_path / "shifted.csv").write_text(renumbered)
        project.add(cohort[0], manifest=shifted).wait()
        assert [image.split for image in project.images()][::2] == ["validation", *["test", "training"] * 4, "test"]
    shifted.write_text("slide,label\nP001-0,cancer")
    with pytest.raises(histoloop.InvalidInput, match="no patient for a slide that had one"):
        project.set_manifest(shifted)


def test_a_held_out_slide_that_is_saved_again_stays_held_out(new_project, tmp_path):
    project, slide = new_project(), made.write_slide(tmp_path / "a.svs", made.striped_slide())
    project.add(slide).wait()
    project.study.hold_out(1, 0, slides_are_cases=True)
    project.add(made.write_slide(slide, made.striped_slide(), reductions=(1, 2))).wait()
    assert [image.split for image in project.images()] == ["test"]


def test_a_draft_from_before_a_hold_out_is_not_used_even_by_a_caller_who_would_take_a_stale_one(new_project, cohort):
    project = new_project(**TINY)
    project.add(cohort[0], manifest=cohort[1]).wait()
    project.label(made.cohort_answers(project, project.next_batch(60)))
    before = project.next_batch(1)[0].model
    with pytest.warns(histoloop.InputWarning):
        project.study.hold_out(0.3, 0.2)
    assert project.next_batch(1, fresh=False)[0].model != before


@pytest.mark.parametrize("settings", [{}, {"augment": ["flip"]}, TINY], ids=["frozen", "augmented", "end-to-end"])
def test_replacing_every_held_out_pixel_leaves_the_model_identical(new_project, new_study, cohort, tmp_path, settings):
    held = {name for name, split in splits(new_study(labels=0)).items() if split != "training"}
    made.write_cohort(tmp_path / "other", replaced=held)
    made.write_cohort(tmp_path / "control", replaced=[min({f"P0{number:02}" for number in range(10)} - held)])
    found = []
    for reads, slides in ((5, cohort[0]), (23, tmp_path / "other" / "slides"), (5, tmp_path / "control" / "slides")):
        project = new_project(**settings)
        project.add(slides, manifest=cohort[1]).wait()
        project.study.hold_out(0.3, 0.2)
        for queue in ("test", "validation"):
            project.label(made.cohort_answers(project, project.next_batch(12)))
            read(project, queue, reads)
        model = project.freeze("v1")
        table = model.predict(cohort[0] / "P000-0.svs").wait()
        found.append((model.id, table, project.labels()["id"][0], images_of(project, "test")))
    assert found[0][:3] == found[1][:3]
    assert found[0][3].isdisjoint(found[1][3])
    assert found[0][0] != found[2][0]


def test_nothing_that_guides_training_shows_a_held_out_patch(new_study):
    project = new_study()
    patch, training = read(project, "test", 12)[0], images_of(project, "training")
    shown = [each.id for each in (*project.next_batch(1000), *project.outliers(1000), *project.next_reads(50))]
    shown += [each.id for each in project.similar(shown[0], 1000)]
    for table in (project.insight.embedding_map(), project.insight.review(), project.insight.examples()):
        shown += table["id"].to_pylist()
    assert (
        {each.partition("-")[0] for each in shown}
        == training
        == set(project.insight.image_ranking()["image_id"].to_pylist())
    )
    assert (patch.source, patch.predicted, patch.scores, patch.model) == ("", None, {}, None)
    for call in (lambda: project.similar(patch), lambda: project.insight.scores(patch.id[:32])):
        with pytest.raises(histoloop.InvalidInput, match="held out"):
            call()
    assert (project.status().answered, len(project.labels())) == (30, 42)


def test_answers_about_cases_that_are_held_out_later_are_kept_and_come_back_on_release(new_project, cohort):
    project = new_project()
    project.add(cohort[0], manifest=cohort[1]).wait()
    project.label(made.cohort_answers(project, project.next_batch(60)))
    early = project.freeze("early")
    with pytest.warns(histoloop.InputWarning, match="no longer train") as warned:
        project.study.hold_out(0.3, 0.2)
    assert project.status().answered == 60 - int(str(warned[0].message).split()[0]) < len(project.labels()) == 60
    read(project, "test", 20)
    with pytest.raises(histoloop.InvalidInput, match="frozen before"):
        early.evaluate()
    project.study.release()
    assert (project.status().answered, project.status().held_out) == (80, {})


def test_the_figures_are_those_of_the_sample_weighted_by_its_recorded_probabilities(new_study):
    project = new_study()
    project.order_classes(["stroma", "mucosa", "tumour"])
    patches = project.next_reads(90, queue="validation")
    answers = made.cohort_answers(project, patches)
    answers |= {patch.id: "mucosa" for patch in patches[::4]} | {patches[1].id: "ARTIFACT", patches[2].id: "UNSURE"}
    del answers[patches[3].id]
    project.label(answers)

    sample = project.study.sample("validation").to_pylist()
    assert [row["id"] for row in sample] == [patch.id.partition("~")[0] for patch in patches]
    assert len({row["probability"] for row in sample}) > 1
    assert sum(1 / row["probability"] for row in sample) == pytest.approx(144, rel=0.25)
    predicted = {row["id"]: row["label"] for row in project.predict().wait().to_pylist()}
    rows = [row for row in sample if row["label"] in made.CLASSES]
    given = [row["label"] for row in rows], [predicted[row["id"]] for row in rows]
    weighted = {"sample_weight": [1 / row["probability"] for row in rows]}

    found = project.study.evaluate()
    assert found["balanced_accuracy"].value == pytest.approx(metrics.balanced_accuracy_score(*given, **weighted))
    assert found["recall", "mucosa"].value == pytest.approx(
        metrics.recall_score(*given, labels=["mucosa"], average="macro", **weighted)
    )
    assert found["quadratic_kappa"].value == pytest.approx(
        metrics.cohen_kappa_score(*given, labels=["stroma", "mucosa", "tumour"], weights="quadratic", **weighted)
    )
    assert found["accuracy"].low < found["accuracy"].value < found["accuracy"].high
    assert (found["accuracy"].count, found["accuracy"].cases) == (87, 2)
    assert "1 answered as artifacts; 1 answered as unsure; 1 with no answer yet" in " ".join(found.notes)
    groups = {(each.column, each.group): each.count for each in found.estimates if each.metric == "accuracy"}
    assert (
        groups["scanner", "A"] + groups["scanner", "B"]
        == sum(n for (column, _), n in groups.items() if column == "site")
        == 87
    )
    assert {each.column for each in project.study.evaluate(by=["age"]).estimates} == {"", "age"}
    assert "By scanner" in str(found)


def test_answers_that_the_sample_did_not_ask_for_count_only_if_they_are_a_census(new_study):
    project = new_study()
    held = images_of(project, "validation")
    rows = [row for row in project.patches().to_pylist() if row["id"][:32] in held]
    right = {row["id"]: made.cohort_class(int(row["source"][-5]), row["x"]) for row in rows}
    project.label(right, suggestion_shown=True)
    with pytest.raises(histoloop.InvalidInput, match="No patch of the validation sample has a class"):
        project.study.evaluate()
    project.label({patch: answer for patch, answer in right.items() if answer == "mucosa"})
    assert len(project.study.sample("validation")) < 15
    assert not any(
        right[patch.id.partition("~")[0]] == "mucosa" for patch in project.next_reads(40, queue="validation")
    )
    project.label(right)
    assert project.study.sample("validation")["probability"].to_pylist() == [1] * 144
    assert project.next_reads(5, queue="validation") == []


def test_the_order_survives_a_restart_and_a_later_slide_catches_up_first(encoder, cohort, tmp_path):
    with histoloop.connect(tmp_path / "work") as hl:
        project = hl.create_project("p", made.CLASSES, encoder=encoder, patch_size=32, quality_control=False)
        project.add(cohort[0], manifest=cohort[1]).wait()
        project.study.hold_out({"patient": "P000"}, 0)
        read(project, "test", 30)
        waiting, before = project.next_reads(5, queue="test"), project.study.sample("test")
    (late := tmp_path / "late.csv").write_text("slide,patient\nlate,P000")
    with histoloop.connect(tmp_path / "work") as hl:
        project = hl.project("p")
        assert project.study.sample("test") == before
        assert [(p.x, p.y) for p in project.next_reads(5, queue="test")] == [(p.x, p.y) for p in waiting]
        project.add(made.write_slide(tmp_path / "late.svs", made.striped_slide()), manifest=late).wait()
        late = [
            row["id"] for row in project.patches().to_pylist() if row["source"].endswith("late.svs") and row["x"] < 200
        ]
        project.label(dict.fromkeys(late, "tumour"))
        assert len(before) <= len(project.study.sample("test")) < len(before) + 5
        first = project.next_reads(10, queue="test")
        assert {patch.id[:32] for patch in first} == {late[0][:32]}
        project.label({patch.id: "stroma" for patch in first})
        assert len(project.study.sample("test")) >= len(before) + 10


def test_a_disputed_test_patch_keeps_its_first_opinion_until_it_is_adjudicated(new_study, workspace):
    project = new_study()
    patch = read(project, "validation", 20)[0].id.partition("~")[0]
    first = project.study.sample("validation")["label"][0].as_py()
    other = min(set(made.CLASSES) - {first})
    with histoloop.connect(workspace, annotator="second") as hl:
        hl.project(project.name).label({patch: other})
    assert project.study.sample("validation")["label"][0].as_py() == first
    assert "Readers disagree on 1" in " ".join(project.study.evaluate().notes)
    assert project.readers.disputes()["id"].to_pylist() == [patch] * 2
    project.readers.adjudicate({patch: other})
    assert project.study.sample("validation")["label"][0].as_py() == other


def test_advice_goes_from_labelling_to_validating_to_stopping_and_never_stops_with_a_class_unseen(new_study):
    project = new_study(labels=0)
    assert (project.study.advice().verdict, project.study.advice().curve) == ("continue", [])
    for _ in range(4):
        project.label(made.cohort_answers(project, project.next_batch(40)))
    assert project.study.advice().verdict == "validate"
    read(project, "validation", 130)
    advice = project.study.advice()
    assert advice.verdict == "stop"
    assert advice.gain_low <= advice.gain <= advice.gain_high < 0.01
    assert (advice.curve[-1].labels, advice.curve[-1].value) == (
        160,
        project.study.evaluate()["balanced_accuracy"].value,
    )
    assert project.status().held_out["test"].answered == 0
    project.add_class("necrosis")
    advice = project.study.advice(worth=0.99)
    assert advice.verdict == "continue"
    assert "No patch has been labelled necrosis" in str(advice)


def test_the_time_for_100_labels_is_the_readers_pace(new_study):
    project = new_study(labels=0)
    answers = made.cohort_answers(project, project.next_batch(12))
    for patch, answer in answers.items():
        project.label({patch: answer})
        time.sleep(0.3)
    assert project.study.advice().minutes >= 100 * 0.3 / 60
    assert new_study().study.advice().minutes is None


def test_a_project_that_trains_in_jobs_is_judged_too(new_study):
    project = new_study(**TINY)
    read(project, "validation", 40)
    assert project.study.evaluate().model.startswith("draft-")
    assert project.study.advice().curve[-1].labels == 30


@pytest.mark.slow
def test_the_worked_example_ends_in_a_model_card(public_data, tmp_path, capsys):
    from examples import kather_study

    kather_study.main(public_data / "kather2016", tmp_path)
    card = (tmp_path / "colon-v1.html").read_text()
    assert all(
        words in card for words in ("Test: patches", "Cross-validation: slide labels", "apache-2.0", "By scanner")
    )
    with histoloop.connect(tmp_path / "workspace") as hl:
        tested = hl.project("colon").model("colon-v1").card().evaluations[0]
    assert tested["balanced_accuracy"].value > 0.6
