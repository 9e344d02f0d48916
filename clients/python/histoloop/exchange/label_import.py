"""Labels from a table or from class folders."""

from collections.abc import Sequence
from pathlib import Path

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.errors import InvalidInput
from histoloop.exchange.class_folders import read_class_folders
from histoloop.exchange.table_reader import read_table
from histoloop.project import Project

_COLUMNS = {"source": ("file", "path", "image", "slide"), "label": ("class",), "x": (), "y": ()}


def import_labels(project: Project, path: Path) -> int:
    """Records all of them or none, and gives their number. Class folders' images are added first."""
    answers = [*project.classes, ARTIFACT, UNSURE]
    if path.is_dir():
        classes = {source: _answer(name, answers, path / name) for source, name in read_class_folders(path).items()}
        job = project.add(list(classes))
        job.wait()
        by_image = {item.image_id: classes[item.source] for item in job.inputs() if item.image_id}
        ids = project.patches()["id"].to_pylist()
        labels = {patch: by_image[image] for patch in ids if (image := patch.partition("-")[0]) in by_image}
    else:
        pool = {(patch["source"], patch["x"], patch["y"]): patch["id"] for patch in project.patches().to_pylist()}
        labels = {}
        for row in read_table(path, _COLUMNS, ["source", "label"]):
            x, y = (row.number(axis) if row[axis] else 0 for axis in "xy")
            if (row["source"], x, y) not in pool:
                raise row.error(f"the pool has no patch of {row['source']} at {x:g}, {y:g}. Add that image first.")
            labels[pool[row["source"], x, y]] = _answer(row["label"], answers, f"{path}, line {row.line}")
    project.label(labels)
    return len(labels)


def _answer(name: str, answers: Sequence[str], where: object) -> str:
    matches = [answer for answer in answers if answer.casefold() == name.casefold()]
    if not matches:
        raise InvalidInput(f"{where}: {name!r} is none of {', '.join(answers)}. Correct it, or add the class.")
    return name if name in matches else matches[0]
