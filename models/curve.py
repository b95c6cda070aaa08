"""An estimator's learning curve."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.array_group import ArrayGroup, Shape, require

_MAX_CURVE_POINTS = 1000


@dataclass(frozen=True)
class LearningCurve(ArrayGroup):
    steps: Annotated[IntArray, Shape("points")]
    values: Annotated[FloatArray, Shape("points")]

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require(0 < len(self.steps) <= _MAX_CURVE_POINTS, f"{prefix} does not have 1 to {_MAX_CURVE_POINTS} points")
