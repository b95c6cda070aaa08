"""Reducing a training history to a learning curve."""

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.models.curve import LearningCurve

_CURVE_POINTS = 501


def downsample_curve(values: list[float] | FloatArray) -> LearningCurve:
    """Evenly spaced points, including the first and the last. Steps count from 1."""
    steps = np.unique(np.linspace(0, len(values), _CURVE_POINTS).round().clip(1).astype(np.int64))
    return LearningCurve(steps, np.asarray(values)[steps - 1])
