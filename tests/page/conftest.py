import os

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests import made
from tests.page.driving import LAPTOP, Labelling, launch

expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        try:
            started = launch(playwright)
        except Error as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(
                f"Chromium is absent; `make test` installs it: {error}"
            )
        yield started
        started.close()


@pytest.fixture
def open_page(browser):
    """Each is a browser of its own. None may throw, break the content policy or ask another address for anything."""
    contexts, problems = [], []

    def opened(link):
        contexts.append(context := browser.new_context(viewport=LAPTOP))
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        context.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
        (page := context.new_page()).goto(link)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture
def labelling(tmp_path, encoder):
    """`histoloop label` on one slide of 144 patches in three stripes."""

    def start(classes=made.CLASSES, name="patient-17.svs", *more):
        slide = made.write_slide(tmp_path / name, made.striped_slide())
        settings = ["--encoder", encoder, "--patch-size", 32, "--no-quality-control", *more]
        return Labelling(tmp_path / "work", slide, "--classes", ",".join(classes), *settings)

    return start
