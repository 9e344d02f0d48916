"""GeoJSON for QuPath: adjoining patches of a class merged, and measured from the corner of the slide's bounds."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from histoloop.exchange.exports.targets import file_for_each
from histoloop.exchange.results import Results, rectangles_of
from histoloop.replacing import replacing


def write(results: Results, path: Path) -> list[Path]:
    import shapely

    from histoloop.exchange.annotations.geojson import IMAGE_KEY

    colours, written = results.pictures.colours(), []
    for image, target, rows in file_for_each(results, path, ".geojson"):
        groups: dict[tuple[str, str], list[str]] = defaultdict(list)
        annotators = rows["annotator"].to_pylist() if results.by_annotator else [""] * len(rows)
        for patch, label, annotator in zip(rows["id"].to_pylist(), rows["label"].to_pylist(), annotators, strict=True):
            if label is not None:
                groups[label, annotator].append(patch)
        features, model = [], {name: str(rows[name][0]) for name in ("model", "model_id") if name in rows.column_names}
        for (label, annotator), patches in groups.items():
            rectangles = rectangles_of(list(dict.fromkeys(patches)))
            corners = rectangles[:, :2] - image.bounds[:2]
            merged = shapely.union_all(shapely.box(*corners.T, *(corners + rectangles[:, 2:]).T)).simplify(0)
            properties = {
                "objectType": "annotation",
                "classification": classification(label, colours),
                "metadata": {IMAGE_KEY: image.id, **model} | ({"annotator": annotator} if annotator else {}),
            }
            features.append({"type": "Feature", "geometry": merged.__geo_interface__, "properties": properties})
        with replacing(target) as partial:
            partial.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        written.append(target)
    return written


def classification(label: str, colours: Mapping[str, str]) -> dict[str, object]:
    return {"name": label, "color": list(bytes.fromhex(colours.get(label, "#808080")[1:]))}
