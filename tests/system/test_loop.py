"""The loop through the SDK, against real services."""

import pickle
import shutil
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import histoloop
from histoloop_server.orchestrator.strategies import STRATEGIES
from tests import made

BRIEF_GAN = {"input_px": 16, "width": 4, "first_steps": 100, "steps": 20}


def play(project, classes, rounds, size=6):
    picked = []
    for _ in range(rounds):
        batch = project.next_batch(size)
        project.label({patch.id: classes[patch.source] for patch in batch})
        picked += batch
    return picked


def accuracy(table, classes):
    return np.mean([row["label"] == classes[row["source"]] for row in table.to_pylist()])


@pytest.fixture
def project(new_project, tiles):
    project = new_project()
    project.add(tiles[0]).wait()
    return project


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_strategy_learns_and_predicting_leaves_the_pool_alone(new_project, tiles, tmp_path, strategy):
    project = new_project(strategy=strategy, gan_options=BRIEF_GAN)
    assert project.add(tiles[0]).wait().patches == 120
    if strategy == "focal":
        # It avoids what is unlike its labels, so a class that the first batch missed would stay missed.
        firsts = {tiles[1][row["source"]]: row["id"] for row in project.patches().to_pylist()}
        project.label({patch: name for name, patch in firsts.items()})
    picked = play(project, tiles[1], rounds=4)
    unseen = made.write_tiles(tmp_path, 10, seed=1)
    table = project.predict(tmp_path).wait()
    assert len({patch.id for patch in picked}) == 24
    assert accuracy(table, unseen) > 0.9
    assert table.column_names == [
        *["source", "x", "y", "size", "label", "p_tumour", "p_stroma", "p_mucosa"],
        *["epistemic", "aleatoric", "outlier", "acquisition", "strangeness", "doubt", "model", "model_id", "id"],
    ]
    assert project.status().patches == 120


def test_the_committee_on_texture_needs_no_download(hl, new_project, tiles):
    project = new_project(strategy="committee", strategy_options={"normal_class": "mucosa"}, encoder="texture")
    project.add(tiles[0]).wait()
    play(project, tiles[1], rounds=10)
    assert accuracy(project.predict().wait(), tiles[1]) > 0.9
    project.rename_class("mucosa", "healthy")
    assert hl.project(project.name).strategy_options["normal_class"] == "healthy"


def test_with_no_labels_nothing_is_claimed(project):
    row = project.predict().wait().to_pylist()[0]
    assert (row["label"], row["p_stroma"], row["outlier"]) == (None, pytest.approx(1 / 3), 1)
    assert project.next_batch(1)[0].predicted is None
    assert project.labels().num_rows == 0


def test_focus_finds_every_class_in_its_first_batch(project, tiles):
    assert {tiles[1][patch.source] for patch in project.next_batch(5)} == set(made.CLASSES)


