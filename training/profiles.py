"""Describing each cluster in the table's own units and categories. The result is public, so it shows no single row."""

import math
from collections.abc import Callable

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import Feature
from iris_service.models.inputs import DAY_SECONDS
from iris_service.models.metrics import FeatureProfile
from iris_service.tables.dataset import Dataset
from iris_service.tables.dates import format_datetime
from iris_service.training.evaluation.metrics import compute_contingency_table

_MIN_ROWS = 5
_MAX_ENTRIES = 1000  # Clusters times features.

# How far each cluster is from the whole table in deviations, or -1 to omit it, and a function that describes one.
type ColumnSummary = tuple[FloatArray, Callable[[int], FeatureProfile]]


def profile_clusters(dataset: Dataset, clusters: IntArray, k: int) -> list[dict[str, FeatureProfile]]:
    """For each cluster, its most distinctive features first."""
    features = dataset.schema.features
    summaries = [
        (_summarize_means if feature.type in ("number", "datetime") else _summarize_modes)(feature, values, clusters, k)
        for feature, values in zip(features, dataset.rows.T, strict=True)
    ]
    profiles = []
    for cluster, deviations in enumerate(np.array([deviations for deviations, _ in summaries]).T):
        indices = np.argsort(-deviations, kind="stable")[: _MAX_ENTRIES // k]
        profiles.append(
            {features[index].name: summaries[index][1](cluster) for index in indices[deviations[indices] >= 0]}
        )
    return profiles


def _summarize_means(feature: Feature, values: FloatArray, clusters: IntArray, k: int) -> ColumnSummary:
    has_value = ~np.isnan(values)
    values, clusters = values[has_value], clusters[has_value]
    counts = np.bincount(clusters, minlength=k)
    means = np.bincount(clusters, values, k) / np.maximum(counts, 1)
    overall_mean, deviation = (values.mean(), values.std() or 1) if len(values) else (0, 1)

    def format_mean(mean: float) -> float | str:
        if feature.type == "datetime":
            return format_datetime(mean // DAY_SECONDS * DAY_SECONDS)
        return round(float(mean), 2 - math.floor(math.log10(deviation)))

    def describe_cluster(cluster: int) -> FeatureProfile:
        return FeatureProfile(value=format_mean(means[cluster]), overall=format_mean(overall_mean))

    return np.where(counts >= _MIN_ROWS, np.abs(means - overall_mean) / deviation, -1), describe_cluster


def _summarize_modes(feature: Feature, values: FloatArray, clusters: IntArray, k: int) -> ColumnSummary:
    names: tuple[str | bool, ...] = feature.public_categories if feature.type == "category" else (False, True)
    is_named = (values >= 0) & (values < len(names))
    counts = compute_contingency_table(clusters[is_named], values[is_named].astype(np.int64), k, len(names) or 1)
    modes, mode_counts = counts.argmax(axis=1), counts.max(axis=1)
    shares = mode_counts / np.maximum(np.bincount(clusters, minlength=k), 1)
    overall_shares = counts.sum(axis=0)[modes] / len(values)
    deviations = np.abs(shares - overall_shares) / np.sqrt(overall_shares * (1 - overall_shares)).clip(1e-9)

    def describe_cluster(cluster: int) -> FeatureProfile:
        return FeatureProfile(
            value=names[modes[cluster]], share=round(shares[cluster], 3), overall=round(overall_shares[cluster], 3)
        )

    return np.where(mode_counts >= _MIN_ROWS, deviations, -1), describe_cluster
