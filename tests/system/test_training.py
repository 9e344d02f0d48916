"""End-to-end learners, augmentation and generated patches, against real services."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import histoloop
from histoloop_server.orchestrator.strategies import STRATEGIES
from tests import made
from tests.system.test_loop import accuracy, play
from tests.system.test_processes import eventually, services

QUICK = {"network": "cnn", "input_px": 16, "epochs": 40, "batch_size": 8, "learning_rate": 3e-3}
GAN = {"input_px": 16, "width": 4, "first_steps": 120, "steps": 40, "batch_size": 8}


def networks(workspace, project, purpose="classifier"):
    with closing(sqlite3.connect(workspace / "histoloop.sqlite")) as database:
        database.row_factory = sqlite3.Row
        query = "SELECT n.* FROM networks n JOIN projects p ON p.id = project_id WHERE name = ? AND purpose = ?"
        rows = database.execute(query + " ORDER BY number", [project.name, purpose]).fetchall()
    return [{**row, "course": json.loads(row["course"])} for row in rows]


def answer(project, classes, count):
    """Labels that many more of each class, and gives their ids."""
    done, given = set(project.labels()["id"].to_pylist()), {}
    for name in made.CLASSES:
        ids = [image.tile_id for image in project.images() if classes[image.source] == name]
        given |= dict.fromkeys([id_ for id_ in ids if id_ not in done][:count], name)
    project.label(given)
    return list(given)


@pytest.fixture
def pooled(new_project, tiles):
    def create(**settings):
        (project := new_project(**settings)).add(tiles[0]).wait()
        return project

    return create


@pytest.mark.parametrize("strategy", [name for name, kind in STRATEGIES.items() if "end-to-end" in kind.learners])
def test_a_strategy_learns_end_to_end(pooled, tiles, tmp_path, strategy):
    own = {"gan_options": GAN} if STRATEGIES[strategy].joint else {"learner_options": QUICK}
    project = pooled(strategy=strategy, learner="end-to-end", **own)
    answer(project, tiles[1], 3)
    (picked,) = play(project, tiles[1], rounds=1, size=1)
    unseen = made.write_tiles(tmp_path, 10, seed=1)
    table = project.predict(tmp_path).wait()
    assert accuracy(table, unseen) > 0.9
    assert np.isfinite([table[name] for name in ("epistemic", "aleatoric", "outlier", "acquisition")]).all()
    assert {tiles[1][patch.source] for patch in project.similar(picked, 5)} == {tiles[1][picked.source]}


@pytest.mark.parametrize(("strategy", "shown"), [("entropy", 30), ("o-medal", 27), ("aift", 6)])
def test_what_continued_training_sees_and_when_it_starts_afresh(workspace, pooled, tiles, strategy, shown):
    project = pooled(strategy=strategy, learner="end-to-end", learner_options=QUICK | {"batch_size": 3, "epochs": 10})

    def retrained():
        project.train().wait()
        return networks(workspace, project)[-1]

    first_ids, first = answer(project, tiles[1], 8), retrained()
    answer(project, tiles[1], 2)
    second = retrained()
    assert second["start_key"] == ("" if strategy == "entropy" else first["result_key"])
    assert second["course"]["steps"] == 10 * shown // 3
    project.label({project.next_batch(1)[0]: histoloop.UNSURE})
    assert retrained() == second
    project.label({first_ids[0]: "stroma"})
    assert retrained()["start_key"] == ""
    project.undo(first_ids[0])
    retrained()
    assert len(networks(workspace, project)) == 3
    assert not (workspace / "objects" / first["result_key"]).exists()


@pytest.mark.parametrize("head", ["dropout", "bayesian"])
def test_continued_training_takes_in_a_new_class(pooled, tiles, head):
    options = QUICK | {"head": head, "kl_weight": 0.001}
    project = pooled(classes=made.CLASSES[:2], strategy="o-medal", learner="end-to-end", learner_options=options)
    by_class = {name: [i.tile_id for i in project.images() if tiles[1][i.source] == name][:6] for name in made.CLASSES}
    project.label({id_: name for name in made.CLASSES[:2] for id_ in by_class[name]})
    project.train().wait()
    project.add_class("mucosa")
    project.label(dict.fromkeys(by_class["mucosa"], "mucosa"))
    assert accuracy(project.predict().wait(), tiles[1]) > 0.9


def test_training_goes_on_from_its_checkpoint_after_a_cancellation_and_crashes(tmp_path, tiles, encoder):
    folder, options = tmp_path / "work", {"network": "small", "input_px": 16, "epochs": 3000, "batch_size": 9}
    with histoloop.connect(folder) as hl:
        project = hl.create_project(
            "p", made.CLASSES, strategy="bald", learner="end-to-end", learner_options=options, encoder=encoder
        )
        project.add(tiles[0]).wait()
        answer(project, tiles[1], 3)
        job = project.train()
        eventually(lambda: job.status().progress > 0)
        job.cancel()
        with pytest.raises(histoloop.JobFailed, match="cancelled"):
            job.wait()
        (paused,) = networks(folder, project)
        assert 0 < paused["step"] < 3000
        assert project.train().id == job.id
        for name in ("inference", "orchestrator"):
            dict(services(folder))[name].kill()
        seen = []
        eventually(lambda: seen.append(job.status(0.1)) or seen[-1].state != "running")
        assert min(status.progress for status in seen) >= paused["step"] / 3000
        assert (seen[-1].state, seen[-1].kind) == ("succeeded", "train")
        assert [network["id"] for network in networks(folder, project)] == [paused["id"]]
        assert len(list((folder / "objects").glob("projects/*/networks/*/examples/*"))) == 0
        assert accuracy(project.predict().wait(), tiles[1]) > 0.9


def test_a_stale_batch_does_not_wait_for_training_and_deleting_the_project_ends_it(hl, workspace, pooled, tiles):
    project = pooled(strategy="bald", learner="end-to-end", learner_options=QUICK | {"epochs": 1_000_000})
    project.next_batch(1)
    answer(project, tiles[1], 2)
    assert [patch.predicted for patch in project.next_batch(3, fresh=False)] == [None] * 3
    eventually(lambda: networks(workspace, project))
    assert len(project.next_batch(3, fresh=False)) == len(project.outliers(3)) == 3
    assert [job.state for job in hl.jobs(project.name)].count("running") == 1
    (network,) = networks(workspace, project)
    hl.delete_project(project.name)
    other = pooled(strategy="bald", learner="end-to-end", learner_options=QUICK)
    answer(other, tiles[1], 2)
    other.train().wait()
    eventually(lambda: not list((workspace / "objects/projects" / network["project_id"]).rglob("*.safetensors")))


@pytest.mark.slow
def test_the_two_scale_network_reads_a_patch_and_its_surroundings(hl, workspace, new_project, tmp_path):
    options = {"network": "two-scale", "input_px": 32, "epochs": 1_000_000}
    project = new_project(strategy="focal", learner="end-to-end", learner_options=options, augment=[])
    pixels = made.striped_slide(side=256, margin=32)[32:-32, 32:-32].copy()
    Image.fromarray(np.full((8, 8), 255, np.uint8)).save(tmp_path / "all.png")
    project.add(made.write_slide(tmp_path / "a.svs", pixels), region=tmp_path / "all.png").wait()
    ids = {(row["x"], row["y"]): row["id"] for row in project.patches().to_pylist()}
    project.label({ids[0, 0]: "tumour", ids[64, 64]: "stroma"})
    job = project.train()
    eventually(lambda: job.status().progress > 0)
    job.cancel()
    (key,) = json.loads(networks(workspace, project)[0]["example_keys"])
    examples = safetensors.numpy.load_file(workspace / "objects" / key)
    corner, inner = examples["patches"][np.argsort(examples["targets"])]
    assert np.array_equal(inner[0], pixels[64:96, 64:96])
    assert np.abs(inner[1] - np.asarray(Image.fromarray(pixels[48:112, 48:112]).reduce(2), float)).mean() < 5
    assert (corner[1, :7] == 255).all()
    assert corner[1, 9:, 9:].mean() < 130

    options["epochs"] = 1
    brief = new_project(strategy="focal", learner="end-to-end", learner_options=options, augment=[])
    brief.add(tmp_path / "a.svs", region=tmp_path / "all.png").wait()
    brief.label({ids[0, 0]: "tumour", ids[64, 64]: "stroma"})
    assert len(brief.next_batch(4)) == 4


def test_a_replaced_file_stops_no_training_and_spoils_no_other_projects(workspace, new_project, tmp_path):
    colours = {name: (red - 9, green, blue) for name, (red, green, blue) in made.COLOURS.items()}
    classes, copies = (made.write_tiles(tmp_path / name, 5, colours) for name in "ab")
    project, other = (new_project(strategy="coreset", learner="end-to-end", learner_options=QUICK) for _ in "ab")
    project.add(tmp_path / "a").wait()
    answer(project, classes, 3)
    Image.new("RGB", (32, 32), (111, 51, 151)).save(project.labels()["source"][0].as_py())
    project.add(tmp_path / "a").wait()
    assert len(project.next_batch(20)) == 7
    assert networks(workspace, project)[0]["course"]["label_count"] == 8
    other.add(tmp_path / "b").wait()
    answer(other, copies, 3)
    assert accuracy(table := other.predict().wait(), copies) == 1
    assert max(table["outlier"].to_pylist()) < 3


def test_a_file_that_is_gone_is_named_until_it_is_retired(new_project, tmp_path):
    classes = made.write_tiles(tmp_path, 5, seed=7)
    project = new_project(strategy="entropy", learner="end-to-end", learner_options=QUICK)
    project.add(tmp_path).wait()
    project.outliers(1)
    answer(project, classes, 3)
    gone = [project.labels()["source"][0].as_py(), max(classes)]
    kept = [Path(file).rename(tmp_path / f"{number}.old") for number, file in enumerate(gone)]
    with pytest.raises(histoloop.JobFailed, match=r"(?s)no longer there.*retire"):
        project.next_batch(1)
    with pytest.warns(histoloop.InputWarning, match="old model, as training failed"):
        project.next_batch(1, fresh=False)
    with pytest.raises(histoloop.NotFound, match="none was retired"):
        project.retire([*gone, "elsewhere"])
    assert project.status().patches == 15
    project.retire(gone)
    assert (len(project.next_batch(20)), project.labels().num_rows, project.predict().wait().num_rows) == (5, 9, 13)
    for old, file in zip(kept, gone, strict=True):
        old.rename(file)
    project.add(gone).wait()
    assert project.predict().wait().num_rows == 15
    project.retire(tmp_path / "stroma")
    assert project.status().patches == 13


def test_predicting_checks_its_paths_before_it_trains(pooled, tiles, tmp_path):
    project = pooled(strategy="bald", learner="end-to-end", learner_options=QUICK | {"epochs": 1_000_000})
    answer(project, tiles[1], 2)
    with pytest.raises(histoloop.JobFailed, match="nowhere"):
        project.predict(tmp_path / "nowhere").wait(60)
    job = project.predict()
    eventually(lambda: job.status().progress > 0)
    job.cancel()


@pytest.mark.slow
def test_aift_remembers_the_classes_that_a_batch_lacks(pooled, tiles):
    options = {"network": "resnet18", "pretrained": False, "input_px": 32, "batch_size": 8}
    project = pooled(strategy="aift", learner="end-to-end", learner_options=options)
    answer(project, tiles[1], 8)
    assert accuracy(project.predict().wait(), tiles[1]) > 0.9
    project.label({image.tile_id: "tumour" for image in project.images()[-5:]})
    assert accuracy(project.predict().wait(), tiles[1]) > 0.9


@pytest.mark.parametrize("learner", ["frozen", "end-to-end"])
def test_generated_patches_cost_nothing_and_reach_no_table(pooled, tiles, tmp_path, learner):
    augment = ["rotate", "flip", "stain", "noise", "reconstruct", "sample"]
    own = {"learner_options": QUICK} if learner == "end-to-end" else {}
    project, plain = (
        pooled(strategy="margin", learner=learner, augment=each, gan_options=GAN, **own) for each in (augment, [])
    )
    assert project.augment == augment
    for each in (project, plain):
        answer(each, tiles[1], 4)
    table = project.predict().wait()
    assert accuracy(table, tiles[1]) > 0.9
    assert table["p_tumour"] != plain.predict().wait()["p_tumour"]
    assert project.status() == plain.status()
    assert table.num_rows == project.embed().wait().num_rows == 120
    project.export_labels(tmp_path, "folders")
    assert len(list(tmp_path.rglob("*.png"))) == project.labels().num_rows == 12


def test_reconstructions_and_samples_are_marked_and_cannot_come_back_in(pooled, tiles, tmp_path):
    project = pooled(gan_options=GAN, autoencoder_options={"input_px": 32})
    ids = [image.tile_id for image in project.images()]
    with pytest.raises(histoloop.JobFailed, match="Label some first"):
        project.reconstruct(ids[0])
    answer(project, tiles[1], 4)
    redrawn = project.reconstruct(ids)
    assert [(each.original, each.label) for each in redrawn] == [
        (i.tile_id, tiles[1][i.source]) for i in project.images()
    ]
    for each in (redrawn[0], *project.reconstruct(ids[:1], network="autoencoder"), *project.generate("mucosa", 1)):
        np.testing.assert_allclose(np.mean(each.image(), axis=(0, 1)), made.COLOURS["mucosa"], atol=30)
    samples = project.generate("stroma", 70)
    assert len({each.png for each in samples}) == 70
    assert project.generate("stroma", 70) == samples != project.generate("stroma", 70, seed=1)
    with pytest.raises(histoloop.InvalidInput, match="not GeneratedPatch"):
        project.label({samples[0]: "stroma"})
    samples[0].save(tmp_path / "sample.png")
    with pytest.raises(histoloop.JobFailed, match=r"sample\.png: It was generated"):
        project.add(tmp_path).wait()
    project.add_class("fat")
    with pytest.raises(histoloop.InvalidInput, match="No patch has the class 'fat'"):
        project.generate("fat")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "end-to-end"}, "focus has no learner"),
        ({"learner_options": {"epochs": 3}}, "frozen learner has no options"),
        ({"augment": ["mirror"]}, "no augmentation 'mirror'"),
        ({"gan_options": {"input_px": 100}}, "multiple of 16"),
        ({"autoencoder_options": {"epochs": 0}}, "epochs is 0"),
        ({"strategy": "ohicsa", "learner": "end-to-end", "learner_options": {"epochs": 3}}, "Give gan_options"),
        ({"strategy": "dal", "learner": "end-to-end", "learner_options": {"network": "resnot"}}, "no network 'resnot'"),
        (
            {
                "strategy": "dal",
                "learner": "end-to-end",
                "learner_options": {"network": "vit_tiny_patch16_224", "pretrained": False},
            },
            "cannot read pictures of 64 pixels",
        ),
    ],
)
def test_what_cannot_be_trained_is_refused_at_once(new_project, settings, message):
    with pytest.raises(histoloop.InvalidInput, match=message):
        new_project(**settings)
