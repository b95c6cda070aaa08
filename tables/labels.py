"""Finding and decoding the target column for a version that is already trained."""

from collections.abc import Callable

import numpy as np
import polars as pl

from iris_service.core.arrays import FloatArray
from iris_service.core.errors import InvalidInputError, create_detail, format_names, quote_text
from iris_service.core.schema import Feature, Schema
from iris_service.core.validation import FeatureValidator
from iris_service.tables.features import BlockDecoder, locate_features
from iris_service.tables.matching import FeatureMatcher, FeatureSource
from iris_service.tables.names import is_class_name, match_name
from iris_service.tables.roles import find_column
from iris_service.tables.table import Table
from iris_service.tables.targets import get_class_key, normalize_class_name
from iris_service.tables.values import get_missing_values
from iris_service.tables.vocabulary import detect_symbol

_SKIP_REMEDIATION = "or set invalid to skip"


def locate_target(table: Table, schema: Schema, reference: str | None) -> int:
    """The column that `reference` names, or else the one with the target's name.

    Otherwise it is the only column that is no feature, if the table has no header or the name is usual for classes.
    """
    names = table.column_names
    if reference:
        return find_column(names, reference, "target")
    if len(matches := match_name(names, schema.target or "")) == 1:
        return matches[0]
    if not table.has_header and len(names) == len(schema.features) + 1:
        return len(names) - 1
    sources = locate_features(table, FeatureMatcher(schema.features), allow_absent=True)
    other_indices = set(range(len(names))) - {source.column_index for source in sources.values()}
    matches = [index for index in other_indices if schema.classes and is_class_name(names[index])]
    if len(matches) == 1:
        return matches[0]
    raise InvalidInputError(
        f"The table has no column {quote_text(schema.target or '')} with the actual results: "
        f"add it, or set target to one of {format_names(names)}."
    )


class TargetDecoder:
    """Decodes a block's targets as class indices or values. NaN marks one that is missing, or skipped."""

    def __init__(
        self, table: Table, column_index: int, schema: Schema, canonicalize: Callable[[str], str], skip_invalid: bool
    ) -> None:
        self._table = table
        self._column_index = column_index
        self._name = table.column_names[column_index]
        self._schema = schema
        self._canonicalize = canonicalize
        self._skip_invalid = skip_invalid
        self._class_indices = {get_class_key(name): float(index) for index, name in enumerate(schema.classes)}

    def decode(self, block: pl.DataFrame, offset: int) -> FloatArray:
        """`offset` is the index of the block's first row in the table."""
        return self._decode_classes(block, offset) if self._schema.classes else self._decode_values(block, offset)

    def _decode_classes(self, block: pl.DataFrame, offset: int) -> FloatArray:
        text = block.to_series(self._column_index).str.strip_chars().fill_null("")
        decimal_mark = self._table.decimal_marks.get_mark(self._column_index)
        indices = {
            spelling: self._class_indices[key]
            for spelling in text.unique()
            if (key := get_class_key(self._canonicalize(normalize_class_name(spelling, decimal_mark))))
            in self._class_indices
        }
        valid_spellings = [*indices, *get_missing_values("category", self._schema.missing_values)]
        if not self._skip_invalid and len(invalid_indices := (~text.is_in(valid_spellings)).arg_true()):
            row_number = offset + invalid_indices[0] + 1
            message = (
                f"is {quote_text(text[invalid_indices[0]])}, and must be one of {format_names(self._schema.classes)}"
            )
            raise InvalidInputError(
                f"Row {row_number}: {self._name} {message}; correct it, retrain with that class, {_SKIP_REMEDIATION}.",
                [create_detail(self._name, message, row_number)],
            )
        return text.replace_strict(indices, default=np.nan, return_dtype=pl.Float64).to_numpy()

    def _decode_values(self, block: pl.DataFrame, offset: int) -> FloatArray:
        symbol = detect_symbol(block.to_series(self._column_index))
        features = [Feature.model_construct(name=self._name, nullable=True, symbol=symbol)]
        missing_values = self._schema.missing_values
        decoder = BlockDecoder(self._table, features, {0: FeatureSource(self._column_index)}, missing_values)
        values, errors, *_ = FeatureValidator(features, missing_values).validate(decoder.decode(block, offset))
        if not errors:
            return values[:, 0]
        if not self._skip_invalid:
            raise errors.create_error(errors.indices, f"; correct it, {_SKIP_REMEDIATION}")
        targets = np.full(block.height, np.nan)
        targets[errors.is_valid] = values[:, 0]
        return targets
