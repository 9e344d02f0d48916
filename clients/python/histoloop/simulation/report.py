"""Learning curves as text, as a table and as a picture."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pyarrow as pa

from histoloop.exchange.extra import needing_files_extra
from histoloop.exchange.table_writer import write_table
from histoloop.plotting import new_figure
from histoloop.simulation.curve import Point


@dataclass(frozen=True)
class Average:
    """Balanced accuracy over the seeds."""

    strategy: str
    labels: int
    mean: float
    deviation: float
    seeds: int


def averages(points: Sequence[Point]) -> list[Average]:
    values: dict[tuple[str, int], list[float]] = defaultdict(list)
    for point in sorted(points, key=lambda point: point.labels):
        values[point.strategy, point.labels].append(point.balanced_accuracy)
    return [Average(*key, fmean(v), stdev(v) if len(v) > 1 else 0, len(v)) for key, v in values.items()]


def as_text(points: Sequence[Point]) -> str:
    cells = {(a.labels, a.strategy): f"{100 * a.mean:.1f} ± {100 * a.deviation:.1f}" for a in averages(points)}
    strategies = list(dict.fromkeys(point.strategy for point in points))
    lines = [
        "Balanced accuracy in %, mean ± standard deviation over seeds",
        "labels" + "".join(f"{strategy:>18}" for strategy in strategies),
    ]
    for labels in sorted({labels for labels, _ in cells}):
        lines.append(f"{labels:>6}" + "".join(f"{cells.get((labels, strategy), ''):>18}" for strategy in strategies))
    return "\n".join(lines)


def save(points: Sequence[Point], title: str, folder: Path) -> list[Path]:
    table, picture = folder / "curves.csv", folder / "curves.png"
    write_table([pa.Table.from_pylist([asdict(point) for point in points])], table, "csv")
    with needing_files_extra(), new_figure(picture, (7, 4.5)) as figure:
        axes = figure.subplots()
        for strategy in dict.fromkeys(point.strategy for point in points):
            curve = [(a.labels, 100 * a.mean, 100 * a.deviation) for a in averages(points) if a.strategy == strategy]
            labels, mean, deviation = np.array(curve).T
            (line,) = axes.plot(labels, mean, marker="o", markersize=4, label=strategy)
            axes.fill_between(labels, mean - deviation, mean + deviation, color=line.get_color(), alpha=0.15, lw=0)
        axes.set(title=title, xlabel="labels", ylabel="balanced accuracy (%), mean ± SD over seeds", xlim=(0, None))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    return [table, picture]
