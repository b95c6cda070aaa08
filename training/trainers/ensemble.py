"""The trainer of the auto recipe. Every figure for a test row is from a network that was not fitted on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import IntArray
from iris_service.models.ensemble import EnsembleClassifier, EnsembleEstimator, EnsembleRegressor
from iris_service.models.folds import FoldIndex, FoldNetworks, FoldPredictor
from iris_service.models.network import Network
from iris_service.models.numerics import softmax
from iris_service.training.duplicates import compute_row_keys
from iris_service.training.ensemble.blending import fit_blend
from iris_service.training.ensemble.objectives import CrossEntropy, Objective, SquaredError
from iris_service.training.ensemble.solver import EnsembleSolver
from iris_service.training.evaluation.holdout import Holdout
from iris_service.training.evaluation.metrics import compute_accuracy, compute_log_losses
from iris_service.training.recipe import ProgressCallback
from iris_service.training.splits import sample_stratified
from iris_service.training.trainers.context import TrainedEstimator, TrainingContext
from iris_service.training.trainers.network import measure_network
from iris_service.training.tuned import cross_fit_network

_MAX_TEST_ROWS = 200_000
_MAX_TEST_VALUES = 10_000_000
_MAX_BLEND_VALUES = 100_000  # Rows times classes, for fitting the blend.
_MAX_TUNED_VALUES = 100_000  # Rows times inputs times classes. Past this, `tuned` is slow and seldom helps.
_MAX_TUNED_ROWS = 1000
_INDICATOR_SCALE = 0.5
_TUNED_FOLD_COUNT = 5
_MIN_CLASS_TEST_ROWS = 5


class _CrossFit(NamedTuple):
    estimator: EnsembleEstimator
    folds: IntArray  # The member that omits each row.
    networks: FoldNetworks | None = None
    penalty: float = 0


def train_ensemble(context: TrainingContext, on_progress: ProgressCallback) -> TrainedEstimator:
    dataset, partition, settings = context.dataset, context.partition, context.settings
    fit_estimator = _fit_classifier if context.schema.classes else _fit_regressor
    rng = np.random.default_rng(settings.seed)
    train_indices = test_indices = np.arange(len(dataset.rows))
    if settings.time or "test_fraction" in settings.model_fields_set:
        train_indices, test_indices = partition.split_rows(settings.test_fraction, rng)
    max_rows = min(_MAX_TEST_ROWS, _MAX_TEST_VALUES // max(len(context.schema.classes), len(context.schema.features)))
    test_indices = _sample_rows(context, test_indices, max_rows, rng)

    if settings.time:  # The figures are from a fit on the earlier rows, and the served network also has the latest.
        early_context = TrainingContext(dataset.select_rows(train_indices), context.preset, settings)
        predictor = FoldPredictor([fit_estimator(early_context, lambda fraction: on_progress(fraction / 2)).estimator])
        fit = fit_estimator(context, lambda fraction: on_progress((1 + fraction) / 2))
    else:
        fit = fit_estimator(context, on_progress)
        predictor = FoldPredictor.create(fit.estimator, fit.networks)
    fold_index = FoldIndex.create(
        compute_row_keys(context.schema, dataset.rows, dataset.targets), fit.folds, fit.networks
    )
    holdout = Holdout(partition, predictor, test_indices, fit.folds[test_indices], train_indices, fold_index)
    if not context.schema.classes:
        return TrainedEstimator(fit.estimator, {}, holdout=holdout)

    sample = context.sample_rows()
    fitted_probabilities = fit.estimator.predict_target(sample.rows)
    metrics = measure_network(
        context.schema,
        holdout.predictions,
        holdout.labels,
        loss=compute_log_losses(fitted_probabilities, sample.labels).mean(),
        train_accuracy=compute_accuracy(fitted_probabilities, sample.labels),
        hidden=fit.estimator.parameters.w2.shape[1],
        penalty=fit.penalty,
    )
    return TrainedEstimator(fit.estimator, {"network": metrics}, holdout=holdout)


def _fit_classifier(context: TrainingContext, on_progress: ProgressCallback) -> _CrossFit:
    labels, class_count = context.all_labels, len(context.schema.classes)
    rng = np.random.default_rng(context.settings.seed)
    solver = _create_solver(context, CrossEntropy(labels), rng)
    fit = solver.fit(on_progress)

    distinct_indices = np.flatnonzero(~context.partition.is_copy)
    row_indices = _sample_rows(context, distinct_indices, max(_MAX_TUNED_ROWS, _MAX_BLEND_VALUES // class_count), rng)
    probabilities = [softmax(solver.predict_out_of_fold(row_indices))[0]]
    tuned_network, penalty, networks = None, 0.0, None
    if len(labels) <= _MAX_TUNED_ROWS and len(labels) * len(context.x) * class_count <= _MAX_TUNED_VALUES:
        tuned_network, penalty, networks = _fit_tuned_network(context, solver.folds % _TUNED_FOLD_COUNT, rng)
        by_fold = [networks.get_network(fold).compute_probabilities(context.scaled) for fold in range(len(networks.w1))]
        probabilities.append(np.array(by_fold)[solver.folds[row_indices] % len(by_fold), :, row_indices].T)
    classifier = EnsembleClassifier(
        context.schema,
        context.scaler,
        context.class_detector,
        fit.curve,
        fit.ensemble,
        fit.basis,
        tuned_network,
        fit_blend(probabilities, labels[row_indices], len(distinct_indices)),
    )
    return _CrossFit(classifier, solver.folds, networks, penalty)


def _fit_regressor(context: TrainingContext, on_progress: ProgressCallback) -> _CrossFit:
    objective = SquaredError(context.dataset.targets)
    solver = _create_solver(context, objective, np.random.default_rng(context.settings.seed))
    fit = solver.fit(on_progress)
    regressor = EnsembleRegressor(
        context.schema, context.scaler, context.class_detector, fit.curve, fit.ensemble, fit.basis, objective.scale
    )
    return _CrossFit(regressor, solver.folds)


def _fit_tuned_network(
    context: TrainingContext, folds: IntArray, rng: np.random.Generator
) -> tuple[Network, float, FoldNetworks]:
    """Standardizing would magnify a rare indicator and weaken its penalty, so all are fitted at one scale."""
    is_number = np.arange(len(context.x)) < len(context.encoder.number_indices)
    factors = np.where(is_number, 1, context.scaler.scale / _INDICATOR_SCALE)
    network, penalty, fold_networks = cross_fit_network(context.scaled * factors[:, None], context.labels, folds, rng)
    networks = FoldNetworks.stack(fold_networks)
    return replace(network, w1=network.w1 * factors), penalty, replace(networks, w1=networks.w1 * factors)


def _create_solver(context: TrainingContext, objective: Objective, rng: np.random.Generator) -> EnsembleSolver:
    dataset, groups = context.dataset, context.partition.groups
    return EnsembleSolver(
        context.schema, dataset.rows.T, dataset.targets, groups, objective, context.settings.hidden, rng
    )


def _sample_rows(context: TrainingContext, indices: IntArray, size: int, rng: np.random.Generator) -> IntArray:
    return indices[sample_stratified(context.all_labels[indices], size, _MIN_CLASS_TEST_ROWS, rng)]
