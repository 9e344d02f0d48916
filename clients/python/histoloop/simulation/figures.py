"""The report's figures, each as a PNG file."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from histoloop.plotting import new_figure
from histoloop.simulation.curve import Point
from histoloop.simulation.metrics import TITLES
from histoloop.simulation.picks import PoolMap
from histoloop.simulation.summary import averages, strategies_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", ":")
_MOST_NUMBERED_CLASSES = 12


def main_curve(points: Sequence[Point], title: str, target: float) -> bytes:
    with new_figure(png := io.BytesIO(), (8, 4.6)) as figure:
        axes = figure.subplots()
        _draw_curves(axes, points, lambda point: 100 * point.metrics.balanced_accuracy)
        axes.axhline(100 * target, color="grey", lw=0.8)
        axes.set(title=title, ylabel="balanced accuracy (%), with the mean's 95% interval")
        axes.set_ylim(max(0, axes.get_ylim()[0]), min(100, axes.get_ylim()[1]))
        figure.legend(loc="outside right center", frameon=False)
    return png.getvalue()


def other_curves(points: Sequence[Point]) -> bytes:
    with new_figure(png := io.BytesIO(), (11, 6)) as figure:
        panels = figure.subplots(2, 3).ravel()
        for axes, name in zip(panels, list(TITLES)[1:], strict=False):
            _draw_curves(axes, points, lambda point, name=name: getattr(point.metrics, name))  # type: ignore[misc]
            axes.set_title(TITLES[name])
        _draw_curves(panels[-1], points, lambda point: point.artifacts)
        panels[-1].set(title="corrupted patches acquired", ylim=(-0.05, max(1, panels[-1].get_ylim()[1])))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return png.getvalue()


def confusions(
    matrices: Mapping[str, np.ndarray[tuple[int, int], np.dtype[np.int64]]], classes: Sequence[str]
) -> bytes:
    with new_figure(png := io.BytesIO(), _size(len(matrices), 4.4)) as figure:
        for axes, (strategy, counts) in zip(_panels(figure, len(matrices)), matrices.items(), strict=True):
            shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            axes.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto")
            axes.set(title=strategy, xlabel="predicted", ylabel="true")
            size = min(8, 160 / len(classes))
            axes.set_xticks(range(len(classes)), classes, rotation=90, fontsize=size)
            axes.set_yticks(range(len(classes)), classes, fontsize=size)
            for row, column in np.argwhere(shares >= 0.005) if len(classes) <= _MOST_NUMBERED_CLASSES else ():
                colour = "white" if shares[row, column] > 0.5 else "black"
                axes.text(
                    column, row, f"{100 * shares[row, column]:.0f}", ha="center", va="center", size=8, color=colour
                )
    return png.getvalue()


def pool_map(found: PoolMap, colours: Mapping[str, str]) -> bytes:
    from matplotlib.patches import Patch

    with new_figure(png := io.BytesIO(), _size(len(found.picks), 4.4)) as figure:
        for axes, picks in zip(_panels(figure, len(found.picks)), found.picks, strict=True):
            axes.scatter(
                found.places[:, 0], found.places[:, 1], 9, [colours[a] for a in found.answers], alpha=0.45, lw=0
            )
            axes.scatter(picks.places[:, 0], picks.places[:, 1], 16, "black", marker="x", lw=0.8)
            axes.set(title=picks.strategy, xticks=[], yticks=[])
        shown = [name for name in colours if name in found.answers]
        handles = [Patch(color=colours[name], alpha=0.6) for name in shown]
        figure.legend(handles, shown, loc="outside lower center", ncols=min(len(shown), 5), frameon=False, fontsize=8)
    return png.getvalue()


def _draw_curves(axes: "Axes", points: Sequence[Point], value: Callable[[Point], float | None]) -> None:
    found = averages(points, value)
    for number, strategy in enumerate(strategies_of(points)):
        own = [(a.labels, a.mean, a.margin) for a in found if a.strategy == strategy]
        labels, mean, margin = np.reshape(own, (-1, 3)).T
        colour, dashes = _COLOURS[number % len(_COLOURS)], _DASHES[number // len(_COLOURS) % len(_DASHES)]
        axes.plot(labels, mean, dashes, color=colour, marker="o", markersize=3, label=strategy)
        axes.fill_between(labels, mean - margin, mean + margin, color=colour, alpha=0.12, lw=0)
    if found:
        # With few seeds an early interval is so wide that it would flatten the curves.
        low, high = min(a.mean for a in found), max(a.mean for a in found)
        room = 0.15 * (high - low) or 0.05
        axes.set_ylim(low - room, high + room)
    axes.set(xlabel="labels", xlim=(0, None))
    axes.grid(alpha=0.3)


def _size(panels: int, side_in: float) -> tuple[float, float]:
    return side_in * min(panels, 3), side_in * -(-panels // 3)


def _panels(figure: "Figure", count: int) -> "list[Axes]":
    return [figure.add_subplot(-(-count // 3), min(count, 3), number + 1) for number in range(count)]
