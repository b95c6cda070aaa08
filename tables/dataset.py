"""Converting a table to a schema and training arrays."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from iris_service.core.arrays import BoolArray, FloatArray, IntArray
from iris_service.core.batch import CellType
from iris_service.core.errors import InvalidInputError, format_names, quote_text
from iris_service.core.schema import MAX_NAME_LENGTH, RARE_CATEGORY, DateOrder, Feature, Schema
from iris_service.core.validation import FeatureValidator
from iris_service.tables.documents import create_row_limit_error
from iris_service.tables.features import BlockDecoder
from iris_service.tables.matching import FeatureSource
from iris_service.tables.table import Table
from iris_service.tables.values import get_missing_values
from iris_service.tables.vocabulary import fit_vocabularies

_MAX_UNUSUAL_RARE_FRACTION = 0.004  # Of training rows, over all features. It estimates the rate for new rows.


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    rows: FloatArray  # NaN marks a missing cell.
    targets: FloatArray  # Class indices, values, or 0 without a target.
    row_numbers: IntArray  # In the table, from 1.
    skipped_row_numbers: list[int]
    left_out_rows: dict[int, str]  # The reason for each row that is not data, by row number.
    ignored_columns: list[tuple[str, str]]  # Each column's name, and the reason.
    encoding: str | None
    groups: IntArray | None = None  # From the column that the schema's `group` names.
    times: FloatArray | None = None  # From the column that its `time` names.

    @property
    def labels(self) -> IntArray:
        """Class indices, or 0 without classes."""
        return self.targets.astype(np.int64) if self.schema.classes else np.zeros(len(self.targets), dtype=np.int64)

    def select_rows(self, indices: IntArray) -> Self:
        return replace(
            self,
            rows=self.rows[indices],
            targets=self.targets[indices],
            row_numbers=self.row_numbers[indices],
            groups=None if self.groups is None else self.groups[indices],
            times=None if self.times is None else self.times[indices],
        )

    def reorder_features(self, order: Sequence[int]) -> Self:
        features = tuple(self.schema.features[index] for index in order)
        return replace(self, schema=self.schema.replace_features(features), rows=self.rows[:, order])


class DecodedColumns(NamedTuple):
    features: list[Feature]
    rows: FloatArray


def read_all_rows(table: Table, max_rows: int | None) -> pl.DataFrame:
    """The whole table as one block."""
    blocks = []
    row_count = 0
    for block in table.blocks:
        blocks.append(block)
        row_count += block.height
        if max_rows and row_count > max_rows:
            raise create_row_limit_error(max_rows)
    if not row_count:
        raise InvalidInputError("The table has no rows.")
    return pl.concat(blocks)


def decode_columns(
    table: Table,
    rows: pl.DataFrame,
    features: Sequence[Feature],
    sources: Sequence[FeatureSource],
    missing_values: Collection[str] | None,
    date_order: DateOrder | None,
    remediation: str,
) -> DecodedColumns:
    """Fit the features' vocabularies, and decode every row. A cell that is neither valid nor missing is an error.

    `remediation` ends the error for a cell of text.
    """
    check_names([feature.name for feature in features])
    columns = [rows.to_series(source.column_index) for source in sources]
    features = fit_vocabularies(features, columns, missing_values, date_order)
    batch = BlockDecoder(table, features, dict(enumerate(sources)), missing_values).decode(rows)
    values, errors, *_ = FeatureValidator(features, missing_values).validate(batch, impute=True)
    if not errors:
        return DecodedColumns(features, values)
    row_index, suffix = errors.indices[0], ""
    # No earlier row is malformed, or it would be the first error, so `row_index` also indexes `cell_types`.
    if batch.cell_types is not None and row_index not in batch.row_errors:
        cell_types = batch.cell_types[row_index]
        if len(
            text_features := np.flatnonzero((cell_types > CellType.MISSING) & (cell_types != CellType.UNCALCULATED))
        ):
            suffix = f" (it holds {quote_text(columns[text_features[0]][row_index])}): {remediation}"
    raise errors.create_error(errors.indices, suffix)


def decode_groups(text: pl.Series, missing_values: Collection[str] | None) -> IntArray:
    """Number a column's values, whatever their case and padding. Each missing cell is a group of its own."""
    text = text.str.strip_chars().fill_null("")
    is_missing = text.is_in(get_missing_values("category", missing_values)).to_numpy()
    ranks = text.str.to_lowercase().rank("dense").to_numpy().astype(np.int64)
    return np.where(is_missing, ranks.max() + is_missing.cumsum(), ranks)


def complete_features(features: Sequence[Feature], rows: FloatArray) -> tuple[Feature, ...]:
    """Set `nullable`, `is_fraction` and `is_rare_unusual` from the rows that are trained on."""
    has_missing: BoolArray = np.isnan(rows).any(axis=0)
    rare_counts = {
        index: int(np.count_nonzero(rows[:, index] == RARE_CATEGORY))
        for index, feature in enumerate(features)
        if feature.type == "category"
    }
    flagged_indices, flagged_count = set(), 0
    for index in sorted(rare_counts, key=lambda index: (rare_counts[index], features[index].name)):
        flagged_count += rare_counts[index]
        if flagged_count <= _MAX_UNUSUAL_RARE_FRACTION * len(rows):
            flagged_indices.add(index)
    is_fraction: BoolArray = np.fmax(np.fmax.reduce(rows), -np.fmin.reduce(rows)) <= 1
    return tuple(
        feature.model_copy(
            update={
                "nullable": feature.nullable or bool(has_missing[index]),
                "is_fraction": feature.type == "number" and bool(is_fraction[index]),
                "is_rare_unusual": index in flagged_indices,
            }
        )
        for index, feature in enumerate(features)
    )


def check_names(names: list[str]) -> None:
    if long_names := [name for name in names if len(name) > MAX_NAME_LENGTH]:
        name = format_names(long_names, 1)
        raise InvalidInputError(f"The name {name} is longer than {MAX_NAME_LENGTH} characters: shorten it.")
    if len(set(names)) < len(names):
        raise InvalidInputError("An unnamed column's default name is already in use: give the column a name.")
