"""The registry of estimator types."""

from typing import Literal

from iris_service.models.ensemble import EnsembleClassifier, EnsembleRegressor
from iris_service.models.estimator import Estimator
from iris_service.models.kmeans import KMeansClusterer
from iris_service.models.network import NetworkClassifier
from iris_service.models.neuron import NeuronClassifier

# An estimator's name is one of these keys, with a suffix where a version can hold several, as in `kmeans.3`.
ESTIMATOR_TYPES: dict[str, type[Estimator]] = {
    "network": NetworkClassifier,
    "ensemble": EnsembleClassifier,
    "regressor": EnsembleRegressor,
    "neuron": NeuronClassifier,
    "kmeans": KMeansClusterer,
}

# The values of the `estimator` option. `network` selects whichever of these a version has.
PredictorName = Literal["network", "neuron"]
NETWORK_NAMES = ("network", "ensemble", "regressor")
