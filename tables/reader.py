"""Detecting a file's format and encoding, and reading it as a `Table`."""

import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

import chardet
import polars as pl

from iris_service.core.errors import UnreadableInputError
from iris_service.tables.delimited import read_delimited, read_text_chunk
from iris_service.tables.documents import create_unpacked_size_error
from iris_service.tables.json_tables import read_json
from iris_service.tables.options import (
    GZIP_SIGNATURE,
    PARQUET_SIGNATURE,
    SUPPORTED_FORMATS,
    ZIP_SIGNATURE,
    ParseOptions,
)
from iris_service.tables.parquet import read_parquet
from iris_service.tables.table import Table
from iris_service.tables.workbook import read_workbook

_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp932", "cp949", "gb18030"),
]
_ENCODING_SAMPLE_BYTES = 2**20
_FORMAT_SAMPLE_CHARACTERS = 1000
_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*[\[\]{"\d-])')
_JSON_WITH_PREAMBLE = re.compile(r'(?:(?:```|//|#).*\n)+[\s\[]*\{\s*"')
_ARFF_LIBSVM_MARKUP_OR_PDF = re.compile(
    r"(?i)(?:\s*+%.*+)*+\s*+@relation\s|(?:\s*+#.*+)*+\s*+[-+.,\d]+(?:[ \t]+(?:qid|\d+):[-+.\de]+){2,} *\n"
    r"|\s*+<[?!a-z]|%PDF"
)


def read_table(
    file: BinaryIO, options: ParseOptions, expected_names: Collection[str] = (), max_bytes: int | None = None
) -> Table:
    """`file` must be seekable. `expected_names` help to find the header. `max_bytes` limits a file once unpacked."""
    signature = file.read(len(PARQUET_SIGNATURE))
    file.seek(0)
    if signature.startswith(ZIP_SIGNATURE):
        return read_workbook(file, options, expected_names, max_bytes)
    if signature == PARQUET_SIGNATURE:
        return read_parquet(file, options, max_bytes)

    with _translate_stream_errors(options.encoding):
        if signature.startswith(GZIP_SIGNATURE):
            file = _open_gzip(file, max_bytes)
        encoding = options.encoding or _detect_encoding(file)
    stream = _NonClosingTextWrapper(file, encoding)
    with _translate_stream_errors(encoding):
        prefix = stream.read(_FORMAT_SAMPLE_CHARACTERS).removeprefix("\ufeff")
        if _JSON.match(prefix):
            table = read_json(prefix, stream, options, expected_names)
        elif _JSON_WITH_PREAMBLE.match(prefix):
            raise UnreadableInputError("The JSON has a comment or a code fence above it: remove that.")
        else:
            prefix += read_text_chunk(stream)
            if _ARFF_LIBSVM_MARKUP_OR_PDF.match(prefix):
                raise UnreadableInputError(f"The file's format is not supported: use {SUPPORTED_FORMATS}.")
            table = read_delimited(prefix, stream, options, expected_names)
    table.encoding = encoding.lower()
    table.requires_bom = table.encoding != "utf-8" and not prefix.isascii()
    table.blocks = _iterate_decoded(table.blocks, encoding)
    return table


def _open_gzip(file: BinaryIO, max_bytes: int | None) -> BinaryIO:
    unpacked = gzip.GzipFile(fileobj=file, mode="rb")
    if max_bytes and unpacked.seek(max_bytes + 1) > max_bytes:
        raise create_unpacked_size_error(max_bytes)
    unpacked.seek(0)
    return cast(BinaryIO, unpacked)


def _detect_encoding(file: BinaryIO) -> str:
    # chardet holds its input in memory, so it gets one chunk: the first that is not plain ASCII.
    chunks = iter(lambda: file.read(_ENCODING_SAMPLE_BYTES), b"")
    sample = next((chunk for chunk in chunks if not chunk.isascii() or b"\0" in chunk), b"")
    file.seek(0)
    results = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=_ENCODING_SAMPLE_BYTES, include_encodings=_ENCODINGS
    )
    encoding = max(results, key=_weigh_confidence)["encoding"]
    if encoding is None:
        raise UnreadableInputError(f"The file is not text: use {SUPPORTED_FORMATS}.")
    return encoding


def _weigh_confidence(result: chardet.DetectionDict) -> float:
    """A few accents fit several encodings about equally, and Windows-1252 is by far the most common of them."""
    confidence = result["confidence"]
    return 1.3 * confidence + 0.005 if result["encoding"] == "Windows-1252" else confidence


class _NonClosingTextWrapper(io.TextIOWrapper):
    def close(self) -> None:
        """The caller owns the underlying file."""


@contextmanager
def _translate_stream_errors(encoding: str | None) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise UnreadableInputError(f"The text is not all {encoding}: save it as UTF-8, or set encoding.") from None
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise UnreadableInputError("The gzip file is damaged or truncated: compress it again.") from None


def _iterate_decoded(blocks: Iterator[pl.DataFrame], encoding: str) -> Iterator[pl.DataFrame]:
    with _translate_stream_errors(encoding):
        yield from blocks
