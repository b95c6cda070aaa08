"""A `BlobStore` in an S3 bucket, with conditional writes and leases."""

import threading
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import EllipsisType
from typing import Self

from iris_service.core.errors import ConflictError, InvalidInputError, StorageError
from iris_service.storage.blobs import create_write_conflict_error
from iris_service.storage.s3.bucket import Bucket
from iris_service.storage.s3.leases import Lease, LeaseManager, create_probe_key

_LEASE_PREFIX = ".leases"  # Its keys are never reused, so an expired one can be deleted.
_LOCK_PREFIX = ".locks"


class _HeldLocks(threading.local):
    def __init__(self) -> None:
        self.leases: dict[str, Lease] = {}


class _LeasedObject:
    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket, self._key = bucket, key
        self._lease = Lease(bucket, _get_lease_key(key), None)

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        self._bucket.upload_chunks(self._key, chunks)

    def close(self) -> None:
        self._lease.release()


class S3BlobStore:
    is_remote = True

    def __init__(self, location: str) -> None:
        self._bucket = Bucket(location)
        self.location = location.rstrip("/")
        self._leases = LeaseManager(self._bucket)
        self._held_locks = _HeldLocks()
        self._is_verified = False

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        """Each worker opens its own connections."""
        return type(self), (self.location,)

    def get(self, key: str) -> bytes | None:
        stored = self._bucket.get_object(key)
        return stored.content if stored else None

    def get_etag(self, key: str) -> Hashable | None:
        stored = self._bucket.get_object(key, with_content=False)
        return stored.etag if stored else None

    def list(self, prefix: str) -> list[str]:
        return [name for name in self._bucket.list_names(prefix) if not name.startswith(".")]

    def put(
        self,
        key: str,
        content: bytes,
        *,
        expected: bytes | EllipsisType | None = ...,
        durable: bool = True,
        private: bool = False,
    ) -> None:
        """Every write is durable, and the bucket's policy decides who reads it."""
        self.verify_conditional_writes()
        stored = self._bucket.get_object(key) if isinstance(expected, bytes) else None
        self._require_held_locks()
        if expected is ...:
            self._bucket.put_object(key, content)
        elif expected == (stored and stored.content):
            self._bucket.put_conditionally(key, content, stored.etag if stored else None)
        else:
            raise create_write_conflict_error(key)

    def delete(self, key: str) -> None:
        self._require_held_locks()
        self._bucket.delete_object(key)

    @contextmanager
    def lock(self, prefix: str) -> Iterator[None]:
        """A dead holder's lock is free when its lease ends."""
        leases = self._held_locks.leases
        if prefix in leases:
            yield
            return
        self.verify_conditional_writes()
        leases[prefix] = self._leases.acquire_lease(f"{_LOCK_PREFIX}/{_flatten_key(prefix) or 'root'}")
        try:
            yield
        finally:
            leases.pop(prefix).release()

    def create_leased(self, key: str) -> _LeasedObject:
        blob = _LeasedObject(self._bucket, key)
        try:
            self.put(key, b"", expected=None)
        except BaseException:
            blob.close()
            raise
        return blob

    def is_leased(self, key: str) -> bool:
        return self._leases.is_held(_get_lease_key(key))

    def remove_temporary_files(self) -> None:
        with suppress(StorageError):
            for name in self._bucket.list_names(_LEASE_PREFIX):
                if not self._leases.is_held(f"{_LEASE_PREFIX}/{name}"):
                    self._bucket.delete_object(f"{_LEASE_PREFIX}/{name}")

    def verify_conditional_writes(self) -> None:
        if self._is_verified:
            return
        key = create_probe_key()
        old_etag = self._bucket.put_conditionally(key, b"first", None)
        try:
            self._bucket.put_conditionally(key, b"second", old_etag)
            for header, etag in ("If-None-Match", None), ("If-Match", old_etag):
                with suppress(ConflictError):
                    self._bucket.put_conditionally(key, b"third", etag)
                    raise InvalidInputError(
                        f"The store's S3 server ignores {header} on writes, so replicas would overwrite each other's "
                        "versions: upgrade it, or use another store."
                    )
        finally:
            with suppress(StorageError):
                self._bucket.delete_object(key)
        self._is_verified = True

    def _require_held_locks(self) -> None:
        """A process that was suspended or disconnected must not write under a lock that another may have taken."""
        for lease in self._held_locks.leases.values():
            lease.require_current()


def _get_lease_key(key: str) -> str:
    return f"{_LEASE_PREFIX}/{_flatten_key(key)}"


def _flatten_key(key: str) -> str:
    return key.replace("/", ".")
