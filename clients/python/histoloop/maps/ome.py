"""A layer's values as a pyramidal OME-TIFF that lies over the whole of its slide's level 0."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.maps.layer import CAPTIONS, Layer
from histoloop.records import ImageInfo
from histoloop.replacing import replacing

_PIXELS_PER_PATCH = 16
_MOST_PIXELS = 32_000_000
_TILE_PX = 256


def save_ome(layer: Layer, image: ImageInfo, path: Path) -> Path:
    """Classes are whole numbers from 1, with 0 for none. Scores are float32, with NaN for none."""
    import tifffile

    assert image.mpp
    step = max(1, image.patch_width // _PIXELS_PER_PATCH, math.ceil((image.width * image.height / _MOST_PIXELS) ** 0.5))
    values: NDArray[Any] = layer.raster((-(-image.width // step), -(-image.height // step)), (1 / step, 1 / step))
    if layer.colours is None:
        description = CAPTIONS[layer.name]
    else:
        values = np.nan_to_num(values + 1).astype(np.uint8 if len(layer.colours) < 256 else np.uint16)
        description = "; ".join(f"{number}: {name}" for number, name in enumerate(["none", *layer.colours]))
    size_um = {
        "PhysicalSizeX": step * image.mpp,
        "PhysicalSizeY": step * image.mpp * image.patch_width / image.patch_height,
    }
    description += f"; {layer.model}"
    metadata = {"axes": "YX", "Description": description, "Channel": {"Name": [layer.name]}, **size_um}
    reductions = max(1, math.ceil(math.log2(max(values.shape) / _TILE_PX)))
    storage: dict[str, Any] = {"tile": (_TILE_PX, _TILE_PX), "compression": "zlib", "photometric": "minisblack"}
    with replacing(path) as partial, tifffile.TiffWriter(partial, ome=True) as writer:
        writer.write(values, subifds=reductions, metadata=metadata, **storage)
        for level in range(1, reductions + 1):
            # An average of classes would be another class.
            writer.write(values[:: 1 << level, :: 1 << level], subfiletype=1, **storage)
    return path
