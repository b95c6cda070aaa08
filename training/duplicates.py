"""Hashing rows, and telling copies of a row from rows that are equal by chance."""

from collections.abc import Sequence

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import Schema
from iris_service.models.hashing import hash_cells
from iris_service.models.inputs import sort_features

_MIN_COMMON_ROWS = 20


def hash_rows(schema: Schema, rows: FloatArray, targets: FloatArray | None = None) -> IntArray:
    """A hash of each row's features, and of its target if `targets` is given. Column order does not affect it."""
    columns = [rows[:, index] for index in sort_features(schema)]
    return _hash_columns(columns if targets is None else [*columns, targets])


def compute_row_keys(schema: Schema, rows: FloatArray, targets: FloatArray) -> list[IntArray]:
    """For a `FoldIndex`: hashes of the target with all features, and with each half of them."""
    columns = [rows[:, index] for index in sort_features(schema)]
    return [_hash_columns([*part, targets]) for part in (columns, columns[::2], columns[1::2])]


def _hash_columns(columns: Sequence[FloatArray]) -> IntArray:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for index, column in enumerate(columns):
        hashes += hash_cells(column, index)
    return hashes.view(np.int64)


def find_originals(schema: Schema, rows: FloatArray, targets: FloatArray) -> IntArray:
    """For each row, the index of the first row with the same features, or its own index if chance explains the repeat.

    With few distinct values, as in a table of booleans, equal rows are separate observations. Keeping them together
    would test a network only on combinations that it has never seen.
    """
    _, first_indices, patterns, counts = np.unique(
        hash_rows(schema, rows), return_index=True, return_inverse=True, return_counts=True
    )
    is_copied = counts > 1
    if is_copied.any():
        has_conflict = np.bincount(patterns, targets != targets[first_indices[patterns]]) > 0
        expected_counts = np.zeros(len(counts))
        expected_counts[is_copied] = _compute_expected_counts(rows, first_indices[is_copied])
        is_common = (counts >= _MIN_COMMON_ROWS) & (has_conflict | (expected_counts >= 1))
        is_copied &= ~is_common & (2 * expected_counts < counts)
    return np.where(is_copied[patterns], first_indices[patterns], np.arange(len(rows)))


def _compute_expected_counts(rows: FloatArray, row_indices: IntArray) -> FloatArray:
    """How many rows would equal each of `row_indices` if the columns were independent."""
    expected_counts = np.full(len(row_indices), float(len(rows)))
    for column in rows.T:
        values, sorted_column = column[row_indices], np.sort(column)  # Both functions order NaN last.
        expected_counts *= (sorted_column.searchsorted(values, "right") - sorted_column.searchsorted(values)) / len(
            rows
        )
    return expected_counts
