"""Decoding parsed JSON rows as a model's features. This is on the request path, so it imports no data frame library."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import islice
from operator import iadd, itemgetter
from typing import Any

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.core.batch import CellType, FeatureBatch, FieldError
from iris_service.core.errors import MAX_DETAILS, InvalidInputError
from iris_service.core.schema import Schema
from iris_service.tables.matching import FeatureMatcher
from iris_service.tables.values import ABSENT, CellParser

type CellGetter = Callable[[dict[str, Any]], Sequence[Any]]
type Values = tuple[FloatArray, np.ndarray | None]  # The `numbers` and `cell_types` of a `FeatureBatch`.

_MAX_CACHED_KEY_SETS = 32
_MAX_CACHED_KEY_CHARACTERS = 50_000
_MIN_CELLS_TO_VECTORIZE = 200
_MIN_ROWS_FOR_COLUMNS = 16
_MIN_UNIFORM_ROWS = 8


class RecordDecoder:
    """Decodes objects, and arrays in feature order. It caches how the most recent sets of keys matched."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.matcher = FeatureMatcher(schema.features)
        self._parsers = [CellParser(feature, schema.missing_values) for feature in schema.features]
        self.is_numeric = schema.is_numeric
        self._width = len(schema.features)
        self._getters: dict[tuple[tuple[str, ...], bool], CellGetter | list[FieldError]] = {}

    def decode(self, records: list[Any], offset: int = 0, allow_absent: bool = False) -> FeatureBatch:
        """`offset` is the index of the first of `records` in the whole input."""
        width = self._width
        if len(records) >= _MIN_UNIFORM_ROWS and (uniform_cells := self._extract_uniform_cells(records)):
            return FeatureBatch(*self._convert_rows(uniform_cells), offset=offset)
        cells: list[Any] = []
        row_errors: dict[int, list[FieldError]] = {}
        previous_keys = None
        for row_index, record in enumerate(records):
            if type(record) is dict:
                keys = tuple(record)
                if keys != previous_keys:
                    previous_keys = keys
                    getter = self._getters.get((keys, allow_absent)) or self._cache_getter(keys, allow_absent)
                if isinstance(getter, list):
                    row_errors[row_index] = getter
                else:
                    cells += getter(record)
            elif type(record) is list and len(record) == width:
                cells += record
            else:
                row_errors[row_index] = [self._create_shape_error(record)]
        numbers, cell_types = self._convert_rows(cells)
        return FeatureBatch(numbers, cell_types, row_errors, offset)

    def _extract_uniform_cells(self, records: list[Any]) -> list[Any] | None:
        """With no Python step for each row, if all are objects of the same keys and each key is a feature."""
        if set(map(type, records)) != {dict} or set(map(len, records)) != {self._width}:
            return None
        keys = tuple(records[0])
        getter = self._getters.get((keys, False)) or self._cache_getter(keys, False)
        try:
            return None if isinstance(getter, list) else reduce(iadd, map(getter, records), [])
        except KeyError:
            return None

    def _convert_rows(self, cells: list[Any]) -> Values:
        """`cells` is whole rows of JSON values, in row-major order."""
        width = self._width
        if self.is_numeric and (numbers := pack_numbers(cells)) is not None:
            return numbers.reshape(-1, width), None
        if len(cells) >= _MIN_ROWS_FOR_COLUMNS * width:
            return stack_columns([self.convert_column(index, cells[index::width]) for index in range(width)])
        numbers, cell_types = _split_values(_parse_cells(self._parsers * (len(cells) // width), cells))
        return numbers.reshape(-1, width), None if cell_types is None else cell_types.reshape(-1, width)

    def convert_column(self, feature_index: int, cells: list[Any]) -> Values:
        parser = self._parsers[feature_index]
        if self.schema.features[feature_index].type == "number":
            numbers = pack_numbers(cells)
        else:
            try:
                numbers = np.frombuffer(_get_packer(len(cells))(*map(parser.known_values.__getitem__, cells)))
            except KeyError, TypeError:
                numbers = None
        return parse_column(parser, cells) if numbers is None else (numbers, None)

    def _cache_getter(self, keys: tuple[str, ...], allow_absent: bool) -> CellGetter | list[FieldError]:
        getter = self._create_getter(keys, allow_absent)
        if len(keys) + sum(map(len, keys)) < _MAX_CACHED_KEY_CHARACTERS:
            if len(self._getters) >= _MAX_CACHED_KEY_SETS:
                self._getters.clear()
            self._getters[keys, allow_absent] = getter
        return getter

    def _create_getter(self, keys: tuple[str, ...], allow_absent: bool) -> CellGetter | list[FieldError]:
        """A function that returns the features of an object with `keys`, or the errors of every such object."""
        try:
            matches = self.matcher.match_columns(keys)
        except InvalidInputError as error:
            return [FieldError(None, f"is ambiguous: {str(error).rstrip('.')}")]
        missing_names = list(islice(self.matcher.iterate_missing(matches), MAX_DETAILS))
        if missing_names and not (allow_absent and matches):
            return [FieldError(name, "is missing") for name in missing_names]
        sources = [(index, keys[column_index], divisor) for index, (column_index, divisor) in matches.items()]
        if not missing_names and len(sources) > 1 and all(divisor == 1 for _, _, divisor in sources):
            return itemgetter(*(key for _, key, _ in sources))

        def get_cells(record: dict[str, Any]) -> list[Any]:
            cells = [ABSENT] * self._width
            for index, key, divisor in sources:
                value = None if divisor == 1 else self._parsers[index].parse_cell(record[key])
                cells[index] = value / divisor if type(value) is float else record[key]
            return cells

        return get_cells

    def _create_shape_error(self, record: Any) -> FieldError:
        if type(record) is list:
            message = f"has {len(record)} values, and must have {self._width}, in the order of the model's features"
            return FieldError(None, message)
        return FieldError(None, f"must be an object, or an array of {self._width} values")


def pack_numbers(cells: list[Any]) -> FloatArray | None:
    """None unless every cell is a JSON number."""
    try:
        numbers = np.frombuffer(_get_packer(len(cells))(*cells))
    except struct.error:
        return None
    return None if _has_booleans(cells, numbers) else numbers


def stack_columns(columns: Sequence[Values]) -> Values:
    numbers = np.array([values for values, _ in columns]).T
    if all(column_types is None for _, column_types in columns):
        return numbers, None
    cell_types = np.zeros(numbers.shape, dtype=np.int8, order="F")
    for index, (_, column_types) in enumerate(columns):
        if column_types is not None:
            cell_types[:, index] = column_types
    return numbers, cell_types


def parse_column(parser: CellParser, cells: list[Any]) -> Values:
    return _split_values(_parse_cells([parser] * len(cells), cells))


def _parse_cells(parsers: list[CellParser], cells: list[Any]) -> list[float | CellType]:
    return [
        parser.known_values[cell] if type(cell) is str and cell in parser.known_values else parser.parse_cell(cell)
        for parser, cell in zip(parsers, cells, strict=True)
    ]


def _split_values(values: list[float | CellType]) -> Values:
    if CellType not in map(type, values):
        return np.array(values, dtype=np.float64), None
    numbers = np.array([value if type(value) is float else math.nan for value in values])
    return numbers, np.array([0 if type(value) is float else value for value in values], dtype=np.int8)


@lru_cache(64)
def _get_packer(cell_count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{cell_count}d").pack


def _has_booleans(cells: list[Any], numbers: FloatArray) -> bool:
    """`struct` packs true and false as 1 and 0, so in a large batch only those values need their type checked."""
    if len(cells) < _MIN_CELLS_TO_VECTORIZE:
        return bool in map(type, cells)
    candidate_indices = np.flatnonzero(numbers == (numbers > 0)).tolist()
    return bool in map(type, map(cells.__getitem__, candidate_indices))
