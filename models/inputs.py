"""Features as numeric inputs, for the estimators that take one dense vector: all but the ensemble."""

import numpy as np

from iris_service.core.arrays import BoolArray, FloatArray
from iris_service.core.schema import RARE_CATEGORY, Feature, Schema

DAY_SECONDS = 86_400
CYCLE_SECONDS = np.array([365.2425, 7, 1])[:, None, None] * DAY_SECONDS

_MAX_CATEGORIES_PER_FEATURE = 32
_MAX_TOTAL_CATEGORIES = 1000


class InputEncoder:
    """The inputs are the number features in the schema's order, and then the following, each in order of name.

    1. For a category or a boolean, an indicator of each common value.
    2. For a nullable feature, an indicator of a missing cell.
    3. For a datetime, the sine and the cosine of its phase in the year, the week and the day.
    """

    def __init__(self, schema: Schema) -> None:
        features = [(index, schema.features[index]) for index in sort_features(schema)]
        max_categories = min(
            _MAX_CATEGORIES_PER_FEATURE, _MAX_TOTAL_CATEGORIES // (len(schema.find_features("category")) or 1)
        )
        indicators = [
            (index, value) for index, feature in features for value in _list_values(feature, max(2, max_categories))
        ]
        self.indicator_indices = np.array([index for index, _ in indicators], dtype=np.int64)
        self.indicator_values = np.array([value for _, value in indicators])[:, None]
        self.nullable_indices = [index for index, feature in features if feature.nullable]
        self.datetime_indices = [index for index, feature in features if feature.type == "datetime"]
        self._flagged_indices = np.array(
            [index for index, feature in features if feature.is_rare_unusual], dtype=np.int64
        )
        self.number_indices = np.array(schema.find_features("number"), dtype=np.int64)
        self.input_count = len(self.number_indices) + len(indicators) + len(self.nullable_indices)
        self.input_count += 2 * len(CYCLE_SECONDS) * len(self.datetime_indices)
        self.is_identity = self.input_count == len(self.number_indices)

    def encode(self, x: FloatArray) -> FloatArray:
        """Shape (inputs, rows). The inputs of a missing number or datetime are NaN."""
        if self.is_identity:
            return self.select_numbers(x)
        parts = [self.select_numbers(x), x[self.indicator_indices] == self.indicator_values]
        parts.append(np.isnan(x[self.nullable_indices]))
        if self.datetime_indices:
            angles = (x[self.datetime_indices] % CYCLE_SECONDS * (2 * np.pi / CYCLE_SECONDS)).reshape(-1, x.shape[1])
            parts += [np.sin(angles), np.cos(angles)]
        return np.concatenate(parts)

    def select_numbers(self, x: FloatArray) -> FloatArray:
        return x[: self.input_count] if self.is_identity else x.take(self.number_indices, axis=0)

    def detect_rare_categories(self, x: FloatArray) -> BoolArray | None:
        """Whether each row has a value that makes it unusual, or None if no feature has such values."""
        if not len(self._flagged_indices):
            return None
        has_rare: BoolArray = np.logical_or.reduce(x.take(self._flagged_indices, axis=0) == RARE_CATEGORY)
        return has_rare


def sort_features(schema: Schema) -> list[int]:
    """The features' indices in order of name, which makes a model independent of its table's column order."""
    names = schema.feature_names
    return sorted(range(len(names)), key=lambda index: (names[index].casefold(), names[index]))


def _list_values(feature: Feature, max_categories: int) -> list[float]:
    if feature.type == "category":
        return [*range(min(len(feature.categories), max_categories)), RARE_CATEGORY]
    return [0, 1] if feature.type == "boolean" else []
