"""The data of the report's maps: rows and decision regions over two number features. plots.js draws them."""

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.inputs import InputEncoder
from iris_service.models.kmeans import KMeans
from iris_service.models.metadata import Range
from iris_service.models.neuron import NeuronClassifier
from iris_service.models.training_rows import TrainingRows
from iris_service.models.version import ModelVersion
from iris_service.training.report.figures import Figure
from iris_service.training.report.regions import compute_regions

_MAX_LISTED_FEATURES = 4


class MapBuilder:
    """It works on the dense inputs, which start with the number features. A row that lacks a plotted one is omitted."""

    def __init__(self, version: ModelVersion, rows: TrainingRows) -> None:
        self._version = version
        self._early_centroids = rows.early_centroids
        self._features = [feature for feature in version.schema.features if feature.type == "number"]
        plane, ranges = version.metadata.plane, version.metadata.ranges
        self._plotted_indices = list(map(list(ranges).index, plane))
        self._fixed_indices = [index for index in range(len(self._features)) if index not in self._plotted_indices]
        inputs = InputEncoder(version.schema).encode(rows.sample.rows.T)
        is_plotted = ~np.isnan(inputs[self._plotted_indices]).any(axis=0)
        self._inputs = version.scaler.fill_missing(inputs).T[is_plotted]
        self._labels = rows.sample.labels[is_plotted]
        y_range = ranges[plane[1]] if len(plane) > 1 else Range(low=-1, mean=0, high=1)
        self._axis_ranges = [_pad_range(ranges[plane[0]]), _pad_range(y_range)]

    def build_class_map(self) -> Figure:
        return self._build_map("class", self._inputs, self._labels)

    def build_kmeans_maps(self, k: int) -> list[tuple[str, Figure]]:
        clusterer = self._version.get_clusterer(k)
        rows, origin, scale = self._inputs, self._version.scaler.mean, clusterer.parameters.scale
        early = self._early_centroids[k]
        snapshots = {
            "Initial means": early.early_means[0],
            f"Iteration {early.early_steps[1]}": early.early_means[1],
            f"Converged, iteration {clusterer.curve.steps[-1]}": clusterer.parameters.centroids,
        }
        figures = []
        for title, centroids in snapshots.items():
            offsets = (centroids - origin) / scale
            figure = self._build_map("cluster", rows, KMeans(centroids, scale).assign_clusters(rows.T))
            figure |= self._build_regions(-2 * offsets / scale, (offsets**2).sum(axis=1), origin, list(range(k)))
            figure["centroids"] = self._project_rows(centroids).tolist()
            figures.append((title, figure))
        return figures

    def build_neuron_maps(self) -> list[tuple[str, Figure]]:
        neuron = self._version.find_estimator(NeuronClassifier)
        assert neuron
        is_selected = np.isin(self._labels, neuron.class_indices)
        origin = self._inputs[is_selected].mean(axis=0) if is_selected.any() else self._version.scaler.mean
        early_parameters = zip(neuron.early_weights, neuron.early_biases, strict=True)
        snapshots = {f"After step {step}": parameters for step, parameters in enumerate(early_parameters, 1)}
        snapshots[f"At the end, step {neuron.curve.steps[-1]:,}"] = neuron.parameters.weights, neuron.parameters.bias[0]

        points = self._build_map("class", self._inputs[is_selected], self._labels[is_selected])
        signs = np.array([1.0, -1.0])
        figures = []
        for title, (weights, bias) in snapshots.items():
            scores = signs * (weights @ origin + bias)
            regions = self._build_regions(np.outer(signs, weights), scores, origin, neuron.class_indices.tolist())
            figures.append((title, points | regions))
        return figures

    def _build_map(self, palette: str, rows: FloatArray, groups: IntArray) -> Figure:
        titles = [self._format_axis_title(index) for index in self._plotted_indices]
        return {
            "type": "map",
            "palette": palette,
            "xTitle": titles[0],
            "yTitle": titles[1] if len(titles) > 1 else "",
            "ranges": self._axis_ranges,
            "points": self._project_rows(rows).tolist(),
            "groups": groups.tolist(),
        }

    def _build_regions(self, slopes: FloatArray, scores: FloatArray, origin: FloatArray, groups: list[int]) -> Figure:
        """The decision regions in the plane through `origin`, from each group's score there. The lowest score wins."""
        (left, right), (bottom, top) = self._axis_ranges
        projected_origin = self._project_rows(origin[None])[0]
        corners = np.array([[left, bottom], [right, bottom], [right, top], [left, top]]) - projected_origin
        polygons = compute_regions(self._project_rows(slopes), scores, corners)
        regions = [
            {"group": group, "corners": (polygon + projected_origin).tolist()}
            for group, polygon in zip(groups, polygons, strict=True)
            if len(polygon)
        ]
        return {"regions": regions, "caption": self._describe_fixed_features(origin)}

    def _describe_fixed_features(self, origin: FloatArray) -> str:
        fixed_count = len(self._version.schema.features) - len(self._plotted_indices)
        if fixed_count > min(_MAX_LISTED_FEATURES, len(self._fixed_indices)):
            return f"Boundaries with the other {fixed_count} features fixed at their means"
        values = ", ".join(
            f"{self._format_name(index)} {origin[index]:.4g} {self._features[index].unit or ''}".rstrip()
            for index in self._fixed_indices
        )
        return values and f"Boundaries with the other features fixed at their means: {values}"

    def _format_name(self, index: int) -> str:
        return self._features[index].name.replace("_", " ")

    def _format_axis_title(self, index: int) -> str:
        unit = self._features[index].unit
        return self._format_name(index) + (f" ({unit})" if unit else "")

    def _project_rows(self, rows: FloatArray) -> FloatArray:
        """Shape (rows, 2). A model with one feature is plotted at y = 0."""
        projected: FloatArray = np.c_[rows[:, self._plotted_indices], np.zeros(len(rows))][:, :2]
        return projected


def _pad_range(feature_range: Range) -> tuple[float, float]:
    padding = (feature_range.high - feature_range.low) / 20 or 1
    return feature_range.low - padding, feature_range.high + padding
