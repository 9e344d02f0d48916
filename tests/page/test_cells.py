"""The nucleus editor, in Chromium."""

import json
import uuid
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.reader import correct
from histoloop.cells.field import Corrections
from histoloop.cells.metrics import measure
from tests import made
from tests.cells import drawn
from tests.page.correcting import Hand
from tests.page.driving import Labelling

pytestmark = [pytest.mark.browser, pytest.mark.cells]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Each small image's nuclei, by its path."""
    folder, truth = tmp_path_factory.mktemp("fields"), {}
    for number in range(14):
        pixels, truth[str(folder / f"{number}.png")] = drawn.field(number, fill=0.8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return truth


@pytest.fixture(scope="module")
def server(hl, workspace):
    hl.create_cell_project("cells", drawn.CLASSES)
    with Labelling(workspace, "--project", "cells") as started:
        yield started


@pytest.fixture
def sit(hl, server, open_page):
    """A new project of those images, and its owner's or a guest's hand."""

    def start(paths, *, owner=True, **settings):
        project = hl.create_cell_project(uuid.uuid4().hex, drawn.CLASSES, detector_options=drawn.QUICK, **settings)
        project.add(paths).wait()
        return project, Hand(
            open_page(f"{server.address}/#token={project.readers.invite('ann', owner=owner)}"), project
        )

    return start


def key_of(nucleus):
    return str(1 + drawn.CLASSES.index(nucleus.label))


def test_a_field_is_corrected_the_detector_retrained_and_the_next_comes_pre_annotated(sit, pictures):
    project, hand = sit(list(pictures))
    page, first = hand.page, hand.look()
    expect(page.get_by_text("No detector yet")).to_be_visible()
    circled, *clicked = truth = pictures[first.source]
    hand.press(key_of(circled))
    hand.stroke(circled.outline)
    for each in clicked:
        hand.press(key_of(each))
        hand.click(each)
    hand.press("Enter")
    hand.look(at_another=True)
    done = hand.saved(first)
    assert (done.state, done.annotator, done.corrections) == ("complete", "ann", Corrections(len(truth), 0, 0, 0))
    assert 0.4 < done.seconds < 60
    assert all(each.outline for each in done.nuclei)
    assert measure(drawn.CLASSES, [(truth, done.nuclei, 1)]).mean_ap == 1

    for field in project.cells.next_fields(5, fresh=False):
        correct(field, pictures[field.source])
        field.complete()
    page.get_by_role("button", name="Retrain").click()
    expect(page.get_by_text("You can go on correcting")).to_be_visible()
    hand.click(pictures[hand.field.source][0])
    expect(page.get_by_role("button", name="Retrain")).to_be_enabled(timeout=240_000)
    hand.press("s")
    field = hand.look(at_another=True)
    expect(page.get_by_text("Pre-annotated by draft-1")).to_be_visible()

    wrong, extra, rough, *_ = truth = pictures[field.source]
    hand.point_at(wrong)
    hand.press(str(int(key_of(wrong)) % 3 + 1))
    hand.click(extra, "right")
    hand.stroke([(rough.x + 1.3 * (x - rough.x), rough.y + 1.3 * (y - rough.y)) for x, y in rough.outline])
    hand.press("z", "Control+z", "y", "Control+y", "Enter")
    hand.look(at_another=True)
    done = hand.saved(field)
    assert (done.model, done.corrections) == ("draft-1", Corrections(0, 1, 1, 1))
    assert measure(drawn.CLASSES, [(truth, done.nuclei, 3)]).detection.f1 > 0.8
    expect(page.get_by_text("7 fields complete")).to_be_visible()

    page.get_by_role("link", name="Results").click()
    expect(page.get_by_role("row", name=f"draft-1 1 {len(done.nuclei)} 3")).to_be_visible()
    page.get_by_label("Format").select_option("coco")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert len(json.loads(zipfile.ZipFile(download.value.path()).read("nuclei.json"))["images"]) == 7

    project.cells.freeze("<i>one")
    page.get_by_role("link", name="Patients").click()
    page.get_by_label("Detector").select_option("<i>one")
    page.get_by_role("button", name="Count the nuclei").click()
    expect(page.get_by_text("14 patients, counted by <i>one")).to_be_visible()
    page.get_by_role("button", name="Gallery").first.click()
    expect(page.locator(".gallery .card").first).to_contain_text("abnormal")


def test_edits_count_once_through_a_reload_a_lost_reply_and_a_closed_tab(sit, pictures, server):
    project, hand = sit(list(pictures)[:3], owner=False)
    page, field = hand.page, hand.look()
    truth = pictures[field.source]
    expect(page.get_by_role("button", name="Retrain")).to_be_hidden()
    page.on("dialog", lambda dialog: dialog.accept())
    hand.click(truth[0])
    first_id = hand.saved().nuclei[0].id

    # The server takes this save, but its reply never arrives.
    page.route("**/api/cells/saves", lambda route: (route.fetch(), route.abort()))
    hand.click(truth[1])
    expect(page.locator(".saving")).to_have_text("Offline: 1 field kept in this browser")
    hand.click(truth[2])
    page.reload()
    assert hand.look().id == field.id
    expect(page.get_by_text("3 nuclei")).to_be_visible()
    page.unroute_all(behavior="wait")
    found = hand.saved()
    assert (found.state, found.corrections, found.nuclei[0].id) == ("draft", Corrections(3, 0, 0, 0), first_id)

    page.route("**/api/cells/saves", lambda route: route.abort())
    hand.click(truth[3])
    hand.press("Enter")
    hand.look(at_another=True)
    (tab := page.context.new_page()).goto(f"{server.address}/#token={project.readers.invite('ann')}")
    page.close()
    expect(tab.get_by_text("1 field complete")).to_be_visible()
    assert project.cells.field(field.id).corrections == Corrections(4, 0, 0, 0)


def test_a_conflict_is_explained_and_the_reader_chooses(sit, pictures):
    _, hand = sit(list(pictures)[:2])
    page, rival = hand.page, hand.look()
    truth = pictures[rival.source]
    rival.add("abnormal", truth[0].outline)
    rival.complete()
    hand.click(truth[1])
    expect(page.get_by_role("dialog")).to_contain_text(f"{rival.annotator} saved it as complete, with 1 nucleus")
    hand.press("Enter", "Escape")
    page.reload()
    hand.look()
    page.get_by_role("button", name="1 field not saved").click()
    page.get_by_role("button", name="Replace theirs").click()
    rival = hand.saved()
    assert [each.label for each in rival.nuclei] == ["normal"]

    rival.add("suspect", truth[2].outline)
    rival.add("suspect", truth[3].outline)
    rival.save()
    hand.click(truth[4])
    page.get_by_role("button", name="Discard mine").click()
    expect(page.get_by_text("3 nuclei", exact=True)).to_be_visible()
    assert hand.saved().version == rival.version


def test_points_on_a_slide_are_moved_lassoed_and_mended(sit, tmp_path):
    pixels, truth = drawn.field(1, 192, fill=1)
    project, hand = sit(made.write_slide(tmp_path / "a.svs", pixels, 0.5), field_size=96)
    page, field = hand.page, hand.look()
    own = [each for each in truth if 0 < each.x - field.x < 96 and 0 < each.y - field.y < 96][:4]
    hand.press("p")
    for each in own:
        hand.click(each)
    hand.stroke([(own[3].x, own[3].y), (own[3].x, own[3].y + 9)])
    hand.stroke(np.add([(1, 23), (47, 23), (47, 1), (1, 1)], (field.x, field.y)).tolist())
    hand.press("3", "Enter")
    hand.look(at_another=True)
    found = hand.saved(field).nuclei
    assert [(each.label, each.outline) for each in found] == [("abnormal", ())] * 2 + [("normal", ())] * 2
    expected = np.add([(each.x, each.y) for each in own], [(0, 0)] * 3 + [(0, 9)])
    assert np.abs([(each.x, each.y) for each in found] - expected).max() < 0.5

    hand.press("b")
    assert hand.look(at_another=True).id == field.id
    page.get_by_role("link", name="My fields").click()
    page.get_by_role("link", name="Complete 4 nuclei").click()
    hand.look()
    page.keyboard.down("Shift")
    hand.click(own[0])
    hand.click(own[2])
    page.keyboard.up("Shift")
    hand.press("Delete", "Enter")
    mended = hand.saved()
    assert (mended.state, mended.corrections, mended.nuclei) == ("complete", Corrections(4, 2, 0, 0), found[1::2])
    project.rename_class("normal", "<b>plain")
    expect(page.get_by_role("button", name="<b>plain")).to_be_visible()
