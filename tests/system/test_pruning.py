"""Old drafts leave the disk, unless something may yet need them."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import histoloop
from tests import made
from tests.system.test_loop import play


def drafts(workspace):
    with closing(sqlite3.connect(workspace / "histoloop.sqlite")) as database:
        return [number for (number,) in database.execute("SELECT number FROM models ORDER BY number")]


def a_day_passes(workspace):
    with closing(sqlite3.connect(workspace / "histoloop.sqlite")) as database, database:
        database.execute("UPDATE models SET created_at = created_at - 86400")


def stored(workspace, kind):
    return len(list(workspace.glob(f"objects/projects/*/{kind}/*")))


def test_replaced_drafts_go_and_a_frozen_model_and_a_resumable_job_keep_theirs(encoder, tiles, tmp_path):
    work, classes = tmp_path / "work", dict(tiles[1])
    one, other, late = *sorted(classes)[:2], tmp_path / "late.png"

    def grow(count):
        own = made.write_tiles(folder := tmp_path / f"more-{count}", count, seed=count)
        project.add(folder).wait()
        classes.update(own)

    with histoloop.connect(work) as hl:
        project = hl.create_project("p", made.CLASSES, encoder=encoder, quality_control=False)
        project.add(tiles[0]).wait()
        play(project, classes, 2)
        frozen = project.freeze("v1")
        before = frozen.predict(one).wait()
        grow(2)
        with pytest.warns(histoloop.InputWarning):
            (job := project.predict([one, late])).wait()
        grow(3)
        play(project, classes, 3)
        # A call may still be using any of them.
        assert (drafts(work), stored(work, "spaces")) == ([1, 2, 3, 4, 5, 6, 7], 3)

        a_day_passes(work)
        play(project, classes, 2)
        assert (drafts(work), stored(work, "models"), stored(work, "spaces")) == ([4, 7, 8, 9], 5, 2)

    # A new server's workers have nothing cached.
    with histoloop.connect(work) as hl:
        project = hl.project("p")
        shutil.copy(other, late)
        assert hl.job(job.id).resume().wait()["model"].to_pylist() == ["draft-4"] * 2
        again = project.model("v1").predict(shutil.copy(one, tmp_path / "again.png")).wait()
        assert again.drop_columns("source") == before.drop_columns("source")

        a_day_passes(work)
        assert project.next_batch(1)[0].model == "draft-10"
        assert (drafts(work), stored(work, "models"), stored(work, "spaces")) == ([9, 10], 3, 1)
