"""Converting one cell to a feature's value. Every input format uses it, so it imports no data frame library."""

import math
import re
from collections.abc import Collection
from typing import Any

from iris_service.core.batch import CellType
from iris_service.core.schema import MAX_NAME_LENGTH, RARE_CATEGORY, Feature
from iris_service.tables.dates import parse_datetime
from iris_service.tables.names import normalize_text

# Case-sensitive, so that "Na" and "None" can be categories.
MISSING_VALUES = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL", "?")
UNCALCULATED_TEXT = "#UNCALCULATED!"  # The text of a workbook's formula that has no saved value.
ERROR_VALUES = {
    **dict.fromkeys(
        ["#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"], CellType.SPREADSHEET_ERROR
    ),
    UNCALCULATED_TEXT: CellType.UNCALCULATED,
}
BOOLEAN_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
ABSENT = object()  # The cell of a key that a row lacks.

_BOOLEAN_VALUES = BOOLEAN_WORDS | {"1": 1.0, "0": 0.0}
_PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_WHOLE_NUMBER = re.compile(r"(-?\d++)(?:\.0++|,00?)")
_CELL_TYPES = {
    type(None): CellType.MISSING,
    object: CellType.ABSENT,
    list: CellType.NESTED,
    dict: CellType.NESTED,
}


def get_missing_values(feature_type: str, setting: Collection[str] | None) -> list[str]:
    """The spellings of a missing cell. `setting` replaces the defaults in a category, where `NA` can be a value."""
    if setting is None:
        return list(MISSING_VALUES)
    return ["", *setting] if feature_type == "category" else [*MISSING_VALUES, *setting]


def normalize_category(text: str) -> str:
    """Equal for texts that differ only in case and padding, and for `1` and `1.0`."""
    key = " ".join(normalize_text(text[: 4 * MAX_NAME_LENGTH]).casefold().split())
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(key)) else key


class CellParser:
    """Parses the cells of one feature, as text or as JSON values."""

    def __init__(self, feature: Feature, missing_values: Collection[str] | None) -> None:
        self._feature = feature
        self._invalid_texts = ERROR_VALUES | dict.fromkeys(
            get_missing_values(feature.type, missing_values), CellType.MISSING
        )
        indices = {name: float(index) for index, name in enumerate(feature.categories)}
        self._values = _BOOLEAN_VALUES if feature.type == "boolean" else _add_category_keys(indices)
        # The commonest spellings, which then need no normalization.
        self.known_values: dict[str, float] = self._values | indices
        if feature.type == "boolean":
            self.known_values |= {word.title(): value for word, value in BOOLEAN_WORDS.items()}

    def parse_cell(self, cell: Any) -> float | CellType:
        """The cell's value, or why it has none."""
        cell_type = type(cell)
        if cell_type is str:
            return self._parse_text(cell.strip())
        if cell_type in _CELL_TYPES:
            return _CELL_TYPES[cell_type]
        if self._feature.type == "number":
            if cell_type is bool:
                return CellType.BOOLEAN
            return float(cell) if abs(cell) < 1e308 else _convert_unbounded_number(cell)
        if cell != cell:
            return CellType.MISSING
        return self._parse_text(str(cell).removesuffix(".0"))

    def _parse_text(self, text: str) -> float | CellType:
        feature = self._feature
        if text in self._invalid_texts:
            return self._invalid_texts[text]
        if feature.type == "category":
            return self._values.get(normalize_category(text), RARE_CATEGORY)
        if feature.type == "boolean":
            return self._values.get(normalize_category(text), CellType.TEXT)
        if feature.type == "number":
            return float(text) if _PLAIN_NUMBER.fullmatch(text) else CellType.TEXT
        seconds = parse_datetime(text, feature.date_order)
        return CellType.TEXT if seconds is None else seconds


def _add_category_keys(indices: dict[str, float]) -> dict[str, float]:
    """A spreadsheet drops a code's leading zeros, so `2100` also finds `02100` unless both are categories."""
    keys = {normalize_category(name): index for name, index in indices.items()}
    return {key.lstrip("0") or "0": index for key, index in reversed(keys.items()) if key.isdecimal()} | keys


def _convert_unbounded_number(number: float) -> float:
    """For NaN, an infinity, or an integer that no float can hold."""
    return math.nan if number != number else math.inf
