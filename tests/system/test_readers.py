"""Several readers, through the SDK."""

import io
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import cohen_kappa_score

import histoloop
from histoloop_server.orchestrator.reading.agreement import kappa
from tests import made


@pytest.fixture
def project(new_project, tiles):
    (project := new_project()).add(tiles[0]).wait()
    return project


@pytest.fixture
def other(hl, project):
    return hl.reader(project.readers.invite("other")).project


@pytest.fixture
def truth(project, tiles):
    classes = {image.tile_id: tiles[1][image.source] for image in project.images()}
    return lambda patch: classes[plain(patch)]


def plain(patch):
    return getattr(patch, "id", patch).partition("~")[0]


def read(project, answer, count, size=10):
    seen = []
    while len(seen) < count:
        batch = project.next_reads(size)
        project.label({patch.id: answer(patch) for patch in batch})
        seen += batch
    return seen


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_kappa_is_scikit_learns(pairs):
    constant = len({answer for pair in pairs for answer in pair}) == 1
    assert kappa(pairs) == (None if constant else pytest.approx(cohen_kappa_score(*zip(*pairs, strict=True))))


def test_second_reads_come_in_their_share_and_look_like_any_other(project, other, truth):
    project.readers.shares(second=0.25)
    first = {plain(patch) for patch in read(project, truth, 40)}
    assert len(first) == 40
    seen = read(other, truth, 40)
    again = {plain(patch) for patch in seen} & first
    assert len(again) == 10
    assert not again & set(project.insight.examples()["id"].to_pylist())
    assert {(p.source, p.predicted, len(p.scores), len(p.id.partition("~")[2])) for p in seen} == {("", None, 0, 20)}
    assert project.readers.agreement().to_pylist() == [
        {"reader": "other", "other": "owner", "patches": 10, "agreement": 1, "kappa": 1}
    ]
    assert project.readers.table().to_pylist()[0] == {
        "name": "other", "invited": True, "answers": 40, "second_reads": 10, "repeats": 0
    }  # fmt: skip


def test_someone_who_comes_only_to_check_gets_the_share_of_the_others_patches(project, other, truth):
    project.label({image.tile_id: truth(image.tile_id) for image in project.images()})
    assert [len(read(other, truth, 1, size=8)), len(read(other, truth, 1, size=8)), other.next_reads(8)] == [8, 4, []]


def test_two_readers_are_not_given_the_same_patches(project, other):
    assert not {*map(plain, project.next_reads(50))} & {*map(plain, other.next_reads(50))}


def test_a_hidden_repeat_measures_the_reader_and_replaces_nothing(project, truth):
    first = [plain(patch) for patch in read(project, truth, 60)]
    assert project.readers.shares(repeat=0.2) == project.readers.shares()
    batch = project.next_reads(10)
    repeats = [patch for patch in batch if plain(patch) in first]
    assert len(repeats) == 4
    assert not {*map(plain, repeats)} & set(first[30:])
    project.label({patch: histoloop.ARTIFACT if patch == repeats[0] else truth(patch) for patch in batch})
    assert all(row["label"] == truth(row["id"]) for row in project.labels().to_pylist())
    assert project.labels().num_rows == 66
    (row,) = project.readers.agreement().to_pylist()
    assert (row["reader"], row["other"], row["patches"], row["agreement"]) == ("owner", "owner", 4, 0.75)
    (suspect,) = project.insight.review().slice(0, 1).to_pylist()
    assert (suspect["id"], suspect["repeated_as"]) == (plain(repeats[0]), histoloop.ARTIFACT)
    project.undo(repeats[0])
    assert (project.readers.agreement()["agreement"].to_pylist(), project.labels().num_rows) == ([1], 66)
    with pytest.raises(histoloop.InvalidInput, match="not a read that this project gave out"):
        project.label({f"{first[0]}~{'0' * 20}": "tumour"})


def test_an_adjudication_overrules_what_came_before_it(project, other):
    (patch,) = project.next_batch(1)
    project.label({patch: "tumour"})
    other.label({patch: "stroma"})
    assert sorted(project.readers.disputes()["label"].to_pylist()) == ["stroma", "tumour"]
    project.readers.adjudicate({patch: "mucosa"}, receipt="ruling")
    assert (project.labels(consensus=True)["label"].to_pylist(), project.status().disputed) == (["mucosa"], 0)
    assert project.readers.agreement()["agreement"].to_pylist() == [0]
    assert project.insight.review().select(["annotator", "standing"]).sort_by("annotator").to_pydict() == {
        "annotator": ["other", "owner", "owner (adjudication)"],
        "standing": ["overruled", "overruled", None],
    }
    assert other.insight.review("other")["standing"].to_pylist() == [None]
    assert [each.status().own_counts["stroma"] for each in (project, other)] == [0, 1]
    project.take_back("ruling")
    assert project.status().disputed == 1
    project.readers.adjudicate({patch: "stroma"})
    other.label({patch: "mucosa"})
    assert project.status().disputed == 1


