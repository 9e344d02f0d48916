import zipfile

import pytest
from playwright.sync_api import expect

import histoloop
from tests import made
from tests.page.driving import Labelling, on_show

pytestmark = pytest.mark.browser


def test_an_owner_goes_from_holding_out_to_a_model_card(open_page, cohort, encoder, tmp_path):
    with histoloop.connect(tmp_path / "work") as hl:
        project = hl.create_project("colon", made.CLASSES, encoder=encoder, patch_size=32, quality_control=False)
        project.add(cohort[0], manifest=cohort[1]).wait()
        with Labelling(tmp_path / "work") as sitting:
            page = open_page(sitting.link)
            page.get_by_role("link", name="Results").click()
            expect(page.get_by_text("No case is held out for validation")).to_be_visible()
            page.get_by_role("button", name="Hold out patients").click()
            page.get_by_label("Keep these columns").fill("stain")
            page.get_by_role("button", name="Hold out", exact=True).click()
            expect(page.get_by_text("no values in a column 'stain'")).to_be_visible()
            page.get_by_label("Keep these columns").fill("site")
            page.get_by_label("Validation, %").fill("20")
            page.get_by_role("button", name="Hold out", exact=True).click()
            page.get_by_role("row", name="Test 2 144 0").get_by_role("button").click()

            numbers = {image.id: int(image.source[-5]) for image in project.images() if image.split == "test"}
            pressed, shown = {}, ""
            for _ in range(25):
                image_id, x = (shown := on_show(page, shown)).split("-")[:2]
                pressed[shown.partition("~")[0]] = answer = made.cohort_class(numbers[image_id], int(x))
                page.keyboard.press(str(1 + made.CLASSES.index(answer)))
            expect(page.get_by_text("All saved")).to_be_visible()
            assert {row["id"]: row["label"] for row in project.study.sample("test").to_pylist()} == pressed
            page.get_by_role("button", name="Training").click()
            assert on_show(page, on_show(page) if on_show(page)[:32] in numbers else "")[:32] not in numbers

            project.label(made.cohort_answers(project, project.next_batch(110)))
            project.label(made.cohort_answers(project, project.next_reads(120, queue="validation")))
            page.get_by_role("link", name="Results").click()
            expect(page.get_by_role("heading", name="You may stop")).to_be_visible()
            page.get_by_label("A name").fill("<i>v1")
            page.keyboard.press("Enter")
            for button, words in (
                ("Test", "25 patches of 2 cases"),
                ("Card", "Test: patches"),
                ("Slides and cases", "P009-1.svs"),
            ):
                page.get_by_role("row", name="<i>v1").get_by_role("button", name=button).click()
                expect(page.get_by_role("dialog")).to_contain_text(words)
                page.keyboard.press("Escape")
            expect(page.get_by_role("row", name="<i>v1")).to_contain_text("100.0% (")

            page.get_by_role("button", name="Download").click()
            files = {}
            for kind in ("card", "onnx", "archive", "slides", "cases"):
                page.get_by_label("What to download").select_option(kind)
                with page.expect_download() as download:
                    page.get_by_role("dialog").get_by_role("button", name="Download").click()
                files[kind] = download.value.path()
            assert "Model card: &lt;i&gt;v1" in files["card"].read_text()
            assert files["onnx"].read_bytes() == project.model("<i>v1").export_onnx(tmp_path / "v1.onnx").read_bytes()
            assert "model.json" in zipfile.ZipFile(files["archive"]).namelist()
            assert [len(files[kind].read_text().splitlines()) for kind in ("slides", "cases")] == [21, 11]

            guest = open_page(f"{sitting.address}/#token={project.readers.invite('guest')}")
            guest.get_by_role("button", name="Test").click()
            expect(guest.locator(".stage[data-patch]").first).to_be_visible()
            expect(guest.get_by_role("link", name="Results")).to_have_count(0)
