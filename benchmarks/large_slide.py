"""Time and peak memory of adding a generated 100,000 × 100,000 slide, and one of a tenth the area.

Each is a tiled JPEG TIFF at 0.25 µm/px, with a pyramid and without. A square in the middle, a quarter of
the area, is tissue.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import psutil
import tifffile
from PIL import Image

import histoloop
from histoloop_server.features.encoders.synthetic import stained_pictures

TILE_PX = 512


def write_slide(path: Path, side: int, reductions: tuple[int, ...]) -> None:
    """Level 0 is a mosaic of 17 different tiles, so it is written without encoding more than those."""
    pictures = [*stained_pictures(16, TILE_PX, seed=0), np.full((TILE_PX, TILE_PX, 3), 243, np.uint8)]
    count = -(-side // TILE_PX)
    rows, columns = np.indices((count + max(reductions),) * 2)
    inside = np.maximum(abs(rows + 0.5 - count / 2), abs(columns + 0.5 - count / 2)) < count / 4
    mosaic = np.where(inside, (7 * rows + columns) % 16, 16)

    def tiles(reduction: int) -> Iterator[bytes]:
        small = np.stack([Image.fromarray(picture).reduce(reduction) for picture in pictures])
        encoded: dict[bytes, bytes] = {}
        for row, column in np.ndindex((-(-(side // reduction) // TILE_PX),) * 2):
            block = mosaic[row * reduction :, column * reduction :][:reduction, :reduction]
            if block.tobytes() not in encoded:
                pixels = small[block].swapaxes(1, 2).reshape(TILE_PX, TILE_PX, 3)
                encoded[block.tobytes()] = imagecodecs.jpeg8_encode(pixels, level=75)
            yield encoded[block.tobytes()]

    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for reduction in reductions:
            writer.write(
                tiles(reduction),
                shape=(side // reduction, side // reduction, 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                subfiletype=int(reduction > 1),
                resolution=(40_000 / reduction,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )


def measure(side: int, reductions: tuple[int, ...]) -> str:
    with tempfile.TemporaryDirectory() as folder, histoloop.connect(Path(folder, "workspace")) as hl:
        write_slide(slide := Path(folder, "slide.tif"), side, reductions)
        project = hl.create_project("large", ["a", "b"])
        start, peak_bytes = time.perf_counter(), 0
        job = project.add(slide)
        while job.status(wait_s=0.2).state == "running":
            peak_bytes = max(peak_bytes, sum(child.memory_info().rss for child in psutil.Process().children(True)))
        seconds = time.perf_counter() - start
        return f"{job.wait().patches:>7,} patches{seconds:>7.1f} s{peak_bytes / 1e9:>6.2f} GB in all services"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", nargs="*", type=int, default=[31_623, 100_000])
    for side_px in parser.parse_args().sides:
        for name, levels in (("pyramid", (1, 4, 16, 64)), ("flat", (1,))):
            print(f"{side_px:>7,} px, {name:<8}{measure(side_px, levels)}", flush=True)
