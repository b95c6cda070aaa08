"""Permutation importance on the test rows."""

from itertools import batched

import numpy as np

from iris_service.training.evaluation.holdout import Holdout
from iris_service.training.evaluation.metrics import average_losses, compute_row_losses
from iris_service.training.splits import sample_weighted

_MAX_COST = 6e7  # Features times rows times the estimator's units.
_MIN_ROWS = 50
_MAX_ROWS = 3000
_BLOCK_VALUES = 2**19


def compute_importance(holdout: Holdout, rng: np.random.Generator) -> dict[str, float]:
    """The rise in loss when a feature takes its values from random test rows, the highest first.

    A small test set is repeated, and a large one is sampled.
    """
    schema, predictor = holdout.partition.dataset.schema, holdout.predictor
    feature_count = len(schema.features)
    row_count = min(max(int(_MAX_COST / (feature_count * predictor.estimators[0].unit_count)), _MIN_ROWS), _MAX_ROWS)
    indices, weights = sample_weighted(holdout.labels, row_count, rng)
    repeat_count = max(1, row_count // len(indices))
    indices, weights = np.tile(indices, repeat_count), np.tile(weights, repeat_count)
    rows, targets = holdout.rows[indices], holdout.targets[indices]
    donor_rows = holdout.rows[rng.integers(len(holdout.rows), size=len(indices))]
    loss = average_losses(schema, compute_row_losses(holdout.predictions[:, indices], targets), weights)

    importance = {}
    block_size = 1 + _BLOCK_VALUES // (len(rows) * (feature_count + len(holdout.predictions)))
    for feature_indices in batched(range(feature_count), block_size, strict=False):
        is_permuted = np.equal.outer(feature_indices, np.arange(feature_count))[:, None]
        permuted_rows = np.where(is_permuted, donor_rows, rows).reshape(-1, feature_count)
        predictions = predictor.predict(permuted_rows, np.tile(holdout.folds[indices], len(feature_indices)))
        for index, block in zip(feature_indices, np.hsplit(predictions, len(feature_indices)), strict=True):
            permuted_loss = average_losses(schema, compute_row_losses(block, targets), weights)
            importance[schema.features[index].name] = permuted_loss - loss
    return dict(sorted(importance.items(), key=lambda item: -item[1]))
