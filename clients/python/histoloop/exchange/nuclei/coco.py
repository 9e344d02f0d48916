"""COCO's JSON: one file. Every nucleus has its centre as a keypoint, and a point has no more than that."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.exchange.nuclei import json_text as text
from histoloop.exchange.nuclei.outlines import Outlines
from histoloop.exchange.nuclei.sheets import Export
from histoloop.exchange.nuclei.views import views


def write(export: Export, path: Path) -> list[Path]:
    target, written = path if path.suffix.lower() == ".json" else path / "annotations.json", list[Path]()
    classes = [name for name in export.results.pictures.colours() if name not in (ARTIFACT, UNSURE)]
    categories, images = {name: number for number, name in enumerate(classes, 1)}, list[object]()

    def annotations() -> Iterator[pa.Array]:
        count = 0
        for number, view in enumerate(views(export, target.parent, written), 1):
            width, height = view.size_px
            images.append({"id": number, "file_name": view.picture, "width": width, "height": height, **view.marks})
            for nuclei, outlines in view.pages:
                ids = text.numbers(np.arange(len(nuclei)) + count + 1)
                count += len(nuclei)
                members = _members(nuclei, outlines, view.size_px, categories)
                yield text.joined('{"id":', ids, f',"image_id":{number},', members, "}")

    listed = [
        {"id": number, "name": name, "supercategory": "nucleus", "keypoints": ["centre"], "skeleton": []}
        for name, number in categories.items()
    ]
    head = {"info": {"description": "Nuclei from histoloop"}, "licenses": [], "categories": listed}
    return [text.write_json(target, head, "annotations", annotations(), lambda: {"images": images}), *written]


def _members(nuclei: pa.Table, outlines: Outlines, size_px: tuple[int, int], categories: Mapping[str, int]) -> pa.Array:
    # Training code refuses a box that leaves its picture.
    low, high = (corner.clip(0, size_px) for corner in outlines.corners())
    return text.joined(
        '"category_id":',
        text.by_label(nuclei, categories.__getitem__),
        ',"iscrowd":0,"segmentation":[',
        pc.if_else(outlines.sizes > 0, text.joined("[", text.vertices(outlines, ","), "]"), ""),
        '],"area":',
        text.numbers(np.abs(outlines.areas())),
        ',"bbox":[',
        text.numbers(np.hstack([low, high - low])),
        '],"num_keypoints":1,"keypoints":[',
        text.numbers(outlines.centres),
        ",2]",
        text.member("score", nuclei["confidence"]),
    )
