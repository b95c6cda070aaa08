"""Drift histograms as Prometheus series. A bin is named by its index, because `/metrics` is public."""

from collections.abc import Iterable
from typing import NamedTuple

import orjson
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from iris_service.core.arrays import IntArray
from iris_service.models.version import ModelVersion

_MAX_EXPORTED_FEATURES = 50
_LABELS = ["model", "version", "feature", "bin"]


class _Column(NamedTuple):
    feature: str  # Empty for the prediction.
    offset: int  # Of its first bin, in an array of counts.
    training_rows: list[float]


def describe_exported_columns(version: ModelVersion) -> bytes:
    """JSON for the prediction and the most important features, so that a scrape needs no loaded version."""
    reference, names = version.get_drift_reference(), version.schema.feature_names
    importance = version.metadata.metrics.importance
    indices = sorted(range(len(names)), key=lambda index: -importance.get(names[index], 0))[:_MAX_EXPORTED_FEATURES]
    columns = []
    for index, name in [*((index, names[index]) for index in indices), (len(names), "")]:
        first_bin = 0 if name else 1  # A row with no prediction was scored by another estimator.
        counts = reference.counts[index, first_bin : reference.bins_per_column[index]]
        weight = min(1, float(reference.effective_rows / counts.sum()))
        columns.append((name, index * reference.counts.shape[1] + first_bin, (counts * weight).tolist()))
    return orjson.dumps(columns)


def create_drift_families(versions: Iterable[tuple[str, int, IntArray, bytes]]) -> list[Metric]:
    """Each of `versions` is a model's name, a version's number, its counts and its exported columns."""
    observed = CounterMetricFamily("iris_drift_rows", "Scored rows in each bin", labels=_LABELS)
    training = GaugeMetricFamily("iris_drift_training_rows", "Independent training rows in each bin", labels=_LABELS)
    for model_name, version_number, counts, columns in versions:
        for column in map(_Column._make, orjson.loads(columns)):
            for bin_index, training_rows in enumerate(column.training_rows):
                labels = model_name, str(version_number), column.feature, str(bin_index)
                observed.add_metric(labels, counts.item(column.offset + bin_index))
                training.add_metric(labels, training_rows)
    return [observed, training]
