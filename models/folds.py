"""Predicting a row with a network that was not fitted on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from iris_service.core.arrays import BoolArray, FloatArray, IntArray
from iris_service.models.array_group import ArrayGroup, Shape, require
from iris_service.models.ensemble import EnsembleClassifier, EnsembleEstimator
from iris_service.models.estimator import Estimator
from iris_service.models.network import MAX_HIDDEN_UNITS, Network, NetworkClassifier

NO_FOLD = -1  # Every network was fitted on the row.

_MAX_FOLD_NETWORKS = 32
_FOLD_RANGE = 64  # For packing a key and a fold into one integer.
# The more rows a network has, the less it overfits any one.
_MAX_PARTIALLY_INDEXED_ROWS = 50_000
_MAX_KEYS = 1_000_000


@dataclass(frozen=True)
class FoldNetworks(ArrayGroup):
    """Stacked copies of a `Network`, each fitted without one fold. The served one is refitted on all rows."""

    w1: Annotated[FloatArray, Shape("folds", "hidden", "inputs")]
    b1: Annotated[FloatArray, Shape("folds", "hidden")]
    w2: Annotated[FloatArray, Shape("folds", "classes", "hidden")]
    b2: Annotated[FloatArray, Shape("folds", "classes")]

    @classmethod
    def stack(cls, networks: Sequence[Network]) -> Self:
        return cls(*map(np.array, zip(*(vars(network).values() for network in networks), strict=True)))

    def get_network(self, fold: int) -> Network:
        """The ensemble has more folds, which share these in rotation."""
        return Network(*(array[fold % len(array)] for array in (self.w1, self.b1, self.w2, self.b2)))

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        is_in_range = 0 < sizes["folds"] <= _MAX_FOLD_NETWORKS and 0 < sizes["hidden"] <= MAX_HIDDEN_UNITS
        require(is_in_range, f"{prefix} has an invalid number of folds or of hidden units")


@dataclass(frozen=True)
class FoldIndex(ArrayGroup):
    """The fold of each training row, by hashes of its cells.

    A row has a hash of all its cells, and then partial ones, by which it is still found after a column was edited.
    Rows that are equal by chance have an entry for each of their folds, and are spread over those.
    """

    keys: Annotated[IntArray, Shape("keys")]  # The hashes' upper halves, sorted.
    folds: Annotated[IntArray, Shape("keys")]
    networks: FoldNetworks | None

    @classmethod
    def create(cls, hashes: Sequence[IntArray], folds: IntArray, networks: FoldNetworks | None) -> Self:
        """A partial hash is kept only if it identifies one row."""
        all_hashes, all_folds = [hashes[0]], [folds]
        for partial_hashes in hashes[1:] if len(folds) <= _MAX_PARTIALLY_INDEXED_ROWS else ():
            values, row_indices, counts = np.unique(partial_hashes, return_index=True, return_counts=True)
            all_hashes.append(values[counts == 1])
            all_folds.append(folds[row_indices[counts == 1]])
        entries = np.unique((np.concatenate(all_hashes) >> 32) * _FOLD_RANGE + np.concatenate(all_folds) - NO_FOLD)
        keys, fold_codes = np.divmod(entries[:_MAX_KEYS], _FOLD_RANGE)
        is_redundant = (fold_codes == 0) & np.r_[keys[1:] == keys[:-1], False]
        return cls(keys[~is_redundant], fold_codes[~is_redundant] + NO_FOLD, networks)

    def find_rows(self, hashes: Sequence[IntArray]) -> tuple[BoolArray, IntArray]:
        """Return whether each row was in the table, and a fold that omits it, or `NO_FOLD`."""
        row_indices = np.arange(len(hashes[0]))
        is_known, folds = np.zeros(len(row_indices), bool), row_indices.copy()  # Any fold omits an unknown row.
        for keys in (values >> 32 for values in reversed(hashes)):
            starts, ends = self.keys.searchsorted(keys), self.keys.searchsorted(keys, "right")
            is_match = ends > starts
            folds[is_match] = self.folds[starts[is_match] + row_indices[is_match] % (ends - starts)[is_match]]
            is_known |= is_match
        return is_known, folds

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require(len(self.keys) > 0, f"{prefix} has no keys")


class FoldPredictor:
    """One estimator for each fold."""

    def __init__(self, estimators: Sequence[Estimator]) -> None:
        self.estimators = estimators

    @classmethod
    def create(cls, estimator: Estimator, networks: FoldNetworks | None) -> Self:
        if isinstance(estimator, NetworkClassifier) and networks:
            return cls([replace(estimator, parameters=networks.get_network(0))])
        if not isinstance(estimator, EnsembleEstimator):
            return cls([estimator])
        members = []
        for fold in range(len(estimator.parameters.w1)):
            member = replace(estimator, parameters=estimator.parameters.select_member(fold))
            if isinstance(member, EnsembleClassifier):
                member = replace(member, tuned=networks.get_network(fold) if networks else None)
            members.append(member)
        return cls(members)

    def predict(self, rows: FloatArray, folds: IntArray) -> FloatArray:
        """As `Estimator.predict_target`."""
        predictions = np.empty((len(self.estimators[0].labels), len(rows)))
        estimator_indices = folds % len(self.estimators)
        for index, estimator in enumerate(self.estimators):
            row_indices = np.flatnonzero(estimator_indices == index)
            predictions[:, row_indices] = estimator.predict_target(rows[row_indices])
        return predictions
