"""The k-means trainer."""

import math

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.kmeans import KMeans, KMeansClusterer
from iris_service.models.metrics import KMeansMetrics
from iris_service.models.numerics import iterate_blocks
from iris_service.models.outliers import OutlierDetector
from iris_service.models.training_rows import EarlyCentroids
from iris_service.training.curves import downsample_curve
from iris_service.training.evaluation.metrics import compute_contingency_table
from iris_service.training.profiles import profile_clusters
from iris_service.training.recipe import ProgressCallback
from iris_service.training.silhouette import MAX_SILHOUETTE_ROWS, compute_silhouette, search_cluster_counts
from iris_service.training.trainers.context import TrainedEstimator, TrainingContext

_ROUNDING_STEP = 0.25  # In standard deviations.


def select_cluster_count(context: TrainingContext) -> tuple[int, dict[int, float]]:
    """For `k=auto`: the best k, and the silhouette of each that was tried."""
    x = _scale_inputs(context)[0][:, context.sample_indices(len(context.labels), MAX_SILHOUETTE_ROWS)]
    return search_cluster_counts(x, np.random.default_rng(context.settings.seed))


def train_kmeans(
    context: TrainingContext, on_progress: ProgressCallback, k: int, silhouettes: dict[int, float]
) -> TrainedEstimator:
    x, mean, scale = _scale_inputs(context)
    history = context.recipe.fit_kmeans(x, k, context.settings, on_progress)

    # Clusters are numbered in order of their centroids, so that the numbers do not depend on the initialization.
    cluster_order = np.lexsort(history.centroids[-1].T[::-1].round(9))
    early_indices = np.array([0, math.ceil((len(history.centroids) - 1) / 3)])
    *early_centroids, centroids = (
        history.centroids[index][cluster_order] * scale + mean for index in (*early_indices, -1)
    )
    clusters, distortion = _assign_rows(context, KMeans(centroids, scale))
    envelope = context.fit_detector(clusters, k)
    centroids, envelope = _round_singleton_clusters(context, centroids, envelope, clusters)

    classes = context.schema.classes
    counts = compute_contingency_table(clusters, context.all_labels, k, len(classes) or 1)
    clusterer = KMeansClusterer(
        schema=context.schema,
        scaler=context.scaler,
        envelope=envelope,
        curve=downsample_curve(history.distortions),
        parameters=KMeans(centroids, scale),
        class_counts=counts[:, : len(classes)],
    )
    sample_indices = context.sample_indices(len(context.labels), MAX_SILHOUETTE_ROWS)
    metrics = KMeansMetrics(
        distortion=distortion,
        sizes=counts.sum(axis=1).tolist(),
        accuracy=counts.max(axis=1).sum() / len(clusters) if classes else None,
        labels=[label for label in clusterer.labels if label] or None,
        silhouette=compute_silhouette(x[:, sample_indices], clusters[context.input_indices[sample_indices]]),
        profiles=profile_clusters(context.dataset, clusters, k),
    )
    early = EarlyCentroids(np.array(early_centroids), early_indices + 1)
    return TrainedEstimator(clusterer, {f"kmeans.{k}": metrics, "silhouettes": silhouettes}, early)


def _scale_inputs(context: TrainingContext) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the inputs in which distances are taken, and the mean and the scale that give them."""
    x, scaler = context.x, context.scaler
    if context.schema.common_unit:  # Distances are meaningful in that unit.
        return x, np.zeros(len(x)), np.ones(len(x))
    # Indicators stay unscaled, so that two categories are as far apart as two random standardized numbers.
    scale = np.where(np.arange(len(x)) < len(context.encoder.number_indices), scaler.scale, 1)
    scaled = context.scaled if context.encoder.is_identity else (x - scaler.mean[:, None]) / scale[:, None]
    return scaled, scaler.mean, scale


def _assign_rows(context: TrainingContext, kmeans: KMeans) -> tuple[IntArray, float]:
    """Return the cluster of every row of the dataset, and the sum of squared distances."""
    clusters = []
    distortion = 0.0
    rows = context.dataset.rows
    for block in iterate_blocks(len(rows), sum(kmeans.centroids.shape)):
        inputs = context.scaler.fill_missing(context.encoder.encode(np.ascontiguousarray(rows[block].T)))
        clusters.append(kmeans.assign_clusters(inputs))
        distortion += (kmeans.compute_distances(inputs, clusters[-1]) ** 2).sum()
    return np.concatenate(clusters), distortion


def _round_singleton_clusters(
    context: TrainingContext, centroids: FloatArray, envelope: OutlierDetector, clusters: IntArray
) -> tuple[FloatArray, OutlierDetector]:
    """A cluster that was fitted to one row has that row as its centre, and the `.npz` must hold no row."""
    number_count = envelope.centres.shape[1]
    mean, scale = context.scaler.mean[:number_count], context.scaler.scale[:number_count]
    is_singleton = np.bincount(clusters[context.input_indices], minlength=len(centroids))[:, None] == 1

    def round_scaled(scaled: FloatArray) -> FloatArray:
        return (scaled / _ROUNDING_STEP).round() * _ROUNDING_STEP

    rounded = centroids.copy()
    rounded[:, :number_count] = round_scaled((centroids[:, :number_count] - mean) / scale) * scale + mean
    centres = np.where(is_singleton, round_scaled(envelope.centres), envelope.centres)
    return np.where(is_singleton, rounded, centroids), OutlierDetector(centres, envelope.axes)
