"""The interface of a recipe: the optimization algorithm for each estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.curve import LearningCurve
from iris_service.models.network import Network
from iris_service.training.lloyd import KMeansHistory
from iris_service.training.partition import Partition
from iris_service.training.settings import TrainingSettings

type ProgressCallback = Callable[[float], None]  # Takes the fraction of the current stage that is done.


@dataclass(frozen=True)
class NetworkFit:
    """`network` is served, and the rest describes the evaluated fit. Both take rows scaled over the whole dataset."""

    network: Network
    evaluated_network: Network
    penalty: float
    curve: LearningCurve
    train_accuracy: float
    train_indices: IntArray
    test_indices: IntArray


@dataclass(frozen=True)
class NeuronFit:
    """The weights at each of `steps`, for unscaled rows and with the bias last."""

    steps: list[int]
    weights: list[FloatArray]


class Recipe(Protocol):
    def fit_network(
        self, x: FloatArray, partition: Partition, settings: TrainingSettings, on_progress: ProgressCallback
    ) -> NetworkFit: ...

    def fit_neuron(
        self, x: FloatArray, targets: FloatArray, settings: TrainingSettings, on_progress: ProgressCallback
    ) -> NeuronFit: ...

    def fit_kmeans(
        self, x: FloatArray, k: int, settings: TrainingSettings, on_progress: ProgressCallback
    ) -> KMeansHistory: ...
