"""The commands' input and output files. The path `-` is a standard stream."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from gzip import GzipFile
from pathlib import Path
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import BinaryIO, cast

from iris_service.core.errors import InvalidInputError
from iris_service.storage.files import write_atomically

_MAX_BUFFERED_BYTES = 16 * 2**20
_GZIP_LEVEL = 3


@contextmanager
def open_input(path: Path) -> Iterator[BinaryIO]:
    """Yield a seekable file. A pipe is first copied to a temporary file."""
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        if file.seekable() and not file.tell():
            yield file
            return
        with TemporaryFile() as copy:
            copyfileobj(file, copy)
            copy.seek(0)
            yield copy


@contextmanager
def open_output(path: Path | None, atomic_stdout: bool = False) -> Iterator[BinaryIO]:
    """Standard output, or a file that is replaced atomically. `atomic_stdout` buffers the former until success."""
    if path is None or str(path) == "-":
        with _buffer_stdout() if atomic_stdout else nullcontext(sys.stdout.buffer) as stdout:
            yield stdout
        sys.stdout.flush()  # Before any message, in case standard error is the same file.
    elif path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
    elif not path.parent.is_dir():
        raise InvalidInputError(f"There is no directory {path.parent} to write {path.name} in.")
    else:
        mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
        with write_atomically(path.resolve(), f".iris-service-{os.getpid()}", mode) as file:
            yield file


def compress_output(file: BinaryIO, path: Path | None) -> AbstractContextManager[BinaryIO]:
    """`file` itself, unless `path` ends in `.gz`."""
    if path and path.suffix.lower() == ".gz":
        return cast(BinaryIO, GzipFile("", "wb", _GZIP_LEVEL, file))
    return nullcontext(file)


@contextmanager
def _buffer_stdout() -> Iterator[BinaryIO]:
    with SpooledTemporaryFile(_MAX_BUFFERED_BYTES) as buffer:
        yield cast(BinaryIO, buffer)
        buffer.seek(0)
        copyfileobj(buffer, sys.stdout.buffer)
