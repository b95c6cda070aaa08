"""The data of the report's learning curves. plots.js draws them."""

from typing import Any

import numpy as np

from iris_service.models.curve import LearningCurve
from iris_service.models.version import ModelVersion

type Figure = dict[str, Any]


class FigureBuilder:
    def __init__(self, version: ModelVersion) -> None:
        self._version = version

    def build_curve(self, curve: LearningCurve, x_title: str, y_title: str) -> Figure:
        line = {"steps": curve.steps.tolist(), "values": curve.values.tolist()}
        return {"type": "curves", "xTitle": x_title, "yTitle": y_title, "lines": [line]}

    def build_distortion_curve(self, k: int) -> Figure:
        clusterer, unit = self._version.get_clusterer(k), self._version.schema.common_unit
        is_unscaled = unit and (clusterer.parameters.scale == 1).all()
        y_title = f"distortion ({unit}²)" if is_unscaled else "distortion (squared deviations)"
        return self.build_curve(clusterer.curve, "iteration", y_title)

    def build_silhouette_curve(self) -> Figure:
        silhouettes = self._version.metadata.metrics.silhouettes
        curve = LearningCurve(np.array(list(silhouettes)), np.array(list(silhouettes.values())))
        return self.build_curve(curve, "k", "mean silhouette")
