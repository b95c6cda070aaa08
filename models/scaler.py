"""Standardisation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.models.array_group import ArrayGroup, Shape, require

MIN_SCALE = 1e-50
_MAX_SCALED_MAGNITUDE = 1e40  # Keeps every later product and square finite.


@dataclass(frozen=True)
class Scaler(ArrayGroup):
    mean: Annotated[FloatArray, Shape("inputs")]
    scale: Annotated[FloatArray, Shape("inputs")]

    @classmethod
    def fit(cls, x: FloatArray) -> Self:
        """The mean and the sample deviation. A constant input gets a scale of 1, and NaN counts as the mean."""
        if (is_missing := np.isnan(x)).any():
            means = np.nansum(x, axis=1) / np.maximum(1, (~is_missing).sum(axis=1))
            x = np.where(is_missing, means.clip(np.fmin.reduce(x, axis=1), np.fmax.reduce(x, axis=1))[:, None], x)
            x = np.nan_to_num(x)  # An input with no value at all.
        deviation = x.std(axis=1, ddof=1 if x.shape[1] > 1 else 0)
        is_constant = (np.ptp(x, axis=1) == 0) | (deviation < MIN_SCALE)
        return cls(np.where(is_constant, x[:, 0], x.mean(axis=1)), np.where(is_constant, 1.0, deviation))

    def transform(self, x: FloatArray) -> FloatArray:
        scaled = x - self.mean[:, None]
        scaled /= self.scale[:, None]
        return scaled.clip(-_MAX_SCALED_MAGNITUDE, _MAX_SCALED_MAGNITUDE, out=scaled)

    def fill_missing(self, x: FloatArray) -> FloatArray:
        """Replace NaN with the mean."""
        is_missing = np.isnan(x)
        return np.where(is_missing, self.mean[:, None], x) if np.count_nonzero(is_missing) else x

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require(self.scale.min() >= MIN_SCALE, f"{prefix}.scale is not positive")
