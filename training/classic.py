"""The classic recipe, which reproduces two published experiments step by step. docs/training.md cites them."""

import random
from itertools import pairwise

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.errors import InvalidInputError
from iris_service.models.network import Network
from iris_service.models.numerics import append_ones
from iris_service.models.scaler import Scaler
from iris_service.training.curves import downsample_curve
from iris_service.training.evaluation.metrics import compute_accuracy
from iris_service.training.lloyd import KMeansHistory, KMeansSolver
from iris_service.training.losses import NetworkLoss, compute_neuron_gradient, compute_probabilities
from iris_service.training.partition import Partition
from iris_service.training.r_random import RRandomGenerator
from iris_service.training.recipe import NetworkFit, NeuronFit, ProgressCallback
from iris_service.training.settings import TrainingSettings

_DEFAULT_HIDDEN_UNITS = 6
_INITIAL_DEVIATION = 0.1
_INITIAL_NEURON_WEIGHTS = [0.1, -0.1, 0.1, 0.1]  # Repeated for more features.
_INITIAL_NEURON_BIAS = -0.7
_MAX_LEAKED_FRACTION = 0.07
_ROWS_PER_PROGRESS_REPORT = 20_000


def fit_network(
    x: FloatArray, partition: Partition, settings: TrainingSettings, on_progress: ProgressCallback
) -> NetworkFit:
    scaled, labels = Scaler.fit(x).transform(x), partition.dataset.labels
    train_indices, test_indices = _split_rows(partition, settings)
    initial_network = _initialize_network(len(x), int(labels.max()) + 1, settings)
    loss = NetworkLoss(initial_network, scaled[:, train_indices], labels[train_indices], epsilon=1e-8)

    losses = np.empty(settings.epochs)
    report_interval = 1 + _ROWS_PER_PROGRESS_REPORT // len(train_indices)
    for epoch in range(settings.epochs):
        losses[epoch] = loss.evaluate()
        loss.weights -= settings.learning_rate * loss.gradient
        if not epoch % report_interval:
            on_progress(epoch / settings.epochs)
    final_loss = loss.evaluate()
    if not final_loss <= losses[0]:  # Also true for NaN.
        raise InvalidInputError(
            f"Training diverged: the loss rose from {losses[0]:.4g} to {final_loss:.4g}. Lower learning_rate."
        )

    network = loss.to_network()
    train_accuracy = compute_accuracy(compute_probabilities(network, scaled[:, train_indices]), labels[train_indices])
    return NetworkFit(network, network, 0.0, downsample_curve(losses), train_accuracy, train_indices, test_indices)


def fit_neuron(
    x: FloatArray, targets: FloatArray, settings: TrainingSettings, on_progress: ProgressCallback
) -> NeuronFit:
    step_count, learning_rate = settings.neuron_steps, settings.neuron_learning_rate
    spaced_steps = np.r_[0:4, np.geomspace(1, step_count, 101), np.linspace(0, step_count, 101)]
    recorded_steps = np.unique(spaced_steps.round().astype(int).clip(max=step_count)).tolist()
    inputs = append_ones(x)
    weights = np.r_[np.resize(_INITIAL_NEURON_WEIGHTS, len(x)), _INITIAL_NEURON_BIAS]
    history = [weights.copy()]
    for start, end in pairwise(recorded_steps):
        for _ in range(start, end):
            weights -= learning_rate * compute_neuron_gradient(weights, inputs, targets)
        history.append(weights.copy())
        on_progress(end / step_count)
    if not np.abs(history).max() < 1e100:
        raise InvalidInputError(
            "Training diverged: the neuron's weights grew without bound. Lower neuron_learning_rate."
        )
    return NeuronFit(recorded_steps, history)


def fit_kmeans(x: FloatArray, k: int, settings: TrainingSettings, on_progress: ProgressCallback) -> KMeansHistory:
    row_indices = random.Random(0).sample(range(x.shape[1]), k)
    return KMeansSolver(x).run_lloyd(x[:, row_indices].T, max_iterations=1000)


def _split_rows(partition: Partition, settings: TrainingSettings) -> tuple[IntArray, IntArray]:
    """R's split, unless it would leak. Fisher's table has one repeated row, and must still match R."""
    row_count = len(partition.groups)
    train_count = int(row_count * (1 - settings.test_fraction) + 1e-9)
    train_count = min(max(1, train_count), row_count - 1)
    train_indices = np.array(RRandomGenerator(settings.seed).sample_indices(row_count, train_count))
    test_indices = np.delete(np.arange(row_count), train_indices)
    leaked_count = len(test_indices) - len(partition.select_unseen(test_indices, train_indices))
    if settings.group or settings.time or leaked_count > _MAX_LEAKED_FRACTION * len(test_indices):
        return partition.split_rows(settings.test_fraction, np.random.default_rng(settings.seed))
    return train_indices, test_indices


def _initialize_network(feature_count: int, class_count: int, settings: TrainingSettings) -> Network:
    hidden_units = settings.hidden or _DEFAULT_HIDDEN_UNITS
    generator = RRandomGenerator(settings.seed)
    w1 = generator.sample_normal(hidden_units, feature_count, _INITIAL_DEVIATION)
    w2 = generator.sample_normal(class_count, hidden_units, _INITIAL_DEVIATION)
    return Network(w1, np.zeros(hidden_units), w2, np.zeros(class_count))
