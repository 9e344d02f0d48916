"""From the path that a user gave to the images in it, on a disk or in a bucket."""

import contextlib
import io
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal

from histoloop.image_names import DICOM_HEAD_BYTES, IMAGE_SUFFIXES, companions, is_dicom_head, may_be_dicom
from histoloop.transport.embedded import DATABASE_FILE, OWN_FOLDERS

_HEADER_BYTES = 256 << 10


@dataclass(frozen=True)
class Found:
    """`path` is empty where there is no file to read, and `message` says why. A named file was given by itself."""

    given: str
    path: str = ""
    size_bytes: int = 0
    outcome: Literal["pending", "duplicate", "failed"] = "pending"
    message: str = ""
    is_named: bool = False


class Tree:
    """This machine's files. For other files, replace the first five methods; they raise OSError."""

    def __init__(self) -> None:
        self._series: dict[str, dict[str, str]] = {}

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises where permission is lacking.

    def entries(self, folder: str) -> dict[str, bool]:
        """Whether each name is a folder's."""
        return {entry.name: entry.is_dir() for entry in os.scandir(folder)}

    def size(self, path: str) -> int | None:
        """None unless it is a regular file."""
        state = Path(path).stat()
        return state.st_size if stat.S_ISREG(state.st_mode) else None

    def head(self, path: str, size_bytes: int) -> bytes:
        with Path(path).open("rb") as file:
            return file.read(size_bytes)

    def real(self, path: str) -> str:
        return os.path.realpath(path)

    def images(self, given: str, path: str) -> list[Found]:
        if not self.is_folder(path):
            return [self._file(given, path, is_named=True)]
        empty = f"The folder holds no images. Their names must end in one of: {', '.join(sorted(IMAGE_SUFFIXES))}."
        return list(self._walk(given, path, frozenset())) or [_failed(given, empty)]

    def members(self, path: str) -> dict[str, str]:
        """All the files of that one's slide, by their names from its folder."""
        folder, own = path.removesuffix(name := file_name(path)), PurePath(name)
        names = [name]
        if own.suffix.lower() == ".mrxs" and self.is_folder(folder + own.stem):
            names += [f"{own.stem}/{each}" for each in self._files(folder + own.stem)]
        elif own.suffix.lower() in (".vms", ".vmu"):
            names += [each for each in self._files(folder) if each.startswith(own.stem)]
        elif self._is_dicom(path):
            if folder not in self._series:
                found = (each for each in self._files(folder) if self._is_dicom(folder + each))
                self._series[folder] = {each: _series_of(self.head(folder + each, _HEADER_BYTES)) for each in found}
            series = self._series[folder]
            names += [each for each in series if series[each] and series[each] == series.get(name)]
        return {each: folder + each for each in names}

    def _files(self, folder: str) -> list[str]:
        return [name for name, is_folder in self.entries(folder).items() if not (is_folder or name.startswith("."))]

    def _walk(self, given: str, folder: str, above: frozenset[str]) -> Iterator[Found]:
        # Links are followed, but not round in a circle.
        if (real := self.real(folder)) in above:
            return
        try:
            entries = self.entries(folder)
        except OSError as error:
            yield _failed(given, f"The folder cannot be listed ({error.strerror}). Check its permissions.")
            return
        belonging = companions(entries)
        for name, is_folder in sorted(entries.items()):
            # Path would drop a leading "./".
            own, path = os.path.join(given, name), os.path.join(folder, name)  # noqa: PTH118
            if name.startswith(".") or (DATABASE_FILE in entries and name in OWN_FOLDERS):
                continue
            if is_folder:
                yield from self._walk(own, path, above | {real})
            elif name in belonging:
                yield Found(_printable(own), outcome="duplicate", message=_printable(belonging[name]))
            elif PurePath(name).suffix.lower() in IMAGE_SUFFIXES or self._is_dicom(path):
                yield self._file(own, path)

    def _file(self, given: str, path: str, is_named: bool = False) -> Found:
        if _printable(given) != given:
            return _failed(given, "Its name is not valid UTF-8. Rename it.")
        try:
            size_bytes = self.size(path)
        except OSError as error:
            return Found(given, path, 0, "failed", f"It cannot be opened ({error.strerror}). Check the path.")
        if size_bytes is None:
            return _failed(given, "It is not a regular file.")
        return Found(given, path, size_bytes, is_named=is_named)

    def _is_dicom(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            return (
                may_be_dicom(file_name(path))
                and bool(self.size(path))
                and is_dicom_head(self.head(path, DICOM_HEAD_BYTES))
            )
        return False


def file_name(path: str) -> str:
    """Of a path from any kind of machine, or of a URI."""
    return re.split(r"[/\\]" if re.match(r"[A-Za-z]:\\|\\\\", path) else "/", path)[-1]


def _series_of(head: bytes) -> str:
    from pydicom.filereader import read_partial

    # A damaged file is reported when it is read.
    with contextlib.suppress(Exception):
        return str(read_partial(io.BytesIO(head), lambda tag, *_: tag > 0x0020000E).SeriesInstanceUID)
    return ""


def _failed(given: str, cause: str) -> Found:
    return Found(_printable(given), outcome="failed", message=cause)


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()
