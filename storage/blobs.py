"""The interface between the registry and a storage back end."""

from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager
from types import EllipsisType
from typing import Protocol

from iris_service.core.errors import ConflictError


class LeasedBlob(Protocol):
    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        """Stream the blob's whole content. Call this once. A retry iterates over `chunks` again."""

    def close(self) -> None:
        """End the lease."""


class BlobStore(Protocol):
    """Bytes under keys such as `models/iris/1.npz`. A prefix is a key's parent, such as `models/iris`.

    Every call blocks. A failed read raises `OSError`, and a rejected write raises `StorageError`. In a remote
    store, any call can raise `StoreUnavailableError`.
    """

    @property
    def is_remote(self) -> bool:
        """Whether each call is a network request, which is slow and can fail."""

    @property
    def location(self) -> str:
        """The value of `--store` that opens this store."""

    def get(self, key: str) -> bytes | None:
        """The blob's content, or None if there is no such blob."""

    def get_etag(self, key: str) -> Hashable | None:
        """A value that changes when the blob is replaced, or None if there is no such blob."""

    def list(self, prefix: str) -> list[str]:
        """The names of the blobs and prefixes directly under `prefix`, in any order."""

    def put(
        self,
        key: str,
        content: bytes,
        *,
        expected: bytes | EllipsisType | None = ...,
        durable: bool = True,
        private: bool = False,
    ) -> None:
        """Create or replace a blob atomically.

        If `expected` is given and `get(key)` differs from it, raise `ConflictError` and write nothing. A write that is
        not `durable` may be lost in a power failure. Only the owner can read a `private` blob.
        """

    def delete(self, key: str) -> None:
        """Delete the blob if it exists. This needs no free space."""

    def lock(self, prefix: str) -> AbstractContextManager[None]:
        """Exclude other writers from `prefix`, across threads and processes. It is reentrant."""

    def create_leased(self, key: str) -> LeasedBlob:
        """Create an empty blob. It is leased until the result is closed, or the process dies."""

    def is_leased(self, key: str) -> bool: ...

    def remove_temporary_files(self) -> None:
        """Remove the partial writes of killed processes."""

    def verify_conditional_writes(self) -> None:
        """Raise `InvalidInputError` if the back end would ignore `expected`. Writing verifies this too."""


def create_write_conflict_error(key: str) -> ConflictError:
    return ConflictError(f"Another writer changed {key} in the store: try again.")
