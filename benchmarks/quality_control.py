"""Artifacts that the quality scores catch, and clean tissue that they flag.

Every Kather class is halved by a hash of the file name. Thresholds were chosen on one half and the CRCHisto fields,
which `--tuning` shows. The halves share slides, and earlier rules were tuned on slides 01-05 and their failures on
06-10 looked at, so the reporting half is not untouched. The artifact pictures are too few to hold any back: all were
seen while the rules were written, as was cmu-1, and their boxes are model-labelled.
"""

import argparse
import statistics
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import openslide
from PIL import Image
from scipy.ndimage import gaussian_filter

from histoloop_server.arrays import Floats, Pixels
from histoloop_server.features.encoders.synthetic import stained_pictures
from histoloop_server.features.images.quality import score
from histoloop_server.features.images.tissue import tissue_cells

KINDS = ("pen", "blur", "fold", "glass")
PATCH_PX = 224
GLASS_CLASS = "08_EMPTY"
# The share of red, green and blue light that each simulated ink lets through.
INKS = {"black": (0.45, 0.45, 0.45), "red": (0.92, 0.4, 0.42), "green": (0.5, 0.85, 0.7), "blue": (0.4, 0.6, 0.9)}
# Each picture's artifact, then model-labelled squares (x, y, side) by what they hold.
ARTIFACTS = {
    "almost-white-1": ("glass", {"glass": [(0, 0, 224), (288, 288, 224)]}),
    "almost-white-2": ("glass", {"glass": [(0, 0, 224), (200, 200, 224)]}),
    "no-tissue-line": ("glass", {"glass": [(0, 200, 224), (150, 100, 224), (288, 200, 224)]}),
    "high-nuclei-score-red-pen-level1": (
        "pen",
        {
            "pen": [(170, 0, 224), (205, 10, 100), (230, 140, 100)],
            "fold": [(0, 170, 224), (130, 250, 150), (288, 250, 160), (20, 220, 100)],
            "clean": [(0, 0, 200), (0, 320, 192), (200, 362, 150), (350, 60, 160)],
        },
    ),
    "medium-nuclei-score-green-pen-level1": (
        "pen",
        {"pen": [(0, 20, 224), (288, 0, 224), (200, 150, 224)], "clean": [(150, 320, 192), (312, 312, 200)]},
    ),
    "no-tissue-green-pen": ("pen", {"pen": [(200, 150, 224), (0, 150, 224), (288, 288, 224)]}),
    "no-tissue-red-pen": ("pen", {"pen": [(50, 60, 224), (50, 288, 224), (362, 330, 150)]}),
    "tcga-green-pen": (
        "pen",
        {"pen": [(260, 20, 224), (130, 400, 224)], "clean": [(20, 10, 224), (520, 100, 224), (420, 390, 224)]},
    ),
    "tcga-red-pen": (
        "pen",
        {"pen": [(0, 130, 224), (40, 200, 110)], "clean": [(230, 70, 224), (240, 224, 224)]},
    ),
    "very-low-nuclei-score-red-pen-level1": (
        "pen",
        {"pen": [(170, 288, 224), (288, 130, 224)], "clean": [(0, 0, 170), (170, 0, 150)]},
    ),
    "wsi-blue-pen": ("pen", {"pen": [(124, 45, 50), (134, 93, 40)], "clean": [(10, 5, 110)]}),
}


def read(path: Path) -> Pixels:
    with Image.open(path) as picture:
        return np.asarray(picture.convert("RGB"))


def kather(data: Path, tuning: bool) -> dict[str, list[Pixels]]:
    def tuned_on(path: Path) -> bool:
        return zlib.crc32(path.name.encode()) % 2 == 0

    return {
        folder.name: [read(path) for path in sorted(folder.glob("*.jpg")) if tuned_on(path) == tuning]
        for folder in sorted((data / "kather2016").glob("0*"))
    }


def blurred(pixels: Pixels, sigma_px: float) -> Pixels:
    return np.asarray(gaussian_filter(pixels, (sigma_px, sigma_px, 0), output=np.float32).round(), np.uint8)


def band(side_px: int, widths: tuple[float, float], random: np.random.Generator) -> Floats:
    """(side, side, 1): 1 on a straight band near the middle, whose width as a share of the side is within `widths`."""
    y, x = np.mgrid[:side_px, :side_px] / side_px - 0.5
    angle, offset = random.uniform(0, np.pi), random.uniform(-0.15, 0.15)
    inside = abs(x * np.cos(angle) + y * np.sin(angle) - offset) < random.uniform(*widths) / 2
    return np.asarray(inside[..., None], np.float32)


