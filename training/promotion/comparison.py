"""Two versions' losses on the same rows, each from a network that was not fitted on the row."""

from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import Schema
from iris_service.models.folds import NO_FOLD, FoldPredictor
from iris_service.models.metadata import Losses
from iris_service.models.training_rows import HeldOutRows
from iris_service.models.version import ModelVersion
from iris_service.training.duplicates import compute_row_keys
from iris_service.training.evaluation.metrics import average_losses, compute_row_losses, compute_standard_error
from iris_service.training.promotion.translation import translate_rows, translate_targets


class _RowLosses(NamedTuple):
    losses: FloatArray
    weight_factors: FloatArray  # 0 for a row that the version cannot score, and above 1 for those that replace it.


def compare_on_rows(candidate: ModelVersion, live: ModelVersion, owner: ModelVersion) -> Losses | None:
    """On the test rows of `owner`, which is one of the two. None if there are none that both can score."""
    if not (held_out := owner.held_out_rows):
        return None
    candidate_losses, live_losses = (_compute_losses(version, owner, held_out) for version in (candidate, live))
    weights = held_out.test_weights * candidate_losses.weight_factors * live_losses.weight_factors
    indices = np.flatnonzero(weights)
    if not len(indices):
        return None
    weights, groups = weights[indices], held_out.test_groups[indices]
    candidate_values, live_values = candidate_losses.losses[indices], live_losses.losses[indices]
    return summarize_losses(
        owner,
        average_losses(owner.schema, live_values, weights),
        average_losses(owner.schema, candidate_values, weights),
        compute_standard_error(candidate_values - live_values, weights, groups),
        groups,
    )


def compare_own_tests(candidate: ModelVersion, live: ModelVersion) -> Losses | None:
    """Each version on its own test rows. It is meaningful only if both come from much the same table."""
    live_rows, candidate_rows = live.held_out_rows, candidate.held_out_rows
    if not live_rows or not candidate_rows:
        return None
    live_loss, live_error = measure_test_loss(live.schema, live_rows)
    candidate_loss, candidate_error = measure_test_loss(live.schema, candidate_rows)
    return summarize_losses(
        live, live_loss, candidate_loss, np.hypot(live_error, candidate_error), candidate_rows.test_groups
    )


def measure_test_loss(schema: Schema, held_out: HeldOutRows) -> tuple[float, float]:
    """Return the log loss or RMSE, and the standard error of the mean of the rows' losses."""
    row_losses = compute_row_losses(held_out.predictions, held_out.targets)
    standard_error = compute_standard_error(row_losses, held_out.test_weights, held_out.test_groups)
    return average_losses(schema, row_losses, held_out.test_weights), standard_error


def summarize_losses(
    version: ModelVersion, live_loss: float, candidate_loss: float, standard_error: float, groups: IntArray
) -> Losses:
    if not version.schema.classes:  # From a difference of mean squared errors to one of their roots.
        standard_error /= live_loss + candidate_loss or 1
    return Losses(
        live=live_loss,
        candidate=candidate_loss,
        standard_error=standard_error if np.isfinite(standard_error) else None,
        rows=len(groups),
    )


def _compute_losses(version: ModelVersion, owner: ModelVersion, held_out: HeldOutRows) -> _RowLosses:
    """A version with no fold index has only its served network for another version's rows."""
    rows = translate_rows(held_out.test.rows, owner.schema, version.schema)
    targets = translate_targets(held_out.targets, owner.schema, version.schema)
    own_rows, weight_factors = version.held_out_rows, np.ones(len(rows))
    if own_rows and own_rows.fitted:
        is_known, folds = own_rows.fitted.find_rows(compute_row_keys(version.schema, rows, targets))
        predictions = FoldPredictor.create(version.get_predictor(), own_rows.fitted.networks).predict(rows, folds)
        weight_factors[is_known] = is_known.sum() / (np.count_nonzero(folds[is_known] != NO_FOLD) or 1)
        weight_factors[folds == NO_FOLD] = 0
    elif version is owner:
        predictions = held_out.predictions
    else:
        predictions = version.get_predictor().predict_target(rows)
    return _RowLosses(compute_row_losses(predictions, targets), weight_factors)
