"""From patches to what a shard holds."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from histoloop_server.arrays import Floats, Integers, Pixels
from histoloop_server.features.encoders.runtimes import Runtime
from histoloop_server.features.images import quality
from histoloop_server.features.patches import PatchReader
from histoloop_server.image_file import Regions
from histoloop_server.observing.stages import timed


class Embedded(NamedTuple):
    embeddings: Floats
    quality: Pixels
    turned: Floats


def embed(
    reader: PatchReader, runtime: Runtime, regions: Sequence[Regions], patch_size_px: int, turned_rows: Integers
) -> Embedded | dict[int, str]:
    """Or else, by position, the cause for each file that failed. Quality scores are out of 255."""
    wanted = set(turned_rows.tolist())

    def one_batch(pictures: list[Image.Image], start: int) -> Embedded:
        patches = [np.asarray(picture) for picture in pictures]
        with timed("score quality"):
            scores = np.floor(np.stack([quality.score(patch) for patch in patches]) * 255.99).astype(np.uint8)
        inputs = [runtime.manifest.preprocessing.resized(patch) for patch in patches]
        inputs += [_turned(patch) for row, patch in enumerate(inputs, start) if row in wanted]
        with timed("encode"):
            embeddings = runtime(np.stack(inputs))
        return Embedded(embeddings[: len(patches)], scores, embeddings[len(patches) :])

    batches, failures = reader.map(regions, patch_size_px, runtime.batch_size, one_batch)
    return failures or Embedded(*map(np.concatenate, zip(*batches, strict=True)))


def embed_pictures(reader: PatchReader, runtime: Runtime, pictures: Pixels) -> Floats:
    def one_batch(start: int) -> Floats:
        some = pictures[start : start + runtime.batch_size]
        return runtime(np.stack([runtime.manifest.preprocessing.resized(picture) for picture in some]))

    return np.concatenate(list(reader.threads.map(one_batch, range(0, len(pictures), runtime.batch_size))))


def _turned(patch: Pixels) -> Pixels:
    """One of a square's seven other orientations, which its own pixels choose."""
    mirrored, quarters = divmod(1 + zlib.crc32(patch[len(patch) // 2].tobytes()) % 7, 4)
    return np.rot90(patch[::-1] if mirrored else patch, quarters)
