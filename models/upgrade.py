"""Upgrading archives of released formats in memory. Stored files are never rewritten."""

from collections.abc import Mapping

import numpy as np

from iris_service.core.schema import Feature, Schema
from iris_service.models.decisions import select_positive_class
from iris_service.models.metadata import VersionMetadata


def upgrade_format_1(arrays: Mapping[str, np.ndarray], metadata: VersionMetadata) -> dict[str, np.ndarray]:
    """Add the arrays that format 2 introduced. docs/format.md lists them."""
    data, metrics = metadata.data, metadata.metrics
    if metadata.model == "iris":  # Format 1 implied this unit and range by the model's name.
        features = tuple(
            Feature(name=name, unit="cm", minimum=0, maximum=30, exclusive_minimum=True) for name in data.features
        )
    else:
        features = tuple(Feature(name=name) for name in data.features)
    test_labels = arrays.get("network.test.labels", np.empty(0)).ravel()
    class_sizes = list(map(sum, metrics.network.confusion)) if metrics.network else []
    schema = Schema(
        features=features,
        task=data.task,
        target=data.target,
        classes=tuple(data.classes),
        positive_class=select_positive_class(data.classes, class_sizes),
    )

    estimator_names = ["network", "neuron"] if data.classes else []
    estimator_names += [f"kmeans.{k}" for k in metrics.kmeans]
    neuron_classes = metrics.neuron.classes if metrics.neuron else ()
    class_indices = [data.classes.index(name) for name in neuron_classes if name in data.classes]
    return {
        **arrays,
        "schema": np.frombuffer(schema.model_dump_json().encode(), dtype=np.uint8),
        "estimators": np.array(estimator_names),
        "neuron.class_indices": np.array(class_indices, dtype=np.int64),
        "network.test_weights": np.ones(len(test_labels)),
        "network.test_groups": np.arange(len(test_labels)),
    }
