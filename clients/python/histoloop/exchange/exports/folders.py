"""A folder of pictures for each class. Each picture's name ends in its patch's id."""

import re
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.exchange.file_names import unique_names, unique_stems
from histoloop.exchange.results import Results
from histoloop.pictures import MOST_AT_ONCE

PATCH_IN_NAME = re.compile(r"[0-9a-f]{32}(-[0-9]+){4}")


def write(results: Results, path: Path) -> list[Path]:
    """The labels of several annotators go into a folder for each."""
    # A picture that an earlier export put under another class would stay there.
    if path.exists() and any(path.iterdir()):
        raise InvalidInput(f"{path} is not empty. Name a new folder.")
    classes = list(results.pictures.colours())
    readers = sorted(
        {name for page in results.pages() for name in page["annotator"].to_pylist()} if results.by_annotator else []
    )
    class_folders = dict(zip(classes, unique_names(classes), strict=True))
    reader_folders = dict(zip(readers, unique_names(readers), strict=True)) if len(readers) > 1 else {}
    made: dict[Path, None] = {}
    for page in results.pages():
        rows = [row for row in page.to_pylist() if row["label"] is not None]
        for start in range(0, len(rows), MOST_AT_ONCE):
            some = rows[start : start + MOST_AT_ONCE]
            for row, png in zip(some, results.pictures.patches([row["id"] for row in some]), strict=True):
                own = class_folders.get(row["label"]) or unique_names([row["label"]])[0]
                made[folder := path / reader_folders.get(row.get("annotator"), "") / own] = None
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{unique_stems([row['source']])[0]}_{row['id']}.png").write_bytes(png)
    return sorted(made)
