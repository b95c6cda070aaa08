"""Shapley values of a prediction, against a background of synthetic rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from iris_service.core.arrays import BoolArray, FloatArray, IntArray
from iris_service.models.array_group import ArrayGroup, Shape, require
from iris_service.models.estimator import Estimator
from iris_service.models.hashing import hash_cells
from iris_service.models.inputs import sort_features

MAX_BACKGROUND_ROWS = 16
MAX_EXPLAINED_FEATURES = 1000
MAX_EVALUATIONS = 4096  # Of the network, for each row.

_MAX_EXACT_FEATURES = 8
_MAX_ROTATIONS = 3
_EVALUATION_OVERHEAD = 100  # In the estimator's units.


@dataclass(frozen=True)
class Background(ArrayGroup):
    """The rows that supply the value of a feature that is left out of a coalition."""

    rows: Annotated[FloatArray, Shape("background_rows", "features", allow_nan=True)]

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        is_in_range = 0 < len(self.rows) <= MAX_BACKGROUND_ROWS
        require(is_in_range, f"{prefix} does not have 1 to {MAX_BACKGROUND_ROWS} rows")


class _Plan(NamedTuple):
    """Coalitions to evaluate. A contribution is a weighted sum of differences between pairs of them."""

    masks: BoolArray  # Shape (coalitions, features): whether the value is the explained row's.
    background_indices: IntArray  # Shape (coalitions,): the row that supplies the other values.
    with_feature: IntArray  # Shape (features, terms), as indices of coalitions.
    without_feature: IntArray
    weights: FloatArray  # Shape (terms,).


class Explainer:
    """Exact for up to `_MAX_EXACT_FEATURES`, and otherwise a mean over fixed permutations of the features."""

    def __init__(self, estimator: Estimator, background: Background) -> None:
        self._estimator = self._coalition_estimator = estimator
        background_count, feature_count = background.rows.shape
        if feature_count <= _MAX_EXACT_FEATURES:
            self._plan = _plan_subsets(feature_count, background_count)
        else:
            self._plan = _plan_permutations(np.argsort(sort_features(estimator.schema)), background_count)
            self._coalition_estimator = estimator.reduce_precision()  # Its error is far below that of sampling.
        self._background_rows = background.rows
        cell_hashes = hash_cells(background.rows, np.arange(feature_count))[self._plan.background_indices]
        self._background_hashes = cell_hashes.sum(axis=1, where=~self._plan.masks)
        self._baselines = estimator.predict_target(background.rows).mean(axis=1)
        cost_per_evaluation = estimator.unit_count + feature_count + len(self._baselines) + _EVALUATION_OVERHEAD
        self.cost_per_row = len(self._plan.masks) * cost_per_evaluation

    def explain_rows(self, rows: FloatArray, output_indices: IntArray) -> FloatArray:
        """Shape (1 + features, rows): the baseline and the contributions, for one class or value of each row."""
        plan = self._plan
        outputs = self._estimator.predict_target(rows)[output_indices, np.arange(len(rows))]
        explanations = np.empty((len(rows), 1 + rows.shape[1]))
        explanations[:, 0] = self._baselines[output_indices]
        for index, row in enumerate(rows):  # One at a time, so that no rounding error depends on another row.
            values = self._evaluate_coalitions(row, output_indices[index])
            contributions = (values[plan.with_feature] - values[plan.without_feature]) @ plan.weights
            # The largest contribution absorbs the rounding errors.
            contributions[np.abs(contributions).argmax()] += (
                outputs[index] - explanations[index, 0] - contributions.sum()
            )
            explanations[index, 1:] = contributions
        return explanations.T

    def _evaluate_coalitions(self, row: FloatArray, output_index: int) -> FloatArray:
        """Equal rows are predicted once. There are many where `row` shares categories with the background."""
        masks, background_indices, *_ = self._plan
        hashes = masks @ hash_cells(row, np.arange(len(row))) + self._background_hashes
        _, indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        mixed_rows = np.where(masks[indices], row, self._background_rows[background_indices[indices]])
        values: FloatArray = self._coalition_estimator.predict_target(mixed_rows)[output_index, inverse]
        return values


def _plan_subsets(feature_count: int, background_count: int) -> _Plan:
    """Every subset of the features, against every background row."""
    coalitions = np.arange(background_count * 2**feature_count)
    bits = 2 ** np.arange(feature_count)
    masks = coalitions[:, None] & bits > 0
    without_feature = np.array([coalitions[~mask] for mask in masks.T])
    subset_counts = [math.comb(feature_count - 1, size) for size in masks[without_feature[0]].sum(axis=1)]
    weights = 1 / (np.array(subset_counts) * feature_count * background_count)
    return _Plan(masks, coalitions >> feature_count, without_feature + bits[:, None], without_feature, weights)


def _plan_permutations(name_ranks: IntArray, background_count: int) -> _Plan:
    """Each background row gets a permutation of its own, its rotations, and the reverse of each.

    Reversal makes interactions of two features exact, and rotation balances those of three. `name_ranks` makes the
    result independent of the column order.
    """
    feature_count, step_count = len(name_ranks), len(name_ranks) + 1
    rotation_count = min(_MAX_ROTATIONS, max(1, MAX_EVALUATIONS // (2 * step_count * background_count)))
    ranks = np.tile(np.arange(feature_count), (background_count, 1))
    ranks = np.random.default_rng(0).permuted(ranks, axis=1)[:, name_ranks]
    shifts = np.arange(rotation_count) * feature_count // rotation_count
    ranks = np.vstack([(ranks + shift) % feature_count for shift in shifts])
    ranks = np.vstack([ranks, feature_count - 1 - ranks])
    masks = ranks[:, None] < np.arange(step_count)[:, None]
    without_feature = ranks.T + step_count * np.arange(len(ranks))
    return _Plan(
        masks.reshape(-1, feature_count),
        np.repeat(np.arange(len(ranks)) % background_count, step_count),
        without_feature + 1,
        without_feature,
        np.full(len(ranks), 1 / len(ranks)),
    )
