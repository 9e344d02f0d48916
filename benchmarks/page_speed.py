"""From a key press to the next painted picture, in Chromium, over 300 labels of a pool of 500,000.

The embeddings are generated. The pixels of all fifty slides come from one JPEG slide that is assembled from Kather's
tiles. Another client retrains the model without a pause throughout.
"""

import argparse
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import histoloop
from benchmarks import kather, round_speed
from histoloop.exchange.class_folders import read_class_folders
from tests.page.driving import LAPTOP, Labelling, launch, on_show

LABELS = 300
# A task that is queued in an animation frame runs once that frame has been painted.
STOPWATCH = """() => {
    window.delays = [];
    let pressed, shown = document.querySelector(".stage").dataset.patch;
    addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
    new MutationObserver(([{ target }]) => {
        if (!target.dataset.patch || target.dataset.patch === shown) return;
        shown = target.dataset.patch;
        requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - pressed)));
    }).observe(document.querySelector(".stage"), { attributeFilter: ["data-patch"] });
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kather", type=Path)
    parser.add_argument("--patches", type=int, default=500_000)
    parser.add_argument("--look-s", type=float, default=0.4, help="how long the reader looks at each picture")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, slide = Path(name, "workspace"), Path(name, "slide.svs")
        kather.write_slide(read_class_folders(arguments.kather), 150, slide, margin_px=0)
        with histoloop.connect(folder) as hl:
            dimensions = hl.create_project("speed", round_speed.CLASSES).encoder.dimensions
        round_speed.fill(folder, arguments.patches, dimensions, slide)
        with Labelling(folder) as server, histoloop.connect(folder) as hl, sync_playwright() as playwright:
            project, stop = hl.project("speed"), threading.Event()

            def retrain() -> None:
                while not stop.wait(0.02):
                    project.train().wait()

            (page := launch(playwright).new_page(viewport=LAPTOP)).goto(server.link)
            patch = on_show(page)
            page.evaluate(STOPWATCH)
            (training := threading.Thread(target=retrain)).start()
            for _ in range(LABELS):
                time.sleep(arguments.look_s)
                page.keyboard.press(str(1 + int(patch.split("-")[1]) // 224 % len(round_speed.CLASSES)))
                patch = on_show(page, patch)
            stop.set()
            training.join()
            page.get_by_text("All saved").wait_for()
            delays, models = page.evaluate("delays"), len(list(folder.glob("objects/projects/*/models/*")))
            median, high, worst = np.percentile(delays, [50, 95, 100])
            print(f"{len(delays)} key presses, {project.labels().num_rows} labels stored, {models} models fitted")
            print(f"median {median:.0f} ms, 95th percentile {high:.0f} ms, worst {worst:.0f} ms")


if __name__ == "__main__":
    main()
