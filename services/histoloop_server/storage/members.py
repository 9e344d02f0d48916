"""The files of a slide or an encoder that is not read in place: each one's name, and where it is kept."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

from histoloop.errors import SetupError
from histoloop_server.storage.store import ObjectStore, checked_key, disk_errors

if TYPE_CHECKING:
    from histoloop_server.storage.bucket import BucketStore

BUCKET_SCHEME = "s3://"


def packed(members: Mapping[str, str]) -> str:
    """Each is kept under a key of the store, or at what `in_bucket` gives."""
    return json.dumps(dict(members), sort_keys=True)


def unpacked(members: str) -> dict[str, str]:
    return dict(json.loads(members or "{}"))


def in_bucket(uri: str, etag: str) -> str:
    return f"{uri} {etag}"


def bucket_and_name(uri: str) -> tuple[str, str]:
    bucket, _, name = uri.removeprefix(BUCKET_SCHEME).partition("/")
    return bucket, name


def as_bucket(store: ObjectStore) -> "BucketStore":
    if not hasattr(store, "slide_path"):
        raise SetupError(
            "This workspace has no object store to read s3:// from. Copy the files, or set HISTOLOOP_S3_URL."
        )
    return cast("BucketStore", store)


class Gathered:
    """The members under their names, in a folder that lasts as long as this. They are links, and outlast the cache."""

    def __init__(self, store: ObjectStore, scratch: Path, members: str) -> None:
        with disk_errors(scratch):
            self.folder = Path(tempfile.mkdtemp(dir=scratch))
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
            for name, kept in unpacked(members).items():
                (target := self.folder / checked_member(name)).parent.mkdir(parents=True, exist_ok=True)
                if kept.startswith(BUCKET_SCHEME):
                    uri, _, etag = kept.rpartition(" ")
                    os.link(as_bucket(store).slide_path(*bucket_and_name(uri), etag), target)
                else:
                    os.link(store.local_path(kept), target)


def checked_member(name: str) -> str:
    """It must not lead out of its folder."""
    checked_key(name.replace(":", "_"))
    return name
