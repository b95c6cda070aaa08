"""Inferring a column's type from its cells. Its name only breaks ties."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import polars as pl

from iris_service.core.schema import MAX_NAME_LENGTH, FeatureType
from iris_service.tables.dates import parse_datetime
from iris_service.tables.names import UNITS, is_code_name, is_identifier_name, is_time_name, is_unnamed
from iris_service.tables.table import Table
from iris_service.tables.values import BOOLEAN_WORDS, ERROR_VALUES, get_missing_values

IDENTIFIER_REASON = "it is an identifier"
CONSTANT_REASON = "it has only one value"

_SAMPLE_CELLS = 2_000_000
_DATE_SAMPLE_VALUES = 50
_MAX_LEVELS = 12  # A numeric column with no more distinct values than this may be classes.
_MIN_IDENTIFIER_ROWS = 10
_MIN_IDENTIFIER_DIGITS = 8
_MIN_ROWS_PER_CODE = 20  # With fewer, a column that is named like an id identifies individuals and not groups.
_COMPACT_DATE = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d$"
_NUMBER_WITH_UNIT = (
    rf"(?i)^(?:[-\d.,]*\d\s*(?:°[CF]?|{'|'.join(map(re.escape, UNITS))})|(?:usd|eur|gbp|chf) ?[-\d.,]+)$"
)


@dataclass(frozen=True)
class ColumnProfile:
    """What a column's cells imply.

    Attributes:
        type: The type that it has if it is a feature.
        exclusion_reason: Why it is not a feature by default, if there is a reason.
        has_levels: Whether it has a few values that repeat, so that it could be a target of classes.
        has_units: Whether its cells are numbers with a unit, such as `12 g`.
    """

    index: int
    name: str
    type: FeatureType
    exclusion_reason: str | None = None
    has_levels: bool = False
    has_units: bool = False
    is_empty: bool = False


@dataclass(frozen=True)
class _Cells:
    """A column's cells that are not missing: as text, and as numbers or null."""

    text: pl.Series
    numbers: pl.Series

    @classmethod
    def extract(cls, table: Table, rows: pl.DataFrame, index: int, missing_values: Collection[str] | None) -> Self:
        text = rows.to_series(index).str.strip_chars()
        excluded_values = [*get_missing_values("number", missing_values), *ERROR_VALUES]
        has_value = ~text.is_in(excluded_values).fill_null(True)
        return cls(text.filter(has_value), table.extract_numbers(rows, index).filter(has_value))


def profile_columns(table: Table, rows: pl.DataFrame, missing_values: Collection[str] | None) -> list[ColumnProfile]:
    """`rows` is the whole table as one block."""
    width = len(table.column_names)
    stride = 1 + rows.height * (width + 1) // _SAMPLE_CELLS
    sample = rows.gather_every(stride)
    profiles = []
    for index, name in enumerate(table.column_names):
        cells = _Cells.extract(table, sample, index, missing_values)
        # A sample overstates how many values are distinct, and can miss a sparse column's values.
        if stride > 1 and (cells.text.is_empty() or _may_be_identifier(name, cells)):
            cells = _Cells.extract(table, rows, index, missing_values)
        if cells.text.is_empty():
            has_errors = rows.to_series(index).is_in(list(ERROR_VALUES)).any()
            profiles.append(ColumnProfile(index, name, "number", None if has_errors else "it is empty", is_empty=True))
        else:
            profiles.append(_profile_cells(index, name, cells, has_missing=len(cells.text) < sample.height))
    return profiles


def _may_be_identifier(name: str, cells: _Cells) -> bool:
    if is_identifier_name(name):
        return True
    is_fractional = cells.numbers.count() and (cells.numbers % 1 != 0).any()
    return not is_fractional and 2 * cells.text.n_unique() > len(cells.text)


