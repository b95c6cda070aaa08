"""The trainer of the tuned and the classic network."""

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import Schema
from iris_service.models.folds import NO_FOLD, FoldIndex, FoldNetworks, FoldPredictor
from iris_service.models.metrics import NetworkMetrics
from iris_service.models.network import NetworkClassifier
from iris_service.training.duplicates import compute_row_keys
from iris_service.training.evaluation.holdout import Holdout
from iris_service.training.evaluation.metrics import compute_confusion, compute_log_losses
from iris_service.training.recipe import ProgressCallback
from iris_service.training.trainers.context import TrainedEstimator, TrainingContext


def train_network(context: TrainingContext, on_progress: ProgressCallback) -> TrainedEstimator:
    partition, dataset = context.partition, context.dataset
    fit = context.recipe.fit_network(context.x, partition, context.settings, on_progress)
    classifier = NetworkClassifier(context.schema, context.scaler, context.class_detector, fit.curve, fit.network)
    networks = FoldNetworks.stack([fit.evaluated_network])
    predictor = FoldPredictor.create(classifier, networks)

    folds = np.where(np.isin(partition.groups, partition.groups[fit.train_indices]), NO_FOLD, 0)
    test_indices = fit.test_indices[folds[fit.test_indices] != NO_FOLD]
    fold_index = FoldIndex.create(compute_row_keys(context.schema, dataset.rows, dataset.targets), folds, networks)
    holdout = Holdout(partition, predictor, test_indices, folds[test_indices], fit.train_indices, fold_index)
    metrics = measure_network(
        context.schema,
        predictor.estimators[0].predict_target(dataset.rows[fit.test_indices]),
        context.all_labels[fit.test_indices],
        loss=fit.curve.values[-1],
        train_accuracy=fit.train_accuracy,
        hidden=len(fit.network.b1),
        penalty=fit.penalty,
    )
    return TrainedEstimator(classifier, {"network": metrics}, holdout=holdout)


def measure_network(schema: Schema, probabilities: FloatArray, labels: IntArray, **fields: float) -> NetworkMetrics:
    """`probabilities` has the shape (classes, test rows). `fields` is the rest of `NetworkMetrics`."""
    confusion = compute_confusion(schema, probabilities, labels)
    test_fields = {
        "test_loss": compute_log_losses(probabilities, labels).mean(),
        "test_accuracy": confusion.trace() / len(labels),
        "confusion": confusion.tolist(),
    }
    return NetworkMetrics.model_validate(test_fields | fields)