def inked(pixels: Pixels, ink: str, random: np.random.Generator) -> Pixels:
    stroke = gaussian_filter(band(len(pixels), (0.35, 0.7), random), (3, 3, 0))
    return np.asarray(pixels * np.array(INKS[ink]) ** stroke, np.uint8)


def folded(pixels: Pixels, layers: int, random: np.random.Generator) -> Pixels:
    """The further layers are the tile's own mirror images."""
    passed = np.minimum(np.array([pixels[::-1], pixels[:, ::-1]][: layers - 1]) / 245, 1).prod(axis=0)
    return np.asarray(pixels * passed ** band(len(pixels), (0.12, 0.3), random), np.uint8)


def tissue_patches(pixels: Pixels) -> Iterator[Pixels]:
    """The whole cells of a grid that ingest would keep."""
    rows, columns = (side // PATCH_PX * PATCH_PX for side in pixels.shape[:2])
    for top, left in np.argwhere(tissue_cells(pixels[:rows, :columns], PATCH_PX)) * PATCH_PX:
        yield pixels[top : top + PATCH_PX, left : left + PATCH_PX]


def field_patches(folder: Path) -> list[Pixels]:
    return [patch for path in sorted(folder.glob("*.jpg")) for patch in tissue_patches(read(path))]


def slide_patches(path: Path) -> list[Pixels]:
    with openslide.OpenSlide(path) as slide:
        return list(tissue_patches(np.asarray(slide.read_region((0, 0), 0, slide.dimensions).convert("RGB"))))


def crops(data: Path, kind: str) -> list[Pixels]:
    return [
        read(data / "artifacts" / f"{name}.png")[y : y + side, x : x + side]
        for name, (_, boxes) in ARTIFACTS.items()
        for x, y, side in boxes.get(kind, [])
    ]


def heading(title: str) -> None:
    print(f"\n{title:<46}{'any flag':>17}" + "".join(f"{kind:>7}" for kind in KINDS))


def report(name: str, patches: Iterable[Pixels]) -> None:
    flags = np.array([score(patch) for patch in patches]) > 0.5
    flagged = flags.any(axis=1)
    counts = "".join(f"{count:>7}" for count in flags.sum(axis=0))
    print(f"  {name:<44}{flagged.sum():>5}/{len(flags):<4}{flagged.mean():>7.1%}{counts}")


def milliseconds(side_px: int) -> float:
    patches, times = stained_pictures(8, side_px, seed=0), []
    for number in range(400):
        start = time.perf_counter()
        score(patches[number % len(patches)])
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds artifacts, kather2016, nuclei and slides")
    parser.add_argument("--tuning", action="store_true", help="show only the data that thresholds were chosen on")
    arguments = parser.parse_args()
    data, tuning = arguments.data, arguments.tuning
    tiles = kather(data, tuning)
    glass, half = tiles.pop(GLASS_CLASS), "tuning half" if tuning else "reporting half"

    heading("Caught: whole pictures (all seen)")
    for name, (kind, _) in ARTIFACTS.items():
        report(f"{kind}: {name}", [read(data / "artifacts" / f"{name}.png")])
    heading("Caught: model-labelled crops (all seen)")
    for kind in ("pen", "fold", "glass"):
        report(kind, crops(data, kind))
    heading(f"Caught: Kather glass, {half}")
    report(GLASS_CLASS, glass)
    heading(f"Caught: simulated, {half}")
    some, random = [patch for patches in tiles.values() for patch in patches[::8]], np.random.default_rng(0)
    for ink in INKS:
        report(f"translucent {ink} ink", (inked(patch, ink, random) for patch in some))
    for layers in (3, 2):
        report(f"fold of {layers} layers", (folded(patch, layers, random) for patch in some))
    for sigma_px in (4, 2, 1):
        heading(f"Caught: blur of sigma {sigma_px}, {half}")
        for name, patches in tiles.items():
            report(name, (blurred(patch, sigma_px) for patch in patches))

    heading(f"Wrongly flagged: Kather {half}")
    for name, patches in tiles.items():
        report(name, patches)
    heading("Wrongly flagged: other tissue")
    report("model-labelled clean crops (seen)", crops(data, "clean"))
    report("crchistophenotypes (tuned on)", field_patches(data / "nuclei" / "crchistophenotypes"))
    if not tuning:
        report("monuseg", field_patches(data / "nuclei" / "monuseg"))
        for path in sorted((data / "slides").glob("*.svs")):
            report(f"{path.name} (unscreened)", slide_patches(path))
    print(f"\nMedian time per patch: {milliseconds(224):.3f} ms at 224 px, {milliseconds(1024):.3f} ms at 1024 px")


if __name__ == "__main__":
    main()
