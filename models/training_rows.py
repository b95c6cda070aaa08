"""The rows that a version keeps for its report and for promotion. They are stored apart from what scoring needs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import RARE_CATEGORY, Schema
from iris_service.models.array_group import ArrayGroup, Shape, require
from iris_service.models.folds import FoldIndex

MAX_SAMPLE_ROWS = 1000

_MAX_STORED_ROWS = 20_000
_DATETIME_RANGE = -62_135_596_800, 253_402_300_799  # The years 1 to 9999.


@dataclass(frozen=True)
class RowSample(ArrayGroup):
    rows: Annotated[FloatArray, Shape("rows", "features", allow_nan=True)]
    labels: Annotated[IntArray, Shape("rows")]  # Class indices, or 0 in a model without classes.
    numbers: Annotated[IntArray, Shape("rows")]  # Row numbers in the table, from 1.

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require(0 < len(self.rows) <= _MAX_STORED_ROWS, f"{prefix} does not have 1 to {_MAX_STORED_ROWS} rows")
        is_in_range = self.labels.min() >= 0 and self.labels.max() < max(1, sizes["classes"])
        require(is_in_range, f"{prefix}.labels has an index outside the {sizes['classes']} classes")


@dataclass(frozen=True)
class HeldOutRows(ArrayGroup, ABC):
    """A sample of the test rows, with predictions from a network that was not fitted on them."""

    test: RowSample
    test_weights: Annotated[FloatArray, Shape("rows")]  # How many test rows each represents.
    test_groups: Annotated[IntArray, Shape("rows")]  # Rows with the same group are not independent.
    fitted: FoldIndex | None  # None in format 1.

    @property
    @abstractmethod
    def targets(self) -> FloatArray:
        """Class indices, or values."""

    @property
    @abstractmethod
    def predictions(self) -> FloatArray:
        """Shape (classes, rows), or (1, rows) for values."""

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        is_in_range = ((self.test_weights >= 1) & (self.test_weights < 1e12)).all()
        require(is_in_range, f"{prefix}.test_weights is not between 1 and 1e12")


@dataclass(frozen=True)
class ClassifiedRows(HeldOutRows):
    test_probabilities: Annotated[FloatArray, Shape("rows", "classes")]

    @property
    def targets(self) -> FloatArray:
        return self.test.labels.astype(np.float64)

    @property
    def predictions(self) -> FloatArray:
        return self.test_probabilities.T


@dataclass(frozen=True)
class RegressedRows(HeldOutRows):
    test_targets: Annotated[FloatArray, Shape("rows")]
    test_values: Annotated[FloatArray, Shape("rows")]

    @property
    def targets(self) -> FloatArray:
        return self.test_targets

    @property
    def predictions(self) -> FloatArray:
        return self.test_values[None]


@dataclass(frozen=True)
class EarlyCentroids(ArrayGroup):
    """The initial centroids of k-means, which are training rows, and an intermediate set."""

    early_means: Annotated[FloatArray, Shape(2, "k", "inputs")]
    early_steps: Annotated[IntArray, Shape(2)]


@dataclass(frozen=True)
class TrainingRows:
    sample: RowSample
    held_out: HeldOutRows | None  # None in a cluster model.
    early_centroids: Mapping[int, EarlyCentroids]  # By k.


def validate_rows(key: str, rows: FloatArray, schema: Schema) -> None:
    """Check that each cell is a value that decoding can produce."""
    for feature, values in zip(schema.features, rows.T, strict=True):
        ranges = {
            "category": (RARE_CATEGORY, len(feature.categories) - 1),
            "boolean": (0, 1),
            "datetime": _DATETIME_RANGE,
        }
        low, high = ranges.get(feature.type, (-np.inf, np.inf))
        require(not ((values < low) | (values > high)).any(), f"{key} has an invalid {feature.type}")
