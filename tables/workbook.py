"""Excel's `.xlsx`."""

import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from iris_service.core.errors import (
    ApplicationError,
    InvalidInputError,
    TooLargeError,
    UnreadableInputError,
    format_names,
    quote_text,
)
from iris_service.tables.blocks import create_blocks, format_cell
from iris_service.tables.footer import remove_footer
from iris_service.tables.formulas import find_uncalculated_cells
from iris_service.tables.header import SAMPLE_LINES, Line, find_header
from iris_service.tables.options import SUPPORTED_FORMATS, ParseOptions
from iris_service.tables.table import Table
from iris_service.tables.values import UNCALCULATED_TEXT

_SHEET_SAMPLE_ROWS = 50
_BYTES_PER_CELL = 8


class Sheet(NamedTuple):
    rows: list[list[Any]]
    merged_ranges: list[tuple[tuple[int, int], tuple[int, int]]]  # The first and the last (row, column) of each.


def read_workbook(
    file: BinaryIO, options: ParseOptions, expected_names: Collection[str], max_bytes: int | None
) -> Table:
    sheet = _select_sheet(_read_sheets(file, options.sheet, max_bytes), options.sheet)
    sample_rows = list(islice(_iterate_nonempty_rows(sheet.rows), SAMPLE_LINES))
    if not sample_rows:
        raise InvalidInputError("The table is empty.")
    sample = [Line(number, list(map(format_cell, row))) for number, row in sample_rows]
    header = find_header(sample, options.header, expected_names)

    _fill_merged_cells(sheet, header.skipped_line_count)
    rows = (row for _, row in _iterate_nonempty_rows(sheet.rows[header.skipped_line_count :]))
    blocks = create_blocks(rows, header.width, is_typed=True)
    table = Table.from_blocks(header.names or header.width, blocks, options, header_line_number=header.line_number)
    table.requires_bom = not all("".join(line.cells).isascii() for line in sample)
    remove_footer(table)
    return table


def _select_sheet(sheets: dict[str, Sheet], name: str | None) -> Sheet:
    if name:
        if name not in sheets:
            names = format_names(list(sheets))
            raise InvalidInputError(f"The workbook has no such sheet: set sheet to one of {names}.")
        return sheets[name]
    # Empty sheets and sheets of notes do not make the choice ambiguous.
    table_names = [name for name, sheet in sheets.items() if _has_numeric_rows(sheet)]
    if len(table_names) > 1:
        raise InvalidInputError(f"The workbook has several tables: set sheet to one of {format_names(table_names)}.")
    return (
        sheets[table_names[0]]
        if table_names
        else max(sheets.values(), key=lambda sheet: len(sheet.rows), default=Sheet([], []))
    )


def _has_numeric_rows(sheet: Sheet) -> bool:
    return sum(float in map(type, row) for row in sheet.rows[:_SHEET_SAMPLE_ROWS]) > 1


def _fill_merged_cells(sheet: Sheet, first_row_index: int) -> None:
    """Copy each merged value to its whole range, except a note that is merged across its row."""
    rows = sheet.rows
    remaining_cells = sum(map(len, rows))  # Valid ranges do not overlap, so they cover no more.
    for (top, left), (bottom, right) in sheet.merged_ranges:
        if not first_row_index <= top < len(rows) or left >= len(rows[top]):
            continue
        if top == bottom and sum(cell != "" for cell in rows[top][: right + 2]) == 1 and not left:
            continue
        width = len(rows[top][left : right + 1])
        for row in rows[top : bottom + 1]:
            row[left : left + width] = [rows[top][left]] * width
            remaining_cells -= width or 1
        if remaining_cells < 0:
            raise UnreadableInputError("The workbook has merged ranges that overlap: save it again, or as CSV.")


def _iterate_nonempty_rows(rows: list[list[Any]]) -> Iterator[tuple[int, list[Any]]]:
    for number, row in enumerate(rows, 1):
        if float in map(type, row) or any(format_cell(cell).strip() for cell in row):
            yield number, row


def _read_sheets(file: BinaryIO, requested_name: str | None, max_bytes: int | None) -> dict[str, Sheet]:
    """A hidden sheet is read only if it has `requested_name`."""
    try:
        _check_archive(file, max_bytes)
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        sheets = {
            metadata.name: _read_sheet(workbook, metadata.name, max_bytes)
            for metadata in workbook.sheets_metadata
            if metadata.visible == SheetVisibleEnum.Visible or metadata.name == requested_name
        }
        for name, row_index, column_index in find_uncalculated_cells(file):
            if name in sheets:
                _mark_uncalculated(sheets[name].rows, row_index, column_index)
        return sheets
    except ApplicationError, MemoryError:
        raise
    except Exception as error:  # zipfile, zlib and calamine raise many unrelated exception types.
        message = f"The file is a damaged workbook, or another kind of archive: use {SUPPORTED_FORMATS}."
        raise UnreadableInputError(message) from error


def _mark_uncalculated(rows: list[list[Any]], row_index: int, column_index: int) -> None:
    """The grid omits trailing rows and columns that hold only such cells. They have no header, or no data."""
    if row_index < len(rows) and column_index < len(rows[row_index]):
        rows[row_index][column_index] = UNCALCULATED_TEXT


def _check_archive(file: BinaryIO, max_bytes: int | None) -> None:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if max_bytes and sum(member.file_size for member in members) > max_bytes:
            raise TooLargeError(
                f"The workbook unpacks to more than the limit of {max_bytes:,} bytes (max_body_bytes): save it as CSV."
            )
        # `testzip` detects an understated size, and reads no more than was declared.
        if any(member.compress_type > zipfile.ZIP_DEFLATED for member in members) or archive.testzip():
            raise zipfile.BadZipFile


def _read_sheet(workbook: CalamineWorkbook, name: str, max_bytes: int | None) -> Sheet:
    """A sheet is read as a dense grid, so one distant cell can make a small file very large."""
    size_error = TooLargeError(
        f"The sheet {quote_text(name)} spans too many cells: clear any that are far from the table."
    )
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise size_error from None
        raise
    if max_bytes and (sheet.total_height + 1) * (sheet.total_width + 1) > max_bytes // _BYTES_PER_CELL:
        raise size_error
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for row in rows:
        if CellError in map(type, row):
            row[:] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
    return Sheet(rows, sheet.merged_cell_ranges)
