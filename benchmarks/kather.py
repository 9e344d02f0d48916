"""Kather et al. 2016 (doi:10.5281/zenodo.53169, CC BY 4.0): its splits, and a slide made of its tiles."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from histoloop.simulation.splits import Split

SLIDE_PATTERN = r"CRC-Prim-HE-(\d+)"
TILE_PX = 150


def fixed_split(classes: Mapping[str, str], seed: int) -> Split:
    """The same 1,000 test tiles for every seed, which no setting was chosen on, and 3,600 of the others."""
    rng = np.random.default_rng(0)
    by_class = [sorted(file for file in classes if classes[file] == name) for name in sorted(set(classes.values()))]
    test = {files[position] for files in by_class for position in rng.permutation(len(files))[:125]}
    rest = sorted(set(classes) - test)
    return Split(
        [rest[position] for position in np.random.default_rng(seed).permutation(len(rest))[:3600]],
        sorted(test),
    )


def write_slide(classes: Mapping[str, str], tiles_across: int, path: Path, margin_px: int = 8 * 224) -> None:
    """An Aperio-style JPEG pyramid at 0.5 µm/px: a square of tissue tiles with a margin of glass."""
    files = [file for file, name in classes.items() if not name.endswith(("EMPTY", "ADIPOSE"))]
    margin, side = margin_px, tiles_across * TILE_PX
    slide = Image.new("RGB", (side + 2 * margin,) * 2, (243, 243, 243))
    for number, choice in enumerate(np.random.default_rng(0).integers(len(files), size=tiles_across**2)):
        row, column = divmod(number, tiles_across)
        with Image.open(files[choice]) as tile:
            slide.paste(tile, (margin + column * TILE_PX, margin + row * TILE_PX))
    with tifffile.TiffWriter(path) as writer:
        for reduction in (1, 4, 16):
            writer.write(
                np.asarray(slide.reduce(reduction)),
                tile=(240, 240),
                compression="jpeg",
                compressionargs={"level": 80},
                description="Aperio Image Library\nassembled|AppMag = 20|MPP = 0.5000",
                metadata=None,
            )
