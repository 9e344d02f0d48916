"""A layer drawn over its slide's overview, with a legend and a scale bar."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from histoloop.maps.layer import CAPTIONS, Layer
from histoloop.pictures import Pictures
from histoloop.plotting import new_figure
from histoloop.records import ImageInfo

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from histoloop.exchange.annotations.drawing import Shape


def save_picture(
    layer: Layer, image: ImageInfo, pictures: Pictures, path: Path, outlines: "Sequence[Shape]" = ()
) -> Path:
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    overview, extent = pictures.overview(image), (0, image.width, image.height, 0)
    raster = layer.raster(overview.size, (overview.width / image.width, overview.height / image.height))
    x, y, width, height = image.bounds
    path.parent.mkdir(parents=True, exist_ok=True)
    with new_figure(path, (9, min(10, max(4, 7 * height / width)))) as figure:
        axes = figure.subplots()
        # Quality control is about colours; anywhere else they would be taken for the map's.
        axes.imshow(overview if layer.name == "quality" else overview.convert("L").convert("RGB"), extent=extent)
        drawn = axes.imshow(raster, "viridis", alpha=layer.opacity, extent=extent, interpolation="nearest")
        if layer.colours is None:
            drawn.set_clim(layer.limits or tuple(np.percentile(layer.values, [0, 99.5])))
            figure.colorbar(drawn, shrink=0.7, label=CAPTIONS[layer.name], extend="neither" if layer.limits else "max")
        else:
            drawn.set(cmap=ListedColormap(list(layer.colours.values())), clim=(-0.5, len(layer.colours) - 0.5))
            counts = np.bincount(layer.values[layer.values >= 0], minlength=len(layer.colours))
            figure.legend(
                [Patch(color=colour, alpha=layer.opacity) for colour in layer.colours.values()],
                [f"{name} ({count:,})" for name, count in zip(layer.colours, counts, strict=True)],
                title="patches",
                loc="outside right center",
                frameon=False,
                ncols=1 + len(counts) // 22,
            )
        _draw_outlines(axes, outlines, layer)
        axes.set(xlim=(x, x + width), ylim=(y + height, y))
        axes.set_title(f"{Path(image.source).name}: {layer.name}", loc="left")
        figure.supxlabel(layer.model, x=0.99, ha="right", size="small", color="dimgrey")
        axes.set_axis_off()
        if image.mpp:
            _draw_scale_bar(axes, width * image.mpp)
    return path


def _draw_outlines(axes: "Axes", outlines: "Sequence[Shape]", layer: Layer) -> None:
    """One that was given no class is dashed."""
    import shapely
    from matplotlib.collections import LineCollection

    for names in {shape.names for shape in outlines}:
        colour = (layer.colours or {})[names[0]] if names else "black"
        parts = shapely.get_parts([shape.geometry for shape in outlines if shape.names == names])
        edges = [
            shapely.get_coordinates(edge) for edge in (*shapely.get_rings(parts), *parts[shapely.area(parts) == 0])
        ]
        axes.add_collection(LineCollection(edges, colors=colour, linewidths=1.2, linestyles="-" if names else "--"))
        if dots := [edge[0] for edge in edges if len(edge) == 1]:
            axes.scatter(
                [x for x, _ in dots], [y for _, y in dots], s=14, color=colour, edgecolors="white", linewidths=0.5
            )


def _draw_scale_bar(axes: "Axes", width_um: float) -> None:
    lengths = (step * 10.0**power for power in range(-2, 8) for step in (1, 2, 5))
    length_um = max(length for length in lengths if length <= width_um / 4)
    caption = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    share = length_um / width_um
    axes.plot([0, share], [-0.02, -0.02], "k", lw=3, solid_capstyle="butt", transform=axes.transAxes, clip_on=False)
    axes.text(share + 0.01, -0.02, caption, va="center", transform=axes.transAxes)
