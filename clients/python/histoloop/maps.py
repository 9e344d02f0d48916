"""Predictions drawn over a slide's overview, with a legend and a scale bar."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from histoloop.exchange.file_names import unique_stems
from histoloop.plotting import new_figure
from histoloop.records import JobInput

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_OPACITY = 0.7


def save_maps(
    table: pa.Table,
    slides: Sequence[JobInput],
    overview_of: Callable[[JobInput], Image.Image],
    colours: Sequence[str],
    folder: Path,
) -> list[Path]:
    rows: dict[str, list[int]] = defaultdict(list)
    for row, patch_id in enumerate(table["id"].to_pylist()):
        rows[patch_id.partition("-")[0]].append(row)
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for slide, stem in zip(slides, unique_stems([slide.source for slide in slides]), strict=True):
        patches, overview = table.take(rows[slide.image_id]), overview_of(slide)
        for name, draw in (("classes", _draw_classes), ("uncertainty", _draw_uncertainty)):
            paths.append(folder / f"{stem}-{name}.png")
            height_in = min(10, max(4, 7 * slide.height / slide.width))
            with new_figure(paths[-1], (9, height_in)) as figure:
                axes = figure.subplots()
                extent = (0, slide.width, slide.height, 0)
                axes.imshow(overview.convert("L"), cmap="gray", vmin=0, vmax=255, extent=extent)
                layer = _painted(patches, draw(figure, axes, patches, colours), slide, overview.size)
                axes.imshow(layer, alpha=_OPACITY, extent=extent, interpolation="nearest")
                axes.set_title(f"{Path(slide.source).name}: {name}", loc="left")
                axes.set_axis_off()
                _draw_scale_bar(axes, slide)
    return paths


def _draw_classes(figure: "Figure", axes: "Axes", patches: pa.Table, colours: Sequence[str]) -> NDArray[Any]:
    from matplotlib.colors import to_rgba
    from matplotlib.patches import Patch

    names = [column.removeprefix("p_") for column in patches.column_names if column.startswith("p_")]
    colour_of = {name: to_rgba(colour) for name, colour in zip(names, colours, strict=False)}
    labels = patches["label"].to_pylist()
    handles = [Patch(color=colour_of[name], alpha=_OPACITY) for name in names]
    captions = [f"{name} ({labels.count(name) / len(labels):.0%})" for name in names]
    figure.legend(handles, captions, loc="outside right center", frameon=False, ncols=1 + len(names) // 22)
    return np.array([colour_of.get(label, (0, 0, 0, 0)) for label in labels])


def _draw_uncertainty(figure: "Figure", axes: "Axes", patches: pa.Table, colours: Sequence[str]) -> NDArray[Any]:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    # The sum is 1 − Σp², which a uniform guess maximises.
    highest = 1 - 1 / sum(column.startswith("p_") for column in patches.column_names)
    scale = ScalarMappable(Normalize(0, highest), "viridis")
    figure.colorbar(
        scale, ax=axes, alpha=_OPACITY, shrink=0.7, label="epistemic + aleatoric (0: certain; top: a guess)"
    )
    return np.asarray(scale.to_rgba(patches["epistemic"].to_numpy() + patches["aleatoric"].to_numpy()))


def _painted(patches: pa.Table, colours: NDArray[Any], slide: JobInput, size: tuple[int, int]) -> NDArray[np.uint8]:
    layer = np.zeros((size[1], size[0], 4), np.uint8)
    scale = np.array([size[0] / slide.width, size[1] / slide.height])
    rectangles = np.array([patch_id.split("-")[1:] for patch_id in patches["id"].to_pylist()], np.int64)
    starts = np.rint(rectangles[:, :2] * scale).astype(int)
    ends = np.maximum(np.rint((rectangles[:, :2] + rectangles[:, 2:]) * scale).astype(int), starts + 1)
    for (left, top), (right, bottom), colour in zip(starts, ends, np.rint(255 * colours), strict=True):
        layer[top:bottom, left:right] = colour
    return layer


def _draw_scale_bar(axes: "Axes", slide: JobInput) -> None:
    assert slide.mpp
    room_um = slide.width * slide.mpp / 4
    length_um = max(step * 10**power for power in range(-2, 6) for step in (1, 2, 5) if step * 10**power <= room_um)
    caption = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    share = length_um / slide.mpp / slide.width
    axes.plot([0, share], [-0.02, -0.02], "k", lw=3, solid_capstyle="butt", transform=axes.transAxes, clip_on=False)
    axes.text(share + 0.01, -0.02, caption, va="center", transform=axes.transAxes)
