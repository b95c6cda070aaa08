"""The tuned recipe: L-BFGS with cross-validated hyperparameters, and k-means with restarts."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np
lazy from scipy.optimize import OptimizeResult, minimize  # Regression and clustering do not need it.

from iris_service.core.arrays import BoolArray, FloatArray, IntArray
from iris_service.models.network import Network
from iris_service.models.numerics import append_ones
from iris_service.models.scaler import Scaler
from iris_service.training.curves import downsample_curve
from iris_service.training.evaluation.metrics import compute_accuracy, compute_log_losses
from iris_service.training.lloyd import KMeansHistory, KMeansSolver
from iris_service.training.losses import (
    NetworkLoss,
    compute_neuron_gradient,
    compute_neuron_loss,
    compute_probabilities,
)
from iris_service.training.partition import Partition
from iris_service.training.recipe import NetworkFit, NeuronFit, ProgressCallback
from iris_service.training.settings import TrainingSettings
from iris_service.training.splits import rank_groups

_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
_INITIAL_PENALTY_INDEX = 3
_MIN_LOSS_REDUCTION = 3  # In log loss summed over the validation rows, which is a likelihood ratio of about 20.
_FOLD_COUNT = 5
_MAX_ITERATIONS = 200
_MAX_SEARCH_ROWS = 20_000
_SUFFICIENT_VALIDATION_ROWS = 2000
_MAX_SEARCH_WIDTH = 128
_NEURON_PENALTY = 0.01  # Keeps the weights finite for linearly separable classes.


def fit_network(
    x: FloatArray, partition: Partition, settings: TrainingSettings, on_progress: ProgressCallback
) -> NetworkFit:
    rng = np.random.default_rng(settings.seed)
    labels = partition.dataset.labels
    train_indices, test_indices = partition.split_rows(settings.test_fraction, rng)
    scaler = Scaler.fit(x[:, train_indices])
    train_scaled, train_labels = scaler.transform(x[:, train_indices]), labels[train_indices]

    fit_counter = count(1)  # The number of fits is not known in advance, so progress approaches 0.7.
    is_sampled, validation_masks = _sample_folds(train_labels, partition.groups[train_indices], rng)
    search = _HyperparameterSearch(
        train_scaled[:, is_sampled],
        train_labels[is_sampled],
        int(labels.max()) + 1,
        validation_masks,
        rng,
        on_fit=lambda: on_progress(0.7 * (1 - 0.9 ** next(fit_counter))),
    )
    initial_network, penalty = search.select_hyperparameters(settings.hidden)

    losses: list[float] = []

    def record_loss(loss: float) -> None:
        losses.append(loss)
        on_progress(0.7 + 0.15 * len(losses) / _MAX_ITERATIONS)

    network = _minimize_loss(initial_network, train_scaled, train_labels, penalty, record_loss)
    train_probabilities = compute_probabilities(network, train_scaled)
    curve = downsample_curve([*losses[:-1], compute_log_losses(train_probabilities, train_labels).mean()])
    train_accuracy = compute_accuracy(train_probabilities, train_labels)

    iteration_counter = count(1)

    def report_refit(loss: float) -> None:
        on_progress(0.85 + 0.15 * next(iteration_counter) / _MAX_ITERATIONS)

    full_scaler = Scaler.fit(x)
    refitted_network = _minimize_loss(network, full_scaler.transform(x), labels, penalty, report_refit)
    evaluated_network = _rescale_inputs(network, scaler, full_scaler)
    return NetworkFit(refitted_network, evaluated_network, penalty, curve, train_accuracy, train_indices, test_indices)


def _rescale_inputs(network: Network, scaler: Scaler, new_scaler: Scaler) -> Network:
    """The same function, for rows that are transformed by `new_scaler`."""
    w1 = network.w1 / scaler.scale
    return replace(network, w1=w1 * new_scaler.scale, b1=network.b1 + w1 @ (new_scaler.mean - scaler.mean))


def cross_fit_network(
    scaled: FloatArray, labels: IntArray, folds: IntArray, rng: np.random.Generator
) -> tuple[Network, float, list[Network]]:
    """For the auto recipe: return a network for all rows, its penalty, and a network without each of `folds`."""
    search = _HyperparameterSearch(
        scaled, labels, int(labels.max()) + 1, [folds == fold for fold in np.unique(folds)], rng, on_fit=lambda: None
    )
    initial_network, penalty = search.select_hyperparameters(None)
    fold_networks = search.get_fold_networks(initial_network, penalty)
    return _minimize_loss(initial_network, scaled, labels, penalty), penalty, fold_networks


def _sample_folds(labels: IntArray, groups: IntArray, rng: np.random.Generator) -> tuple[BoolArray, list[BoolArray]]:
    """Return a stratified sample of about `_MAX_SEARCH_ROWS` at most, and as many of its folds as the search needs."""
    group_labels, group_counts, ranks = rank_groups(labels, groups, rng)
    is_sampled = ranks < np.maximum(group_counts * _MAX_SEARCH_ROWS / len(labels), _FOLD_COUNT)
    folds = (ranks + group_labels)[is_sampled] % _FOLD_COUNT
    used_fold_count = math.ceil(_SUFFICIENT_VALIDATION_ROWS * _FOLD_COUNT / len(folds))
    return is_sampled, [folds == fold for fold in np.unique(folds)[:used_fold_count]]


class _HyperparameterSearch:
    """Cross-validates the hidden units and the penalty."""

    def __init__(
        self,
        scaled: FloatArray,
        labels: IntArray,
        class_count: int,
        validation_masks: list[BoolArray],
        rng: np.random.Generator,
        on_fit: Callable[[], None],
    ) -> None:
        self._x, self._labels, self._validation_masks = scaled, labels, validation_masks
        self._rng = rng
        self._on_fit = on_fit
        self._class_count = class_count
        self._fold_networks: dict[tuple[int, float], list[Network]] = {}  # By hidden units and penalty.

    def get_fold_networks(self, initial_network: Network, penalty: float) -> list[Network]:
        """For the result of `select_hyperparameters`: the network that omits each validation mask."""
        return self._fold_networks[len(initial_network.b1), penalty]

    def select_hyperparameters(self, hidden_units: int | None) -> tuple[Network, float]:
        """Return an initial network and the penalty. `hidden_units` is searched for if it is None."""
        default_width = round(1.5 * math.sqrt(len(self._x) * self._class_count))
        width = hidden_units or min(max(6, default_width), _MAX_SEARCH_WIDTH)
        network = self._initialize_network(width)
        losses = self._cross_validate(network, _INITIAL_PENALTY_INDEX)
        losses, penalty_index = self._search_penalties(network, _INITIAL_PENALTY_INDEX, losses)

        # Few features can still have a complex decision boundary, so widen while the loss falls by 10% or more.
        while (
            not hidden_units and width < _MAX_SEARCH_WIDTH and len(self._labels) > 40 * width and losses.mean() > 0.01
        ):
            width = min(3 * width, _MAX_SEARCH_WIDTH)
            wider_network = self._initialize_network(width)
            wider_losses = self._cross_validate(wider_network, penalty_index)
            if wider_losses.mean() > 0.9 * losses.mean():
                break
            network = wider_network
            losses, penalty_index = self._search_penalties(network, penalty_index, wider_losses)
        return network, _PENALTIES[penalty_index]

    def _search_penalties(self, network: Network, start_index: int, losses: FloatArray) -> tuple[FloatArray, int]:
        """Step through `_PENALTIES` in either direction while the loss falls by `_MIN_LOSS_REDUCTION`."""
        index = start_index
        for step in -1, 1:
            while 0 <= index + step < len(_PENALTIES):
                candidate_losses = self._cross_validate(network, index + step)
                if losses.sum() - candidate_losses.sum() < _MIN_LOSS_REDUCTION:
                    break
                index += step
                losses = candidate_losses
            if index != start_index:
                break
        return losses, index

    def _cross_validate(self, initial_network: Network, penalty_index: int) -> FloatArray:
        """The log loss of each validation row."""
        penalty = _PENALTIES[penalty_index]
        networks = self._fold_networks[len(initial_network.b1), penalty] = []
        losses = []
        for mask in self._validation_masks:
            networks.append(_minimize_loss(initial_network, self._x[:, ~mask], self._labels[~mask], penalty))
            losses.append(compute_log_losses(compute_probabilities(networks[-1], self._x[:, mask]), self._labels[mask]))
            self._on_fit()
        return np.concatenate(losses)

    def _initialize_network(self, width: int) -> Network:
        feature_count = len(self._x)
        w1 = self._rng.normal(0, feature_count**-0.5, (width, feature_count))
        w2 = self._rng.normal(0, width**-0.5, (self._class_count, width))
        return Network(w1, self._rng.normal(0, 0.5, width), w2, np.zeros(self._class_count))


def _minimize_loss(
    initial_network: Network,
    scaled: FloatArray,
    labels: IntArray,
    penalty: float,
    on_iteration: Callable[[float], None] | None = None,
) -> Network:
    """L-BFGS with an L2 penalty. `on_iteration` takes each iteration's loss, without the penalty."""
    loss = NetworkLoss(initial_network, scaled, labels)
    coefficients = penalty / loss.row_count * _compute_penalty_factors(loss, scaled)

    def evaluate_objective(weights: FloatArray) -> tuple[float, FloatArray]:
        loss.weights[:] = weights
        penalty_gradient = coefficients * weights
        return loss.evaluate() + penalty_gradient.dot(weights) / 2, loss.gradient + penalty_gradient

    def report_iteration(intermediate_result: OptimizeResult) -> None:
        if on_iteration:
            weights = intermediate_result.x
            on_iteration(intermediate_result.fun - (coefficients * weights).dot(weights) / 2)

    loss.weights[:] = minimize(
        evaluate_objective,
        loss.weights.copy(),
        jac=True,
        method="L-BFGS-B",
        callback=report_iteration,
        options={"maxiter": _MAX_ITERATIONS, "gtol": 1e-4},
    ).x
    return loss.to_network()


