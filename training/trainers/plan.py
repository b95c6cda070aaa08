"""The registry of trainers: which estimators a version gets, and in what order."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from iris_service.core.errors import InvalidInputError
from iris_service.training.lloyd import count_distinct_rows
from iris_service.training.recipe import ProgressCallback
from iris_service.training.trainers.context import TrainedEstimator, TrainingContext
from iris_service.training.trainers.ensemble import train_ensemble
from iris_service.training.trainers.kmeans import select_cluster_count, train_kmeans
from iris_service.training.trainers.network import train_network
from iris_service.training.trainers.neuron import train_neuron


class Stage(NamedTuple):
    estimator_name: str
    title: str  # Shown with the progress.
    weight: float  # Its relative duration.
    train: Callable[[TrainingContext, ProgressCallback], TrainedEstimator]


def plan_stages(context: TrainingContext) -> list[Stage]:
    stages = []
    if context.schema.task == "regression":
        stages.append(Stage("regressor", "network", 300, train_ensemble))
    elif context.schema.task == "classification":
        if context.settings.recipe == "auto":
            stages.append(Stage("ensemble", "network", 300, train_ensemble))
        else:
            stages.append(Stage("network", "network", 65, train_network))
        stages.append(Stage("neuron", "neuron", 10, train_neuron))
    best_k, silhouettes = select_cluster_count(context) if "auto" in (context.settings.k or ()) else (1, {})
    cluster_counts = _list_cluster_counts(context, best_k)
    for k in cluster_counts:
        train = partial(train_kmeans, k=k, silhouettes=silhouettes)
        stages.append(Stage(f"kmeans.{k}", f"k-means, k = {k}", 17 / len(cluster_counts), train))
    return stages


def _list_cluster_counts(context: TrainingContext, best_k: int) -> list[int]:
    """A default k is lowered to the number of distinct rows, so that it never fails a classifier's training."""
    class_count = len(context.schema.classes)
    requested_counts = [best_k if k == "auto" else k for k in context.settings.k or ()]
    cluster_counts = requested_counts or ([class_count, 2] if class_count else [])
    max_k = max(cluster_counts, default=1)
    distinct_count = count_distinct_rows(context.x, max_k)
    if context.settings.k and distinct_count < max_k:
        raise InvalidInputError(
            f"k = {max_k} needs {max_k} distinct rows, but the table has {distinct_count}: choose a smaller k."
        )
    return list(dict.fromkeys(min(k, distinct_count) for k in cluster_counts))
