"""Writing a user's table as CSV, with output columns appended."""

import codecs
import io

import polars as pl

from iris_service.tables.cells import NUMBER_PATTERNS
from iris_service.tables.output_columns import plan_columns
from iris_service.tables.table import Table

_FORMULA_START = r"^(?:\s*[-=+@]|[\t\r])"
_INERT_SIGNED_TEXT = r"^ *[-+][\p{L}\d _.-]*$"  # It cannot call a function, or refer to another sheet or program.
_CELL_REFERENCE = r"(?i)[-+ ](?:[a-z]{1,3}\d+|r\d*c\d*)(?:$|[- ])"


def escape_formulas(cells: pl.Series) -> pl.Series:
    """Prefix `'` to each cell that could act as a formula. Signed numbers, keys and phone numbers are unchanged."""
    # Comparisons exclude the cells that start with a digit or an ASCII letter, several times faster than the pattern.
    indices = ((cells < "0") | ((cells >= ":") & (cells < "A")) | (cells > "~")).arg_true()
    if len(indices):
        indices = indices.filter(cells.gather(indices).str.contains(_FORMULA_START))
    if len(indices):  # Most are negative numbers, which a cast finds fastest.
        indices = indices.filter(cells.gather(indices).cast(pl.Float64, strict=False).is_null())
    if not len(indices):
        return cells
    candidates = cells.gather(indices)
    is_formula = ~candidates.str.contains(_INERT_SIGNED_TEXT) | candidates.str.contains(_CELL_REFERENCE)
    is_formula &= ~candidates.str.strip_chars().str.contains("|".join(NUMBER_PATTERNS.values()))
    return cells.clone().scatter(indices.filter(is_formula), "'" + candidates.filter(is_formula))


class CsvWriter:
    def __init__(self, table: Table, output_names: list[str]) -> None:
        self._table = table
        self._input_indices, self._names = plan_columns(table.column_names, output_names)

    def encode_header(self) -> bytes:
        names = pl.Series(self._names)
        if self._table.separator != " ":
            names = names.replace("", None)
        bom = codecs.BOM_UTF8 if self._table.requires_bom else b""
        return bom + self._encode_frame(escape_formulas(names).to_frame().transpose())

    def encode_rows(self, block: pl.DataFrame, output_columns: list[pl.Series]) -> bytes:
        """Text in `output_columns` must already have passed through `escape_formulas`."""
        columns = [block.to_series(index) for index in self._input_indices]
        if columns:
            cells = escape_formulas(pl.concat(columns))  # A call for each column would be slow in a wide table.
            columns = [cells.slice(index * block.height, block.height) for index in range(len(columns))]
        columns += output_columns
        return self._encode_frame(pl.DataFrame([column.alias(str(index)) for index, column in enumerate(columns)]))

    def _encode_frame(self, frame: pl.DataFrame) -> bytes:
        buffer = io.BytesIO()
        separator = self._table.separator
        try:
            frame.write_csv(
                buffer,
                include_header=False,
                separator=separator,
                decimal_comma=self._table.decimal_marks.default == ",",
                null_value="NA" if separator == " " else "",
            )
        except OSError as error:  # This is how Polars reports that `buffer` could not grow.
            raise MemoryError from error
        return buffer.getvalue()
