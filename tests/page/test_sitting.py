"""The labelling page, in Chromium."""

import csv
import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from playwright.sync_api import expect

import histoloop
from tests import made
from tests.page.driving import Labelling, on_show
from tests.system.test_processes import eventually, services

pytestmark = pytest.mark.browser


def truth(patch):
    return made.stripe_of(int(patch.split("-")[1]))


class Sitter:
    """Keeps its own record of what it has answered."""

    def __init__(self, page, name, shift=0):
        self.page, self.name, self.shift, self.given = page, name, shift, []

    def answer(self, count):
        for _ in range(count):
            patch = on_show(self.page, self.given[-1][0] if self.given else "")
            position = (made.CLASSES.index(truth(patch)) + self.shift) % 3
            self.page.keyboard.press(str(position + 1))
            self.given.append((patch, made.CLASSES[position]))

    def undo(self):
        self.page.keyboard.press("z")
        patch, _ = self.given.pop()
        expect(self.page.locator(".stage")).to_have_attribute("data-patch", patch)

    def record(self):
        return [(self.name, patch.partition("~")[0], answer) for patch, answer in self.given]


def saved(page):
    expect(page.locator(".saving")).to_have_text("All saved")


def loaded(page):
    expect(page.locator(".card:not(.seen), main .spinner")).to_have_count(0)


def stored(server):
    """Every answer that has not been taken back, as the log has it. A doubled one would be here twice."""
    with closing(sqlite3.connect(server.workspace / "histoloop.sqlite")) as database:
        return database.execute(
            "SELECT annotator, image_id || '-' || x || '-' || y || '-32-32', coalesce(c.name, kind) "
            "FROM label_events e LEFT JOIN classes c ON c.id = class_id WHERE kind != 'undo' "
            "AND e.id NOT IN (SELECT undoes FROM label_events WHERE undoes) ORDER BY e.id"
        ).fetchall()


def visit(page, name):
    page.get_by_role("link", name=name).click()


def test_two_readers_lose_and_double_nothing_through_a_reload_a_restart_and_dropped_connections(labelling, open_page):
    with labelling() as server:
        first = Sitter(open_page(server.link), "owner")
        first.answer(15)
        first.undo()
        first.undo()
        first.answer(6)

        visit(first.page, "Readers")
        first.page.get_by_label("Second reads").fill("25")
        first.page.get_by_role("button", name="Save").click()
        first.page.get_by_label("A reader's name").fill("guest")
        first.page.keyboard.press("Enter")
        link = first.page.get_by_label("The link").input_value()
        first.page.keyboard.press("Escape")
        visit(first.page, "Label")
        second, payloads = Sitter(open_page(link), "guest", shift=1), []
        second.page.on(
            "response", lambda response: response.url.endswith("/reads") and payloads.append(response.json())
        )
        second.answer(20)
        assert {tuple(read) for payload in payloads for read in payload} == {("id", "image")}
        assert not any(word in json.dumps(payloads) for word in ("patient-17", *made.CLASSES))
        expect(second.page.get_by_role("link", name="Readers")).to_have_count(0)

        # The server takes these answers, but its replies never arrive.
        first.page.route("**/api/answers", lambda route: (route.fetch(), route.abort()))
        first.answer(3)
        expect(first.page.locator(".saving")).to_have_text("Offline: 3 answers kept in this browser")
        first.page.on("dialog", lambda dialog: dialog.accept())
        first.page.reload()
        on_show(first.page)
        first.undo()
        first.page.unroute_all(behavior="wait")
        saved(first.page)

        second.page.context.set_offline(True)
        second.answer(3)
        second.undo()
        expect(second.page.locator(".saving")).to_contain_text("Offline")
        second.page.context.set_offline(False)
        second.answer(5)

        first.answer(2)
        for _, process in services(server.workspace):
            process.kill()
        server.process.kill()
        server.process.communicate()
        for sitter in (first, second):
            sitter.answer(2)
        server.start()
        for sitter in (first, second):
            sitter.answer(12)
            saved(sitter.page)
        assert Counter(stored(server)) == Counter(first.record() + second.record())

        both = {patch for _, patch, _ in first.record()} & {patch for _, patch, _ in second.record()}
        assert len(both) >= 5
        visit(first.page, "Readers")
        expect(first.page.get_by_role("row", name="guest and owner")).to_contain_text(f"{len(both)}0%")
        first.page.get_by_role("button", name="Adjudicate").click()
        expect(first.page.locator(".card")).to_have_count(len(both))
        loaded(first.page)
        for _ in both:
            first.page.keyboard.press("x")
        visit(first.page, "Readers")
        expect(first.page.get_by_text("None is open.")).to_be_visible()
    eventually(lambda: not services(server.workspace))


