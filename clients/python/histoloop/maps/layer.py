"""One thing to map: a class or a number for each of a slide's patches."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from histoloop.exchange.results import rectangles_of

CAPTIONS = {
    "uncertainty": "epistemic + aleatoric (0: certain; top: a guess)",
    "epistemic": "uncertainty that more labels could settle",
    "aleatoric": "ambiguity of the tissue itself",
    "outlier": "local outlier factor (about 1: like the labelled patches)",
    "acquisition": "how much the strategy wants a label here",
}
NAMES = ("classes", *CAPTIONS)


@dataclass(frozen=True)
class Layer:
    """With `colours`, the values are positions among its classes, or −1 for none."""

    name: str
    rectangles: NDArray[np.int64]
    values: NDArray[Any]
    colours: Mapping[str, str] | None = None
    limits: tuple[float, float] | None = None
    opacity: float = 0.7
    model: str = ""

    def raster(self, size: tuple[int, int], scale: tuple[float, float]) -> NDArray[np.float32]:
        """NaN where there is nothing. `scale` is the raster's pixels per level-0 pixel."""
        canvas = np.full(size[::-1], np.nan, np.float32)
        starts = np.rint(self.rectangles[:, :2] * scale).astype(int)
        ends = np.maximum(np.rint((self.rectangles[:, :2] + self.rectangles[:, 2:]) * scale).astype(int), starts + 1)
        for (left, top), (right, bottom), value in zip(
            starts.tolist(), ends.tolist(), self.values.tolist(), strict=True
        ):
            if self.colours is None or value >= 0:
                canvas[top:bottom, left:right] = value
        return canvas


def of_predictions(name: str, rows: pa.Table, palette: Mapping[str, str]) -> Layer:
    return replace(_layer(name, rows, palette), model=f"model {rows['model'][0]} ({rows['model_id'][0]})")


def _layer(name: str, rows: pa.Table, palette: Mapping[str, str]) -> Layer:
    rectangles = rectangles_of(rows["id"].to_pylist())
    classes = [column.removeprefix("p_") for column in rows.column_names if column.startswith("p_")]
    if name == "classes":
        # A class that has been renamed since takes the first colour that no other has.
        spare = (colour for known, colour in palette.items() if known not in classes)
        colours = {each: palette.get(each) or next(spare) for each in classes}
        positions = np.array([-1 if label is None else classes.index(label) for label in rows["label"].to_pylist()])
        return Layer(name, rectangles, positions, colours)
    # The two uncertainties sum to 1 − Σp², which a uniform guess maximises.
    guess = (0.0, 1 - 1 / len(classes))
    if name == "uncertainty":
        return Layer(name, rectangles, rows["epistemic"].to_numpy() + rows["aleatoric"].to_numpy(), limits=guess)
    return Layer(name, rectangles, rows[name].to_numpy(), limits=guess if name == "aleatoric" else None)
