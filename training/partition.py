"""Which rows must stay on one side of a split, and the split into training and test rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from iris_service.core.arrays import BoolArray, IntArray
from iris_service.core.errors import InvalidInputError, format_names, quote_text
from iris_service.tables.dataset import Dataset
from iris_service.training.duplicates import find_originals, hash_rows
from iris_service.training.splits import select_test_rows

_MIN_CLASS_GROUPS = 3  # One to test, and two to cross-validate.
_MIN_GROUPS = 5


@dataclass(frozen=True)
class Partition:
    """A dataset's rows, in groups that are independent of each other.

    Attributes:
        groups: Equal for the copies of a row, and for the rows that share a value of the setting `group`.
        is_copy: Whether each row repeats an earlier row's features and target.
    """

    dataset: Dataset
    groups: IntArray
    is_copy: BoolArray

    @classmethod
    def create(cls, dataset: Dataset) -> Self:
        schema, row_indices = dataset.schema, np.arange(len(dataset.rows))
        originals = find_originals(schema, dataset.rows, dataset.targets)
        if np.bincount(dataset.labels[originals == row_indices]).max() < _MIN_CLASS_GROUPS:
            originals = row_indices  # So few distinct rows can only be a feature's levels.
        is_copy = originals != row_indices
        if is_copy.any():
            is_copy[np.unique(hash_rows(schema, dataset.rows, dataset.targets), return_index=True)[1]] = False
        if dataset.groups is None:
            return cls(dataset, originals, is_copy)
        groups = _merge_groups(dataset.groups, originals)
        if (group_count := len(np.unique(groups))) < _MIN_GROUPS:
            raise InvalidInputError(
                f"group needs {_MIN_GROUPS} groups that share no row, "
                f"and {quote_text(schema.group or '')} has {group_count}: use another column."
            )
        return cls(dataset, groups, is_copy)

    def split_rows(self, test_fraction: float, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
        """Return the training and the test indices: the latest rows with `time`, and otherwise a stratified sample."""
        labels, times = self.dataset.labels, self.dataset.times
        if times is None:
            is_test = select_test_rows(labels, self.groups, test_fraction, rng)
        else:  # Rows with the same time stay together, and one with no time counts as early.
            cutoff = np.nanquantile(times, 1 - test_fraction, method="lower")
            is_test = times > cutoff if cutoff < np.nanmax(times) else times == cutoff
        train_indices = np.flatnonzero(~is_test)
        test_indices = self.select_unseen(np.flatnonzero(is_test), train_indices)
        self._check_split(train_indices, test_indices)
        return train_indices, test_indices

    def select_unseen(self, test_indices: IntArray, train_indices: IntArray) -> IntArray:
        """Those of `test_indices` that share no group with `train_indices`."""
        return test_indices[~np.isin(self.groups[test_indices], self.groups[train_indices])]

    def _check_split(self, train_indices: IntArray, test_indices: IntArray) -> None:
        schema = self.dataset.schema
        subject = f"The split by {quote_text(schema.time or schema.group or 'distinct rows')}"
        remediation = "add rows, or change time, group or test_fraction"
        if not len(test_indices) or len(np.unique(self.groups[train_indices])) < 2:
            raise InvalidInputError(f"{subject} leaves too few rows to train and to test on: {remediation}.")
        if schema.classes:
            class_sizes = np.bincount(self.dataset.labels[train_indices], minlength=len(schema.classes))
            if names := [name for name, size in zip(schema.classes, class_sizes, strict=True) if not size]:
                raise InvalidInputError(f"{subject} leaves no training row of {format_names(names)}: {remediation}.")
        elif not np.ptp(self.dataset.targets[train_indices]):
            raise InvalidInputError(f"{subject} leaves only one value of the target to train on: {remediation}.")


def _merge_groups(groups: IntArray, originals: IntArray) -> IntArray:
    """Two groups that hold copies of one row become one."""
    graph = coo_array((np.ones(len(groups)), (groups, groups[originals])), shape=(int(groups.max()) + 1,) * 2)
    return connected_components(graph, directed=False)[1][groups].astype(np.int64)
