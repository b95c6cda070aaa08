"""A block: consecutive rows of a table, as a Polars frame.

For a table of `width` columns, a block has `width` columns of text, and then `OVERFLOW`. A block from JSON,
Parquet or a workbook then has `width` columns of floats, which hold the cells that were typed as numbers. The text of
those cells is written back to the user, but is never parsed as a number.
"""

from collections.abc import Iterable, Iterator, Sequence
from types import NoneType
from typing import Any

import orjson
import polars as pl

from iris_service.core.errors import InvalidInputError, TooLargeError

MAX_COLUMNS = 10_000
OVERFLOW = "overflow"  # The text of a row beyond the header's width.
BLOCK_CELLS = 500_000
_MAX_SPARSITY = 20


def list_text_columns(width: int) -> list[str]:
    return [*map(str, range(width)), OVERFLOW]


def create_block(rows: Sequence[Sequence[Any]], width: int, is_typed: bool = False) -> pl.DataFrame:
    """Short rows are padded. Unless `is_typed`, every cell is a string."""
    padded_rows = (row if len(row) == width else [*row[:width], *[""] * (width - len(row))] for row in rows)
    columns = list(zip(*padded_rows, strict=True)) or [()] * width
    overflow = ["".join(map(format_cell, row[width:])) if len(row) > width else "" for row in rows]
    column_types = [set(map(type, column)) for column in columns] if is_typed else []
    text_columns = list(map(_format_column, columns, column_types, strict=True)) if is_typed else columns
    block = pl.DataFrame(
        [
            pl.Series(name, cells, pl.String)
            for name, cells in zip(list_text_columns(width), [*text_columns, overflow], strict=True)
        ]
    ).select(pl.all().replace("", None))
    if not is_typed:
        return block
    number_columns = map(_create_number_column, columns, column_types, strict=True)
    return block.hstack([column.alias(f"number_{index}") for index, column in enumerate(number_columns)])


def _format_column(cells: Sequence[Any], cell_types: set[type]) -> Sequence[str | None]:
    if cell_types <= {str, NoneType}:
        return cells
    return list(map(str if cell_types == {int} else format_cell, cells))


def _create_number_column(cells: Sequence[Any], cell_types: set[type]) -> pl.Series:
    if cell_types.isdisjoint([int, float]):
        return pl.Series(dtype=pl.Float64).clear(len(cells))
    if cell_types == {int} and max(map(abs, cells)) < 1e308:
        cells = list(map(float, cells))
    elif cell_types != {float}:
        cells = [float(cell) if type(cell) in (int, float) and abs(cell) < 1e308 else None for cell in cells]
    return pl.Series(values=cells, dtype=pl.Float64).fill_nan(None)


def create_blocks(rows: Iterable[Sequence[Any]], width: int, is_typed: bool = False) -> Iterator[pl.DataFrame]:
    block_rows: list[Sequence[Any]] = []
    cell_count = 0
    for row in rows:
        block_rows.append(row)
        cell_count += len(row)
        if len(block_rows) * width >= BLOCK_CELLS:
            check_cell_density(cell_count, len(block_rows) * width)
            yield create_block(block_rows, width, is_typed)
            block_rows, cell_count = [], 0
    yield create_block(block_rows, width, is_typed)


def get_typed_numbers(block: pl.DataFrame, column_index: int) -> pl.Series | None:
    """The cells of the column that were typed as numbers, or None if the block has no types."""
    first_number_index = block.get_column_index(OVERFLOW) + 1
    return None if first_number_index == block.width else block.to_series(first_number_index + column_index)


def select_untyped_text(block: pl.DataFrame) -> pl.DataFrame:
    """The table's columns as text, with null for each cell that was typed as a number."""
    width = block.get_column_index(OVERFLOW)
    if block.width == width + 1:
        return block[:, :width]
    return block.select(
        pl.when(pl.nth(width + 1 + index).is_null()).then(pl.nth(index)).alias(str(index)) for index in range(width)
    )


def format_cell(cell: object) -> str:
    """A cell of JSON or of a workbook, as CSV would hold it."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0") if cell == cell else ""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, list | dict):
        try:
            return orjson.dumps(cell).decode()
        except orjson.JSONEncodeError:
            raise InvalidInputError(
                "A cell's JSON is nested too deeply, or holds a number that is too large."
            ) from None
    return "" if cell is None else str(cell)


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise TooLargeError(f"The table has more columns than the limit of {MAX_COLUMNS:,}.")


def check_cell_density(cell_count: int, padded_cell_count: int) -> None:
    """Padding short rows must not take far more work than the file's size suggests."""
    if padded_cell_count >= BLOCK_CELLS and cell_count * _MAX_SPARSITY < padded_cell_count:
        raise InvalidInputError("Most rows have far fewer cells than the table has columns: check the header.")
