"""The test rows that the report and the terminal summary list."""

from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import RARE_CATEGORY, Feature, Schema
from iris_service.models.decisions import select_labels
from iris_service.models.training_rows import ClassifiedRows
from iris_service.tables.dates import format_datetime

_EXAMPLE_COUNT = 10


class RowPrediction(NamedTuple):
    row_number: int
    label: int  # The actual class's index.
    predicted_label: int
    probabilities: FloatArray
    values: FloatArray


def select_examples(schema: Schema, held_out: ClassifiedRows, recipe: object) -> list[RowPrediction]:
    """Evenly spaced test rows. The classic experiment lists the first ones, which may all be of one class."""
    last_index = len(held_out.test.rows) - 1
    if recipe == "classic":
        last_index = min(last_index, _EXAMPLE_COUNT - 1)
    indices = np.unique(np.linspace(0, last_index, _EXAMPLE_COUNT).round().astype(int))
    return _list_predictions(schema, held_out, indices)


def select_misclassified(schema: Schema, held_out: ClassifiedRows) -> list[RowPrediction]:
    predictions = _list_predictions(schema, held_out, np.arange(len(held_out.targets)))
    return [prediction for prediction in predictions if prediction.predicted_label != prediction.label]


def format_value(feature: Feature, value: float) -> str:
    """A decoded cell, as its table would show it."""
    if np.isnan(value):
        return ""
    if feature.type == "category":
        return "(rare)" if value <= RARE_CATEGORY else feature.categories[int(value)]
    if feature.type == "boolean":
        return "yes" if value else "no"
    return format_datetime(value) if feature.type == "datetime" else f"{value:g}"


def _list_predictions(schema: Schema, held_out: ClassifiedRows, indices: IntArray) -> list[RowPrediction]:
    test, probabilities = held_out.test, held_out.test_probabilities[indices]
    predicted_labels = select_labels(probabilities.T, schema.positive_index, schema.threshold)
    integers = (array.tolist() for array in (test.numbers[indices], test.labels[indices], predicted_labels))
    return list(map(RowPrediction, *integers, probabilities, test.rows[indices], strict=True))
