"""The order of the summary's sections."""

from iris_service.cli.summary.data import print_data
from iris_service.cli.summary.estimators import (
    print_classic_steps,
    print_clusterings,
    print_network,
    print_neuron,
    print_profiles,
)
from iris_service.cli.summary.evaluation import print_classes, print_comparison, print_importance, print_scores
from iris_service.cli.terminal import print_text
from iris_service.models.version import ModelVersion


def print_summary(version: ModelVersion) -> None:
    """The auto recipe's neuron and k-means are shown only where a setting asks for them."""
    metadata, metrics, settings = version.metadata, version.metadata.metrics, version.metadata.settings
    is_auto = settings.get("recipe") == "auto"
    if version.network:
        print_scores(version.schema, metrics)
    else:
        print_profiles(metrics)
    for warning in metadata.warnings:
        print_text(f"Warning: {warning.message}", "yellow")
        print_text()
    print_importance(version.schema, metrics)
    print_classes(version.schema, metrics)
    print_data(metadata.data, has_explicit_task="task" in settings)
    if version.network and "k" in settings:
        print_profiles(metrics)
    if metrics.kmeans and ("k" in settings or not is_auto):
        print_clusterings(metrics.kmeans)
    if metrics.network and not is_auto:
        print_network(metrics.network)
    if settings.get("recipe") == "classic":
        print_classic_steps(version)
    if metrics.neuron and ("neuron_classes" in settings or not is_auto):
        print_neuron(metrics.neuron)
    if decision := metadata.decision:
        print_comparison(version.schema, decision.comparison)
        outcome, colour = ("went live", "green") if decision.promoted else ("was saved, but is not live", "yellow")
        print_text(f"Version {metadata.version} of {metadata.model} {outcome}. {decision.reason}", f"bold {colour}")
