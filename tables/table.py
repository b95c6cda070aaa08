"""A table that is read one block at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

import polars as pl

from iris_service.tables.blocks import create_block, get_typed_numbers, select_untyped_text
from iris_service.tables.cells import parse_numbers
from iris_service.tables.decimal_marks import DecimalMarks, detect_decimal_marks
from iris_service.tables.options import DECIMAL_MARKS, ParseOptions


@dataclass
class Table:
    """Column names, and blocks of rows.

    Attributes:
        blocks: Can be iterated once, and starts with `first_block`.
        requires_bom: Whether Excel needs a byte order mark to display this text.
        is_explicit_text: Whether the column with this index marks this text as text, by quotes or by type.
        left_out_rows: The reason for each row that is not data, by row number. It is filled as `blocks` is read.
        source_frame: The columns with their own types, where the format has them.
    """

    column_names: list[str]
    has_header: bool
    blocks: Iterator[pl.DataFrame]
    first_block: pl.DataFrame
    decimal_marks: DecimalMarks
    separator: str = ","
    header_line_number: int | None = None
    encoding: str | None = None
    requires_bom: bool = False
    is_explicit_text: Callable[[int, str], bool] = lambda column_index, text: text != "#N/A"
    left_out_rows: dict[int, str] = field(default_factory=dict)
    source_frame: pl.DataFrame | None = None

    @classmethod
    def from_blocks(
        cls,
        header: list[str] | int,
        blocks: Iterable[pl.DataFrame],
        options: ParseOptions,
        separator: str = ",",
        header_line_number: int | None = None,
    ) -> Self:
        """`header` is the column names, or the width of a table that has none."""
        if isinstance(header, int):
            column_names, has_header = [f"column_{number}" for number in range(1, header + 1)], False
        else:
            is_pandas_default = header == list(map(str, range(len(header))))
            column_names, has_header = header, not is_pandas_default
        width = len(column_names)

        nonempty_blocks = (block for block in blocks if block.height)
        first_block = next(nonempty_blocks, None)
        if first_block is None:
            first_block = create_block([], width)
        if options.decimal:
            decimal_marks = DecimalMarks(DECIMAL_MARKS[options.decimal])
        else:
            decimal_marks = detect_decimal_marks(select_untyped_text(first_block), separator)
        all_blocks = chain([first_block], nonempty_blocks)
        return cls(column_names, has_header, all_blocks, first_block, decimal_marks, separator, header_line_number)

    def extract_plain_numbers(self, block: pl.DataFrame, column_index: int) -> pl.Series | None:
        """As `extract_numbers`, or None unless each cell is empty, typed, or a number with no formatting."""
        text, numbers = block.to_series(column_index), get_typed_numbers(block, column_index)
        if numbers is None and self.decimal_marks.get_mark(column_index) == ".":
            numbers = text.cast(pl.Float64, strict=False)
        return numbers if numbers is not None and numbers.null_count() == text.null_count() else None

    def extract_numbers(self, block: pl.DataFrame, column_index: int) -> pl.Series:
        """The column's cells as floats, or null."""
        if (numbers := self.extract_plain_numbers(block, column_index)) is not None:
            return numbers
        text, typed = block.to_series(column_index), get_typed_numbers(block, column_index)
        decimal_mark = self.decimal_marks.get_mark(column_index)
        if typed is None:
            return parse_numbers(text, decimal_mark)
        return typed.zip_with(typed.is_not_null(), parse_numbers(text.set(typed.is_not_null(), None), decimal_mark))
