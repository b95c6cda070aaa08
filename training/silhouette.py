"""Silhouette scores, and choosing k by them."""

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.kmeans import KMeans
from iris_service.training.lloyd import KMeansSolver, count_distinct_rows

MAX_SILHOUETTE_ROWS = 2000

_MAX_AUTO_K = 10
_RESTART_COUNT = 10
_MIN_CLUSTER_FRACTION = 0.02
_BLOCK_ROWS = 256


def compute_silhouette(x: FloatArray, clusters: IntArray) -> float | None:
    """The mean over rows, or None unless there are two clusters. A row that is alone in its cluster scores 0."""
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return None
    x = x - x.mean(axis=1, keepdims=True)
    squared_norms, membership = np.square(x).sum(axis=0), np.eye(len(sizes))[clusters]
    distance_sums = np.empty(membership.shape)
    for start in range(0, len(clusters), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        squared_distances = squared_norms[block, None] - 2 * x[:, block].T @ x + squared_norms
        distance_sums[block] = np.sqrt(squared_distances.clip(0)) @ membership
    own_distances = distance_sums[np.arange(len(clusters)), clusters] / np.maximum(sizes[clusters] - 1, 1)
    other_distances = np.where(membership, np.inf, distance_sums / sizes).min(axis=1)
    scores = (other_distances - own_distances) / np.maximum(own_distances, other_distances).clip(1e-300)
    return float(np.mean(scores * (sizes[clusters] > 1)))


def search_cluster_counts(x: FloatArray, rng: np.random.Generator) -> tuple[int, dict[int, float]]:
    """Return the best k, and the silhouette of each that was tried.

    Separating a few outliers from all other rows scores high, so such a k is chosen only if there is no other.
    """
    solver = KMeansSolver(x)
    silhouettes, segmenting_counts = {}, set()
    for k in range(2, count_distinct_rows(x, _MAX_AUTO_K) + 1):
        centroids = solver.run_restarts(k, _RESTART_COUNT, rng, lambda fraction: None).centroids[-1]
        clusters = KMeans(centroids, np.ones(len(x))).assign_clusters(x)
        silhouettes[k] = compute_silhouette(x, clusters) or 0.0
        if np.count_nonzero(np.bincount(clusters) > max(1, _MIN_CLUSTER_FRACTION * len(clusters))) > 1:
            segmenting_counts.add(k)
    return max(silhouettes, key=lambda k: (k in segmenting_counts, silhouettes[k]), default=1), silhouettes
