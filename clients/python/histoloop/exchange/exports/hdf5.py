"""Embeddings as CLAM and TRIDENT keep them: a file for each image, with `features` and level-0 `coords`."""

from pathlib import Path

import numpy as np

from histoloop.exchange.exports.targets import file_for_each
from histoloop.exchange.results import Results
from histoloop.replacing import replacing


def write(results: Results, path: Path) -> list[Path]:
    import h5py

    written = []
    for image, target, rows in file_for_each(results, path, ".h5"):
        size = max(image.patch_width, image.patch_height)
        with replacing(target) as partial, h5py.File(partial, "w") as file:
            file["features"] = rows["embedding"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
            file["coords"] = np.column_stack([rows["x"], rows["y"]]).astype(np.int64)
            # Both tools take these to cut the same squares from the slide again.
            sizes = {"patch_level": 0, "patch_size": size, "patch_size_level0": size}
            whole = {"level0_width": image.width, "level0_height": image.height, "name": target.stem}
            file["coords"].attrs.update(sizes | whole | ({"level0_mpp": image.mpp} if image.mpp else {}))
        written.append(target)
    return written
