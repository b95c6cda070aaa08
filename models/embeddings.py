"""The ensemble's view of a row: a basis for each numeric column, and a slot for each category."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import RARE_CATEGORY, Schema
from iris_service.models.array_group import ArrayGroup, Shape, require
from iris_service.models.inputs import DAY_SECONDS, sort_features
from iris_service.models.scaler import MIN_SCALE

FIRST_BIN_INDEX = 2  # The basis is the value, an indicator of a missing cell, and then the bins.
MAX_SCALED_MAGNITUDE = 1e15  # Its square fits in float32.
CLIP_MAGNITUDE = 3
MISSING_CATEGORY = RARE_CATEGORY - 1
HOUR_SECONDS = 3600
EPOCH_WEEKDAY = 3  # Weekdays count from Monday, so that a weekend is one range.

_DATETIME_PART_COUNT = 5


class ColumnSplitter:
    """Splits rows into numeric columns and category slots, each in order of feature name."""

    def __init__(self, schema: Schema) -> None:
        features = [(index, schema.features[index]) for index in sort_features(schema)]
        self.number_indices = np.array([index for index, feature in features if feature.type == "number"], np.int64)
        self.datetime_indices = [index for index, feature in features if feature.type == "datetime"]
        value_counts = {
            index: max(1, len(feature.categories)) if feature.type == "category" else 2  # Padding has the value 0.
            for index, feature in features
            if feature.type in ("category", "boolean")
        }
        self.category_indices = np.array(list(value_counts), dtype=np.int64)
        # A feature's slots are for a missing cell, for a rare value, and then for each of its values.
        self.slot_boundaries = np.cumsum([0, *(count + 2 for count in value_counts.values())])
        self.first_value_slots = self.slot_boundaries[:-1, None] - MISSING_CATEGORY
        self.column_count = len(self.number_indices) + _DATETIME_PART_COUNT * len(self.datetime_indices)
        self.category_count = len(value_counts)
        self.slot_count = int(self.slot_boundaries[-1])

    def extract_columns(self, x: FloatArray) -> FloatArray:
        """Shape (columns, rows). NaN marks a missing cell."""
        numbers = x.take(self.number_indices, axis=0)
        return (
            np.concatenate([numbers, *_split_datetimes(x[self.datetime_indices])]) if self.datetime_indices else numbers
        )

    def extract_slots(self, x: FloatArray) -> IntArray:
        """Shape (category features, rows)."""
        values = np.fmax(x.take(self.category_indices, axis=0), MISSING_CATEGORY)  # `fmax` replaces NaN.
        slots: IntArray = (values + self.first_value_slots).astype(np.int64)
        return slots


@dataclass(frozen=True)
class NumberBasis(ArrayGroup):
    """Expands each numeric column to a smoothly clipped value and piecewise-linear bins, which can express thresholds.

    A bin rises from 0 at its start to 1 at the next bin's. A column with fewer bins is padded with slopes of 0.
    """

    medians: Annotated[FloatArray, Shape("columns", 1)]
    spreads: Annotated[FloatArray, Shape("columns", 1)]
    bin_starts: Annotated[FloatArray, Shape("columns", "bins", 1)]  # In scaled units.
    bin_slopes: Annotated[FloatArray, Shape("columns", "bins", 1)]

    def scale_columns(self, columns: FloatArray) -> FloatArray:
        scaled = columns - self.medians
        scaled /= self.spreads
        np.minimum(scaled, MAX_SCALED_MAGNITUDE, out=scaled)
        return np.maximum(scaled, -MAX_SCALED_MAGNITUDE, out=scaled)

    def expand_columns(self, scaled: np.ndarray) -> np.ndarray:
        """Shape (columns, 2 + bins, rows), in the precision of `scaled`. A missing cell has the median's bins."""
        column_count, row_count = scaled.shape
        basis = np.empty((column_count, FIRST_BIN_INDEX + self.bin_starts.shape[1], row_count), scaled.dtype)
        basis[:, 1] = is_missing = np.isnan(scaled)
        scaled = np.where(is_missing, 0, scaled)
        basis[:, 0] = clip_smoothly(scaled)
        bins = np.subtract(scaled[:, None], self.bin_starts, out=basis[:, FIRST_BIN_INDEX:])
        bins *= self.bin_slopes
        bins.clip(0, 1, out=bins)
        return basis

    def reduce_precision(self) -> Self:
        """For expanding columns in float32. Scaling stays in float64, as a large offset would lose its digits."""
        return replace(
            self, bin_starts=self.bin_starts.astype(np.float32), bin_slopes=self.bin_slopes.astype(np.float32)
        )

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require((self.spreads >= MIN_SCALE).all(), f"{prefix}.spreads is not positive")


def clip_smoothly(scaled: np.ndarray) -> np.ndarray:
    clipped: np.ndarray = scaled / np.sqrt(1 + np.square(scaled / CLIP_MAGNITUDE))
    return clipped


def _split_datetimes(seconds: FloatArray) -> list[FloatArray]:
    """The time itself, the hour, and the day of the week, of the month and of the year. NaN stays NaN."""
    days = np.floor(seconds / DAY_SECONDS)
    dates = np.where(np.isnan(days), 0, days).astype(np.int64).astype("datetime64[D]")
    month_start, year_start = (dates.astype(unit).astype(dates.dtype).astype(np.int64) for unit in ("M8[M]", "M8[Y]"))
    weekday = (days + EPOCH_WEEKDAY) % 7
    return [seconds, seconds % DAY_SECONDS / HOUR_SECONDS, weekday, days - month_start, days - year_start]