def test_answers_outlive_the_tab_and_a_withdrawn_link(labelling, open_page):
    with labelling() as server, histoloop.connect(server.workspace) as hl:
        readers = hl.project("main").readers
        sitter = Sitter(open_page(f"{server.address}/#token={readers.invite('guest')}"), "guest")
        sitter.answer(1)
        saved(sitter.page)
        sitter.page.route("**/api/answers", lambda route: route.abort())
        sitter.answer(3)
        readers.revoke("guest")
        expect(sitter.page.get_by_text("You are not logged in")).to_be_visible()
        context = sitter.page.context
        sitter.page.close()
        assert len(stored(server)) == 1
        (page := context.new_page()).goto(f"{server.address}/#token={readers.invite('guest')}")
        saved(page)
        assert stored(server) == sitter.record()
        assert "token" not in page.url


def test_a_refused_answer_is_kept_and_holds_no_other_up(labelling, open_page):
    with labelling() as server:
        sitter = Sitter(page := open_page(server.link), "owner")
        page.route("**/api/answers", lambda route: route.fulfill(status=404, json={"error": "It has left."}), times=1)
        sitter.answer(3)
        eventually(lambda: page.wait_for_timeout(20) or len(stored(server)) == 2)
        page.get_by_role("button", name="1 answer not saved").click()
        expect(page.get_by_role("dialog")).to_contain_text("It has left.")
        page.get_by_role("button", name="Try again").click()
        saved(page)
        assert Counter(stored(server)) == Counter(sitter.record())


def test_every_screen_by_keyboard(labelling, open_page, tmp_path):
    with labelling() as server:
        Sitter(page := open_page(server.link), "owner").answer(30)
        cards, done = page.locator(".card"), 30

        def press(*keys, adds=0):
            nonlocal done
            loaded(page)
            for key in keys:
                page.keyboard.press(key)
            saved(page)
            done += adds
            assert len(stored(server)) == done

        expect(page.locator(".examples canvas")).to_have_count(9)
        expect(page.locator(".scale-bar")).to_have_text("5 µm")
        with histoloop.connect(server.workspace) as hl:
            hl.project("main").train().wait()

        press("]")
        expect(cards).to_have_count(24)
        press("u", "Delete", adds=1)
        press("Enter", adds=22)
        assert all(answer == truth(patch) for _, patch, answer in stored(server)[-22:])
        press("z", adds=-22)

        press("]")
        expect(page.locator(".legend .chip")).to_have_count(3)
        press("ArrowRight", "x", adds=1)
        press("z", "l", adds=-1)
        expect(page.locator(".legend")).to_have_text("surea guess")
        page.locator(".stage").click(position={"x": 230, "y": 360})
        expect(page.locator(".selected")).to_contain_text("tumour")
        press("s")
        expect(cards).to_have_count(24)
        press("3", "Space", adds=1)
        assert (truth(wrong := stored(server)[-1][1]), stored(server)[-1][2]) == ("tumour", "mucosa")

        visit(page, "Map")
        expect(page.locator(".plane-caption")).to_contain_text("144 patches")
        press("ArrowLeft", "ArrowUp", "x", adds=1)
        press("z", "]", adds=-1)
        expect(cards.first).to_contain_text("model: tumour")
        press("1", adds=1)
        assert stored(server)[-1][1:] == (wrong, "tumour")

        press("]")
        expect(page.locator(".curve svg")).to_be_visible()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").press("Enter")
        with download.value.path().open(encoding="utf-8-sig") as file:
            assert {row["id"]: row["label"] for row in csv.DictReader(file)} == {p: a for _, p, a in stored(server)}


