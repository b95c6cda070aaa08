"""The decoded form of every input format."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iris_service.core.arrays import BoolArray, FloatArray, IntArray


class CellType(IntEnum):
    """What a cell held, where that is not a valid value of its feature's type."""

    NUMBER = 0
    MISSING = 1
    TEXT = 2
    BOOLEAN = 3
    NESTED = 4
    ABSENT = 5  # The row has no such key or column.
    SPREADSHEET_ERROR = 6
    UNCALCULATED = 7
    OTHER_SYMBOL = 8  # A number with a currency or percent sign that is not the feature's.


class FieldError(NamedTuple):
    field: str | None  # None for an error in the row as a whole.
    message: str


class FeatureBatch(NamedTuple):
    """Consecutive rows of an input, with columns in the schema's order and units. They are not yet validated.

    Attributes:
        numbers: Shape (decoded rows, features). `Feature` describes the values. NaN marks a cell with none.
        cell_types: The `CellType` of each cell that is NaN. None means that all are `NUMBER`.
        row_errors: The rows that could not be decoded, by index in the batch. `numbers` omits them.
        offset: The index of the batch's first row in the whole input.
    """

    numbers: FloatArray
    cell_types: NDArray[np.int8] | None = None
    row_errors: Mapping[int, Sequence[FieldError]] = frozendict()
    offset: int = 0

    @property
    def row_count(self) -> int:
        return len(self.numbers) + len(self.row_errors)

    @property
    def row_indices(self) -> IntArray:
        """The index in the batch of each row of `numbers`."""
        return np.delete(np.arange(self.row_count), list(self.row_errors))

    @property
    def missing_mask(self) -> BoolArray:
        """Includes a typed NaN, which is how tensors and data frames mark a missing cell."""
        mask: BoolArray = np.isnan(self.numbers)
        if self.cell_types is not None:
            mask &= self.cell_types <= CellType.MISSING
        return mask
