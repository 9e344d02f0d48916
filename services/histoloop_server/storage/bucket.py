"""MinIO, or any other server that speaks S3. Only plain calls are used."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO, cast
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.datatypes import Object
from minio.deleteobjects import DeleteObject
from minio.error import InvalidResponseError, S3Error, ServerError

from histoloop.errors import NotFound, Outage, SetupError, StorageFull, UnreadableFile
from histoloop_server import settings
from histoloop_server.observing.stages import stage
from histoloop_server.storage.scratch import DiskCache
from histoloop_server.storage.store import checked_key, digest, disk_errors

_FULL = ("XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded", "InsufficientStorage")
_REFUSED = (
    "AccessDenied",
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "NoSuchBucket",
    "AuthorizationHeaderMalformed",
)
_PART_BYTES = 16 << 20


class BucketStore:
    """The workspace's objects, and slides in other buckets of the same server. Both are read through one disk cache."""

    def __init__(self, url: str, cache: DiskCache) -> None:
        parts = urlsplit(url)
        self.bucket, _, prefix = parts.path.strip("/").partition("/")
        if not self.bucket:
            raise SetupError(
                f"HISTOLOOP_S3_URL is {url!r}. End it in the bucket's name, as in https://host:9000/histoloop."
            )
        self._prefix, self._cache, self._host = prefix and f"{prefix}/", cache, parts.netloc
        # With these given, the client never asks a metadata address or the server for them.
        self._client = Minio(
            parts.netloc,
            access_key=settings.required("S3_ACCESS_KEY", "the object store's user"),
            secret_key=settings.required("S3_SECRET_KEY", "that user's secret"),
            region=settings.text("S3_REGION", "us-east-1"),
            secure=parts.scheme == "https",
            http_client=urllib3.PoolManager(
                maxsize=32,
                timeout=urllib3.Timeout(connect=5, read=60),
                retries=urllib3.Retry(2, backoff_factor=0.1, status_forcelist=[500, 502, 503, 504]),
                ssl_context=settings.trusting(),
            ),
        )

    def create(self) -> None:
        with self._errors("find"):
            if not self._client.bucket_exists(self.bucket):
                self._client.make_bucket(self.bucket)

    def exists(self, key: str) -> bool:
        try:
            self.describe(self.bucket, self._name(key))
        except NotFound:
            return False
        return True

    def read(self, key: str) -> bytes:
        return self.local_path(key).read_bytes()

    def write(self, key: str, content: bytes | IO[bytes]) -> None:
        stream, size = (io.BytesIO(content), len(content)) if isinstance(content, bytes) else (content, -1)
        with self._errors("write"):
            self._client.put_object(self.bucket, self._name(key), cast(BinaryIO, stream), size, part_size=_PART_BYTES)
        self._cache.drop(f"objects/{key}")

    def local_path(self, key: str) -> Path:
        return self._cache.path(
            f"objects/{checked_key(key)}", lambda path: self._download(self.bucket, self._name(key), "", path)
        )

    def delete(self, key: str) -> None:
        with self._errors("delete"):
            self._client.remove_object(self.bucket, self._name(key))
        self._cache.drop(f"objects/{key}")

    def delete_below(self, prefix: str) -> None:
        keys = list(self.keys(prefix))
        with self._errors("delete"):
            for failure in self._client.remove_objects(self.bucket, (DeleteObject(self._name(key)) for key in keys)):
                raise Outage(f"The object store at {self._host} would not delete an object ({failure.code}).")
        for key in keys:
            self._cache.drop(f"objects/{key}")

    def keys(self, prefix: str) -> Iterator[str]:
        for each in self.listed(self.bucket, f"{self._name(prefix)}/", recursive=True):
            yield str(each.object_name).removeprefix(self._prefix)

    def children(self, prefix: str) -> list[str]:
        return [
            str(each.object_name).removeprefix(self._prefix).rstrip("/")
            for each in self.listed(self.bucket, f"{self._name(prefix)}/")
        ]

    def forget(self) -> None:
        self._cache.clear()

    def holds(self, bucket: str, name: str) -> bool:
        """Whether that is one of the workspace's own."""
        return bucket == self.bucket and name.startswith(self._prefix)

    def listed(self, bucket: str, prefix: str, recursive: bool = False) -> list[Object]:
        with self._errors("list"):
            return list(self._client.list_objects(bucket, prefix, recursive))

    def describe(self, bucket: str, name: str) -> Object:
        with self._errors("find"):
            return self._client.stat_object(bucket, name)

    def head(self, bucket: str, name: str, size_bytes: int) -> bytes:
        with self._errors("read"), self._client.get_object(bucket, name, 0, size_bytes) as reply:
            return reply.read()

    def slide_path(self, bucket: str, name: str, etag: str) -> Path:
        """A copy of an object of any bucket, as it was when it had that tag."""
        try:
            return self._cache.path(
                f"slides/{digest(bucket, name, etag)}", lambda path: self._download(bucket, name, etag, path)
            )
        except NotFound:
            raise UnreadableFile(
                "It is no longer there. If it has moved, add it from its new place; its labels are kept."
            ) from None

    def _download(self, bucket: str, name: str, etag: str, path: Path) -> None:
        headers: dict[str, str | list[str] | tuple[str]] = {"If-Match": f'"{etag}"'} if etag else {}
        with (
            self._errors("read"),
            disk_errors(path),
            self._client.get_object(bucket, name, request_headers=headers) as reply,
            path.open("wb") as file,
        ):
            shutil.copyfileobj(reply, file, 1 << 20)

    def _name(self, key: str) -> str:
        return self._prefix + checked_key(key)

    @contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        store = f"The object store at {self._host}"
        try:
            with stage(f"store {action}"):
                yield
        except S3Error as error:
            if error.code == "NoSuchKey":
                raise NotFound(f"{store} has lost {error.object_name}. Restore the workspace from a backup.") from error
            if error.code == "PreconditionFailed":
                raise UnreadableFile("It has changed since it was added. Restore it, or add it again.") from error
            if error.code in _FULL:
                raise StorageFull(
                    f"{store} is full. Nothing that was saved is lost: make room, then try again."
                ) from error
            if error.code in _REFUSED:
                raise SetupError(
                    f"{store} refuses ({error.code}). Check the bucket, the keys and the region."
                ) from error
            raise Outage(f"{store} cannot answer now ({error.code}).") from error
        except (urllib3.exceptions.HTTPError, ServerError, InvalidResponseError) as error:
            cause = type(getattr(error, "reason", None) or error).__name__
            raise Outage(
                f"{store} does not answer ({cause}). Check that it runs, and that its certificate is trusted."
            ) from error
