"""Detecting each column's decimal mark."""

from dataclasses import dataclass, field

import polars as pl

from iris_service.core.errors import InvalidInputError, quote_text
from iris_service.tables.cells import NUMBER_PATTERNS

_SAMPLE_CELLS = 20_000
_POINT_CURRENCY = r"^[-(]?[$£¥]"  # Every locale that writes these before the number has a decimal point.


@dataclass(frozen=True)
class DecimalMarks:
    """`ambiguous_cells` has the row index and the text of a cell such as `1,234`, in a column that nothing settles."""

    default: str
    by_column: dict[int, str] = field(default_factory=dict)
    ambiguous_cells: dict[int, tuple[int, str]] = field(default_factory=dict)

    def get_mark(self, column_index: int) -> str:
        return self.by_column.get(column_index, self.default)

    def require_unambiguous(self, column_index: int, column_name: str) -> None:
        if column_index in self.ambiguous_cells:
            row_index, text = self.ambiguous_cells[column_index]
            raise InvalidInputError(
                f"{quote_text(text)} in row {row_index + 1} of {quote_text(column_name)} "
                "could hold a decimal mark or a thousands mark: set decimal to point or comma."
            )


def detect_decimal_marks(text: pl.DataFrame, separator: str) -> DecimalMarks:
    """A column has the mark that more of its cells require. `1,234` is valid with both, so it counts for neither.

    The other columns have the table's mark. That makes `1,234` a thousand only if the separator implies the same mark.
    """
    implied_mark = "," if separator == ";" else "."
    other_mark = "." if separator == ";" else ","
    margins = _count_margins(text.head(max(1, _SAMPLE_CELLS // text.width)))
    # A column with only the implied mark needs no more evidence, and most tables have no other.
    has_other_mark = text.select(pl.all().str.contains(other_mark, literal=True).any()).row(0)
    unsettled_indices = [index for index, margin in enumerate(margins) if not margin and has_other_mark[index]]
    if unsettled_indices:
        for index, margin in zip(unsettled_indices, _count_margins(text[:, unsettled_indices]), strict=True):
            margins[index] = margin
    by_column = {index: "." if margin > 0 else "," for index, margin in enumerate(margins) if margin}

    total = sum(margins)
    if total:
        default = "." if total > 0 else ","
    else:
        has_commas = separator == ";" and any(text.select(pl.all().str.contains(",", literal=True).any()).row(0))
        default = "," if has_commas else "."
    if total and default == implied_mark:
        return DecimalMarks(default, by_column)
    ambiguous_mark = implied_mark if total else other_mark
    candidate_indices = [index for index in range(text.width) if index not in by_column]
    return DecimalMarks(default, by_column, _find_ambiguous_cells(text, candidate_indices, ambiguous_mark))


def _count_margins(text: pl.DataFrame) -> list[int]:
    """For each column, how many more cells require a point than a comma."""
    if not text.height:
        return [0] * text.width
    cells = pl.concat(text.get_columns()).str.strip_chars()  # One series, so that each pattern is compiled once.
    matches_point = cells.str.contains(NUMBER_PATTERNS["."])
    matches_comma = cells.str.contains(NUMBER_PATTERNS[","]) & ~(matches_point & cells.str.contains(_POINT_CURRENCY))
    matches_comma |= matches_point & ~cells.str.contains("[.,]")
    margins = (matches_point.cast(pl.Int8) - matches_comma.cast(pl.Int8)).fill_null(0)
    return list(map(int, margins.to_numpy().reshape(text.width, -1).sum(axis=1)))


def _find_ambiguous_cells(text: pl.DataFrame, column_indices: list[int], mark: str) -> dict[int, tuple[int, str]]:
    ambiguous_cells = {}
    has_mark = text.select(pl.all().str.contains(mark, literal=True).any()).row(0)
    for index in filter(has_mark.__getitem__, column_indices):
        cells = text[:, index].str.strip_chars()
        is_ambiguous = cells.str.contains(mark, literal=True)
        for pattern in NUMBER_PATTERNS.values():
            is_ambiguous &= cells.str.contains(pattern)
        if len(row_indices := is_ambiguous.arg_true()):
            ambiguous_cells[index] = row_indices[0], cells[row_indices[0]]
    return ambiguous_cells
