"""Fitting k-means: greedy k-means++ initialization, and Lloyd's algorithm."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.core.threads import get_thread_count
from iris_service.models.numerics import iterate_blocks


@dataclass(frozen=True)
class KMeansHistory:
    """The centroids at each iteration, and their distortion: the sum of squared distances."""

    centroids: list[FloatArray] = field(default_factory=list)
    distortions: list[float] = field(default_factory=list)


class _AssignedBlock:
    """A block of rows, each ending in a 1, and their cluster assignments. All start in cluster 0."""

    def __init__(self, rows: FloatArray) -> None:
        self._rows = rows
        self._score_indices = np.arange(len(rows))  # Of each row's own cluster, in the flattened (k, rows) scores.

    def reassign_rows(self, weights: FloatArray, one_hot: FloatArray) -> FloatArray:
        """Move each row that has a nearer centroid, and return the change in each cluster's sum and size.

        Few rows move after the first iterations, and the others cost only their distances.
        """
        row_count = len(self._rows)
        scores = weights.dot(self._rows.T)
        (moved_indices,) = (scores.take(self._score_indices) > np.minimum.reduce(scores)).nonzero()
        old_clusters = self._score_indices.take(moved_indices) // row_count
        new_clusters = scores.take(moved_indices, axis=1).argmin(axis=0)
        self._score_indices[moved_indices] = new_clusters * row_count + moved_indices
        membership_changes = one_hot.take(new_clusters, axis=0)
        membership_changes -= one_hot.take(old_clusters, axis=0)
        total_changes: FloatArray = membership_changes.T.dot(self._rows.take(moved_indices, axis=0))
        return total_changes


class KMeansSolver:
    """Centres the rows once, for any number of runs."""

    def __init__(self, x: FloatArray) -> None:
        feature_count, row_count = x.shape
        self._origin = x.dot(np.ones(row_count)) / row_count
        self._rows = np.empty((row_count, feature_count + 1))  # A last column of ones counts cluster sizes.
        self._rows[:, -1] = 1
        self._x = np.subtract(x.T, self._origin, out=self._rows[:, :-1]).T
        self._squared_norms = np.einsum("ij,ij->j", self._x, self._x)
        self._total_squared_norm = float(self._squared_norms.sum())
        self._column_totals = np.ones(row_count).dot(self._rows)

    def run_restarts(
        self, k: int, restart_count: int, rng: np.random.Generator, on_progress: Callable[[float], None]
    ) -> KMeansHistory:
        """The run with the lowest distortion."""
        tolerance = 0 if len(self._rows) <= 2000 else 1e-5

        def run_restart(index: int) -> KMeansHistory:
            on_progress(index / restart_count)
            return self.run_lloyd(self.initialize_centroids(k, rng), tolerance=tolerance)

        return min(map(run_restart, range(restart_count)), key=lambda history: history.distortions[-1])

    def initialize_centroids(self, k: int, rng: np.random.Generator) -> FloatArray:
        """Each centroid is the best of a few rows, sampled in proportion to their squared distance from the others."""
        row_count = len(self._squared_norms)
        candidate_count = 2 + int(np.log(k))
        row_indices = [int(rng.integers(row_count))]
        min_distances = self._compute_squared_distances(self._x[:, row_indices].T)[0]
        for _ in range(k - 1):
            cumulative = min_distances.cumsum()
            candidates = cumulative.searchsorted(rng.random(candidate_count) * cumulative[-1]).clip(max=row_count - 1)
            candidate_distances = np.minimum(min_distances, self._compute_squared_distances(self._x[:, candidates].T))
            best_index = candidate_distances.sum(axis=1).argmin()
            row_indices.append(candidates[best_index])
            min_distances = candidate_distances[best_index]
        centroids: FloatArray = self._x[:, row_indices].T + self._origin
        return centroids

    def run_lloyd(
        self, initial_centroids: FloatArray, max_iterations: int = 300, tolerance: float = 0
    ) -> KMeansHistory:
        """Iterate until the centroids stop moving, or the distortion falls by less than the fraction `tolerance`."""
        k = len(initial_centroids)
        centroids = initial_centroids - self._origin
        blocks = [_AssignedBlock(self._rows[block]) for block in iterate_blocks(len(self._rows), 1 + k // 4)]
        one_hot = np.eye(k)
        totals = np.outer(one_hot[0], self._column_totals)
        sums, sizes = totals[:, :-1], totals[:, -1]
        history = KMeansHistory()
        previous_distortion = np.inf
        thread_count = get_thread_count()
        with ThreadPoolExecutor(thread_count) as pool:
            map_blocks = pool.map if len(blocks) > 1 and thread_count > 1 else map
            for _ in range(max_iterations):
                # |x - c|² = |x|² - 2c·x + |c|², and |x|² is the same for every c.
                weights = np.concatenate([-2 * centroids, (centroids * centroids).sum(axis=1, keepdims=True)], axis=1)
                reassign_rows = partial(_AssignedBlock.reassign_rows, weights=weights, one_hot=one_hot)
                for total_changes in map_blocks(reassign_rows, blocks):
                    totals += total_changes
                distortion = max(0.0, self._total_squared_norm + float(np.vdot(weights, totals)))
                history.centroids.append(centroids + self._origin)
                history.distortions.append(distortion)

                next_centroids = sums / np.maximum(sizes, 1)[:, None]
                is_within_tolerance = tolerance > 0 and previous_distortion - distortion < tolerance * distortion
                if not sizes.all():
                    self._relocate_empty_clusters(next_centroids, sizes)
                elif is_within_tolerance or (next_centroids == centroids).all():
                    break
                centroids, previous_distortion = next_centroids, distortion
        return history

    def _relocate_empty_clusters(self, centroids: FloatArray, sizes: FloatArray) -> None:
        """Move each empty cluster to the row that is farthest from every other centroid."""
        min_distances = np.full(len(self._squared_norms), np.inf)
        for cluster in np.argsort(sizes == 0, kind="stable"):
            if not sizes[cluster]:
                centroids[cluster] = self._x[:, min_distances.argmax()]
            np.minimum(min_distances, self._compute_squared_distances(centroids[[cluster]])[0], out=min_distances)

    def _compute_squared_distances(self, centroids: FloatArray) -> FloatArray:
        centroid_norms = (centroids * centroids).sum(axis=1, keepdims=True)
        distances: FloatArray = self._squared_norms - 2 * centroids @ self._x + centroid_norms
        return np.maximum(distances, 0, out=distances)


def count_distinct_rows(x: FloatArray, max_count: int) -> int:
    # The first few rows nearly always suffice, and sorting a million is slow.
    if np.unique(x[:, : 20 * max_count], axis=1).shape[1] >= max_count:
        return max_count
    return min(max_count, int(np.unique(x, axis=1).shape[1]))
