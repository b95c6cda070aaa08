"""The losses that the ensemble minimizes. Outputs have the shape (members, outputs, rows)."""

from typing import Protocol

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import MAX_MAGNITUDE
from iris_service.models.ensemble import TargetScale
from iris_service.models.numerics import softmax

_MIN_SKEWNESS = 1.5
_MIN_VARIATION = 0.5  # The standard deviation over the mean.
_MIN_CAPPED_FRACTION = 0.01


class Objective(Protocol):
    initial_outputs: FloatArray

    def compute_errors(self, outputs: np.ndarray, row_indices: IntArray) -> np.ndarray:
        """The gradient of each row's loss with respect to `outputs`, which may be overwritten."""

    def compute_losses(self, outputs: np.ndarray, row_indices: IntArray) -> np.ndarray:
        """Shape (members, rows). They select the best step."""


class CrossEntropy:
    def __init__(self, labels: IntArray) -> None:
        self._labels = labels
        self.initial_outputs = np.log(np.bincount(labels) / len(labels))

    def compute_errors(self, outputs: np.ndarray, row_indices: IntArray) -> np.ndarray:
        errors = softmax(outputs)
        errors[:, self._labels[row_indices], np.arange(len(row_indices))] -= 1
        return errors

    def compute_losses(self, outputs: np.ndarray, row_indices: IntArray) -> np.ndarray:
        probabilities = softmax(outputs.copy())[:, self._labels[row_indices], np.arange(len(row_indices))]
        losses: np.ndarray = -np.log(probabilities.clip(1e-7, 1))
        return losses


class SquaredError:
    """On a logarithmic scale the gradient is that of the Poisson deviance, whose minimum is also the mean."""

    def __init__(self, targets: FloatArray) -> None:
        self.scale = _fit_target_scale(targets)
        self._standardized = ((targets - self.scale.mean) / self.scale.deviation).astype(np.float32)
        self.initial_outputs = np.zeros(1)

    def compute_errors(self, outputs: np.ndarray, row_indices: IntArray) -> np.ndarray:
        errors: np.ndarray = self.scale.standardize_outputs(outputs) - self._standardized[row_indices]
        return errors

    def compute_losses(self, outputs: np.ndarray, row_indices: IntArray) -> np.ndarray:
        losses: np.ndarray = np.square(self.compute_errors(outputs, row_indices)[:, 0], dtype=np.float64)
        return losses


def _fit_target_scale(targets: FloatArray) -> TargetScale:
    """Predictions stay within a bound that many targets equal, such as a cap, and keep the sign that all have."""
    mean, deviation = targets.mean(), targets.std()
    skewness = (((targets - mean) / deviation) ** 3).mean()
    is_logarithmic = targets.min() >= 0 and skewness > _MIN_SKEWNESS and deviation > _MIN_VARIATION * mean
    bounds = []
    for sign, extreme in (-1, targets.min()), (1, targets.max()):
        is_cap = np.count_nonzero(targets == extreme) >= max(5, _MIN_CAPPED_FRACTION * len(targets))
        bounds.append(extreme if is_cap else 0 if sign * extreme <= 0 else sign * MAX_MAGNITUDE)
    return TargetScale(np.array(mean), np.array(deviation), np.array(int(is_logarithmic)), np.array(bounds, np.float64))
