"""Losses and scores. Predictions have the shape (classes, rows), or (1, rows) for regression."""

from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import BoolArray, FloatArray, IntArray
from iris_service.core.schema import Schema
from iris_service.models.decisions import select_labels
from iris_service.models.metrics import ClassificationScores, ClassScores, RegressionScores, ThresholdScores

MIN_IMPROVEMENT = 0.01  # The fraction of the baseline's loss that a useful network must remove.

_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class RankingCurves(NamedTuple):
    """One point for each distinct score as the threshold, from the highest."""

    precisions: FloatArray
    recalls: FloatArray
    false_positive_rates: FloatArray

    @property
    def roc_auc(self) -> float:
        return min(1.0, float(np.trapezoid(np.r_[0, self.recalls], np.r_[0, self.false_positive_rates])))

    @property
    def average_precision(self) -> float:
        return min(1.0, float(np.diff(self.recalls, prepend=0) @ self.precisions))


def compute_accuracy(probabilities: FloatArray, labels: IntArray) -> float:
    return float(np.mean(probabilities.argmax(axis=0) == labels))


def compute_log_losses(probabilities: FloatArray, labels: IntArray) -> FloatArray:
    """One value for each row."""
    losses: FloatArray = -np.log(probabilities[labels, np.arange(len(labels))].clip(1e-15))
    return losses


def compute_row_losses(predictions: FloatArray, targets: FloatArray) -> FloatArray:
    """Log losses, or squared errors."""
    if len(predictions) > 1:
        return compute_log_losses(predictions, targets.astype(np.int64))
    squared_errors: FloatArray = np.square(predictions[0] - targets)
    return squared_errors


def get_loss_name(schema: Schema) -> str:
    return "log loss" if schema.classes else "RMSE"


def describe_baseline(schema: Schema) -> str:
    return "always predicting " + ("the class frequencies" if schema.classes else "the mean")


def average_losses(schema: Schema, row_losses: FloatArray, weights: FloatArray | None = None) -> float:
    """The log loss, or the RMSE."""
    mean = float(np.average(row_losses, weights=weights))
    return mean if schema.classes else mean**0.5


def compute_standard_error(values: FloatArray, weights: FloatArray, groups: IntArray) -> float:
    """Of the weighted mean, where rows in different `groups` are independent. It is infinite for a single group."""
    residuals = weights * (values - np.average(values, weights=weights)) / weights.sum()
    group_sums = np.bincount(np.unique(groups, return_inverse=True)[1], residuals)
    group_count = len(group_sums)
    return float(np.hypot.reduce(group_sums) * (group_count / (group_count - 1)) ** 0.5) if group_count > 1 else np.inf


def compute_contingency_table(row_labels: IntArray, column_labels: IntArray, height: int, width: int) -> IntArray:
    return np.bincount(row_labels * width + column_labels, minlength=height * width).reshape(height, width)


def compute_confusion(schema: Schema, probabilities: FloatArray, labels: IntArray) -> IntArray:
    """A row for each actual class, and a column for each label that the version would return."""
    predicted_labels = select_labels(probabilities, schema.positive_index, schema.threshold)
    return compute_contingency_table(labels, predicted_labels, len(probabilities), len(probabilities))


def compute_ranking_curves(
    scores: FloatArray, is_positive: BoolArray, weights: FloatArray | None = None
) -> RankingCurves | None:
    """None unless there are both positive and negative rows."""
    if is_positive.all() or not is_positive.any():
        return None
    order = np.argsort(-scores)
    is_last_of_tie = np.diff(scores[order], append=-np.inf) != 0
    true_positives, false_positives = (
        (mask if weights is None else mask * weights)[order].cumsum()[is_last_of_tie]
        for mask in (is_positive, ~is_positive)
    )
    return RankingCurves(
        true_positives / (true_positives + false_positives),
        true_positives / true_positives[-1],
        false_positives / false_positives[-1],
    )


def score_predictions(
    schema: Schema, predictions: FloatArray, targets: FloatArray
) -> ClassificationScores | RegressionScores:
    if schema.classes:
        return _score_classes(schema, predictions, targets.astype(np.int64))
    errors = predictions[0] - targets
    mse, variance = np.mean(errors**2), targets.var()
    r2 = max(1 - float(mse) / float(variance), -1e100) if variance else float(not mse)
    return RegressionScores(rmse=mse**0.5, mae=np.abs(errors).mean(), r2=r2)


def predict_baseline(schema: Schema, known_targets: FloatArray, row_count: int) -> FloatArray:
    """The class frequencies or the mean of `known_targets`, for each of `row_count` rows."""
    if not schema.classes:
        return np.full((1, row_count), known_targets.mean())
    counts = np.bincount(known_targets.astype(np.int64), minlength=len(schema.classes))
    return np.broadcast_to((counts / counts.sum())[:, None], (len(counts), row_count))


def score_baseline(
    schema: Schema, predictions: FloatArray, targets: FloatArray
) -> ClassificationScores | RegressionScores:
    """The baseline's label is the most frequent class, whatever the version's threshold."""
    return score_predictions(schema.model_copy(update={"threshold": None}), predictions, targets)


def score_thresholds(schema: Schema, probabilities: FloatArray, labels: IntArray) -> list[ThresholdScores]:
    """For two classes, at fixed thresholds and at the version's own."""
    is_positive = labels == schema.positive_index
    table = []
    for threshold in sorted({*_THRESHOLDS, schema.threshold or 0.5}):
        is_predicted = probabilities[schema.positive_index] >= threshold
        correct_count = np.count_nonzero(is_positive & is_predicted)
        table.append(
            ThresholdScores(
                threshold=threshold,
                precision=correct_count / max(1, int(is_predicted.sum())),
                recall=correct_count / max(1, int(is_positive.sum())),
                positive_rate=is_predicted.mean(),
            )
        )
    return table


def _score_classes(schema: Schema, probabilities: FloatArray, labels: IntArray) -> ClassificationScores:
    confusion = compute_confusion(schema, probabilities, labels)
    counts = zip(confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1), strict=True)
    ranked_indices = [schema.positive_index] if schema.positive_class else range(len(probabilities))
    all_curves = (compute_ranking_curves(probabilities[index], labels == index) for index in ranked_indices)
    areas = [(curves.roc_auc, curves.average_precision) for curves in all_curves if curves]
    roc_auc, average_precision = np.mean(areas, axis=0) if areas else (None, None)
    return ClassificationScores(
        log_loss=compute_log_losses(probabilities, labels).mean(),
        accuracy=confusion.trace() / len(labels),
        roc_auc=roc_auc,
        average_precision=average_precision,
        classes={
            name: ClassScores(precision=correct / max(1, predicted), recall=correct / max(1, actual), rows=int(actual))
            for name, (correct, predicted, actual) in zip(schema.classes, counts, strict=True)
        },
    )
