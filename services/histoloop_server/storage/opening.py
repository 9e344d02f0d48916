"""The store that the environment names, or else the workspace's folder."""

from pathlib import Path

from histoloop.transport.embedded import STORE_FOLDER
from histoloop_server import settings
from histoloop_server.storage.scratch import DiskCache
from histoloop_server.storage.store import FolderStore, ObjectStore


def open_store(workspace: Path, scratch: Path) -> ObjectStore:
    if not (url := settings.encrypted("S3_URL")):
        return FolderStore(workspace / STORE_FOLDER)
    from histoloop_server.storage.bucket import BucketStore

    return BucketStore(url, DiskCache(scratch / "cache", int(settings.number("CACHE_GB", 20) * 1e9)))
