"""The graph's inputs, and decoding them to the values that `Feature` describes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from iris_service.core.schema import RARE_CATEGORY, Feature, Schema
from iris_service.models.onnx.datetimes import parse_datetimes
from iris_service.models.onnx.graph import ML_DOMAIN, GraphBuilder, Tensor, concatenate, stack

_DECIMAL_DIGITS = 7
_ZERO_MAGNITUDE = 1e-60  # Below any other float32, and keeps the logarithm of 0 finite.
_INPUT_TYPES = {
    "number": (TensorProto.FLOAT, "A number, or NaN if missing"),
    "boolean": (TensorProto.FLOAT, "1 or 0, or NaN if missing"),
    "category": (TensorProto.STRING, "A category in lower case and without padding, or empty if missing"),
    "datetime": (TensorProto.STRING, "ISO 8601 in UTC, as in 2024-03-31 or 2024-03-31T14:30:00, or empty if missing"),
}


class CellEncoding(NamedTuple):
    """How scoring reads cells, which `tables` defines."""

    category_values: Mapping[str, Mapping[str, float]]  # By feature name and spelling: an index, or NaN if missing.
    missing_numbers: Sequence[float]  # Such as -999.


class DecodedFeatures(NamedTuple):
    x: Tensor  # Shape (features, rows), in the schema's order. NaN marks a missing or invalid cell.
    datetime_parts: Tensor | None  # Shape (5, datetime features, rows), in the schema's order.
    is_invalid: Tensor | None  # Shape (rows). None if all features are categories, for which any text is valid.


def decode_features(
    graph: GraphBuilder, schema: Schema, input_names: Sequence[str], encoding: CellEncoding
) -> DecodedFeatures:
    """Add an input for each feature, and decode the features of each type together."""
    inputs = [
        graph.add_input(name, *_INPUT_TYPES[feature.type])
        for name, feature in zip(input_names, schema.features, strict=True)
    ]
    values, invalid_masks, feature_indices = [], [], []
    datetime_parts = None
    for feature_type in dict.fromkeys(feature.type for feature in schema.features):
        indices = schema.find_features(feature_type)
        feature_indices += indices
        if feature_type == "category":
            columns = [_look_up_categories(inputs[index], schema.features[index], encoding) for index in indices]
            values.append(stack(columns).cast(np.float64))
            continue
        cells = stack([inputs[index] for index in indices])
        if feature_type == "datetime":
            datetime_parts, is_invalid = parse_datetimes(cells)
            values.append(datetime_parts.take(0))
        elif feature_type == "boolean":
            numbers = cells.cast(np.float64)
            is_invalid = ~(numbers.apply("Equal", 0.0) | numbers.apply("Equal", 1.0) | numbers.apply("IsNaN"))
            values.append(numbers.replace_where(is_invalid, np.nan))
        else:
            is_invalid = cells.apply("IsInf")
            values.append(_restore_decimals(_mask_numbers(cells, is_invalid, encoding.missing_numbers)))
        invalid_masks.append(is_invalid)
    x = concatenate(values).take(np.argsort(feature_indices))
    return DecodedFeatures(x, datetime_parts, _detect_any(invalid_masks) if invalid_masks else None)


def _look_up_categories(text: Tensor, feature: Feature, encoding: CellEncoding) -> Tensor:
    values = encoding.category_values[feature.name]
    return text.apply(
        "LabelEncoder",
        domain=ML_DOMAIN,
        keys_strings=list(values),
        values_floats=list(values.values()),
        default_float=RARE_CATEGORY,
    )


def _mask_numbers(cells: Tensor, is_invalid: Tensor, missing_numbers: Sequence[float]) -> Tensor:
    """Replace invalid cells and `missing_numbers` with NaN, in float32."""
    with np.errstate(over="ignore"):
        sentinels = np.array(missing_numbers, np.float32)
    mask = is_invalid
    for sentinel in sentinels:
        mask |= cells.apply("Equal", sentinel)
    return cells.replace_where(mask, np.float32(np.nan))


def _restore_decimals(cells: Tensor) -> Tensor:
    """Convert float32 to float64, as the nearest short decimal where that rounds to the same float32.

    A longitude of -122.23 arrives as -122.2300034, and a narrow bin would amplify that error to about 1e-4.
    """
    numbers = cells.cast(np.float64)
    logarithms = (numbers.apply("Abs") + _ZERO_MAGNITUDE).apply("Log") / np.log(10)
    exponents = (logarithms - 0.5).apply("Round")  # Older runtimes have no `Floor` for float64.
    scales = cells.graph.add_node("Pow", 10.0, exponents.apply("Neg") + (_DECIMAL_DIGITS - 1.0))
    decimals = (numbers * scales).apply("Round") / scales
    return numbers.replace_where(decimals.cast(np.float32).apply("Equal", cells), decimals)


def _detect_any(masks: Sequence[Tensor]) -> Tensor:
    """For each row, whether any of `masks`, of shape (features, rows), is set."""
    return concatenate(masks).cast(np.float32).apply("ReduceSum", [0], keepdims=0).cast(np.bool_)
