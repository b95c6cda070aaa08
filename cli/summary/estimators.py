"""The clusters, the neuron, and how a tuned or classic network was fitted."""

from collections.abc import Mapping

import numpy as np

from iris_service.cli.terminal import MAX_CLASS_COLUMNS, MAX_LISTED_ITEMS, join_items, print_table, print_text
from iris_service.models.metrics import KMeansMetrics, Metrics, NetworkMetrics, NeuronMetrics
from iris_service.models.training_rows import ClassifiedRows
from iris_service.models.version import ModelVersion
from iris_service.training.report.predictions import select_examples
from iris_service.training.report.scores import format_profile

_CURVE_POINTS = 11
_PROFILE_FEATURE_COUNT = 4


def print_profiles(metrics: Metrics) -> None:
    """Of the default k."""
    k, kmeans = next(iter(metrics.kmeans.items()))
    silhouette = "" if kmeans.silhouette is None else f", with a silhouette of {kmeans.silhouette:.3f}"
    print_text(f"{k} clusters{silhouette}", "bold")
    if metrics.silhouettes:
        print_text("Silhouette by k: " + ", ".join(f"{k}: {value:.3f}" for k, value in metrics.silhouettes.items()))
    rows = []
    for index, (size, profile) in enumerate(zip(kmeans.sizes, kmeans.profiles[:MAX_LISTED_ITEMS], strict=False)):
        first, *others = format_profile(profile, _PROFILE_FEATURE_COUNT) or [("", "", "")]
        rows += [[str(index), f"{size:,}", *first], *(["", "", *cells] for cells in others)]
    if rows:
        print_table(["Cluster", "Rows", "Distinctive features", "Here", "Overall"], rows, text_column_count=3)


def print_clusterings(metrics_by_k: Mapping[int, KMeansMetrics]) -> None:
    print_text("K-means", "bold")
    rows = (
        [
            k,
            f"{metrics.distortion:.6f}",
            "" if metrics.silhouette is None else f"{metrics.silhouette:.3f}",
            f"{metrics.accuracy:.4f}" if metrics.accuracy else "",
            join_items(metrics.sizes),
        ]
        for k, metrics in metrics_by_k.items()
    )
    print_table(["k", "Distortion", "Silhouette", "Accuracy", "Sizes"], rows)


def print_network(network: NetworkMetrics) -> None:
    print_text(f"Network: {network.hidden} hidden units, penalty {network.penalty:g}", "bold")
    print_text(
        f"Loss {network.loss:.6f}, training accuracy {network.train_accuracy:.4f}, "
        f"test accuracy {network.test_accuracy:.4f}"
    )
    print_text()


def print_classic_steps(version: ModelVersion) -> None:
    """The tables of the published experiment: the loss by epoch, and the first test rows."""
    if not version.network:
        return
    curve, classes = version.network.curve, version.schema.classes
    indices = np.unique(np.linspace(0, len(curve.steps) - 1, _CURVE_POINTS).round().astype(int))
    points = ([curve.steps[index], f"{curve.values[index]:.6f}"] for index in indices)
    print_table(["Epoch", "Loss"], points, text_column_count=0)
    if not isinstance(held_out := version.held_out_rows, ClassifiedRows):
        return
    lists_all_classes = len(classes) <= MAX_CLASS_COLUMNS
    rows = []
    for row_number, label, predicted_label, probabilities, _ in select_examples(version.schema, held_out, "classic"):
        values = probabilities if lists_all_classes else [probabilities[predicted_label]]
        rows.append([row_number, classes[label], classes[predicted_label], *(f"{value:.4f}" for value in values)])
    headings = ["Test row", "Actual", "Predicted", *(classes if lists_all_classes else ["Probability"])]
    print_table(headings, rows, text_column_count=3)


def print_neuron(neuron: NeuronMetrics) -> None:
    print_text(f"Neuron: {neuron.classes[0]} against {neuron.classes[1]}", "bold")
    print_text(f"MSE {neuron.mse:.6f}, accuracy {neuron.accuracy:.4f}")
    print_text()
