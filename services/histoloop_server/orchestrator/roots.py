"""The places that users of a served workspace may name: folders of the servers, and prefixes in buckets."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from histoloop.errors import Forbidden, NotFound, SetupError
from histoloop.listing import Tree
from histoloop_server import settings
from histoloop_server.storage.members import BUCKET_SCHEME, as_bucket, bucket_and_name, in_bucket
from histoloop_server.storage.store import ObjectStore

_FILE_SCHEME = "file://"


def path_of(uri: str) -> str:
    """A URI is taken as it is written, with no escapes."""
    return uri.removeprefix(_FILE_SCHEME)


def roots_of(project_name: str) -> list[str]:
    """One with {project} in it is each project's own."""
    listed = [each.strip().rstrip("/") for each in settings.text("ROOTS").split(",") if each.strip()]
    if odd := [each for each in listed if not each.startswith((BUCKET_SCHEME, f"{_FILE_SCHEME}/"))]:
        raise SetupError(
            f"HISTOLOOP_ROOTS has {odd[0]!r}. Give s3://bucket/prefix or file:///folder, with commas between."
        )
    can_be_named = project_name and "/" not in project_name and project_name.strip(".")
    return [
        path_of(each).replace("{project}", project_name) for each in listed if can_be_named or "{project}" not in each
    ]


def is_under(path: str, roots: Sequence[str]) -> bool:
    """Where a link leads is what counts."""
    if path.startswith(BUCKET_SCHEME):
        return ".." not in path.split("/") and any(f"{path}/".startswith(f"{root}/") for root in roots)
    real = Path(os.path.realpath(path))
    return path.startswith("/") and any(
        real.is_relative_to(os.path.realpath(root)) for root in roots if root.startswith("/")
    )


def check_under(uri: str, roots: Sequence[str]) -> None:
    if "://" not in uri or not is_under(path_of(uri), roots):
        allowed = ", ".join(root if "://" in root else _FILE_SCHEME + root for root in roots) or "none"
        raise Forbidden(
            f"{uri} is not under a root that this server may read. Upload it, or use one of those: {allowed}."
        )


class BucketTree(Tree):
    def __init__(self, store: ObjectStore) -> None:
        super().__init__()
        self._store = as_bucket(store)
        self._objects: dict[str, tuple[int, str]] = {}
        self._folders: dict[str, dict[str, bool]] = {}

    def is_folder(self, path: str) -> bool:
        try:
            return bool(self.entries(path))
        except OSError:
            return False

    def entries(self, folder: str) -> dict[str, bool]:
        if (folder := folder.rstrip("/") + "/") not in self._folders:
            (bucket, prefix), found = bucket_and_name(folder), {}
            with self._as_os_errors(folder):
                listed = self._store.listed(bucket, prefix)
            for each in listed:
                # Some programs make an empty object for the folder itself.
                if name := str(each.object_name).removeprefix(prefix).rstrip("/"):
                    found[name] = each.is_dir
                    self._objects[folder + name] = each.size or 0, each.etag or ""
            self._folders[folder] = found
        return self._folders[folder]

    def size(self, path: str) -> int:
        if path not in self._objects:
            with self._as_os_errors(path):
                found = self._store.describe(*bucket_and_name(path))
            self._objects[path] = found.size or 0, found.etag or ""
        return self._objects[path][0]

    def head(self, path: str, size_bytes: int) -> bytes:
        with self._as_os_errors(path):
            return self._store.head(*bucket_and_name(path), size_bytes)

    def real(self, path: str) -> str:
        return path

    def kept(self, path: str) -> dict[str, str]:
        """As `members`, with where and in which version each is kept."""
        return {name: in_bucket(uri, self._objects[uri][1]) for name, uri in self.members(path).items()}

    @contextmanager
    def _as_os_errors(self, path: str) -> Iterator[None]:
        if self._store.holds(*bucket_and_name(path)):
            raise OSError(errno.EACCES, "it is among the workspace's own objects")
        try:
            yield
        except (NotFound, SetupError) as error:
            raise OSError(errno.ENOENT, "there is no such object, or the server's keys may not read it") from error
