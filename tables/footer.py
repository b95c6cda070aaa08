"""Leaving out the rows below a table's data: totals, and notes such as its source."""

import math
import re
from collections.abc import Iterator
from itertools import chain

import polars as pl

from iris_service.tables.cells import is_number
from iris_service.tables.table import Table

_MAX_FOOTER_ROWS = 20
_MIN_AGGREGATED_ROWS = 2
_MIN_TOTAL_RATIO = 3
_CERTAIN_NOTE = re.compile(r"(?i)(?:sources?|notes?|quelle):")
_NOTE = re.compile(r"(?i)[*†©]|#+ |```|[^\W\d][^:]{1,30}: |(?:source|generated|exported|end of) ")
_TOTALS_LABEL = re.compile(r"(?i)(?:(?:grand |sub)?totals?|sum|summe|gesamt|totale|totaal|итого|合計|合计):?")
_MEAN_LABEL = re.compile(r"(?i)(?:average|mean):?")


def remove_footer(table: Table) -> None:
    """Make `table.blocks` end at the last row of data, and record the others in `table.left_out_rows`."""
    blocks = _iterate_data_blocks(table, table.blocks)
    table.first_block = next(blocks)
    table.blocks = chain([table.first_block], blocks)


def _iterate_data_blocks(table: Table, blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    last_block, offset = next(blocks), 0
    for block in blocks:
        if block.height <= _MAX_FOOTER_ROWS:  # The footer may begin in the previous block.
            last_block = pl.concat([last_block, block])
            continue
        yield last_block
        last_block, offset = block, offset + last_block.height

    row_count = last_block.height
    while row_count > max(1, last_block.height - _MAX_FOOTER_ROWS):
        reason = _classify_last_row(table, last_block.head(row_count), is_whole_table=not offset)
        if not reason:
            break
        table.left_out_rows[offset + row_count] = reason
        row_count -= 1
    yield last_block.head(row_count)


def _classify_last_row(table: Table, block: pl.DataFrame, is_whole_table: bool) -> str | None:
    """Why the last row of `block` is not data, if there is a reason."""
    width = len(table.column_names)
    cells = {index: cell.strip() for index, cell in enumerate(block.row(-1)[:width]) if cell and cell.strip()}
    number_indices = [index for index, cell in cells.items() if is_number(cell)]
    text_indices = [index for index in cells if index not in number_indices]

    def is_unique(index: int) -> bool:
        return int((block.to_series(index).str.strip_chars() == cells[index]).sum()) == 1

    first_text = cells[text_indices[0]] if text_indices else ""
    is_mean = bool(_MEAN_LABEL.fullmatch(first_text))
    if (is_mean or _TOTALS_LABEL.fullmatch(first_text)) and len(text_indices) == 1 and is_unique(text_indices[0]):
        matches = (_is_aggregate(table, block, index, is_mean) for index in number_indices)
        # `Average` is also a common grade, so it needs more evidence.
        if not (is_whole_table and number_indices) or (all(matches) if is_mean else any(matches)):
            return "it holds totals"
    may_be_unlabelled = is_whole_table and len(text_indices) < 2 <= len(number_indices)
    if may_be_unlabelled and all(map(is_unique, text_indices)):
        matches = (_is_aggregate(table, block, index) and _is_outlier(table, block, index) for index in number_indices)
        if all(matches):
            return "it holds totals"

    if text_indices and text_indices[0] == min(cells) and 2 * len(cells) <= width + 1:
        is_marked = _CERTAIN_NOTE.match(first_text) or (_NOTE.match(first_text) and not number_indices)
        if is_marked and (width > 1 or first_text == "```") and is_unique(text_indices[0]):
            return "it is a note"
        if len(cells) == 1 < width and first_text.count(" ") > 1 and _is_numeric_column(table, block, text_indices[0]):
            return "it is a note"
    return None


def _is_aggregate(table: Table, block: pl.DataFrame, column_index: int, is_mean: bool = False) -> bool:
    """Whether the last cell is the sum or the mean of those above it, up to rounding."""
    numbers = table.extract_numbers(block, column_index)
    last_value, values = numbers[-1], numbers.head(-1).drop_nulls()
    if last_value is None or (values != 0).sum() < _MIN_AGGREGATED_ROWS:
        return False
    total = float(values.sum())
    return math.isclose(last_value, total / len(values) if is_mean else total, rel_tol=0.01 if is_mean else 1e-3)


def _is_outlier(table: Table, block: pl.DataFrame, column_index: int) -> bool:
    """Whether the last cell far exceeds the others. A row that equals a sum of one or two large values may be data."""
    magnitudes = table.extract_numbers(block, column_index).abs()
    return bool((magnitudes.head(-1) * _MIN_TOTAL_RATIO < magnitudes[-1]).all())


def _is_numeric_column(table: Table, block: pl.DataFrame, column_index: int) -> bool:
    return table.extract_numbers(block, column_index).count() > 0.9 * (block.to_series(column_index).count() - 1)
