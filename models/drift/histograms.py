"""A version's histograms of its training rows, and counting other rows into the same bins.

The columns are the features, and then the prediction. Counts are one flat array, so any two can be added.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import Schema
from iris_service.models.array_group import MAX_STORED_MAGNITUDE, ArrayGroup, Shape, require
from iris_service.models.hashing import hash_cells
from iris_service.models.numerics import iterate_blocks

MAX_EDGES = 20
UNUSED_EDGE = MAX_STORED_MAGNITUDE  # Above every valid value.
_HASH_BINS = 256

_HASH_SHIFT = 56


@dataclass(frozen=True)
class DriftReference(ArrayGroup):
    """Bin 0 of a column has its missing cells. Bin `i` has the values from edge `i - 2` to below edge `i - 1`."""

    edges: Annotated[FloatArray, Shape("columns", "edges")]
    counts: Annotated[IntArray, Shape("columns", "bins")]
    effective_rows: Annotated[FloatArray, Shape()]  # How many independent rows the training rows amount to.
    collision_rate: Annotated[FloatArray, Shape()]  # The probability that two independent rows are equal.

    @cached_property
    def bins_per_column(self) -> list[int]:
        """How many bins each column uses."""
        return [edge_count + 2 for edge_count in (self.edges < UNUSED_EDGE).sum(axis=1).tolist()]

    def create_empty_counts(self) -> IntArray:
        return np.zeros(self.counts.size + _HASH_BINS, np.int64)

    def count_rows(self, rows: FloatArray, predictions: np.ndarray | float = np.nan) -> IntArray:
        """Each column's histogram, and then one of the rows' hashes, which shows how often rows repeat."""
        counts = self.create_empty_counts()
        histograms, hash_counts = self.split_counts(counts)
        predictions = np.broadcast_to(predictions, len(rows))
        for block in iterate_blocks(len(rows), 2 * len(self.edges)):
            row_count = len(predictions[block])
            x = np.empty((len(self.edges), (row_count + 7) // 8 * 8))
            x[:-1, :row_count], x[-1, :row_count], x[:, row_count:] = rows[block].T, predictions[block], np.nan
            # Eight comparisons fill one word, so counting bits is several times faster than summing booleans.
            words = (x[:, None] >= self._lower_bounds).view(np.uint64)
            tail_counts = np.bitwise_count(words).sum(axis=2, dtype=np.int64)
            histograms[:, 0] += row_count
            histograms[:, 1:] += tail_counts
            histograms[:, :-1] -= tail_counts
            hash_counts += np.bincount(self._hash_rows(x[:-1])[:row_count], minlength=_HASH_BINS)
        return counts

    def split_counts(self, counts: IntArray) -> tuple[IntArray, IntArray]:
        """Views of the columns' histograms, and of the hashes' histogram."""
        return counts[:-_HASH_BINS].reshape(self.counts.shape), counts[-_HASH_BINS:]

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require(sizes["columns"] == sizes["features"] + 1, f"{prefix}.edges lacks a row for each feature")
        require(sizes["bins"] - 2 == sizes["edges"] <= MAX_EDGES, f"{prefix} has an invalid number of bins")
        require((np.diff(self.edges) >= 0).all(), f"{prefix}.edges is not sorted")
        is_used = np.arange(sizes["bins"]) < np.array(self.bins_per_column)[:, None]
        is_in_range = ((self.counts >= 0) & (self.counts <= is_used * 2**48)).all()
        require(
            is_in_range and self.counts.any(axis=1).all() and self.counts[-1, 1:].any(), f"{prefix}.counts is invalid"
        )
        require(bool(self.effective_rows >= 1 and 0 <= self.collision_rate <= 1), f"{prefix} has an invalid statistic")

    def _hash_rows(self, x: FloatArray) -> IntArray:
        """A multiply-shift hash. Folding each value first keeps the bits of whole numbers, which are all high."""
        bits = x.view(np.uint64)
        folded = bits >> 32
        folded ^= bits
        folded *= self._multipliers
        hashes: IntArray = (folded.sum(axis=0) >> _HASH_SHIFT).view(np.int64)
        return hashes

    @cached_property
    def _lower_bounds(self) -> FloatArray:
        return np.pad(self.edges, ((0, 0), (1, 0)), constant_values=-np.inf)[:, :, None]

    @cached_property
    def _multipliers(self) -> np.ndarray:
        feature_count = len(self.edges) - 1
        return hash_cells(np.ones(feature_count), np.arange(feature_count))[:, None] | 1


def select_predictions(schema: Schema, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """The prediction column, from the outputs of the version's main estimator."""
    if schema.positive_class:
        probabilities: np.ndarray = arrays["probabilities"][schema.positive_index]
        return probabilities
    return arrays[{"classification": "label", "regression": "value", "cluster": "cluster"}[schema.task]]
