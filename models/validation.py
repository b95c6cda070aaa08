"""Checks that a version's metadata agrees with its schema and estimators, which the report and promotion rely on."""

from iris_service.core.errors import format_names
from iris_service.models.array_group import require
from iris_service.models.estimator_types import NETWORK_NAMES
from iris_service.models.metrics import RegressionScores
from iris_service.models.training_rows import validate_rows
from iris_service.models.version import ModelVersion


def validate_version(version: ModelVersion) -> None:
    """Raise `ValueError` for the first inconsistency."""
    metadata, schema = version.metadata, version.schema
    for key, actual, expected in [
        ("data.features", metadata.data.features, schema.feature_names),
        ("data.classes", metadata.data.classes, list(schema.classes)),
        ("ranges", list(metadata.ranges), [schema.features[index].name for index in schema.find_features("number")]),
    ]:
        require(actual == expected, f"record.{key} has {format_names(actual)}, not {format_names(expected)}")
    require(set(metadata.plane) <= set(metadata.ranges), "record.plane names a feature that is not a number")
    has_same_types = (metadata.data.task, metadata.data.types) == (schema.task, schema.feature_types)
    require(has_same_types, "record.data.task or record.data.types differs from the schema")
    if version.calibration:
        version.calibration.validate_schema("conformal", schema)
    if version.background:
        validate_rows("background.rows", version.background.rows, schema)
    _validate_network(version)
    _validate_classifier_metrics(version)
    _validate_clusterer_metrics(version)


def _validate_network(version: ModelVersion) -> None:
    task, metrics = version.schema.task, version.metadata.metrics
    names = [name for name in version.estimators if name.partition(".")[0] in NETWORK_NAMES]
    expected_names: dict[str, list[list[str]]] = {
        "classification": [["network"], ["ensemble"]],
        "regression": [["regressor"]],
        "cluster": [[]],
    }
    require(names in expected_names[task], f"the task is {task}, but the networks are {format_names(names) or 'none'}")
    require(bool(names or metrics.kmeans), "record.metrics.kmeans is empty")
    for scores in metrics.test, metrics.baseline:
        has_task_scores = isinstance(scores, RegressionScores) == (task == "regression")
        require(has_task_scores and not (scores and task == "cluster"), f"record.metrics does not fit the task {task}")


def _validate_classifier_metrics(version: ModelVersion) -> None:
    metrics, class_count = version.metadata.metrics, len(version.schema.classes)
    is_consistent = (
        bool(class_count) == bool(metrics.network) == bool(metrics.neuron) == ("neuron" in version.estimators)
    )
    require(is_consistent, "the neuron and the classifiers' metrics must be present if and only if there are classes")
    if metrics.network:
        confusion = metrics.network.confusion
        is_square = {len(confusion), *map(len, confusion)} == {class_count}
        require(is_square, f"record.metrics.network.confusion is not {class_count} by {class_count}")
        require(any(map(any, confusion)), "record.metrics.network.confusion is all zeros")
    if metrics.neuron:
        has_same_classes = list(metrics.neuron.classes) == version.estimators["neuron"].labels
        require(has_same_classes, "record.metrics.neuron.classes differs from neuron.class_indices")


def _validate_clusterer_metrics(version: ModelVersion) -> None:
    metrics = version.metadata.metrics.kmeans
    names = [name for name in version.estimators if name.partition(".")[0] == "kmeans"]
    require(names == [f"kmeans.{k}" for k in metrics], f"record.metrics.kmeans does not match {format_names(names)}")
    for name, (k, clusterer_metrics) in zip(names, metrics.items(), strict=True):
        labels = version.estimators[name].labels
        require(len(labels) == len(clusterer_metrics.sizes) == k, f"{name} or its metrics do not have {k} clusters")
        require(len(clusterer_metrics.profiles) in (0, k), f"record.metrics.{name} does not have {k} profiles")
        has_same_labels = (clusterer_metrics.labels or []) == [label for label in labels if label]
        require(has_same_labels, f"record.metrics.{name}.labels differs from {name}.class_counts")
