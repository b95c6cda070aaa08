"""Fitting each numeric column's scale and bins."""

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.models.embeddings import MAX_SCALED_MAGNITUDE, NumberBasis
from iris_service.models.scaler import MIN_SCALE

_MIN_BIN_WIDTH = 1e-15  # In scaled units.


def fit_basis(columns: FloatArray, bin_count: int) -> NumberBasis:
    """`columns` has the shape (columns, rows). Scales are robust, so that an outlier does not flatten the rest."""
    medians, spreads = np.zeros((len(columns), 1)), np.ones((len(columns), 1))
    bin_starts, bin_slopes = np.zeros((2, len(columns), bin_count, 1))
    for index, column in enumerate(columns):
        values = np.sort(column[~np.isnan(column)])
        if not len(values):
            continue
        low, medians[index], high = np.quantile(values, [0.25, 0.5, 0.75])
        spread = high - low if high - low > MIN_SCALE else (values[-1] - values[0]) / 2
        spreads[index] = spread if spread > MIN_SCALE else 1
        edges = _select_edges((values - medians[index]) / spreads[index], bin_count)
        if len(edges) > 2:  # One bin would only repeat the value.
            bin_starts[index, : len(edges) - 1, 0] = edges[:-1]
            bin_slopes[index, : len(edges) - 1, 0] = 1 / np.diff(edges)
    return NumberBasis(medians, spreads, bin_starts, bin_slopes)


def _select_edges(sorted_values: FloatArray, bin_count: int) -> FloatArray:
    """Quantiles, after limiting each value's count, so that a frequent value such as 0 does not take them all."""
    # Training is in float32, so the edges must be distinct in it.
    values = sorted_values.clip(-MAX_SCALED_MAGNITUDE, MAX_SCALED_MAGNITUDE).astype(np.float32)
    distinct, counts = np.unique(values, return_counts=True)
    limited = np.repeat(distinct, counts.clip(max=max(1, len(values) // (4 * bin_count))))
    indices = np.linspace(0, len(limited) - 1, bin_count + 1).round().astype(np.int64)
    edges: FloatArray = limited[indices].astype(np.float64)
    return edges[np.diff(edges, prepend=-np.inf) >= _MIN_BIN_WIDTH]
