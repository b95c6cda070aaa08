"""Conformal prediction sets and intervals, from the errors on rows that the network was not fitted on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.errors import InvalidInputError
from iris_service.core.schema import Schema
from iris_service.models.array_group import ArrayGroup, Shape, require
from iris_service.models.embeddings import ColumnSplitter

MAX_LOG_SCALE = 20
NO_LABEL = -1


@dataclass(frozen=True)
class ErrorScale(ArrayGroup):
    """A regressor's relative error for each row, as a product of one factor for each bin or category that it is in."""

    edges: Annotated[FloatArray, Shape("binned_columns", "edges")]  # Of each numeric column, and of the prediction.
    log_factors: Annotated[FloatArray, Shape("error_slots")]

    def compute_scales(self, splitter: ColumnSplitter, x: FloatArray, values: FloatArray) -> FloatArray:
        # Unlike `sum`, `cumsum` adds in the same order for any number of rows.
        log_scales = self.log_factors.take(assign_error_slots(splitter, self.edges, x, values)).cumsum(axis=0)[-1]
        scales: FloatArray = np.exp(log_scales.clip(-MAX_LOG_SCALE, MAX_LOG_SCALE))
        return scales


@dataclass(frozen=True)
class Calibration(ArrayGroup):
    """Order statistics of the test rows' nonconformity scores.

    A score is minus the actual class's probability, or the absolute error divided by the row's scale.
    """

    ranks: Annotated[IntArray, Shape("ranks")]  # From 1. The last is the number of rows.
    scores: Annotated[FloatArray, Shape("ranks")]
    error_scale: ErrorScale | None

    def compute_quantile(self, coverage: float) -> float:
        """The score that a new row stays within, with a probability of at least `coverage`."""
        row_count = int(self.ranks[-1])
        rank = math.ceil(coverage * (row_count + 1) - 1e-9)
        if rank > row_count:
            max_coverage = math.floor(row_count / (row_count + 1) * 1e6) / 1e6
            raise InvalidInputError(
                f"coverage {coverage} needs {math.ceil(coverage / (1 - coverage) - 1e-6):,} test rows, and this "
                f"version has {row_count:,}: set coverage to {max_coverage} or less, or train on more rows."
            )
        return float(self.scores[self.ranks.searchsorted(rank)])

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        is_increasing = len(self.ranks) > 0 and (np.diff(self.ranks, prepend=0) > 0).all()
        require(is_increasing and (np.diff(self.scores) >= 0).all(), f"{prefix} is empty, or is not sorted")

    def validate_schema(self, prefix: str, schema: Schema) -> None:
        require(bool(self.error_scale) == (schema.task == "regression"), f"{prefix} does not fit the task")
        if self.error_scale:
            splitter, edges = ColumnSplitter(schema), self.error_scale.edges
            has_columns = len(edges) == splitter.column_count + 1
            has_slots = len(self.error_scale.log_factors) == count_error_slots(splitter, edges)
            require(has_columns and has_slots, f"{prefix}.error_scale does not fit the schema")


def count_error_slots(splitter: ColumnSplitter, edges: FloatArray) -> int:
    return splitter.slot_count + len(edges) * (len(edges.T) + 2)


def assign_error_slots(splitter: ColumnSplitter, edges: FloatArray, x: FloatArray, values: FloatArray) -> IntArray:
    """Shape (terms, rows): the category slots, and then for each column its bin, of which the first is for NaN."""
    columns = np.vstack([splitter.extract_columns(x), values])
    first_slots = splitter.slot_count + np.arange(len(edges))[:, None] * (len(edges.T) + 2)
    slots = first_slots + ~np.isnan(columns)
    for edge in edges.T:
        slots += columns > edge[:, None]
    return np.vstack([splitter.extract_slots(x), slots])


def compute_prediction_sets(probabilities: FloatArray, quantile: float) -> IntArray:
    """Shape (largest set, rows): class indices from the most probable, padded with `NO_LABEL`."""
    set_sizes = np.count_nonzero(probabilities >= -quantile, axis=0)
    ranking = np.argsort(-probabilities, axis=0, kind="stable")[: set_sizes.max(initial=1)]
    return np.where(np.arange(len(ranking))[:, None] < set_sizes, ranking, NO_LABEL)
