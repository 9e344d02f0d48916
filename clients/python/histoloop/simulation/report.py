"""A simulation's report: one HTML file that needs no other."""

import base64
import html
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.exchange.table_writer import write_table
from histoloop.reports.rendering import STYLE, html_page, html_table
from histoloop.simulation import figures, summary
from histoloop.simulation.curve import Point
from histoloop.simulation.metrics import TITLES
from histoloop.simulation.picks import PoolMap
from histoloop.simulation.redrawn import Redrawn

_THUMBNAIL_PX = 84
_STYLE = (
    STYLE
    + """
img { max-width: 100% }
.gallery { display: flex; flex-wrap: wrap; gap: 8px; margin-bottom: .8em }
figure { margin: 0; width: 84px; font-size: 11px; text-align: center; overflow-wrap: anywhere }
"""
)


def save(
    points: Sequence[Point],
    title: str,
    about: str,
    target: float,
    picks: PoolMap,
    redrawn: Sequence[Redrawn],
    colours: Mapping[str, str],
    folder: Path,
) -> list[Path]:
    """Writes the report, and beside it the curves as a table and as a picture."""
    classes = [name for name in colours if name not in (ARTIFACT, UNSURE)]
    ends = {(point.strategy, point.seed): point for point in points}
    final = {name: [end for end in ends.values() if end.strategy == name] for name in summary.strategies_of(points)}
    matrices = {name: np.sum([end.metrics.confusion for end in own], axis=0) for name, own in final.items()}
    curve = figures.main_curve(points, title, target)
    needed = [
        [need.strategy, "not reached" if need.labels is None else f"{need.labels:.0f}", _percent(need.saved, 0)]
        for need in summary.needs(points, target)
    ]
    scores = [
        [
            name,
            *(_mean([getattr(end.metrics, metric) for end in own]) for metric in TITLES),
            _mean([e.artifacts / e.labels for e in own]),
        ]
        for name, own in final.items()
    ]
    recalls = [
        [name, *(_percent(row[i] / row.sum() if row.sum() else None) for i, row in enumerate(counts))]
        for name, counts in matrices.items()
    ]
    sections = [
        f"<h1>{html.escape(title)}</h1><p>{html.escape(about)}</p>{_picture(curve, 'learning curves', 830)}",
        _section("Labels needed", f"To reach {target:.1%} balanced accuracy, read off the mean curves."),
        html_table(["strategy", "labels", "saved against random"], needed),
        _section("At the end", "Means over the seeds. Kappa takes the classes to be in alphabetical order."),
        html_table(["strategy", *TITLES.values(), "corrupted picks"], scores),
        _section("Other curves", "With the mean's 95% interval.")
        + _picture(figures.other_curves(points), "other curves"),
        _section("Recall and confusion", "At the end, over all seeds' test sets, in % of each true class."),
        html_table(["strategy", *classes], recalls)
        + _picture(figures.confusions(matrices, classes), "confusion matrices"),
        _section(
            "Where the picks lie", "A t-SNE of the first seed's pool. Crosses are the patches that were labelled."
        ),
        _picture(figures.pool_map(picks, colours), "t-SNE of the picks"),
        _section("The picks", "The first seed's first and last, with their answers."),
        *(f"<h3>{html.escape(own.strategy)}</h3>{_gallery(own.first)}{_gallery(own.last)}" for own in picks.picks),
    ]
    if redrawn:
        sections.append(_section("Reconstructions", "The first seed's. Generated patches are never evaluated on."))
    for own in redrawn:
        rows = (f"<p>{heading}</p>{_gallery(pictures)}" for heading, pictures in own.rows.items())
        sections += [f"<h3>{html.escape(own.name)}</h3>", *rows]
    table = write_table([summary.as_table(points)], folder / "curves.csv", "csv")
    (folder / "curves.png").write_bytes(curve)
    (folder / "report.html").write_text(html_page(title, sections, _STYLE), encoding="utf-8")
    return [folder / "report.html", table, folder / "curves.png"]


def _percent(share: float | None, digits: int = 1) -> str:
    return "" if share is None else f"{share:.{digits}%}"


def _mean(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{np.mean(known):.3f}" if known else ""


def _section(heading: str, note: str) -> str:
    return f"<h2>{heading}</h2><p>{note}</p>"


def _picture(content: bytes, description: str, width_px: int | None = None, kind: str = "png") -> str:
    width = f' width="{width_px}"' if width_px else ""
    return f'<img alt="{description}"{width} src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'


def _gallery(picks: Sequence[tuple[bytes, str]]) -> str:
    items = []
    for png, answer in picks:
        (picture := Image.open(io.BytesIO(png))).thumbnail((2 * _THUMBNAIL_PX,) * 2)
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        shown = _picture(jpeg.getvalue(), "a patch", _THUMBNAIL_PX, "jpeg")
        items.append(f"<figure>{shown}<figcaption>{html.escape(answer)}</figcaption></figure>")
    return f'<div class="gallery">{"".join(items)}</div>'