def test_a_receipt_counts_once_and_belongs_to_its_reader(project, other):
    a, b = project.next_batch(2)
    project.label({a: "tumour"}, receipt="1")
    project.label({a: "stroma"}, receipt="2")
    project.label({a: "tumour"}, receipt="1")
    other.label({b: "mucosa"}, receipt="1")
    assert project.labels()["label"].to_pylist() == ["stroma", "mucosa"]
    for receipt in ("2", "2", "never given"):
        project.take_back(receipt)
    project.label({a: "stroma"}, receipt="2")
    assert project.labels()["label"].to_pylist() == ["tumour", "mucosa"]


def test_an_invitation_works_until_it_is_withdrawn_and_is_not_stored(hl, workspace, project):
    token = project.readers.invite("guest")
    reader = hl.reader(token)
    assert (reader.name, reader.is_owner, reader.project.name) == ("guest", False, project.name)
    assert not any(token.encode() in file.read_bytes() for file in workspace.glob("histoloop.sqlite*"))
    project.readers.revoke("guest")
    for wrong, advice in ((token, "Ask for a new one"), ("", "Open the link")):
        with pytest.raises(histoloop.AccessDenied, match=advice):
            hl.reader(wrong)
    with pytest.raises(histoloop.NotFound, match="has no token"):
        project.readers.revoke("guest")
    with pytest.raises(histoloop.InvalidInput, match="at most the whole"):
        project.readers.shares(second=0.6, repeat=0.5)


def test_review_puts_wrong_answers_first_and_the_curve_rises(project, other, truth):
    seen = read(project, truth, 60)
    wrong = {plain(patch): next(name for name in made.CLASSES if name != truth(patch)) for patch in seen[10:13]}
    assert project.insight.learning_curve().to_pylist()[-1] == {"labels": 60, "balanced_accuracy": 1}
    project.label(wrong)
    top = project.insight.review().slice(0, 3).to_pylist()
    assert {row["id"]: row["label"] for row in top} == wrong
    assert all(row["suggested"] == truth(row["id"]) and row["suspicion"] > 0.5 for row in top)
    assert project.insight.learning_curve()["balanced_accuracy"][-1].as_py() < 0.97
    assert other.insight.review("other").num_rows == 0
    assert Counter(project.insight.examples()["label"].to_pylist()) == dict.fromkeys(made.CLASSES, 3)


def test_tables_about_labels_are_empty_without_any(new_project):
    project = new_project()
    tables = project.insight.review, project.insight.examples, project.insight.learning_curve
    tables += project.insight.image_ranking, project.readers.agreement, project.readers.disputes, project.readers.table
    assert [table().num_rows for table in tables] == [0] * 7
    assert project.next_reads(3) == []


def test_the_pool_is_scored_ranked_and_mapped(new_project, tmp_path):
    strange = made.striped_slide(seed=1)
    strange[128:-128, 128:-128] = strange[128:-128, 128:-128] // 2 + np.uint8([75, 45, 70])
    slides = [made.write_slide(tmp_path / f"{n}.svs", p) for n, p in enumerate([made.striped_slide(), strange])]
    (project := new_project()).add(slides).wait()
    known = project.images()[0]
    project.label({row["id"]: made.stripe_of(row["x"]) for row in project.patches(known).to_pylist()[::5]})
    predicted = project.predict(slides[0]).wait().sort_by("id")
    assert project.insight.scores(known).sort_by("id").select(["id", "label"]) == predicted.select(["id", "label"])
    ranking = project.insight.image_ranking().to_pylist()
    assert [(row["source"], row["patches"]) for row in ranking] == [(str(slides[1]), 144), (str(slides[0]), 144)]
    places = project.insight.embedding_map()
    xy, stripes = np.column_stack([places["map_x"], places["map_y"]]), np.array(places["x"]) // 128
    assert (stripes[np.linalg.norm(xy[:, None] - xy, axis=2).argsort(axis=1)[:, 1]] == stripes).mean() > 0.95


@pytest.mark.parametrize(("box", "size"), [((100, 200, 60, 40), (120, 80)), ((-320, 0, 1280, 640), (80, 40))])
def test_a_region_shows_its_place_at_any_scale(new_project, tmp_path, box, size):
    (project := new_project()).add(made.write_slide(tmp_path / "a.svs", pixels := made.striped_slide())).wait()
    (image,), (x, y, width, height) = project.images(), box
    padded = Image.fromarray(np.pad(pixels, ((0, 0), (320, 320), (0, 0)), constant_values=255))
    expected = padded.resize(size, Image.Resampling.BILINEAR, (x + 320, y, x + 320 + width, y + height))
    drawn = Image.open(io.BytesIO(project.pictures.region(image.id, box, size)))
    assert np.abs(np.asarray(drawn, float) - np.asarray(expected)).mean() < 4
    with pytest.raises(histoloop.InvalidInput, match="cannot be drawn"):
        project.pictures.region(image.id, box, (5000, 5000))
