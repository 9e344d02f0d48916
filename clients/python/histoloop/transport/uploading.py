"""Sends files to a server that cannot read them in place. An upload goes on where an earlier try stopped."""

import hashlib
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path

from histoloop.dicomweb.pacs import Series
from histoloop.encoder_files import onnx_files
from histoloop.errors import InvalidInput, NotFound, UnreadableFile
from histoloop.exchange.extra import needing_files_extra
from histoloop.listing import Found, Tree
from histoloop.progress import wants_progress
from histoloop.transport.connection import Connection
from histoloop.transport.messages import Named
from histoloop.v1 import models_pb2 as pb
from histoloop.v1 import resources_pb2 as resources

BLOCK_BYTES = 8 << 20
_AT_ONCE = 4
# To ask first whether a file as small as this is there would cost as much as sending it.
_SENT_UNASKED_BYTES = 256 << 10


def upload(connection: Connection, project: str, path: Path, sent: Callable[[int], object] = lambda _: None) -> str:
    """Gives its SHA-256. `sent` is told of each further number of bytes that the server has."""
    try:
        with path.open("rb") as file:
            sha256, done = hashlib.file_digest(file, "sha256").hexdigest(), 0
            request = pb.UploadRequest(project=project, sha256=sha256, size_bytes=file.tell())
            if request.size_bytes <= _SENT_UNASKED_BYTES:
                request.content = path.read_bytes()
            while True:
                offset = connection.call(lambda api: api.Upload, request).received_bytes
                sent(offset - done)
                if (done := offset) == request.size_bytes:
                    return sha256
                request.offset = file.seek(offset)
                request.content = file.read(BLOCK_BYTES)
                if not request.content:
                    raise InvalidInput(f"{path} changed while it was being sent. Try again when it is complete.")
    except OSError as error:
        raise InvalidInput(f"{path} cannot be opened ({error.strerror}). Check the path.") from error


def send_sources(connection: Connection, project: str, named: list[Named]) -> list[resources.Source]:
    """Uploads the images that the server cannot read in place, and lists them in their sources."""
    sources = [each.source for each in named]
    for source, series in named:
        if series:
            _send_series(connection, project, source, series)
    if connection.is_embedded:
        return sources
    tree, own = Tree(), [source for source in sources if "://" not in source.path]
    with needing_files_extra():
        listed = [[_with_members(tree, found) for found in tree.images(source.given, source.path)] for source in own]
    paths = dict.fromkeys(path for files in listed for _, members in files for path in members.values())
    hashes = dict(zip(paths, _upload_all(connection, project, paths), strict=True))
    for source, files in zip(own, listed, strict=True):
        for found, members in files:
            source.files.add(**asdict(found), members={name: hashes[path] for name, path in members.items()})
    return sources


def send_encoder(connection: Connection, choice: resources.EncoderChoice) -> resources.EncoderChoice:
    """Likewise, for an encoder that is a file or a folder."""
    if connection.is_embedded or not (path := Path(choice.name)).is_absolute():
        return choice
    if not (path.is_file() or (path / "config.json").is_file()):
        raise InvalidInput(f"The encoder {path} is neither an ONNX file nor a model's folder with a config.json.")
    files = [each for each in path.iterdir() if each.is_file()] if path.is_dir() else onnx_files(path)
    hashes = _upload_all(connection, "", map(str, files))
    choice.files.update(
        {file.relative_to(path.parent).as_posix(): own for file, own in zip(files, hashes, strict=True)}
    )
    return choice


def _send_series(connection: Connection, project: str, source: resources.Source, series: Series) -> None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            base = series.save(folder)
        except (NotFound, UnreadableFile) as error:
            source.files.add(given=source.given, outcome="failed", message=str(error))
            return
        files, source.given = sorted(base.parent.iterdir()), f"{series.uid}/{base.name}"
        hashes = _upload_all(connection, project, map(str, files))
        found = Found(source.given, f"{series.url}/{base.name}", base.stat().st_size, is_named=True)
        source.files.add(**asdict(found), members={file.name: own for file, own in zip(files, hashes, strict=True)})


def _with_members(tree: Tree, found: Found) -> tuple[Found, dict[str, str]]:
    """One that cannot be read must not stop the others."""
    try:
        members = tree.members(found.path) if found.outcome == "pending" else {}
        for path in members.values():
            tree.head(path, 0)
    except OSError as error:
        return replace(
            found, outcome="failed", message=f"It cannot be opened ({error.strerror}). Check its permissions."
        ), {}
    return found, members


def _upload_all(connection: Connection, project: str, paths: Iterable[str]) -> list[str]:
    from tqdm import tqdm

    files, threads = [*map(Path, paths)], ThreadPoolExecutor(_AT_ONCE)
    total, stopped = sum(file.stat().st_size for file in files), False

    def sent(count: int) -> None:
        if stopped:
            raise KeyboardInterrupt
        bar.update(count)

    with tqdm(desc="upload", total=total, unit="B", unit_scale=True, delay=0.5, disable=not wants_progress()) as bar:
        try:
            return list(threads.map(lambda file: upload(connection, project, file, sent), files))
        finally:
            stopped = True
            threads.shutdown(cancel_futures=True)
