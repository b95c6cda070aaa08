"""Finding the column names among a file's first lines."""

from collections import Counter
from collections.abc import Collection
from itertools import zip_longest
from typing import NamedTuple

from iris_service.core.errors import InvalidInputError
from iris_service.tables.blocks import check_width
from iris_service.tables.cells import is_number
from iris_service.tables.names import (
    UNITS,
    is_identifier_name,
    is_time_name,
    is_usual_target_name,
    normalize_name,
    normalize_text,
)
from iris_service.tables.values import MISSING_VALUES

SAMPLE_LINES = 200
_MAX_BODY_ROWS = 30
_OTHER_UNITS = {"%", "°c", "°f", "c", "ppm", "pa", "kpa", "hpa", "deg", "°", "h", "min", "$", "€", "£", "¥"}


class Line(NamedTuple):
    number: int  # From 1. For a quoted cell that spans lines, it is the last of them.
    cells: list[str]


class Header(NamedTuple):
    names: list[str]  # Empty if the table has no header.
    width: int
    skipped_line_count: int  # The lines above the data.
    line_number: int | None = None


def select_body_rows(lines: list[Line]) -> list[list[str]]:
    """Rows from the second half of `lines`, which are assumed to be data."""
    return [line.cells for line in lines[len(lines) // 2 :][-_MAX_BODY_ROWS:]]


def find_header(sample: list[Line], line_number: int | None, expected_names: Collection[str]) -> Header:
    """Find the header in `sample`, which has no empty lines.

    Args:
        line_number: The `header` setting: a line, 0 for no header, or None to detect it.
        expected_names: Names that identify a line as the header.
    """
    check_width(max(len(line.cells) for line in sample))
    lines = [Line(number, list(map(normalize_text, cells))) for number, cells in sample]
    profile = _BodyProfile(select_body_rows(lines))
    if line_number is None:
        if _is_count_line(lines[0].cells, profile):
            return Header([], profile.width, lines[0].number)
        if header := _combine_header_rows(lines, profile):
            return header
        header_index = _find_numeric_names(lines, expected_names)
        if header_index is None:
            header_index = _detect_header_index(lines, profile, set(map(normalize_name, expected_names)))
    else:
        header_index = next((index for index, line in enumerate(lines) if line.number == line_number), None)
        if line_number and header_index is None:
            raise InvalidInputError(f"header is {line_number}, but that line is empty or past the end of the file.")

    if header_index is None:
        # Only titles are skipped, because a wider line may be a data row with invalid cells.
        first_row = next((line for line in lines if not profile.is_title(line.cells)), lines[0])
        skipped_line_count = max((line.number for line in lines if line.number < first_row.number), default=0)
        return Header([], _compute_mode([len(row) for row in profile.rows]), skipped_line_count)

    header_line, *following_lines = lines[header_index:]
    names = profile.align_cells(header_line.cells)
    # Categories such as `M` and `USD` look like units too, but a row of data has no text in a numeric column.
    if following_lines and profile.extract_names(cells := following_lines[0].cells) and _is_unit_row(cells):
        names = _append_units(names, profile.align_cells(cells))
        return Header(names, len(names), following_lines[0].number, header_line.number)
    return Header(names, len(names), header_line.number, header_line.number)


class _BodyProfile:
    """The width of the data rows, and which of their columns are numeric."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.rows = rows
        self.width = _compute_mode([_measure_width(row) for row in rows])
        self.numeric_indices = [index for index in range(self.width) if self._is_numeric_column(index)]
        first_cells = [row[0] for row in rows]
        has_fractions = any(is_number(cell) and not cell.isdigit() for cell in first_cells)
        self._has_row_names = len(set(first_cells)) == len(first_cells) and not has_fractions

    def align_cells(self, cells: list[str]) -> list[str]:
        """R writes no header cell above its row names."""
        return ["", *cells] if self._has_row_names and len(cells) == self.width - 1 else cells

    def is_data(self, cells: list[str]) -> bool:
        return 2 * sum(map(is_number, self._select_numeric_columns(cells))) > len(self.numeric_indices)

    def is_title(self, cells: list[str]) -> bool:
        return self.width > 1 and sum(map(bool, cells)) == 1 and not is_number("".join(cells))

    def extract_names(self, cells: list[str]) -> list[str]:
        """The text cells above numeric columns."""
        candidates = self._select_numeric_columns(self.align_cells(cells))
        return [cell for cell in candidates if cell not in MISSING_VALUES and not is_number(cell)]

    def _select_numeric_columns(self, cells: list[str]) -> list[str]:
        return [cells[index] for index in self.numeric_indices if index < len(cells)]

    def _is_numeric_column(self, index: int) -> bool:
        cells = [row[index] for row in self.rows if index < len(row) and row[index] not in MISSING_VALUES]
        return 2 * sum(map(is_number, cells)) > len(cells)


def _detect_header_index(lines: list[Line], profile: _BodyProfile, expected_names: set[str]) -> int | None:
    if not profile.numeric_indices:
        return _detect_text_header_index(lines, profile, expected_names)
    data_index = next((index for index, line in enumerate(lines) if profile.is_data(line.cells)), len(lines))
    candidate_indices = [
        index
        for index, line in enumerate(lines[:data_index])
        if 2 * len(profile.extract_names(line.cells)) >= len(profile.numeric_indices)
        and not profile.is_title(line.cells)
    ]
    # Below a line that names every column, a word such as `time` is a category.
    has_full_header = any(
        sum(map(bool, lines[index].cells)) >= max(2, profile.width - 1) for index in candidate_indices
    )
    later_lines = lines[data_index + 1 :]
    if later_lines and not has_full_header and _is_numeric_header(lines[data_index].cells, later_lines, expected_names):
        return data_index

    scores = {
        index: _score_header(lines[index].cells, profile, expected_names)
        for index in candidate_indices
        if not (index - 1 in candidate_indices and _is_unit_row(lines[index].cells))
    }
    best_score = max(scores.values(), default=None)
    best_indices = [index for index, score in scores.items() if score == best_score]
    if len(best_indices) > 1:
        first, second = (lines[index].number for index in best_indices[-2:])
        raise InvalidInputError(f"Line {first} and line {second} could each hold the column names: set header to one.")
    return best_indices[0] if best_indices else None


def _detect_text_header_index(lines: list[Line], profile: _BodyProfile, expected_names: set[str]) -> int | None:
    """With no numeric column, the header is the first full line, unless most of its cells recur below it."""
    index = next((index for index, line in enumerate(lines) if 2 * sum(map(bool, line.cells)) > profile.width), 0)
    cells = lines[index].cells
    recurring_count = sum(
        any(line.cells[column_index : column_index + 1] == [cell] for line in lines[index + 1 :])
        for column_index, cell in enumerate(cells)
    )
    return index if 2 * recurring_count <= len(cells) or expected_names & set(map(normalize_name, cells)) else None


def _find_numeric_names(lines: list[Line], expected_names: Collection[str]) -> int | None:
    """The first line with a number, if it holds most of the numbers that are `expected_names`, such as wavelengths."""
    numeric_names = set(filter(is_number, expected_names)) - set("0123456789")  # Single digits are as likely data.
    index = next((index for index, line in enumerate(lines) if any(map(is_number, line.cells))), 0)
    return index if 2 * len(numeric_names.intersection(lines[index].cells)) > len(numeric_names) else None


def _is_count_line(cells: list[str], profile: _BodyProfile) -> bool:
    """scikit-learn's and TensorFlow's files start with the row count, the feature count and the class names."""
    has_counts = len(cells) > 3 and cells[0].isdecimal() and cells[1] == str(profile.width - 1)
    has_names = all(cell not in MISSING_VALUES and not is_number(cell) for cell in cells[2:])
    return has_counts and has_names and len(profile.numeric_indices) == profile.width


def _combine_header_rows(lines: list[Line], profile: _BodyProfile) -> Header | None:
    """Join group names, which merged cells leave in a group's first column, to names that need them to be distinct."""
    data_index = next((index for index, line in enumerate(lines) if profile.is_data(line.cells)), 0)
    if data_index < 2:
        return None
    upper, lower = lines[data_index - 2 : data_index]
    has_groups = sum(map(bool, upper.cells)) > 1 and len(set(upper.cells) - {""}) < profile.width
    has_names = 2 * len(profile.extract_names(lower.cells)) > len(profile.numeric_indices)
    if not has_groups or not has_names or _is_unit_row(lower.cells):
        return None
    pairs = list(zip_longest(upper.cells, lower.cells, fillvalue=""))
    lower_names = list(filter(None, lower.cells))
    has_repeats = len(set(lower_names)) < len(lower_names)
    if not has_repeats and not ("" in upper.cells and any(group and not name for group, name in pairs)):
        return None
    names, current_group = [], ""
    for group, name in pairs:
        current_group = group or current_group
        names.append(f"{current_group} {name}".strip() if name and has_repeats else name or group)
    is_complete = len(set(filter(None, names))) == sum(map(bool, names)) >= len(profile.numeric_indices)
    return Header(names, len(names), lower.number, upper.number) if is_complete else None


def _score_header(cells: list[str], profile: _BodyProfile, expected_names: set[str]) -> tuple[int, bool, int]:
    expected_count = len(expected_names.intersection(map(normalize_name, cells)))
    return expected_count, len(cells) >= profile.width - 1, len(set(profile.extract_names(cells)))


def _is_numeric_header(cells: list[str], later_lines: list[Line], expected_names: set[str]) -> bool:
    """Wavelengths or years beside `species` or `id`, or the 0, 1, 2… of a data frame with default names."""
    nonempty_cells = [cell for cell in cells if cell]
    if len(nonempty_cells) > 2 and nonempty_cells == list(map(str, range(len(nonempty_cells)))):
        return True
    for index, cell in enumerate(cells):
        if len(cell) < 2 or is_number(cell) or normalize_name(cell) == "no":
            continue
        is_known_name = normalize_name(cell) in expected_names or is_usual_target_name(cell)
        is_known_name |= not any(map(str.isdigit, cell)) and (is_identifier_name(cell) or is_time_name(cell))
        if is_known_name and all(line.cells[index : index + 1] != [cell] for line in later_lines):
            return True
    return False


def _is_unit_row(cells: list[str]) -> bool:
    nonempty_cells = [cell for cell in cells if cell.strip("-")]  # A dash marks a column with no unit.
    if not nonempty_cells:
        return True
    unit_count = sum(
        normalize_name(cell) in UNITS or cell.casefold() in _OTHER_UNITS or cell[0] in "([" for cell in nonempty_cells
    )
    return 2 * unit_count > len(nonempty_cells) and not any(map(is_number, nonempty_cells))


def _append_units(names: list[str], unit_cells: list[str]) -> list[str]:
    units = [cell.strip("()[]-") for cell in unit_cells[: len(names)]]
    return [f"{name} ({unit})" if name and unit else name for name, unit in zip_longest(names, units, fillvalue="")]


def _measure_width(row: list[str]) -> int:
    """The number of cells, without trailing empty ones."""
    return max((number for number, cell in enumerate(row, 1) if cell), default=0)


def _compute_mode(widths: list[int]) -> int:
    """The most common value. Ties go to the largest."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width))