def _profile_cells(index: int, name: str, cells: _Cells, has_missing: bool) -> ColumnProfile:
    column_type = _infer_type(name, cells)
    value_count = len(cells.text)
    distinct_count = cells.numbers.n_unique() if column_type == "number" else cells.text.str.to_lowercase().n_unique()
    repeats = 2 * distinct_count <= value_count
    is_integer = column_type == "number" and not cells.numbers.has_nulls() and bool((cells.numbers % 1 == 0).all())

    reason = None
    if is_unnamed(name):
        reason = "it has no name"
    elif is_identifier_name(name) and (is_integer or column_type == "category"):
        if distinct_count * _MIN_ROWS_PER_CODE > value_count:
            reason = IDENTIFIER_REASON
        else:
            column_type = "category"
    elif column_type == "category":
        reason = _find_text_exclusion(cells.text, repeats, distinct_count == 1 and not has_missing)
    elif is_integer and distinct_count == value_count and not is_time_name(name):
        reason = _find_integer_exclusion(cells.numbers)

    has_units = column_type == "category" and 2 * cells.text.head(1000).str.contains(_NUMBER_WITH_UNIT).sum() > min(
        value_count, 1000
    )
    has_levels = repeats and (column_type in ("category", "boolean") or (is_integer and distinct_count <= _MAX_LEVELS))
    return ColumnProfile(index, name, column_type, reason, has_levels, has_units and distinct_count > _MAX_LEVELS)


def _infer_type(name: str, cells: _Cells) -> FeatureType:
    text, numbers = cells.text, cells.numbers
    other_text = text.filter(numbers.is_null())
    if other_text.is_empty():
        if not text.str.contains(r"^\d+$").all():
            return "number"
        if text.str.contains(_COMPACT_DATE).all() and _has_dates(text):
            return "datetime"
        return "category" if text.str.contains(r"^0\d").any() or is_code_name(name) else "number"

    other_values = other_text.unique()
    if other_values.head(100).str.to_lowercase().is_in(list(BOOLEAN_WORDS)).all() and numbers.is_in([0.0, 1.0]).all():
        return "boolean"
    if 2 * len(other_text) > len(text) and _has_dates(other_text):
        return "datetime"
    # Numbers with some text are either codes and levels, or a quantity with invalid cells, which must be reported.
    has_many_numbers = numbers.drop_nulls().n_unique() > _MAX_LEVELS
    if 2 * len(other_text) < len(text):
        are_codes = len(other_values) > _MAX_LEVELS and 10 * len(other_text) > len(text)
        are_levels = not has_many_numbers and len(other_text) >= max(3 * len(other_values), len(text) / 100)
        return "category" if are_codes or are_levels else "number"
    return "number" if has_many_numbers and len(other_values) < 3 else "category"


def _has_dates(text: pl.Series) -> bool:
    """Whether most of an evenly spaced sample are dates, in either order of day and month."""
    sample = text.gather_every(1 + len(text) // _DATE_SAMPLE_VALUES).to_list()
    date_count = sum(
        parse_datetime(cell, "dmy") is not None or parse_datetime(cell, "mdy") is not None for cell in sample
    )
    return date_count > 0.8 * len(sample)


def _find_text_exclusion(text: pl.Series, repeats: bool, is_constant: bool) -> str | None:
    if is_constant:
        return CONSTANT_REASON
    if 2 * (text.str.len_chars() > MAX_NAME_LENGTH).sum() > len(text):
        return "it is free text"
    if text.head(1000).str.contains(r"^(?:\[.*\]|\{.*\})$").all():
        return "it holds arrays or objects"
    if repeats:
        return None
    return "it is free text" if 2 * text.str.contains(r"\S \S").sum() > len(text) else IDENTIFIER_REASON


def _find_integer_exclusion(numbers: pl.Series) -> str | None:
    """For distinct integers: a counter, from which a split may have removed rows, or long numbers of one length."""
    if len(numbers) < _MIN_IDENTIFIER_ROWS:
        return None
    values = numbers.to_numpy()
    low, high = float(values.min()), float(values.max())
    is_sorted = numbers.is_sorted() or numbers.is_sorted(descending=True)
    is_counter = high - low < 2 * len(values) and (is_sorted or len(values) >= 3 * _MIN_IDENTIFIER_ROWS)
    has_fixed_length = low > 0 and len(f"{low:.0f}") == len(f"{high:.0f}") >= _MIN_IDENTIFIER_DIGITS
    is_rounded = (values % 100 == 0).all()
    return IDENTIFIER_REASON if is_counter or (has_fixed_length and not is_rounded) else None
