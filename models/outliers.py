"""The `unusual` output: whether a row is outside the ellipsoid of every class or cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.models.array_group import MAX_STORED_MAGNITUDE, ArrayGroup, Shape, require

_MAX_MAGNITUDE = 1e40
_MAX_SUMMED_PROJECTIONS = 64
_MAX_SUMMED_ROWS = 256


@dataclass(frozen=True)
class OutlierDetector(ArrayGroup):
    """A scaled row is inside a group's ellipsoid where |axes · (row - centre)|² ≤ 1.

    `rank` equals the number of number features, or is 1 for the diagonal form, which multiplies element by element.
    """

    centres: Annotated[FloatArray, Shape("groups", "numbers")]
    axes: Annotated[FloatArray, Shape("groups", "rank", "numbers")]

    def compute_distances(self, x: FloatArray) -> FloatArray:
        """Each row's lowest squared distance, which is above 1 for an outlier. It is NaN if a cell is missing.

        `x` ends with a constant 1.
        """
        if len(x) == 1:
            return np.zeros(x.shape[1])
        if not self._may_overflow:  # Changing NumPy's error state costs as much as a step of the computation.
            return self._compute_min_distances(x)
        with np.errstate(over="ignore"):  # A distance that overflows is still outside.
            return self._compute_min_distances(x)

    def compute_box_distances(self, x: FloatArray) -> FloatArray:
        """For rows with missing cells: the same for each ellipsoid's bounding box, over the cells that are present."""
        distances = np.full(x.shape[1], np.inf)
        with np.errstate(over="ignore"):
            for centre, half_widths in zip(self.centres, self._half_widths, strict=True):
                ratios = np.abs(x - centre[:, None]) / half_widths[:, None]
                np.minimum(distances, np.fmax.reduce(ratios, initial=0), out=distances)
            return np.square(distances, out=distances)

    def _compute_min_distances(self, x: FloatArray) -> FloatArray:
        if self._full_form is not None:
            projections = self._full_form.dot(x)
            projections *= projections
            if self._group_sum_matrix is None or x.shape[1] > _MAX_SUMMED_ROWS:
                distances = np.add.reduce(projections.reshape(*self.centres.shape, -1), axis=1)
            else:
                distances = self._group_sum_matrix.dot(projections)
        else:
            quadratic, linear = self._diagonal_form
            distances = quadratic @ np.square(x[:-1]) + linear @ x
        min_distances: FloatArray = np.minimum.reduce(distances)
        return min_distances

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require(sizes["groups"] > 0, f"{prefix} has no groups")
        require(sizes["rank"] in (1, sizes["numbers"]), f"{prefix}.axes is neither square nor diagonal")
        magnitude = max(np.abs(self.centres).max(initial=0), np.abs(self.axes).max(initial=0))
        require(magnitude <= _MAX_MAGNITUDE, f"{prefix} holds values beyond 1e40")

    @cached_property
    def _may_overflow(self) -> bool:
        """Whether a squared distance can exceed float64's range, for a valid row minus a stored mean."""
        max_residual = 2 * MAX_STORED_MAGNITUDE + float(np.abs(self.centres).max())
        return float(np.abs(self.axes).max()) * max_residual * len(self.centres.T) > 1e150

    @cached_property
    def _half_widths(self) -> FloatArray:
        if self.axes.shape[1] == 1:
            return 1 / np.abs(self.axes[:, 0]).clip(1 / _MAX_MAGNITUDE)
        half_widths: FloatArray = np.linalg.norm(np.linalg.pinv(self.axes), axis=2).clip(1 / _MAX_MAGNITUDE)
        return half_widths

    @cached_property
    def _full_form(self) -> FloatArray | None:
        if self.axes.shape[1] != self.axes.shape[2]:
            return None
        offsets = self.axes @ self.centres[:, :, None]
        return np.concatenate([self.axes, -offsets], axis=2).reshape(-1, self.axes.shape[2] + 1)

    @cached_property
    def _group_sum_matrix(self) -> FloatArray | None:
        """A small product is faster than a reduction, but it would multiply an overflowed square by 0."""
        if self.centres.size > _MAX_SUMMED_PROJECTIONS or self._may_overflow:
            return None
        return np.eye(len(self.centres)).repeat(self.centres.shape[1], axis=1)

    @cached_property
    def _diagonal_form(self) -> tuple[FloatArray, FloatArray]:
        quadratic = self.axes[:, 0] ** 2
        constant = (quadratic * self.centres**2).sum(axis=1, keepdims=True)
        return quadratic, np.hstack([-2 * quadratic * self.centres, constant])
