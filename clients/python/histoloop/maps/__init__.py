"""Maps of slides."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from histoloop.errors import InvalidInput
from histoloop.exchange.file_names import unique_stems
from histoloop.exchange.results import Results, image_id_of, rectangles_of
from histoloop.maps.layer import NAMES, Layer, of_predictions
from histoloop.maps.ome import save_ome
from histoloop.maps.picture import save_picture
from histoloop.pictures import Pictures
from histoloop.records import ImageInfo

if TYPE_CHECKING:
    from histoloop.exchange.annotations.drawing import Shape

FORMATS = ("png", "ome.tif")


def check_maps(names: Sequence[str], kind: str) -> None:
    if isinstance(names, str) or not set(names) <= set(NAMES) or kind not in FORMATS:
        raise InvalidInput(
            f"A map's layers are a list from {', '.join(NAMES)}, and its format is {' or '.join(FORMATS)}."
        )


def save_maps(results: Results, folder: Path, names: Sequence[str], kind: str) -> list[Path]:
    check_maps(names, kind)
    palette, paths = results.pictures.colours(), []
    for image, stem, rows in results.by_image():
        for name in names if image.mpp else ():
            layer, path = of_predictions(name, rows, palette), folder / f"{stem}-{name}.{kind}"
            paths.append(
                save_picture(layer, image, results.pictures, path) if kind == "png" else save_ome(layer, image, path)
            )
    return paths


def save_import_overlays(
    pictures: Pictures,
    images: Sequence[ImageInfo],
    answers: Mapping[tuple[str, str], str],
    outlines: "Mapping[str, Sequence[Shape]]",
    folder: Path,
) -> list[Path]:
    """Of each slide that was labelled or drawn on, and of each tile that was drawn on in part."""
    colours, paths = pictures.colours(), []
    labels: dict[str, dict[str, int]] = defaultdict(dict)
    for (patch, _), answer in answers.items():
        labels[image_id_of(patch)][patch] = list(colours).index(answer)
    for image, stem in zip(images, unique_stems([image.source for image in images]), strict=True):
        own, shapes = labels[image.id], outlines.get(image.id, ())
        if (image.mpp and own) or any(shape.geometry.area != image.width * image.height for shape in shapes):
            layer = Layer("import", rectangles_of(list(own)), np.array(list(own.values()), int), colours, opacity=0.4)
            paths.append(save_picture(layer, image, pictures, folder / f"{stem}-import.png", shapes))
    return paths
