"""Data frames as requests, and a scored table as a data frame. Importing this loads Polars."""

import io
import math
import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from iris_service.client.rows import encode_json, format_cell
lazy from iris_service.client.pandas_frames import convert_from_pandas, convert_to_pandas

# A worker scores JSON itself, and sends Parquet to a subprocess, which is faster only for more cells than this.
_MAX_JSON_CELLS = 10_000
# Text such as `$5`, `12%`, `(5)`, `1,200` or `1.200.000` is a number in a table, but not in a JSON row.
# It matches the first pattern and not the second. Other text that does so is only scored less quickly.
_POSSIBLE_NUMBER = r"\p{Sc}|^\P{L}*\d\P{L}*([eE][-+]?\d+\s*)?$"
_PLAIN_NUMBER_OR_DATE = r"^[-+]?\d*\.?\d*$|\d[-/:]\d"
_FIRST_OUTPUT_COLUMN = {"predict": r"predicted_(label|value)(_\d+)?", "cluster": r"cluster(_\d+)?"}


def convert_frame(frame: Any) -> pl.DataFrame:
    """A pandas or Polars frame, with types that the server reads as it would read the same table's CSV."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif not isinstance(frame, pl.DataFrame):
        frame = convert_from_pandas(frame)
    return pl.DataFrame([_convert_column(column) for column in frame.iter_columns()])


def _convert_column(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if isinstance(dtype, pl.Float32):  # A plain cast would turn 5.1 into 5.0999999.
        column = column.cast(pl.String).cast(pl.Float64)
    if dtype.is_float():  # In JSON an infinity would be null, which is a valid missing cell.
        has_infinity = column.max() == math.inf or column.min() == -math.inf  # Far faster to start than `is_infinite`.
        return column.fill_nan(None).cast(pl.String) if has_infinity else column
    if dtype in (pl.Categorical, pl.Enum, pl.Decimal, pl.Int128, pl.UInt128, pl.Null):
        return column.cast(pl.String)
    if dtype in (pl.Object, pl.Binary):
        return pl.Series(column.name, list(map(format_cell, column.to_list())), pl.String)
    return column


def prefers_json(table: pl.DataFrame, max_rows: int) -> bool:
    """Whether batches of `max_rows` are scored faster as JSON rows than as Parquet, and with the same results."""
    if min(table.height, max_rows) * table.width > _MAX_JSON_CELLS:
        return False
    if not (text_columns := [column for column in table.iter_columns() if column.dtype == pl.String]):
        return True
    cells = pl.concat(text_columns)
    return not (cells.str.contains(_POSSIBLE_NUMBER) & ~cells.str.contains(_PLAIN_NUMBER_OR_DATE)).any()


def convert_to_split(table: pl.DataFrame) -> dict[str, Any]:
    """pandas' `split` layout. With its default names, which count from 0, the columns are taken in order."""
    has_names = table.columns != list(map(str, range(table.width)))
    return {"columns": table.columns if has_names else None, "data": table.rows()}


def encode_split(table: pl.DataFrame) -> bytes:
    return encode_json(convert_to_split(table))


def encode_parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer, statistics=False)
    return buffer.getvalue()


def read_outputs(content: bytes, action: str) -> tuple[pl.DataFrame, int | None]:
    """The columns that scoring added to a Parquet table, and the version, which is None if it has no rows."""
    names = list(pl.read_parquet_schema(content))
    start = max(index for index, name in enumerate(names) if re.fullmatch(_FIRST_OUTPUT_COLUMN[action], name))
    # By index, because Polars reads some names as patterns.
    outputs = pl.scan_parquet(content).select(pl.nth(range(start, len(names)))).collect()
    version_name = next(name for name in outputs.columns if name.startswith("model_version"))
    return outputs, outputs[version_name][0] if outputs.height else None


def create_result_frame(batches: Sequence[pl.DataFrame], source: Any, can_skip_rows: bool) -> Any:
    """A frame of the kind of `source`, from the results of `read_outputs`."""
    outputs = pl.concat(batches).with_columns(pl.col(r"^prediction_set(_\d+)?$").str.json_decode(pl.List(pl.String)))
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return outputs
    return convert_to_pandas(outputs, source.index, is_nullable=can_skip_rows)
