"""Shapes on a picture, which shows a whole image or, if histoloop saved it, one field."""

from collections.abc import Mapping, Sequence
from typing import Any

import shapely

from histoloop.exchange.annotations.drawing import Affine, Drawing, Shape
from histoloop.exchange.annotations.geojson import IMAGE_KEY
from histoloop.exchange.annotations.labelme import on_picture
from histoloop.exchange.nuclei.marks import FIELD_KEY, FIELD_NAMES, STATE_KEY
from histoloop.exchange.results import image_id_of, rectangles_of
from histoloop.records import ImageInfo


def drawing(found: Sequence[Shape], marks: Mapping[str, Any], path: str, width: int, height: int) -> Drawing:
    plain = on_picture(found, path, width, height)
    field_id = marks.get(FIELD_KEY, "")
    hints = [str(each) for each in (marks.get(IMAGE_KEY), image_id_of(field_id), path, *plain.slide_hints) if each]
    if not field_id:
        return Drawing(found, plain.frame, hints)
    if min(width, height) < 1:
        raise ValueError("a field's picture has no size")
    ((x, y, across, down),) = rectangles_of([field_id]).tolist()

    def frame(image: ImageInfo) -> Affine:
        # The picture itself may have been added, as a small image.
        if image.mpp is None and callable(plain.frame):
            return plain.frame(image)
        return across / width, 0, 0, down / height, x, y

    return Drawing([Shape((FIELD_NAMES[marks[STATE_KEY]],), shapely.box(0, 0, width, height)), *found], frame, hints)


def score_of(annotation: Mapping[str, Any]) -> float | None:
    return None if annotation.get("score") is None else float(annotation["score"])
