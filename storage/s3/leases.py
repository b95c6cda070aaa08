"""Leases: objects that a live process keeps rewriting. Only the server's clock dates them, so skew does not matter."""

import random
import secrets
import threading
import time
from contextlib import suppress

from iris_service.core.errors import (
    ConflictError,
    DiskFullError,
    ReadOnlyError,
    StorageError,
    StoreUnavailableError,
)
from iris_service.storage.s3.bucket import PROBE_PREFIX, Bucket, StoredObject

LEASE_SECONDS = 10

_RENEWAL_SECONDS = 2
_MARGIN_SECONDS = 2  # The server's timestamps are in whole seconds.
_MAX_BACKOFF_SECONDS = 0.25
_CLOCK_TTL_SECONDS = 60


class Lease:
    def __init__(self, bucket: Bucket, key: str, etag: str | None) -> None:
        """Raise `ConflictError` unless the object at `key` still has `etag`."""
        self._bucket, self._key, self._etag = bucket, key, etag
        self._holder_id = secrets.token_hex(16).encode()
        self._renew_lease()
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._renew_until_stopped, name="lease", daemon=True)
        self._thread.start()

    def require_current(self) -> None:
        if time.monotonic() > self._expiry_time:
            raise StoreUnavailableError("The store's lock expired before the change was complete: try again.")

    def release(self) -> None:
        """It writes an empty object, because a deletion has no condition and could remove the next holder's lease."""
        self._stop_event.set()
        self._thread.join()
        with suppress(ConflictError, StorageError):  # It has expired, or it will.
            self._write_content(b"")

    def _renew_lease(self) -> None:
        start_time = time.monotonic()
        self._write_content(b"%b %f" % (self._holder_id, start_time))  # The ETag changes only with the content.
        self._expiry_time = start_time + LEASE_SECONDS - _MARGIN_SECONDS

    def _write_content(self, content: bytes) -> None:
        try:
            self._etag = self._bucket.put_conditionally(self._key, content, self._etag)
        except ConflictError:
            stored = self._bucket.get_object(self._key)
            if not stored or not stored.content.startswith(self._holder_id):
                raise
            # The server applied an earlier renewal after it had timed out.
            self._etag = self._bucket.put_conditionally(self._key, content, stored.etag)

    def _renew_until_stopped(self) -> None:
        with suppress(ConflictError):  # Another process has taken it.
            while not self._stop_event.wait(_RENEWAL_SECONDS):
                with suppress(StorageError):
                    self._renew_lease()


class LeaseManager:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._clock_offset = 0.0  # From `time.monotonic` to the server's clock.
        self._clock_expiry_time = -1.0

    def acquire_lease(self, key: str) -> Lease:
        """Wait until the lease is released or has expired."""
        backoff_seconds = 0.01
        while True:
            stored = self._bucket.get_object(key)
            if not self._is_current(stored):
                with suppress(ConflictError):
                    return Lease(self._bucket, key, stored.etag if stored else None)
            time.sleep(random.uniform(0, backoff_seconds))
            backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)

    def is_held(self, key: str) -> bool:
        return self._is_current(self._bucket.get_object(key))

    def _is_current(self, stored: StoredObject | None) -> bool:
        return bool(stored and stored.content and self._read_server_time() < stored.modified_time + LEASE_SECONDS)

    def _read_server_time(self) -> float:
        """From the timestamp of a new object, as obstore does not give the `Date` header."""
        if time.monotonic() > self._clock_expiry_time:
            key = create_probe_key()
            try:
                self._bucket.put_object(key, b"")
            except ReadOnlyError, DiskFullError:
                return time.time()
            clock = self._bucket.get_object(key, with_content=False)
            self._clock_offset = (clock.modified_time if clock else time.time()) - time.monotonic()
            self._clock_expiry_time = time.monotonic() + _CLOCK_TTL_SECONDS
            self._bucket.delete_object(key)
        return time.monotonic() + self._clock_offset


def create_probe_key() -> str:
    """For a temporary object. Each is unique, because servers slow down concurrent writes to one key."""
    return f"{PROBE_PREFIX}/{secrets.token_hex(16)}"
