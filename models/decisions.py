"""From probabilities to labels."""

from collections.abc import Sequence

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray


def select_labels(probabilities: FloatArray, positive_index: int, threshold: float | None) -> IntArray:
    """The most probable class or, with two classes and a `threshold`, the positive one from that probability up."""
    if threshold is None:
        labels: IntArray = probabilities.argmax(axis=0)
    else:
        labels = np.where(probabilities[positive_index] >= threshold, positive_index, 1 - positive_index)
    return labels


def select_positive_class(classes: Sequence[str], class_sizes: Sequence[int]) -> str | None:
    """The rarer of two classes, or the second in a tie."""
    return classes[int(class_sizes[1] <= class_sizes[0])] if len(classes) == len(class_sizes) == 2 else None
