"""A version's figures on newly labelled rows, and whether they are worse than on its own test rows."""

from typing import NamedTuple, Self

import numpy as np

from iris_service.core.arrays import BoolArray, FloatArray, IntArray
from iris_service.core.errors import InvalidInputError
from iris_service.models.folds import NO_FOLD, FoldPredictor
from iris_service.models.metadata import Evaluation, EvaluationMetrics, LossChange, Losses
from iris_service.models.version import ModelVersion
from iris_service.training.duplicates import find_originals, hash_rows
from iris_service.training.evaluation.metrics import (
    average_losses,
    compute_row_losses,
    compute_standard_error,
    get_loss_name,
    predict_baseline,
    score_baseline,
    score_predictions,
)
from iris_service.training.promotion.comparison import measure_test_loss, summarize_losses
from iris_service.training.promotion.quality import get_test_losses, is_worse

_MIN_INDEPENDENT_ROWS = 20


class LabelledRows(NamedTuple):
    rows: FloatArray
    targets: FloatArray  # Class indices, or values.
    predictions: FloatArray  # From the served network, as `Estimator.predict_target` gives them.
    groups: IntArray | None  # From the column that the schema's `group` names, if the table has it.

    def select_rows(self, mask: BoolArray) -> Self:
        if mask.all():
            return self
        groups = None if self.groups is None else self.groups[mask]
        return type(self)(self.rows[mask], self.targets[mask], self.predictions[:, mask], groups)


def evaluate_rows(version: ModelVersion, labelled: LabelledRows, skipped_count: int) -> Evaluation:
    schema = version.schema
    labelled, seen_count = _replace_fitted_predictions(version, labelled)
    groups = find_originals(schema, labelled.rows, labelled.targets) if labelled.groups is None else labelled.groups
    losses = _compare_with_test_rows(version, compute_row_losses(labelled.predictions, labelled.targets), groups)
    figures = f"{get_loss_name(schema)} is {losses.candidate:.4g}, against {losses.live:.4g} on the version's test rows"
    if (group_count := len(np.unique(groups))) < _MIN_INDEPENDENT_ROWS:
        degraded = None
        reason = (
            f"There is no verdict, as it takes {_MIN_INDEPENDENT_ROWS} independent rows and there are {group_count}."
        )
    else:
        degraded = is_worse(losses, baseline_loss=get_test_losses(version)[1])
        reason = f"It has degraded: the {figures}." if degraded else f"It is not measurably worse: the {figures}."
    baseline_predictions = predict_baseline(schema, labelled.targets, len(labelled.targets))
    return Evaluation(
        model=version.metadata.model,
        version=version.metadata.version,
        degraded=degraded,
        reason=reason,
        rows=len(labelled.rows),
        skipped=skipped_count,
        seen_rows=seen_count,
        metrics=EvaluationMetrics(
            test=score_predictions(schema, labelled.predictions, labelled.targets),
            baseline=score_baseline(schema, baseline_predictions, labelled.targets),
        ),
        loss=LossChange(training=losses.live, observed=losses.candidate, standard_error=losses.standard_error),
    )


def _replace_fitted_predictions(version: ModelVersion, labelled: LabelledRows) -> tuple[LabelledRows, int | None]:
    """Return rows that no figure is optimistic on, and how many were training rows, if the version can tell."""
    if not (fitted := version.held_out_rows and version.held_out_rows.fitted):
        return labelled, None
    is_seen, folds = fitted.find_rows([hash_rows(version.schema, labelled.rows, labelled.targets)])
    if (folds == NO_FOLD).all():
        raise InvalidInputError("The version was fitted on every one of these rows: send newly labelled rows.")
    is_replaced = is_seen & (folds != NO_FOLD)
    predictor = FoldPredictor.create(version.get_predictor(), fitted.networks)
    labelled.predictions[:, is_replaced] = predictor.predict(labelled.rows[is_replaced], folds[is_replaced])
    return labelled.select_rows(folds != NO_FOLD), int(is_seen.sum())


def _compare_with_test_rows(version: ModelVersion, row_losses: FloatArray, groups: IntArray) -> Losses:
    """`live` is the loss on the version's test rows, and `candidate` is that on the new rows."""
    schema, metadata = version.schema, version.metadata
    standard_error = compute_standard_error(row_losses, np.ones(len(groups)), groups)
    if held_out := version.held_out_rows:
        test_error = measure_test_loss(schema, held_out)[1]
    else:  # If nothing has changed, the test rows' losses vary as these do.
        network = metadata.metrics.network
        test_row_count = sum(map(sum, network.confusion)) if network else metadata.data.rows
        test_error = standard_error * (len(groups) / max(1, test_row_count)) ** 0.5
    test_loss, loss = get_test_losses(version)[0], average_losses(schema, row_losses)
    return summarize_losses(version, test_loss, loss, np.hypot(standard_error, test_error), groups)
