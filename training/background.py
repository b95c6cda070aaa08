"""Summarizing a table as the background of explanations. Each of its rows averages a bucket of similar rows."""

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import RARE_CATEGORY, Feature
from iris_service.models.estimator import Estimator
from iris_service.models.explanations import MAX_BACKGROUND_ROWS, MAX_EVALUATIONS, Background

_MIN_BUCKET_ROWS = 5
_POWER_ITERATIONS = 10


def fit_background(network: Estimator, rows: FloatArray) -> Background:
    """`rows` is a uniform sample of the table."""
    max_buckets = min(MAX_BACKGROUND_ROWS, len(rows) // _MIN_BUCKET_ROWS, MAX_EVALUATIONS // (2 * rows.shape[1] + 2))
    points = _embed_rows(network, rows)
    buckets = [np.arange(len(rows))]
    while 2 * len(buckets) <= max_buckets:
        buckets = [half for bucket in buckets for half in _bisect_bucket(points, bucket)]
    features = network.schema.features
    return Background(np.array([_summarize_column(*pair, buckets) for pair in zip(features, rows.T, strict=True)]).T)


def _embed_rows(network: Estimator, rows: FloatArray) -> FloatArray:
    """The inputs and the predictions, with equal total variance, so that a bucket is similar in both."""
    inputs = network.scaler.transform(network.encode_inputs(rows.T)).clip(-3, 3)
    parts = [values - values.mean(axis=1, keepdims=True) for values in (inputs, network.predict_target(rows))]
    return np.vstack([part / (np.linalg.norm(part) or 1) for part in parts]).T


def _bisect_bucket(points: FloatArray, bucket: IntArray) -> list[IntArray]:
    """Split at the median of the first principal component."""
    centred = points[bucket] - points[bucket].mean(axis=0)
    scores = centred @ centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(_POWER_ITERATIONS):
        scores = centred @ (scores / (np.linalg.norm(scores) or 1) @ centred)
    return np.array_split(bucket[scores.argsort(kind="stable")], 2)


def _summarize_column(feature: Feature, values: FloatArray, buckets: list[IntArray]) -> FloatArray:
    is_missing = np.isnan(values)
    if feature.type in ("category", "boolean"):
        if feature.type == "category":
            values = np.where(values >= feature.public_count, RARE_CATEGORY, values)
        levels, codes = np.unique(values, return_inverse=True)
        return levels[_allocate_codes(codes, buckets)]
    if is_missing.all():
        return values[: len(buckets)]
    overall_mean = values[~is_missing].mean()
    bucket_values = [values[bucket][~is_missing[bucket]] for bucket in buckets]
    if feature.type == "datetime":  # A mean of dates would have a time of day that the table may never have.
        centres = [
            np.quantile(part if len(part) else values[~is_missing], 0.5, method="lower") for part in bucket_values
        ]
    else:  # One pseudo-row at the overall mean keeps a bucket of identical rows from revealing that row.
        centres = [np.append(part, overall_mean).mean() for part in bucket_values]
    return np.where(_allocate_codes(is_missing.astype(np.int64), buckets), np.nan, centres)


def _allocate_codes(codes: IntArray, buckets: list[IntArray]) -> IntArray:
    """One code for each bucket. Rounding errors carry over to the next, so that every code keeps its overall share."""
    deficits = np.zeros(codes.max() + 1)
    allocated = np.empty(len(buckets), np.int64)
    for index, bucket in enumerate(buckets):
        deficits += np.bincount(codes[bucket], minlength=len(deficits)) / len(bucket)
        allocated[index] = deficits.argmax()
        deficits[allocated[index]] -= 1
    return allocated
