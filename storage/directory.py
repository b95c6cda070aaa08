"""A `BlobStore` in a directory, with atomic rename and `flock`."""

import fcntl
import os
import threading
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import EllipsisType
from typing import BinaryIO

from iris_service.core.errors import StorageError
from iris_service.storage.blobs import create_write_conflict_error
from iris_service.storage.files import sync_directory, translate_write_errors, write_atomically

_TEMPORARY_NAME = ".pending"
_LOCK_NAME = ".lock"
_FIRST_READ_BYTES = 16_384


class _HeldLocks(threading.local):
    def __init__(self) -> None:
        self.directories: set[Path] = set()


_held_locks = _HeldLocks()


class _LeasedFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        with translate_write_errors():
            self._file.writelines(chunks)
            self._file.flush()

    def close(self) -> None:
        with suppress(OSError):  # Closing repeats a write that failed.
            self._file.close()


class DirectoryBlobStore:
    is_remote = False

    def __init__(self, root: Path) -> None:
        self._root = root
        self.location = str(root)

    def get(self, key: str) -> bytes | None:
        # Every scoring request calls this, so a small blob takes three system calls and no file object.
        try:
            descriptor = os.open(f"{self.location}/{key}", os.O_RDONLY)
        except FileNotFoundError, NotADirectoryError:
            return None
        try:
            content = os.read(descriptor, _FIRST_READ_BYTES)
            if len(content) < _FIRST_READ_BYTES:
                return content
            with open(descriptor, "rb", closefd=False) as file:
                return content + file.read()
        finally:
            os.close(descriptor)

    def get_etag(self, key: str) -> Hashable | None:
        try:
            status = os.stat(f"{self.location}/{key}")
        except FileNotFoundError, NotADirectoryError:
            return None
        # The kernel sets st_ctime_ns at every write, even by a copy that preserves st_mtime_ns.
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def list(self, prefix: str) -> list[str]:
        return [path.name for path in (self._root / prefix).glob("[!.]*")]

    def put(
        self,
        key: str,
        content: bytes,
        *,
        expected: bytes | EllipsisType | None = ...,
        durable: bool = True,
        private: bool = False,
    ) -> None:
        path = self._root / key
        with self._lock_directory(path.parent), translate_write_errors():
            if expected is not ... and self.get(key) != expected:
                raise create_write_conflict_error(key)
            with write_atomically(path, _TEMPORARY_NAME, 0o600 if private else 0o666, durable) as file:
                file.write(content)

    def delete(self, key: str) -> None:
        with translate_write_errors():
            (self._root / key).unlink(missing_ok=True)

    @contextmanager
    def lock(self, prefix: str) -> Iterator[None]:
        with self._lock_directory(self._root / prefix):
            yield

    def create_leased(self, key: str) -> _LeasedFile:
        path = self._root / key
        with self._lock_directory(path.parent), translate_write_errors():
            file = path.open("xb")
            fcntl.flock(file, fcntl.LOCK_EX)
        return _LeasedFile(file)

    def is_leased(self, key: str) -> bool:
        try:
            with (self._root / key).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def remove_temporary_files(self) -> None:
        for path in self._root.rglob(_TEMPORARY_NAME):
            with suppress(StorageError), self._lock_directory(path.parent):
                pass  # Acquiring the lock removes the file.

    def verify_conditional_writes(self) -> None:
        """`put` compares the content itself, under the lock."""

    @contextmanager
    def _lock_directory(self, directory: Path) -> Iterator[None]:
        """The kernel releases the lock of a process that dies."""
        if directory in _held_locks.directories:
            yield
            return
        with translate_write_errors():
            self._create_directory(directory)
            with open(directory / _LOCK_NAME, "ab") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX)
                (directory / _TEMPORARY_NAME).unlink(missing_ok=True)  # Left by a killed writer.
                _held_locks.directories.add(directory)
                try:
                    yield
                finally:
                    _held_locks.directories.remove(directory)

    def _create_directory(self, directory: Path) -> None:
        if directory.is_dir():
            return
        if directory == self._root:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # Versions hold training rows.
            return
        self._create_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        sync_directory(directory.parent)