def test_names_are_text_and_classes_can_be_many_and_added_midway(labelling, open_page):
    marked = "<img src=x onerror=alert(1)>"
    with labelling(
        [marked, *(f"kind {number}" for number in range(39))], f"{marked}.svs", "--project", marked
    ) as server:
        patch = on_show(page := open_page(server.link))
        page.keyboard.press("n")
        page.keyboard.type("KIND 3\n")
        expect(page.get_by_role("dialog")).to_contain_text("already a class")
        page.get_by_label("The class's name").fill("<b>rare</b>")
        page.keyboard.press("Enter")
        expect(page.locator("dialog")).to_have_count(0)
        for keys in ("1", "a", "/rare\n", "/kind 1\n"):
            page.keyboard.type(keys)
            patch = on_show(page, patch)
        page.keyboard.down("u")
        on_show(page, patch)
        page.keyboard.down("u")
        page.keyboard.up("u")
        page.keyboard.press("Control+1")
        saved(page)
        assert [answer for *_, answer in stored(server)] == [marked, "kind 9", "<b>rare</b>", "kind 1", "UNSURE"]
        visit(page, "Slides")
        expect(page.locator(".slide .name")).to_have_text(f"{marked}.svs")
        expect(page.locator(".brand")).to_have_text(marked)
        assert page.locator("main img, b").count() == 0


def test_a_project_from_empty_to_used_up(tmp_path, encoder, open_page):
    with Labelling(tmp_path / "work", "--classes", "a,b", "--encoder", encoder) as server:
        expect(open_page(server.address).get_by_text("You are not logged in")).to_be_visible()
        page = open_page(server.link)
        for name, text in {
            "Grid": "nothing to suggest",
            "Slides": "no slides yet",
            "Map": "no patches yet",
            "Review": "no answers yet",
            "Progress": "after ten answers",
            "Label": "no images yet",
        }.items():
            visit(page, name)
            expect(page.locator("main")).to_contain_text(text)
        tiles = made.write_tiles(tmp_path / "tiles", 1)
        with histoloop.connect(server.workspace) as hl:
            hl.project("main").add(list(tiles))
        patch = ""
        for _ in tiles:
            patch = on_show(page, patch)
            page.keyboard.press("2")
        expect(page.get_by_text("Every patch has an answer")).to_be_visible()
        saved(page)
        assert len(stored(server)) == 3


def test_labelling_starts_while_slides_are_being_read(tmp_path, encoder, open_page):
    pixels = made.striped_slide(side=4096, margin=512)
    for number in range(12):
        pixels[0, 0] = number
        made.write_slide(tmp_path / f"{number}.svs", pixels, compression="jpeg")
    settings = ["--classes", "a,b", "--encoder", encoder, "--patch-size", 32, "--no-quality-control"]
    with (
        Labelling(tmp_path / "work", *tmp_path.glob("*.svs"), *settings) as server,
        histoloop.connect(server.workspace) as hl,
    ):
        on_show(page := open_page(server.link))
        page.keyboard.press("1")
        saved(page)
        assert (len(stored(server)), [job.state for job in hl.jobs()]) == (1, ["running"])


def test_no_screen_replaces_an_answer_unawares(tmp_path, encoder, open_page):
    made.write_tiles(tmp_path / "tiles", 6)
    with Labelling(
        tmp_path / "work", tmp_path / "tiles", "--classes", "a,b", "--encoder", encoder, "--no-quality-control"
    ) as server:
        first = on_show(page := open_page(server.link))
        page.dispatch_event("body", "keydown", {"key": "+", "code": "Digit1"})
        page.locator(".answer").first.focus()
        page.keyboard.down("Enter")
        second = on_show(page, first)
        page.keyboard.down("Enter")
        page.keyboard.up("Enter")
        saved(page)
        assert len(stored(server)) == 1

        page.goto(f"{server.address}/#/similar/{second.partition('~')[0]}")
        expect(page.locator(".card")).to_have_count(16)
        loaded(page)
        page.keyboard.type("2" * 16 + "u")
        visit(page, "Label")
        assert on_show(page) == second
        page.keyboard.press("1")
        expect(page.get_by_text("Every patch has an answer")).to_be_visible()
        saved(page)
        assert [answer for *_, answer in stored(server)] == ["a", *"b" * 16, "a"]
