"""What a cell project's work took, how good its detector is, and its patients' most suspicious nuclei."""

import base64
import html
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from histoloop.reports.rendering import STYLE, Section, counted, html_page

if TYPE_CHECKING:
    import pyarrow as pa

    from histoloop.cells.job import Suspect
    from histoloop.cells.metrics import CellMetrics

_MEASURES = {
    "f1": "F1",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "g_mean": "G-mean",
}
_GALLERY_STYLE = """
figure { display: inline-block; vertical-align: top; margin: 0 8px 8px 0; width: 128px }
figure { position: relative } img { outline: 1px solid #ddd }
figure::after { content: ""; position: absolute; left: 40px; top: 40px; width: 46px; height: 46px }
figure::after { border: 1px solid #000; border-radius: 50%; outline: 1px solid #fff }
figcaption { font-size: 12px; overflow-wrap: anywhere }
"""


def effort(fields: "pa.Table") -> list[Section]:
    """Of `Cells.effort`, by the detector that pre-annotated them."""
    groups, rows = defaultdict[str, list[Mapping[str, Any]]](list), fields.to_pylist()
    for row in rows:
        if row["state"] == "complete":
            groups["imported" if row["imported"] else row["model"] or "from scratch"].append(row)
    kinds = ["nuclei", "added", "deleted", "reclassified", "redrawn", "corrections", "seconds"]
    table = [["pre-annotated by", "fields", *kinds]]
    for name in sorted(groups, key=lambda name: (name.startswith("draft"), len(name), name)):
        table.append([name, f"{len(groups[name]):,}", *(f"{sum(row[k] for row in groups[name]):,.0f}" for k in kinds)])
    complete = sum(map(len, groups.values()))
    title = f"{counted(complete, 'complete field')}, and {len(rows) - complete:,} in draft or skipped"
    return [Section(title, 1, table=table if groups else [])]


def figures(found: "CellMetrics") -> dict[str, Any]:
    """With None for what has no value."""
    detection = {name: _plain(getattr(found.detection, name)) for name in ("f1", "sensitivity", "ppv")}
    classes = {
        name: {"nuclei": sum(row), "ap": found.average_precision.get(name)}
        | {m: _plain(getattr(rates, m)) for m in _MEASURES}
        for (name, rates), row in zip(found.classes.items(), found.confusion, strict=False)
    }
    means = {"mean_ap": _plain(found.mean_ap), "mean_ar": _plain(found.mean_ar)}
    return {"fields": found.fields, "detection": detection, **means, "classes": classes, "confusion": found.confusion}


def metrics(found: "CellMetrics") -> list[Section]:
    plain = figures(found)
    f1, sensitivity, ppv = map(_shown, plain["detection"].values())
    text = (
        f"Detection, whatever the class: F1 {f1}, sensitivity {sensitivity}, PPV {ppv}. "
        f"mAP {_shown(plain['mean_ap'])}, mAR {_shown(plain['mean_ar'])}."
    )
    table = [["class", "nuclei", "AP", *_MEASURES.values()]]
    for name, own in plain["classes"].items():
        table.append([name, f"{own['nuclei']:,}", *(_shown(own[measure]) for measure in ("ap", *_MEASURES))])
    return [Section(f"On {counted(found.fields, 'held-out field')}", 1, [text], table)]


def gallery(cases: Sequence[Mapping[str, Any]], suspects: Iterable[Sequence["Suspect"]]) -> str:
    """A page with each of those rows of `DetectJob.cases`, and its nuclei."""
    title = f"The most suspicious nuclei, by model {cases[0]['model']}"
    parts = [f"<h1>{html.escape(title)}</h1>", "<p>For research use. This is not a cleared medical device.</p>"]
    for case, own in zip(cases, suspects, strict=True):
        score = "" if case.get("score") is None else f" (score {case['score']:.2f})"
        result = f": {case['result']}{score}" if "result" in case else ""
        counts = ", ".join(f"{case[grade]:,} {grade}" for grade in ("normal", "suspect", "abnormal"))
        unread = f" {counted(case['unread'], 'file')} could not be read." * bool(case["unread"])
        parts += [f"<h2>{html.escape(case['patient'])}{result}</h2>", f"<p>{counts}.{unread}</p>"]
        for each in own:
            source, place = base64.b64encode(each.jpeg).decode(), f"{each.source} at {each.x:.0f}, {each.y:.0f}"
            parts.append(
                f'<figure><img alt="" title="{html.escape(place)}" src="data:image/jpeg;base64,{source}">'
                f"<figcaption>{html.escape(each.label)} {each.suspicion:.2f}</figcaption></figure>"
            )
    return html_page(title, parts, STYLE + _GALLERY_STYLE)


def _plain(value: float) -> float | None:
    return None if math.isnan(value) else value


def _shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
