"""Fitted k-means clusters."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.outputs import CLUSTERER_OUTPUTS, OutputSpecs, bind_labels
from iris_service.models.array_group import ArrayGroup, Shape, require
from iris_service.models.estimator import Estimator, InputBlock
from iris_service.models.scaler import MIN_SCALE

MAX_K = 1000


@dataclass(frozen=True)
class KMeans(ArrayGroup):
    centroids: Annotated[FloatArray, Shape("k", "inputs")]  # In the table's own units.
    scale: Annotated[FloatArray, Shape("inputs")]  # Divides each input before distances are taken.

    def assign_clusters(self, x: FloatArray) -> IntArray:
        """The index of the nearest centroid. Ties go to the lowest index."""
        origin, weights, bias = self._linear_form
        scores = weights.dot(x - origin)
        scores += bias
        clusters: IntArray = scores.argmin(axis=0)
        return clusters

    def compute_distances(self, x: FloatArray, clusters: IntArray) -> FloatArray:
        residuals = (x - self.centroids.T.take(clusters, axis=1)) / self.scale[:, None]
        distances: FloatArray = np.sqrt(np.add.reduce(residuals * residuals))
        return distances

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require(0 < len(self.centroids) <= MAX_K, f"{prefix} does not have 1 to {MAX_K} centroids")
        require(self.scale.min() >= MIN_SCALE, f"{prefix}.scale is not positive")

    @cached_property
    def _linear_form(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        # |x - c|² = |x|² - 2c·x + |c|², and |x|² is the same for every c. Centring preserves precision.
        origin = self.centroids.mean(axis=0)
        centred = (self.centroids - origin) / self.scale
        return origin[:, None], -2 * centred / self.scale, (centred**2).sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class KMeansClusterer(Estimator):
    parameters: KMeans
    class_counts: Annotated[IntArray, Shape("k", "classes")]

    @property
    def k(self) -> int:
        return len(self.parameters.centroids)

    @property
    def labels(self) -> Sequence[str | None]:
        """Each cluster's most common class, or None in a model without classes."""
        if not self.schema.classes:
            return [None] * self.k
        return [self.schema.classes[index] for index in self.class_counts.argmax(axis=1)]

    @cached_property
    def output_specs(self) -> OutputSpecs:
        return bind_labels(CLUSTERER_OUTPUTS, self.labels)

    @property
    def unit_count(self) -> int:
        return self.k

    def _predict_block(self, block: InputBlock, output_names: Collection[str] | None) -> dict[str, np.ndarray]:
        inputs = self._encode_block(block)
        clusters = self.parameters.assign_clusters(inputs)
        arrays: dict[str, np.ndarray] = {"cluster": clusters, "label": clusters}
        if output_names is None or "distance" in output_names:
            arrays["distance"] = self.parameters.compute_distances(inputs, clusters)
        if output_names is None or "unusual" in output_names:
            arrays["unusual"] = self._detect_unusual(block)
        return arrays
