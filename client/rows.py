"""Recognizing, encoding and splitting a caller's rows, without importing NumPy or a data frame library."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any, Protocol

import orjson
lazy import polars as pl


class Array(Protocol):
    """A NumPy array, or a pandas or Polars data frame."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class Frame(Protocol):
    """A pandas or Polars data frame."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def columns(self) -> Any: ...


Row = Mapping[str, Any]
Cell = float | str | bool | date | None
type Rows = Sequence[Row] | Sequence[list[Any] | tuple[Any, ...]] | Sequence[Sequence[float]] | Array | pl.LazyFrame

_FRAME_TYPES = ("pandas", "DataFrame"), ("polars", "DataFrame"), ("polars", "LazyFrame")


def encode_json(value: Any) -> bytes:
    return orjson.dumps(value, default=_convert_to_builtin, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _convert_to_builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "to_dict"):  # A pandas Series keeps its names.
        return value.to_dict()
    if hasattr(value, "tolist"):
        return value.tolist()
    return format_cell(value)


def format_cell(value: Any) -> str | None:
    """Dates, decimals and the like as text, or None for a missing value."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def is_frame(rows: Any) -> bool:
    """A library that is not imported cannot have created `rows`."""
    return any(isinstance(rows, getattr(sys.modules.get(module), name, ())) for module, name in _FRAME_TYPES)


def is_single_row(rows: Any) -> bool:
    """One row of named values, or of plain values."""
    return hasattr(rows, "keys") or (len(rows) > 0 and (isinstance(rows[0], str) or not hasattr(rows[0], "__len__")))


def split_batches(
    rows: Any, encode: Callable[[Any], bytes], max_rows: int, max_bytes: int
) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the body of each batch. There is always at least one."""
    offset = 0
    while True:
        batch = rows[offset : offset + max_rows]
        body = encode(batch)
        if len(body) > max_bytes and len(batch) > 1:
            max_rows = max(1, len(batch) * max_bytes * 9 // (10 * len(body)))
            continue
        yield offset, body
        offset += max_rows
        if offset >= len(rows):
            return
