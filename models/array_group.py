"""Dataclasses of arrays with declared shapes.

A field such as `w1: Annotated[FloatArray, Shape("hidden", "inputs")]` is all that is needed to save, load, validate
and reorder that array. Its key in the `.npz` is the dotted path of field names, so renaming a field changes the format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from types import NoneType
from typing import Any, Self, get_args, get_type_hints

import numpy as np

from iris_service.core.arrays import IntArray

MAX_STORED_MAGNITUDE = 1e101  # Keeps every sum of products in scoring finite.
_INLINE_FIELD = "parameters"  # Its arrays are stored under its parent's prefix, as in `network.w1`.


class Shape:
    """Each dimension is a size or a name. Dimensions with the same name must have the same size."""

    def __init__(self, *dimensions: int | str, allow_nan: bool = False) -> None:
        self.dimensions = dimensions
        self.allow_nan = allow_nan


class NotStored:
    """Marks a field that the archive holds elsewhere, as in `Annotated[Scaler, NotStored]`."""


@dataclass(frozen=True)
class ArrayGroup:
    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for field_name in self._get_stored_fields():
            key, value = _get_key(prefix, field_name), getattr(self, field_name)
            if value is not None:
                arrays |= value.to_arrays(key) if isinstance(value, ArrayGroup) else {key: value}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str, sizes: dict[str, int], **values: Any) -> Self:
        """Load and validate a group. It raises `KeyError` for a missing array, and `ValueError` for an invalid one.

        Args:
            sizes: The known dimensions, by name. Others are added as they are first seen.
            values: The fields that are not stored.
        """
        for field_name, annotation in cls._get_stored_fields().items():
            key = _get_key(prefix, field_name)
            if isinstance(annotation, type) and issubclass(annotation, ArrayGroup):
                values[field_name] = annotation.from_arrays(arrays, key, sizes)
            elif NoneType in get_args(annotation):  # An optional group.
                is_present = any(name.startswith(f"{key}.") for name in arrays)
                values[field_name] = get_args(annotation)[0].from_arrays(arrays, key, sizes) if is_present else None
            else:
                values[field_name] = _validate_array(key, arrays[key], annotation, sizes)
        group = cls(**values)
        group.validate(prefix, sizes)
        return group

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        """Check the invariants that shapes cannot express."""

    def reorder_numbers(self, order: IntArray, **values: Any) -> Self:
        """Index the number features with `order`. `values` replaces fields that are not stored.

        They are the whole of a `numbers` dimension, and the start of an `inputs` dimension.
        """
        for field_name, annotation in self._get_stored_fields().items():
            value = getattr(self, field_name)
            if isinstance(value, ArrayGroup):
                values[field_name] = value.reorder_numbers(order)
            elif value is not None:
                for axis, dimension in enumerate(get_args(annotation)[1].dimensions):
                    if dimension in ("numbers", "inputs"):
                        values[field_name] = value.take(np.r_[order, len(order) : value.shape[axis]], axis=axis)
        return replace(self, **values)

    @classmethod
    @cache
    def _get_stored_fields(cls) -> dict[str, Any]:
        annotations = get_type_hints(cls, include_extras=True)
        return {name: annotation for name, annotation in annotations.items() if NotStored not in get_args(annotation)}


def require(condition: bool | np.bool_, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _get_key(prefix: str, field_name: str) -> str:
    return prefix if field_name == _INLINE_FIELD else f"{prefix}.{field_name}"


def _validate_array(key: str, array: np.ndarray, annotation: Any, sizes: dict[str, int]) -> np.ndarray:
    array_type, shape = get_args(annotation)
    expected_dtype = np.dtype(np.int64 if array_type == IntArray else np.float64)
    require(array.dtype == expected_dtype, f"{key} is not {expected_dtype}")
    require(array.ndim == len(shape.dimensions), f"{key} has {array.ndim} dimensions, not {len(shape.dimensions)}")
    expected_shape = tuple(
        sizes.setdefault(dimension, size) if isinstance(dimension, str) else dimension
        for dimension, size in zip(shape.dimensions, array.shape, strict=True)
    )
    require(array.shape == expected_shape, f"{key} has the shape {array.shape}, not {expected_shape}")
    is_bounded = ((np.abs(array) <= MAX_STORED_MAGNITUDE) | (shape.allow_nan & np.isnan(array))).all()
    require(is_bounded, f"{key} holds values that are not finite, or are beyond 1e101")
    return np.asarray(array, order="C")
