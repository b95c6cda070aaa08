"""Reading and writing Parquet."""

import io
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import polars as pl

from iris_service.core.errors import InvalidInputError, UnreadableInputError
from iris_service.tables.blocks import BLOCK_CELLS, OVERFLOW, check_width, format_cell
from iris_service.tables.cells import extract_symbols
from iris_service.tables.documents import create_unpacked_size_error
from iris_service.tables.names import normalize_text
from iris_service.tables.options import ParseOptions
from iris_service.tables.output_columns import plan_columns
from iris_service.tables.table import Table

_MIN_BYTES_PER_CELL = 2  # As CSV, so that a table has about the same limit in both formats.
_NOT_A_QUANTITY = r"^\s*(?:0\d|\+|\d{16})"  # Codes, which would change as numbers.


def read_parquet(file: BinaryIO, options: ParseOptions, max_bytes: int | None) -> Table:
    try:
        scan = pl.scan_parquet(file.read())
        width = len(scan.collect_schema())
        check_width(width)
        if max_bytes and scan.select(pl.len()).collect().item() * width * _MIN_BYTES_PER_CELL > max_bytes:
            raise create_unpacked_size_error(max_bytes)
        frame = scan.collect()
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise UnreadableInputError("The Parquet file is damaged: write it again.") from None
    if not width:
        raise InvalidInputError("The table is empty.")
    table = Table.from_blocks(list(map(normalize_text, frame.columns)), _iterate_blocks(frame), options)
    table.source_frame = frame
    return table


def encode_parquet(table: Table, rows: pl.DataFrame, output_columns: Sequence[pl.Series]) -> bytes:
    """`rows` is the whole table as one block. The columns of a text format become numbers where nothing is lost."""
    input_indices, names = plan_columns(table.column_names, [column.name for column in output_columns])
    if table.source_frame is None:
        columns = [_convert_to_numbers(table, rows, index) for index in input_indices]
    else:
        columns = [table.source_frame.to_series(index) for index in input_indices]
    names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    if len(set(names)) < len(names):
        raise InvalidInputError("Parquet needs distinct column names: rename or remove the repeats.")
    buffer = io.BytesIO()
    pl.DataFrame(dict(zip(names, [*columns, *output_columns], strict=True))).write_parquet(buffer)
    return buffer.getvalue()


def _iterate_blocks(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    for rows in frame.iter_slices(1 + BLOCK_CELLS // frame.width):
        no_text, no_numbers = (
            pl.repeat(None, rows.height, dtype=dtype, eager=True) for dtype in (pl.String, pl.Float64)
        )
        columns = {str(index): _convert_to_text(column) for index, column in enumerate(rows)} | {OVERFLOW: no_text}
        for index, column in enumerate(rows):
            is_numeric = column.dtype.is_numeric()
            columns[f"number_{index}"] = column.cast(pl.Float64).fill_nan(None) if is_numeric else no_numbers
        yield pl.DataFrame(columns)


def _convert_to_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(
            [None if cell is None else str(format_cell(cell)) for cell in column.to_list()], dtype=pl.String
        )
    return column.cast(pl.String).replace("", None)


def _convert_to_numbers(table: Table, rows: pl.DataFrame, column_index: int) -> pl.Series:
    text = rows.to_series(column_index)
    if column_index in table.decimal_marks.ambiguous_cells or text.str.contains(_NOT_A_QUANTITY).any():
        return text
    integers = text.cast(pl.Int64, strict=False)
    if integers.null_count() == text.null_count():
        return integers
    numbers = table.extract_numbers(rows, column_index)
    value_count = (text.str.strip_chars() != "").sum()
    return numbers if numbers.count() == value_count and extract_symbols(text) is None else text
