"""Choosing each column's bins, and counting the training rows into them."""

from dataclasses import replace

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import MAX_CATEGORIES, MIN_CATEGORY_ROWS, RARE_CATEGORY, Feature
from iris_service.models.drift.histograms import MAX_EDGES, UNUSED_EDGE, DriftReference, select_predictions
from iris_service.models.estimator import Estimator
from iris_service.models.hashing import hash_cells

_MAX_SAMPLE_ROWS = 20_000  # For the edges, the predictions and the collision rate.
_DECILES = np.arange(1, 10) / 10
_MIN_MODE_FRACTION = 0.05
_MODE_HALF_WIDTH = 1 / 8  # In standard deviations.
_MAX_LEVEL_BINS = MAX_EDGES - 1
_MIN_SELECTED_CATEGORY_ROWS = 20


def fit_drift_reference(estimator: Estimator, rows: FloatArray, groups: IntArray) -> DriftReference:
    """`estimator` is the version's main one. Rows with the same value of `groups` are not independent."""
    schema = estimator.schema
    sample_indices = np.random.default_rng(0).permutation(len(rows))[:_MAX_SAMPLE_ROWS]
    sample = rows[sample_indices]
    predictions = select_predictions(schema, estimator.predict(sample))
    category_sizes = {
        index: _count_categories(schema.features[index], rows[:, index]) for index in schema.find_features("category")
    }
    column_edges = [
        _compute_category_edges(feature, category_sizes[index])
        if index in category_sizes
        else _compute_feature_edges(feature, sample[:, index])
        for index, feature in enumerate(schema.features)
    ]
    if predictions.dtype.kind == "f":
        column_edges.append(_compute_number_edges(predictions))
    else:
        column_edges.append(_compute_level_edges(np.bincount(predictions, minlength=len(estimator.labels))))

    edges = np.full((len(column_edges), max(map(len, column_edges))), UNUSED_EDGE)
    for padded_edges, values in zip(edges, column_edges, strict=True):
        padded_edges[: len(values)] = values
    reference = DriftReference(
        edges,
        np.zeros((len(edges), edges.shape[1] + 2), np.int64),
        effective_rows=np.array(len(groups) ** 2 / _sum_squared_counts(groups)),
        collision_rate=np.array(_compute_collision_rate(sample, groups[sample_indices])),
    )
    counts = reference.split_counts(reference.count_rows(rows))[0]
    counts[-1] = reference.split_counts(reference.count_rows(sample, predictions))[0][-1]
    for index, sizes in category_sizes.items():
        _count_marginal_categories_as_unseen(sizes, edges[index], counts[index])
    return replace(reference, counts=counts)


def _compute_feature_edges(feature: Feature, sample: FloatArray) -> FloatArray:
    """For any type but a category."""
    if feature.type == "datetime":
        # Every batch is later than training and covers part of a cycle, so only missing cells count.
        return np.empty(0)
    return np.array([0.5]) if feature.type == "boolean" else _compute_number_edges(sample)


def _compute_category_edges(feature: Feature, sizes: IntArray) -> FloatArray:
    # Among many categories, some are common only by chance, and would look rarer in every new batch.
    has_few_categories = len(sizes) <= _MAX_LEVEL_BINS
    binned_count = feature.public_count if has_few_categories else int((sizes >= _MIN_SELECTED_CATEGORY_ROWS).sum())
    last_edge = [binned_count - 0.5] if 0 < binned_count < len(sizes) else []
    return np.concatenate([[RARE_CATEGORY / 2], _compute_level_edges(sizes[:binned_count]), last_edge])


def _compute_number_edges(values: FloatArray) -> FloatArray:
    """An edge above each decile. A common value gets one below too, so that a shift in either direction moves it."""
    distinct, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(distinct):
        return np.empty(0)
    deviation = np.nanstd(values) if len(distinct) > 1 else abs(distinct[0]) or 1
    half_width = float(f"{_MODE_HALF_WIDTH * deviation:.1g}")  # Rounded, for the bins' names.
    midpoints = np.concatenate([[-np.inf], (distinct[1:] + distinct[:-1]) / 2, [np.inf]])
    fractions = sizes / sizes.sum()
    indices = fractions.cumsum().searchsorted(_DECILES)
    upper_edges = np.minimum(midpoints[indices + 1], distinct[indices] + half_width)
    lower_edges = np.maximum(midpoints[indices], distinct[indices] - half_width)
    return np.unique(np.concatenate([upper_edges, lower_edges[fractions[indices] >= _MIN_MODE_FRACTION]]))


def _compute_level_edges(sizes: IntArray) -> FloatArray:
    """A bin for each of few classes or categories. Many share bins of about equal size."""
    if len(sizes) <= _MAX_LEVEL_BINS:
        return np.arange(len(sizes) - 1) + 0.5
    indices = sizes.cumsum().searchsorted(np.arange(1, _MAX_LEVEL_BINS) * sizes.sum() / _MAX_LEVEL_BINS)
    return np.unique(indices[indices < len(sizes) - 1]) + 0.5


def _count_marginal_categories_as_unseen(sizes: IntArray, edges: FloatArray, counts: IntArray) -> None:
    """A leave-one-out estimate: a row is unseen if its category would be dropped without it."""
    min_size = sizes.min() if len(sizes) == MAX_CATEGORIES else MIN_CATEGORY_ROWS
    indices = np.flatnonzero(sizes <= min_size)
    np.subtract.at(counts, 1 + edges.searchsorted(indices), sizes[indices])
    counts[1] += sizes[indices].sum()


def _count_categories(feature: Feature, values: FloatArray) -> IntArray:
    return np.bincount(values[values >= 0].astype(np.int64), minlength=len(feature.categories))


def _compute_collision_rate(rows: FloatArray, groups: IntArray) -> float:
    hashes = hash_cells(rows, np.arange(rows.shape[1])).sum(axis=1)
    same_group_hashes = hashes + hash_cells(groups.astype(np.float64), rows.shape[1])
    return (_sum_squared_counts(hashes) - _sum_squared_counts(same_group_hashes)) / len(rows) ** 2


def _sum_squared_counts(values: np.ndarray) -> int:
    """The number of ordered pairs of equal values."""
    return int(np.square(np.unique(values, return_counts=True)[1]).sum())
