"""Users' names as names of files."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath


def safe_name(text: str) -> str:
    """One path component that every file system accepts."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$', "_", text).encode()[:180].decode(errors="ignore") or "_"


def unique_names(texts: Sequence[str]) -> list[str]:
    """Numbered where they would clash, even on a disk that ignores letter case."""
    names: dict[str, str] = {}
    for text in map(safe_name, texts):
        name, number = text, 1
        while name.casefold() in names:
            name = f"{text}-{(number := number + 1)}"
        names[name.casefold()] = name
    return list(names.values())


def unique_stems(sources: Sequence[str]) -> list[str]:
    # A Windows path splits at either slash.
    return unique_names([PureWindowsPath(source).stem for source in sources])