def test_one_class_so_far_and_a_class_never_seen(project, tiles):
    def label_some(name):
        project.label(
            {row["id"]: name for row in project.patches().to_pylist()[::4] if tiles[1][row["source"]] == name}
        )
        assert len(project.next_batch(5)) == 5
        return project.predict().wait()

    assert set(label_some("stroma")["label"].to_pylist()) == {"stroma"}
    table = label_some("mucosa")
    assert set(table["label"].to_pylist()) == {"stroma", "mucosa"}
    assert 0 < max(table["p_tumour"].to_pylist()) < 0.02
    outlier = {
        name: np.median([row["outlier"] for row in table.to_pylist() if tiles[1][row["source"]] == name])
        for name in made.CLASSES
    }
    assert outlier["tumour"] > outlier["stroma"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_pool_of_thirty_is_used_up_and_then_grows(new_project, tmp_path, strategy):
    project, classes = new_project(strategy=strategy, gan_options=BRIEF_GAN), made.write_tiles(tmp_path / "first", 10)
    assert project.next_batch(5) == []
    project.add(tmp_path / "first").wait()
    assert len({patch.id for patch in play(project, classes, rounds=2, size=20)}) == 30
    assert project.next_batch(20) == []
    later = made.write_tiles(tmp_path / "later", 2, seed=1)
    project.add(tmp_path / "later")
    assert {patch.source for patch in project.next_batch(1_000_000)} == set(later)
    assert project.labels().num_rows == 30


def test_a_pool_of_one(new_project, tiles):
    project, (source, name) = new_project(), next(iter(tiles[1].items()))
    project.add(source).wait()
    (patch,) = play(project, tiles[1], rounds=1)
    assert project.predict().wait()["label"].to_pylist() == [name]
    assert (project.similar(patch), project.outliers()) == ([], [patch])


def test_forty_classes(new_project, tmp_path):
    colours = {
        f"c{r}-{g}-{b}": (r, g, b) for r in (30, 95, 160, 225) for g in (20, 70, 120, 170, 220) for b in (50, 200)
    }
    project, classes = new_project(list(colours)), made.write_tiles(tmp_path, 6, colours)
    project.add(tmp_path).wait()
    play(project, classes, rounds=4, size=30)
    assert accuracy(project.predict().wait(), classes) > 0.8


def test_picks_do_not_depend_on_names_order_or_sharding(new_project, tmp_path, encoder):
    classes = made.write_tiles(tmp_path / "a", 60, seed=7)
    copies = {
        str(shutil.copy(path, tmp_path / f"{999 - i}.png")): name for i, (path, name) in enumerate(classes.items())
    }
    whole = new_project(seed=3)
    whole.add(tmp_path / "a").wait()
    with histoloop.connect(tmp_path / "other") as other:
        pieces = other.create_project("p", made.CLASSES, encoder=encoder, seed=3)
        for start in range(7):
            pieces.add(list(copies)[start::7]).wait()
        first, second = play(whole, classes, 4), play(pieces, copies, 4)
    assert [patch.id for patch in first] == [patch.id for patch in second]
    assert first[-1].scores == pytest.approx(second[-1].scores, abs=1e-5)


def test_artifact_answers_keep_artifacts_out_of_later_batches(new_project, tiles, tmp_path):
    pen = made.write_tiles(tmp_path, 20, {"green": (20, 170, 60), "blue": (20, 170, 190)})
    answers = tiles[1] | dict.fromkeys(pen, histoloop.ARTIFACT)
    project = new_project()
    project.add([tiles[0], tmp_path]).wait()
    assert any(patch.source in pen for patch in play(project, answers, rounds=1, size=10))
    assert sum(patch.source in pen for patch in play(project, answers, rounds=5, size=10)) <= 4


def test_the_latest_answer_wins_and_undo_restores_the_one_before(project):
    (patch,) = project.next_batch(1)
    for answer in ("tumour", histoloop.UNSURE, "stroma"):
        project.label({patch: answer})
    assert project.labels().to_pylist() == [
        {
            "source": patch.source,
            "x": 0,
            "y": 0,
            "size": 32,
            "label": "stroma",
            "annotator": "owner",
            "id": patch.id,
        }
    ]
    for expected in (["UNSURE"], ["tumour"], []):
        project.undo(patch)
        assert project.labels()["label"].to_pylist() == expected
    with pytest.raises(histoloop.NotFound, match="no answer"):
        project.undo(patch)


def test_a_disagreement_does_not_train(project, workspace):
    agreed, disputed, unsure = project.next_batch(3)
    project.label({agreed: "tumour", disputed: "stroma", unsure: histoloop.UNSURE})
    with histoloop.connect(workspace, annotator="second") as other:
        other.project(project.name).label({agreed: histoloop.UNSURE, disputed: "mucosa"})
    status = project.status()
    assert (status.answered, status.disputed) == (3, 1)
    assert status.counts == {"tumour": 1, "stroma": 0, "mucosa": 0, "ARTIFACT": 0, "UNSURE": 1}
    assert set(project.predict().wait()["label"].to_pylist()) == {"tumour"}


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (
            lambda patch: {patch.id: "tumor"},
            histoloop.InvalidInput,
            "'tumor' is not an answer.*tumour, stroma",
        ),
        (lambda patch: {patch.id: 1}, histoloop.InvalidInput, "wrong type"),
        (lambda patch: {"7": "tumour"}, histoloop.InvalidInput, "not a patch's id"),
        (lambda patch: {patch.id + "0": "tumour"}, histoloop.NotFound, "not in the pool"),
    ],
)
def test_one_bad_answer_records_none(project, bad, error, message):
    good, other = project.next_batch(2)
    with pytest.raises(error, match=message):
        project.label({good.id: "tumour", **bad(other)})
    assert project.labels().num_rows == 0


