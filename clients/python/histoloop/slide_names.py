"""Matches the names that people give slides, in a manifest or a file of labels, to the files' paths."""

import re
import unicodedata

from histoloop.image_names import IMAGE_SUFFIXES

_ROOT = re.compile(r"([a-z]:)?/+")


def name_key(name: str) -> str:
    """The same for spellings that differ only in letter case, kind of slash or Unicode form."""
    return re.sub(r"^(\.\.?/)+", "", unicodedata.normalize("NFC", name).casefold().replace("\\", "/")).rstrip("/")


def name_keys(name: str) -> list[str]:
    """The keys under which a name looks for its file, best first.

    A full path may be another machine's, and a spreadsheet may have dropped a number's leading zeros.
    """
    key = name_key(name)
    return [key, key.rpartition("/")[2]] if _ROOT.match(key) else [key, *_unpadded(key)]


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
