"""Both detectors of nuclei with their default options, on held-out fields of two public data sets.

python -m benchmarks.nuclei_detectors DATA/nuclei [--split validation] [--networks star] [--pictures FOLDER]

Times are the processor's, summed over its cores, so that other work on the machine does not count.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.nuclei_data import CRC_CLASSES, CRC_RADIUS_PX, MONUSEG_CLASSES, Splits, crc, monuseg
from histoloop.cells.metrics import measure
from histoloop.cells.nucleus import Nucleus
from histoloop_server.arrays import Pixels
from histoloop_server.cells.detectors import TrainedDetector, check, make_trainer
from histoloop_server.cores import usable_cores
from histoloop_server.detector_recipe import DetectorCourse, DetectorRecipe
from histoloop_server.networks.device import seeded, torch_device
from histoloop_server.nuclei import Field, Nuclei

DATA_SETS = {"MoNuSeg": (monuseg, MONUSEG_CLASSES), "CRCHistoPhenotypes": (crc, CRC_CLASSES)}
_COLOURS = "yellow", "cyan", "red", "white"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--networks", nargs="+", choices=["star", "mask-rcnn"], default=["star", "mask-rcnn"])
    parser.add_argument("--pictures", type=Path, help="a folder for the fields with what was found drawn on them")
    arguments = parser.parse_args()
    print(f"{torch_device().type}, {usable_cores()} cores, {arguments.split} split\n")
    print(
        "| data | network | F1 | precision | recall | mAP | mAR | F1 by class | training, core-s | megapixels/core-s |"
    )
    print("|---" * 10 + "|")
    for name, (read, classes) in DATA_SETS.items():
        splits = read(arguments.folder)
        for network in arguments.networks:
            cells = _row(DetectorRecipe(network), splits, arguments.split, classes, arguments.pictures)
            print(f"| {' | '.join([name, network, *cells])} |", flush=True)


def _row(recipe: DetectorRecipe, splits: Splits, split: str, classes: Sequence[str], folder: Path | None) -> list[str]:
    fields = [Field(_pixels(path), _arrays(nuclei, classes)) for path, nuclei in splits["training"]]
    course, device = DetectorCourse(recipe.steps_for(False), 0, len(classes), False), torch_device()
    check(recipe)
    start = time.process_time()
    with seeded(course.seed, device):
        trainer = make_trainer(recipe, course, fields, device)
        trainer.begin()
    trainer.run(0, np.inf)
    training_s = time.process_time() - start

    detector, pictures = TrainedDetector(recipe, course, trainer.result()), [_pixels(path) for path, _ in splits[split]]
    start = time.process_time()
    detected = detector.detect(pictures, [0] * len(classes))
    speed = sum(picture.size for picture in pictures) / 3e6 / (time.process_time() - start)

    pairs = [
        (path, truth, _records(each, classes)) for (path, truth), each in zip(splits[split], detected, strict=True)
    ]
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        for path, truth, found in pairs:
            _drawing(path, truth, found, classes).save(folder / f"{path.stem}-{recipe.network}.png")
    metrics = measure(classes, [(truth, found, CRC_RADIUS_PX) for _, truth, found in pairs])
    rates = metrics.detection
    return [
        *(f"{value:.3f}" for value in (rates.f1, rates.ppv, rates.sensitivity, metrics.mean_ap, metrics.mean_ar)),
        ", ".join(f"{name} {each.f1:.3f}" for name, each in metrics.classes.items()),
        f"{training_s:.0f}",
        f"{speed:.2f}",
    ]


def _pixels(path: Path) -> Pixels:
    with Image.open(path) as picture:
        return np.asarray(picture.convert("RGB"))


def _arrays(nuclei: Sequence[Nucleus], classes: Sequence[str]) -> Nuclei:
    centres, labels = [(each.x, each.y) for each in nuclei], [classes.index(each.label) for each in nuclei]
    return Nuclei.drawn(centres, labels, [each.outline for each in nuclei])


def _records(nuclei: Nuclei, classes: Sequence[str]) -> list[Nucleus]:
    confidences = (nuclei.presence * nuclei.probabilities.max(axis=1)).tolist()
    columns = zip(nuclei.classes, nuclei.centres.tolist(), nuclei.outlines(), confidences, strict=True)
    return [
        Nucleus(classes[kind], x, y, tuple(map(tuple, ring.tolist())), sure) for kind, (x, y), ring, sure in columns
    ]


def _drawing(path: Path, truth: Sequence[Nucleus], found: Sequence[Nucleus], classes: Sequence[str]) -> Image.Image:
    """True outlines are green, and true points are dots."""
    pen = ImageDraw.Draw(picture := Image.fromarray(_pixels(path)))
    for nuclei, is_true in ((truth, True), (found, False)):
        for each in nuclei:
            colour = _COLOURS[classes.index(each.label)]
            if each.outline:
                pen.polygon(each.outline, outline="lime" if is_true else colour)
            else:
                pen.circle((each.x, each.y), 1 if is_true else CRC_RADIUS_PX, outline=colour)
    return picture


if __name__ == "__main__":
    main()
