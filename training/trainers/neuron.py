"""The neuron's trainer."""

import numpy as np

from iris_service.core.errors import InvalidInputError, format_names
from iris_service.models.curve import LearningCurve
from iris_service.models.metrics import NeuronMetrics
from iris_service.models.neuron import EARLY_STEP_COUNT, Neuron, NeuronClassifier
from iris_service.models.outliers import OutlierDetector
from iris_service.training.evaluation.metrics import compute_accuracy
from iris_service.training.recipe import ProgressCallback
from iris_service.training.trainers.context import TrainedEstimator, TrainingContext


def train_neuron(context: TrainingContext, on_progress: ProgressCallback) -> TrainedEstimator:
    class_indices = _select_classes(context)
    is_selected = np.isin(context.labels, class_indices)
    x = context.x[:, is_selected]
    targets = (context.labels[is_selected] == class_indices[1]).astype(np.float64)
    fit = context.recipe.fit_neuron(x, targets, context.settings, on_progress)

    neurons = [Neuron(weights[:-1], weights[-1:]) for weights in fit.weights]
    mse_values = np.array([neuron.compute_mse(x, targets) for neuron in neurons])
    early_weights = np.array(fit.weights)[1 : 1 + EARLY_STEP_COUNT]
    detector = context.class_detector
    classifier = NeuronClassifier(
        schema=context.schema,
        scaler=context.scaler,
        envelope=OutlierDetector(detector.centres[class_indices], detector.axes[class_indices]),
        curve=LearningCurve(np.array(fit.steps), mse_values),
        parameters=neurons[-1],
        class_indices=np.array(class_indices),
        early_weights=early_weights[:, :-1],
        early_biases=early_weights[:, -1],
    )
    negative_class, positive_class = classifier.labels
    accuracy = compute_accuracy(neurons[-1].compute_probabilities(x), targets.astype(np.int64))
    metrics = NeuronMetrics(classes=(negative_class, positive_class), mse=mse_values[-1], accuracy=accuracy)
    return TrainedEstimator(classifier, {"neuron": metrics})


def _select_classes(context: TrainingContext) -> list[int]:
    """The indices of `neuron_classes`, or else of the two classes whose scaled means of numbers are closest."""
    classes = context.schema.classes
    if requested := context.settings.neuron_classes:
        indices = [context.preset.find_class(classes, name) for name in requested]
        if len(found_indices := [index for index in dict.fromkeys(indices) if index is not None]) != 2:
            raise InvalidInputError(f"neuron_classes must be two of {format_names(classes)}.")
        return found_indices
    centres = context.class_detector.centres
    squared_norms = (centres**2).sum(axis=1)
    squared_distances = squared_norms + squared_norms[:, None] - 2 * centres @ centres.T
    squared_distances[np.tril_indices(len(classes))] = np.inf
    return list(divmod(int(squared_distances.argmin()), len(classes)))
