"""Whether the stopping advice comes true, and which slides are warned of, on slides assembled from Kather's tiles.

python -m benchmarks.study_kather KATHER_FOLDER
"""

import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageFilter

import histoloop
from examples.kather_study import CLASSES, MPP, TILE_PX, Truth, assemble

SEEDS = 10
BUDGET = 600
CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "blurred by 2 pixels": lambda picture: picture.filter(ImageFilter.GaussianBlur(2)),
    "green and blue swapped": lambda picture: Image.merge("RGB", [picture.split()[i] for i in (0, 2, 1)]),
    "30% paler": lambda picture: picture.point(lambda value: 243 - 0.7 * (243 - value)),
    "twice the stated magnification": lambda picture: picture.resize((2 * picture.width, 2 * picture.height)),
}


def altered(slide: Path, change: str) -> Path:
    path = slide.parents[1] / f"{change} {slide.name}"
    pixels = np.asarray(CHANGES[change](Image.fromarray(tifffile.imread(slide))))
    tifffile.imwrite(
        path,
        pixels,
        tile=(240, 240),
        compression="zlib",
        description=f"Aperio Image Library\n|MPP = {MPP}",
        metadata=None,
    )
    return path


def study(hl: histoloop.Client, folder: Path, truth: Truth, seed: int, tally: Counter[str]) -> None:
    project = hl.create_project(f"seed {seed}", CLASSES, patch_size=TILE_PX, mpp=MPP, seed=seed)
    project.add(folder / "slides", manifest=folder / "manifest.csv").wait(progress=False)
    project.study.hold_out(0.3, 0.3)
    images = {image.id: image for image in project.images()}

    def read(patches: histoloop.Batch) -> None:
        places = {p.id: (Path(images[p.id[:32]].source).name, p.x, p.y) for p in patches}
        project.label({patch: truth.get(place, histoloop.ARTIFACT) for patch, place in places.items()})

    advice, tested = [], []
    for labels in range(20, BUDGET + 1, 20):
        read(project.next_batch(20))
        if labels == 100:
            read(project.next_reads(300, queue="validation"))
            read(project.next_reads(5000, queue="test"))
        if labels % 100 == 0:
            advice.append(project.study.advice())
            tested.append((model := project.freeze(str(labels))).evaluate()["balanced_accuracy"].value)
    for earlier, later in pairwise(advice):
        if earlier.gain is not None:
            tally["forecasts"] += 1
            tally["forecast points"] += 100 * earlier.gain
            tally["real points"] += 100 * (later.curve[-1].value - earlier.curve[-1].value)
    stop = next((step for step, each in enumerate(advice) if each.verdict == "stop"), None)
    outcome = (
        f"{advice[-1].verdict}"
        if stop is None
        else f"stop at {100 * (stop + 1)}, where the test set gives {tested[stop]:.1%}"
    )
    print(f"seed {seed}: {outcome}; at {BUDGET} it gives {tested[-1]:.1%}", flush=True)

    held_out = [Path(image.source) for image in images.values() if image.split != "training"]
    for name, paths in ({"unchanged": held_out} | {each: [altered(held_out[0], each)] for each in CHANGES}).items():
        (job := model.predict(paths)).finish(progress=False)
        tally[f"{name}: warned of"] += sum(job.slides()["unlike_training"].to_pylist())
        tally[f"{name}: slides"] += len(paths)


def main(kather: str) -> None:
    warnings.simplefilter("ignore", histoloop.InputWarning)
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch, histoloop.connect(Path(scratch, "workspace")) as hl:
        truth = assemble(Path(kather), Path(scratch))
        for seed in range(SEEDS):
            study(hl, Path(scratch), truth, seed, tally)
    forecast, real = (tally[f"{kind} points"] / tally["forecasts"] for kind in ("forecast", "real"))
    print(f"Over {tally['forecasts']} forecasts, 100 labels were to add {forecast:.2f} points, and added {real:.2f}.")
    for name in ("unchanged", *CHANGES):
        print(f"Held-out slides, {name}: {tally[f'{name}: warned of']} of {tally[f'{name}: slides']} warned of")


if __name__ == "__main__":
    main(*sys.argv[1:])
