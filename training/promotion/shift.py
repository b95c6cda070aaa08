"""Finding a number feature whose scale differs between two versions, as after a change of unit."""

from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.core.errors import quote_text
from iris_service.models.metadata import Range
from iris_service.models.version import ModelVersion
from iris_service.training.promotion.reasons import RejectionReason

_MIN_RATIO = 1.5
_MIN_DISTANCE = 0.5
_CRITICAL_VALUE = 2.3  # Of the Kolmogorov-Smirnov test, for a p-value of 0.00005.


class _Shift(NamedTuple):
    statistic: str
    live_value: float
    candidate_value: float


def compare_feature_scales(candidate: ModelVersion, live: ModelVersion) -> RejectionReason | None:
    for index in live.schema.find_features("number"):
        name = live.schema.features[index].name
        if candidate.rows and live.rows:
            shift = _compare_samples(live.rows.sample.rows[:, index], candidate.rows.sample.rows[:, index])
        else:
            shift = _compare_ranges(live.metadata.ranges[name], candidate.metadata.ranges[name])
        if shift:
            return RejectionReason(
                "feature_shift",
                f"the {shift.statistic} of {quote_text(name)} is {shift.candidate_value:.4g}, against "
                f"{shift.live_value:.4g} in the live version's rows; check its unit",
            )
    return None


def _compare_samples(live_values: FloatArray, candidate_values: FloatArray) -> _Shift | None:
    """A unit changes magnitudes and leaves zero alone, so this compares the magnitudes that are not zero."""
    first, second = (np.sort(np.abs(values[np.abs(values) > 0])) for values in (live_values, candidate_values))
    if not len(first) or not len(second):
        return None
    points = np.r_[first, second]
    distance = np.abs(first.searchsorted(points) / len(first) - second.searchsorted(points) / len(second)).max()
    medians = float(np.median(first)), float(np.median(second))
    min_distance = max(_MIN_DISTANCE, _CRITICAL_VALUE * (1 / len(first) + 1 / len(second)) ** 0.5)
    is_shifted = distance > min_distance and max(medians) > _MIN_RATIO * min(medians)
    return _Shift("median magnitude", *medians) if is_shifted else None


def _compare_ranges(first: Range, second: Range) -> _Shift | None:
    """Without rows: whether either version's mean is outside the other's range, and their magnitudes differ."""
    magnitudes = abs(first.mean), abs(second.mean)
    is_within = first.low <= second.mean <= first.high and second.low <= first.mean <= second.high
    is_constant = first.low == first.high or second.low == second.high
    is_shifted = not is_within and not is_constant and max(magnitudes) > _MIN_RATIO * min(magnitudes)
    return _Shift("mean", first.mean, second.mean) if is_shifted else None
