"""Validating a batch against a schema's features."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import BoolArray, FloatArray
from iris_service.core.batch import CellType, FeatureBatch, FieldError
from iris_service.core.errors import MAX_DETAILS, InvalidInputError, create_detail
from iris_service.core.schema import Feature

_MAX_ERRORS_IN_MESSAGE = 4
_MAX_LISTED_VALUES = 32  # Python compares this many in less time than NumPy's calls take.
_EXPECTED_VALUES = {
    "number": "a number",
    "category": "a category",
    "boolean": "true, false, yes, no, 1 or 0",
    "datetime": "a date, as in 2024-03-31 or 2024-03-31T14:30",
}
_CELL_MESSAGES: dict[int, str] = {
    CellType.MISSING: "has no value, and must be {expected}",
    CellType.NESTED: "must be {expected}, not an array or object",
    CellType.ABSENT: "is missing",
    CellType.SPREADSHEET_ERROR: "holds a spreadsheet error such as #DIV/0!, and must be {expected}",
    CellType.UNCALCULATED: "holds a formula with no saved value, so open the workbook in a spreadsheet and save it",
}
_NUMBER_MESSAGES: dict[int, str] = {
    CellType.NUMBER: "must be a finite number",
    CellType.TEXT: "must be a number, not text",
    CellType.BOOLEAN: "must be a number, not true or false",
}


class ValidatedRows(NamedTuple):
    rows: FloatArray  # The valid rows. NaN marks a missing cell.
    errors: RowErrors | None = None
    is_imputed: BoolArray | None = None  # For each of `rows`, whether it is valid only with `impute`.
    is_complete: bool = False  # True only if no cell is missing.


def list_missing_numbers(missing_values: Iterable[str] | None) -> list[float]:
    """Those that are numbers, such as -999. They mark a missing cell in a number feature."""
    return [float(text) for text in missing_values or () if re.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?", text)]


class FeatureValidator:
    def __init__(self, features: Sequence[Feature], missing_values: Iterable[str] | None = None) -> None:
        self._features = features
        self._sentinels = list_missing_numbers(missing_values)
        self._is_number = np.array([feature.type == "number" for feature in features])
        self._minimums = np.array([_get_inclusive_minimum(feature) for feature in features])
        self._maximums = np.array([feature.maximum for feature in features])
        self._is_nullable = np.array([feature.nullable for feature in features])
        self._common_range = float(self._minimums.max()), float(self._maximums.min())

    def validate(self, batch: FeatureBatch, impute: bool = False) -> ValidatedRows:
        """With `impute`, a missing or absent cell is valid in any feature."""
        if self._sentinels:
            batch = self._replace_sentinels(batch)
        numbers = batch.numbers
        if not batch.row_errors and self._is_within_common_range(numbers):
            return ValidatedRows(numbers, None, None, True)
        missing_mask = batch.missing_mask
        is_valid_cell = (numbers >= self._minimums) & (numbers <= self._maximums) | missing_mask & self._is_nullable
        is_imputed = None
        if impute:
            is_imputed = ~is_valid_cell.all(axis=1)
            is_valid_cell |= missing_mask | (batch.cell_types == CellType.ABSENT)
        is_valid_row = is_valid_cell.all(axis=1)
        if not batch.row_errors and is_valid_row.all():
            return ValidatedRows(numbers, None, is_imputed)
        errors = RowErrors(self._features, batch, is_valid_cell)
        return ValidatedRows(numbers[is_valid_row], errors, None if is_imputed is None else is_imputed[is_valid_row])

    def _replace_sentinels(self, batch: FeatureBatch) -> FeatureBatch:
        is_sentinel = np.isin(batch.numbers, self._sentinels) & self._is_number
        cell_types = np.where(is_sentinel, CellType.MISSING, 0 if batch.cell_types is None else batch.cell_types)
        return batch._replace(
            numbers=np.where(is_sentinel, np.nan, batch.numbers), cell_types=cell_types.astype(np.int8)
        )

    def _is_within_common_range(self, numbers: FloatArray) -> bool:
        minimum, maximum = self._common_range
        flat = numbers.ravel("K")
        if len(flat) <= _MAX_LISTED_VALUES:
            return all([minimum <= value <= maximum for value in flat.tolist()])  # noqa: C419  # Faster as a list.
        # argmin is faster than min on a small array, and it too stops at NaN.
        return flat.item(flat.argmin()) >= minimum and flat.item(flat.argmax()) <= maximum


class RowErrors:
    """A batch's invalid rows. Messages are built on demand, as most callers need only the first few.

    Attributes:
        is_valid: For each row of the batch, whether it is valid.
        indices: The indices in the batch of the invalid rows, in order.
    """

    def __init__(self, features: Sequence[Feature], batch: FeatureBatch, is_valid_cell: BoolArray) -> None:
        self._features = features
        self._batch = batch
        self._is_valid_cell = is_valid_cell
        self._decoded_indices = batch.row_indices
        self.is_valid = np.zeros(batch.row_count, dtype=bool)
        self.is_valid[self._decoded_indices] = is_valid_cell.all(axis=1)
        self.indices: list[int] = np.flatnonzero(~self.is_valid).tolist()

    def describe_row(self, row_index: int) -> str:
        errors = islice(self._iterate_field_errors(row_index), _MAX_ERRORS_IN_MESSAGE)
        return "; ".join(f"{field or 'the row'} {message}" for field, message in errors)

    def list_details(self, row_indices: Iterable[int], offset: int | None = None) -> list[dict[str, object]]:
        """An error's `details`. Rows are numbered from `offset` + 1, by default as in the whole input."""
        first_number = 1 + (self._batch.offset if offset is None else offset)
        details: Iterator[dict[str, object]] = (
            create_detail(field, message, first_number + row_index)
            for row_index in row_indices
            for field, message in self._iterate_field_errors(row_index)
        )
        return list(islice(details, MAX_DETAILS))

    def create_error(
        self, row_indices: Sequence[int], suffix: str = "", offset: int | None = None
    ) -> InvalidInputError:
        """An error whose message describes the first of `row_indices`, followed by `suffix`."""
        details = self.list_details(row_indices, offset)
        return InvalidInputError(f"Row {details[0]['row']}: {self.describe_row(row_indices[0])}{suffix}.", details)

    def _iterate_field_errors(self, row_index: int) -> Iterator[FieldError]:
        batch = self._batch
        if row_index in batch.row_errors:
            yield from batch.row_errors[row_index]
            return
        decoded_index = int(self._decoded_indices.searchsorted(row_index)) if batch.row_errors else row_index
        for column_index, is_valid in enumerate(self._is_valid_cell[decoded_index].tolist()):
            if is_valid:
                continue
            feature = self._features[column_index]
            value = batch.numbers.item(decoded_index, column_index)
            if math.isfinite(value):
                yield FieldError(feature.name, _describe_range_error(feature, value))
            else:
                cell_type = 0 if batch.cell_types is None else batch.cell_types.item(decoded_index, column_index)
                yield FieldError(feature.name, describe_cell_error(feature, cell_type))


def describe_cell_error(feature: Feature, cell_type: int) -> str:
    """Completes a sentence that starts with the feature's name."""
    if cell_type == CellType.OTHER_SYMBOL:
        if feature.symbol:
            return f"must be a number with the sign {feature.symbol}, or with no sign"
        return "must be a number without this sign, as it was in training"
    if feature.type == "number" and cell_type in _NUMBER_MESSAGES:
        return _NUMBER_MESSAGES[cell_type]
    return _CELL_MESSAGES.get(cell_type, "must be {expected}").format(expected=_EXPECTED_VALUES[feature.type])


def _get_inclusive_minimum(feature: Feature) -> float:
    return math.nextafter(feature.minimum, math.inf) if feature.exclusive_minimum else feature.minimum


def _describe_range_error(feature: Feature, value: float) -> str:
    def format_bound(bound: float) -> str:
        return f"{bound:g}".replace("e+", "e") + (f" {feature.unit}" if feature.unit else "")

    if value <= feature.minimum:
        return f"must be {'above' if feature.exclusive_minimum else 'at least'} {format_bound(feature.minimum)}"
    hint = " (if it is in millimetres, divide it by 10)" if feature.unit == "cm" else ""
    return f"must be at most {format_bound(feature.maximum)}{hint}"