def _compute_penalty_factors(loss: NetworkLoss, scaled: FloatArray) -> FloatArray:
    """Exclude biases from the L2 penalty, and increase it for the weights that make a network overconfident.

    Those are the weights of heavy-tailed features, and the output layer of a table with many features.
    """
    factors = np.zeros(len(loss.weights))
    hidden_layer, output_layer = loss.split_layers(factors)
    kurtosis = np.square(np.square(scaled)).mean(axis=1)
    hidden_layer[:, :-1] = np.sqrt(np.maximum(kurtosis / 3, 1))
    output_layer[:, :-1] = min(max(len(scaled) / 4, 1), 10)
    return factors


def fit_neuron(
    x: FloatArray, targets: FloatArray, settings: TrainingSettings, on_progress: ProgressCallback
) -> NeuronFit:
    scaler = Scaler.fit(x)
    inputs = append_ones(scaler.transform(x))
    coefficients = np.r_[np.full(len(x), _NEURON_PENALTY), 0]

    def evaluate_objective(weights: FloatArray) -> tuple[float, FloatArray]:
        penalty_gradient = coefficients * weights
        loss = compute_neuron_loss(weights, inputs, targets) + penalty_gradient.dot(weights) / 2
        return loss, compute_neuron_gradient(weights, inputs, targets) + penalty_gradient

    history = [np.zeros(len(inputs))]
    minimize(
        evaluate_objective,
        history[0],
        jac=True,
        method="L-BFGS-B",
        callback=lambda weights: history.append(weights.copy()),
        options={"maxiter": 500},
    )
    unscaled_weights = np.array(history)[:, :-1] / scaler.scale
    biases = np.array(history)[:, -1] - unscaled_weights @ scaler.mean
    return NeuronFit(list(range(len(history))), list(np.c_[unscaled_weights, biases]))


def fit_kmeans(x: FloatArray, k: int, settings: TrainingSettings, on_progress: ProgressCallback) -> KMeansHistory:
    """The best of many restarts. On a large table they run on a sample, and the best then continues on all rows."""
    rng = np.random.default_rng([settings.seed, k])
    feature_count, row_count = x.shape
    sample = x if row_count <= _MAX_SEARCH_ROWS else x[:, rng.choice(row_count, _MAX_SEARCH_ROWS, replace=False)]
    cost_per_restart = sample.shape[1] * k * (feature_count + 10)
    is_auxiliary = settings.recipe == "auto" and not settings.k  # A default clustering gets fewer restarts.
    restart_count = min(max(3, (1_000_000 if is_auxiliary else 30_000_000) // cost_per_restart), 80)
    best_history = KMeansSolver(sample).run_restarts(k, restart_count, rng, on_progress)
    return best_history if sample is x else KMeansSolver(x).run_lloyd(best_history.centroids[-1], tolerance=1e-6)
