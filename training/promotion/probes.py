"""Synthetic rows like a version's training rows, for comparing with a version that was imported without them."""

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.core.schema import MAX_MAGNITUDE
from iris_service.models.version import ModelVersion

_ROW_COUNT = 500
_RADIUS = 0.4  # Of an envelope, which is where a typical row lies.


def generate_probe_rows(version: ModelVersion) -> FloatArray:
    """Numbers are drawn inside the version's envelopes, and categories from its most common. Datetimes are missing."""
    rng = np.random.default_rng(0)
    schema, scaler = version.schema, version.scaler
    rows = np.full((_ROW_COUNT, len(schema.features)), np.nan)
    for index, feature in enumerate(schema.features):
        if value_count := 2 if feature.type == "boolean" else len(feature.categories):
            weights = 1 / np.arange(1, value_count + 1) ** (feature.type == "category")
            rows[:, index] = rng.choice(value_count, _ROW_COUNT, p=weights / weights.sum())

    if number_indices := schema.find_features("number"):
        number_count = len(number_indices)
        envelope = version.main_estimator.envelope
        groups = rng.integers(len(envelope.centres), size=_ROW_COUNT)
        offsets = rng.normal(0, _RADIUS * number_count**-0.5, (_ROW_COUNT, number_count))
        for group in np.unique(groups):
            axes, selection = envelope.axes[group], groups == group
            is_diagonal = len(axes) == 1
            offsets[selection] = (
                offsets[selection] / np.abs(axes).clip(1e-40)
                if is_diagonal
                else offsets[selection] @ np.linalg.pinv(axes).T
            )
        numbers = (envelope.centres[groups] + offsets) * scaler.scale[:number_count] + scaler.mean[:number_count]
        rows[:, number_indices] = numbers.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    return rows
