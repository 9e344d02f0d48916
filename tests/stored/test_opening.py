"""Each release's stored workspace opens whole, says what it said then, and can be worked on."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import histoloop
from histoloop_server.orchestrator.database.schema import FORMAT_VERSION
from tests.stored import account

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.zip"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.stem)
def opened(request, tmp_path_factory):
    """A client, what was said then, and what is said now. Both accounts are taken before any test works on it."""
    folder = tmp_path_factory.mktemp("stored")
    with zipfile.ZipFile(request.param) as zipped:
        zipped.extractall(folder)
    with histoloop.connect(folder / account.WORKSPACE) as hl:
        now = {"audit": hl.access.audit().num_rows, "recorded": account.recorded(hl), "computed": account.computed(hl)}
        yield hl, json.loads((folder / account.ACCOUNT).read_text()), now


def differences(then, now, tolerance=0.0, place=""):
    """A later release may say more of a thing, but may not drop or change anything."""
    if isinstance(then, dict) and isinstance(now, dict) and then.keys() <= now.keys():
        return [each for key in then for each in differences(then[key], now[key], tolerance, f"{place}/{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = enumerate(zip(then, now, strict=True))
        return [each for number, pair in pairs for each in differences(*pair, tolerance, f"{place}/{number}")]
    expected = pytest.approx(then, rel=tolerance, abs=tolerance, nan_ok=True) if isinstance(then, float) else then
    return [] if now == expected else [f"{place} was {then!r:.200} and is {now!r:.200}"]


def test_every_format_has_its_workspace():
    assert {path.stem for path in ARCHIVES} == {f"format-{number + 1}" for number in range(int(FORMAT_VERSION))}


def test_all_that_was_recorded_is_the_same(opened):
    _, then, now = opened
    assert all(then["recorded"].values())
    assert differences(then["recorded"], now["recorded"]) == []
    assert now["audit"] >= then["audit"] > 0


@pytest.mark.parametrize("what", ["predictions", "slides", "evaluation", "patients"])
def test_the_frozen_models_give_the_same(opened, what):
    _, then, now = opened
    assert then["computed"][what]
    assert differences(then["computed"][what], now["computed"][what], 1e-3) == []


def test_the_frozen_detector_finds_the_same_nuclei(opened):
    _, then, now = opened
    old, new = then["computed"]["nuclei"], now["computed"]["nuclei"]
    assert len(new) == len(old) > 30
    # Rounding may change their order.
    for row in old:
        same = [each for each in new if each["source"] == row["source"]]
        nearest = min(same, key=lambda each: np.hypot(each["x"] - row["x"], each["y"] - row["y"]))
        for name in ("x", "y", "outline"):
            np.testing.assert_allclose(nearest.get(name), row[name], atol=0.05)
        rest = {name: value for name, value in row.items() if name not in ("x", "y", "outline")}
        assert differences(rest, nearest, 0.01) == []


def test_the_token_still_names_its_reader(opened):
    hl, then, _ = opened
    reader = hl.reader(then["token"])
    assert (reader.name, reader.role, reader.project.labels(own=True).num_rows) == ("second", "annotator", 2)


def test_labelling_goes_on(opened):
    project = opened[0].project(account.PATCHES)
    before, (patch,) = project.status().answered, project.next_batch(1)
    assert patch.image().size == (32, 32)
    project.label({patch: patch.predicted})
    assert project.status().answered == before + 1
    (following,) = project.next_batch(1)
    assert following.id != patch.id
    assert following.model != patch.model
    project.undo_import(project.imports()[0].id)
    assert "third" not in project.labels()["annotator"].to_pylist()


def test_correcting_and_training_go_on(opened):
    cells = opened[0].project(account.CELLS).cells
    draft, fresh = cells.next_fields(2)
    assert (draft.state, len(draft.nuclei), fresh.state) == ("draft", 2, "proposed")
    assert fresh.nuclei
    draft.add("normal", at=(1, 1))
    draft.save()
    fresh.complete()
    assert len(cells.field(draft.id).nuclei) == 3
    assert cells.freeze("later").fields == cells.model("screen").fields + 1
