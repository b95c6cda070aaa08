"""Summaries of a table for display: the two features to plot, and each feature's range."""

import math
from itertools import combinations

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.metadata import Range

_MAX_CANDIDATES = 12


def select_plot_features(scaled: FloatArray, groups: IntArray) -> list[int]:
    """The pair of features with the lowest Wilks' lambda, the ratio of within-group to total scatter."""
    if len(scaled) < 2:
        return list(range(len(scaled)))
    group_sizes = np.maximum(np.bincount(groups), 1)
    group_means = np.array([np.bincount(groups, feature) / group_sizes for feature in scaled])
    within_residuals = scaled - group_means[:, groups]
    total_residuals = scaled - scaled.mean(axis=1, keepdims=True)

    def compute_wilks_lambda(indices: list[int]) -> float:
        within, total = (
            np.linalg.det(residuals[indices] @ residuals[indices].T + np.eye(len(indices)))
            for residuals in (within_residuals, total_residuals)
        )
        return float(within / total)

    candidates = sorted(range(len(scaled)), key=lambda index: compute_wilks_lambda([index]))[:_MAX_CANDIDATES]
    return min(map(list, combinations(candidates, 2)), key=compute_wilks_lambda)


def compute_range(values: FloatArray) -> Range:
    """Round the bounds outward to two significant digits of the spread, and the mean to three."""
    values = np.zeros(1) if np.isnan(values).all() else values[~np.isnan(values)]
    low, high = float(values.min()), float(values.max())
    spread = max(high - low, abs(high) * 1e-9, 1e-50) if high > low else abs(high) or 1
    digits = 1 - math.floor(math.log10(spread))
    step = 10.0**-digits
    return Range(
        low=round(math.floor(low / step + 1e-9) * step, digits),
        mean=round(float(values.mean()), digits + 1),
        high=round(math.ceil(high / step - 1e-9) * step, digits),
        is_integer=not (values % 1).any(),
    )
