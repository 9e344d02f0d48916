"""Matches the names that people give slides, in a manifest or a file of labels, to the files' paths."""

import itertools
import re
import unicodedata
from collections.abc import Iterable

from histoloop.image_names import IMAGE_SUFFIXES

_ROOT = re.compile(r"([a-z]:)?/+")


def name_key(name: str) -> str:
    """The same for spellings that differ only in letter case, kind of slash or Unicode form."""
    return re.sub(r"^(\.\.?/)+", "", unicodedata.normalize("NFC", name).casefold().replace("\\", "/")).rstrip("/")


def name_keys(name: str, root: str | None = None) -> list[str]:
    """The keys under which a name looks for its file, best first.

    A full path may be another machine's, so what follows `root`, or else its last part, is tried too. A spreadsheet may
    have dropped a number's leading zeros.
    """
    key = name_key(name)
    if not _ROOT.match(key):
        return [key, *_unpadded(key)]
    return [key, key.rpartition("/")[2] if root is None else key.removeprefix(root)]


def shared_root(names: Iterable[str]) -> str:
    """The folders that all the full paths begin with. Those after them tell slides apart."""
    folders = [key.split("/")[:-1] for key in map(name_key, names) if _ROOT.match(key)]
    shared = itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))
    return "".join(f"{parts[0]}/" for parts in shared)


def path_keys(path: str) -> list[str]:
    """The keys that can stand for a file, the most telling first: its path's tails, with its extension and without."""
    whole = name_key(path)
    tails = [whole, *(whole[slash.end() :] for slash in re.finditer("/", whole))]
    stem, dot, suffix = tails[-1].rpartition(".")
    cut = len(dot + suffix) + (4 if stem.endswith(".ome") else 0) if dot + suffix in IMAGE_SUFFIXES else 0
    keys = [key for tail in tails for key in ([tail, tail[:-cut]] if cut else [tail])]
    # A DICOM slide is usually known by its folder.
    in_series = len(tails) > 1 and (not cut or suffix in ("dcm", "dicom"))
    return [*keys, *_unpadded(keys[-1]), *([tails[-2].partition("/")[0]] if in_series else [])]


def _unpadded(key: str) -> list[str]:
    return [f"#{key.lstrip('0')}"] if key.isdecimal() else []
