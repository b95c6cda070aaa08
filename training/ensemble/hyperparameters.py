"""The ensemble's size and schedule, from the table's shape alone."""

import math
from typing import NamedTuple

_MAX_SMALL_ROWS = 5000
_DEFAULT_WIDTH = 64
_MAX_BINS = 64
_ROWS_PER_BIN = 30
_MAX_BASIS_VALUES = 4000  # For each row. With the next two, it bounds a wide table's cost.
_MAX_EMBEDDED_VALUES = 160
_MAX_MULTIPLICATIONS = 1.5e12
_MAX_DEPTH = 4
_MAX_EPOCHS = 70
_MIN_STEPS = 300


class Hyperparameters(NamedTuple):
    member_count: int
    width: int
    depth: int
    bin_count: int
    batch_size: int
    step_count: int


def select_hyperparameters(
    row_count: int, column_count: int, category_count: int, output_count: int, width: int | None
) -> Hyperparameters:
    """`column_count` counts numeric columns, and `category_count` category and boolean features."""
    # With more members, each sees more of the rows, which matters where they are few.
    member_count = 10 if row_count <= _MAX_SMALL_ROWS else 5
    width = width or _DEFAULT_WIDTH
    feature_count = column_count + category_count
    depth = min(max(2, _MAX_EMBEDDED_VALUES // feature_count), _MAX_DEPTH)
    bin_count = max(1, min(_MAX_BINS, row_count // _ROWS_PER_BIN, _MAX_BASIS_VALUES // max(1, column_count)))
    batch_size = (
        512 if row_count > 100_000 else 256 if row_count > _MAX_SMALL_ROWS else min(128, max(32, row_count // 4))
    )

    step_count = 1500 if row_count <= _MAX_SMALL_ROWS else max(3000, round(8 * math.sqrt(row_count)))
    weight_count = depth * (column_count * bin_count + feature_count * (width + output_count)) + width * (
        width + output_count
    )
    max_steps = int(_MAX_MULTIPLICATIONS / (3 * member_count * weight_count * batch_size))
    step_count = max(_MIN_STEPS, min(step_count, _MAX_EPOCHS * row_count // batch_size, max_steps))
    return Hyperparameters(member_count, width, depth, bin_count, batch_size, step_count)