def test_classes_can_be_added_and_renamed_midway(project, tiles):
    play(project, tiles[1], rounds=1)
    project.add_class("fat")
    project.rename_class("tumour", "cancer")
    (patch,) = project.next_batch(1)
    assert {"p_cancer", "p_fat"} <= set(patch.scores)
    project.label({patch: "fat"})
    assert set(project.labels()["label"].to_pylist()) == {"cancer", "stroma", "mucosa", "fat"}


def test_leased_patches_go_to_no_one_else_while_others_are_left(project, workspace):
    mine = project.next_batch(70)
    with histoloop.connect(workspace) as other:
        theirs = other.project(project.name).next_batch(70)
        assert (len(theirs), set(mine) & set(theirs)) == (50, set())
        assert set(project.next_batch(500)) == set(mine)
        project.label(dict.fromkeys(mine, "tumour"))
        assert set(project.next_batch(10)) < set(theirs)
    assert set(project.next_batch(500)) == set(theirs)


def test_a_stale_batch_comes_from_the_last_model(project, tiles):
    labelled = play(project, tiles[1], rounds=1)
    stale = project.next_batch(3, fresh=False)
    assert [patch.predicted for patch in stale] == [None] * 3
    assert not set(stale) & set(labelled)
    assert all(patch.predicted for patch in project.next_batch(3))


def test_similar_patches_and_outliers(project, tiles, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 2, (32, 32, 3), np.uint8) * 255).save(tmp_path / "odd.png")
    project.add(tmp_path).wait()
    assert Path(project.outliers(1)[0].source).name == "odd.png"
    patch = project.patches().to_pylist()[-1]
    similar = project.similar(patch["id"], 5)
    assert Counter(tiles[1][other.source] for other in similar) == {tiles[1][patch["source"]]: 5}
    assert patch["id"] not in {other.id for other in similar}
    assert similar == sorted(similar, key=lambda other: -other.scores["similarity"])


def test_a_batch_shows_its_pictures_and_its_names_as_text(new_project, tmp_path):
    classes = made.write_tiles(tmp_path, 2, {"<b>&": (1, 2, 3), '"q': (200, 9, 9)})
    project = new_project(["<b>&", '"q'])
    project.add(tmp_path).wait()
    play(project, classes, rounds=1, size=2)
    batch = project.next_batch(2)
    page = batch._repr_html_()
    assert page.count("data:image/png;base64,") == 2
    assert "&lt;b&gt;&amp;" in page
    assert "<b>&" not in page
    assert batch[:1]._repr_html_().count("<img") == 1
    assert asdict(pickle.loads(pickle.dumps(batch[0]))) == asdict(batch[0])
    assert np.array_equal(batch[0].image(), Image.open(batch[0].source))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": ["a"]}, "at least two"),
        ({"classes": "a,b"}, "Give a list"),
        ({"classes": ["a", "A"]}, "already a class"),
        ({"classes": ["a", "UNSURE"]}, "cannot be a class"),
        ({"classes": ["a", ""]}, "cannot be ''"),
        ({"strategy": "best"}, "no strategy 'best'.*focus"),
        ({"strategy": "focal", "strategy_options": {"neighbours": 0}}, "whole number"),
        ({"strategy": "committee", "strategy_options": {"normal_class": "fat"}}, "normal_class is 'fat'"),
        ({"learner": "magic"}, "no learner 'magic'"),
        ({"patch_size": 0}, "patch_size is 0"),
        ({"mpp": float("nan")}, "mpp is nan"),
        ({"seed": -1}, "wrong type or range"),
    ],
)
def test_bad_settings_are_explained(new_project, settings, message):
    with pytest.raises(histoloop.Error, match=message):
        new_project(**settings)


def test_projects_are_found_by_name(hl, new_project):
    project = new_project(strategy="focal", strategy_options={"lambda_ood": 2}, mpp=1, seed=4)
    again = hl.project(project.name)
    assert (again.strategy_options["lambda_ood"], again.mpp, again.seed, again.classes) == (
        2,
        1,
        4,
        made.CLASSES,
    )
    with pytest.raises(histoloop.AlreadyExists):
        hl.create_project(project.name, made.CLASSES)
    with pytest.raises(histoloop.NotFound, match=project.name):
        hl.project("missing")
