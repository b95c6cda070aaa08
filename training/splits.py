"""Stratified splits, folds and samples."""

import numpy as np

from iris_service.core.arrays import BoolArray, FloatArray, IntArray


def _index_groups(groups: IntArray) -> tuple[IntArray, IntArray]:
    """Return each group's first row, and each row's group as an index into those."""
    _, first_indices, group_indices = np.unique(groups, return_index=True, return_inverse=True)
    return first_indices, group_indices


def rank_groups(labels: IntArray, groups: IntArray, rng: np.random.Generator) -> tuple[IntArray, IntArray, IntArray]:
    """For each row: its group's class, the number of groups of that class, and a random rank among them.

    A group has the class of its first row.
    """
    first_indices, group_indices = _index_groups(groups)
    strata = np.full(len(labels), labels.max() + 1)
    strata[first_indices] = labels[first_indices]
    representatives = first_indices[group_indices]
    group_labels = labels[representatives]
    return group_labels, np.bincount(strata)[group_labels], _rank_within_classes(strata, rng)[representatives]


def select_test_rows(labels: IntArray, groups: IntArray, test_fraction: float, rng: np.random.Generator) -> BoolArray:
    """Each class keeps two groups to train on, and has at least one to test on if it has a third."""
    _, group_counts, ranks = rank_groups(labels, groups, rng)
    is_test: BoolArray = ranks < (group_counts * test_fraction).round().clip(1, group_counts - 2)
    return is_test


def assign_folds(targets: FloatArray, groups: IntArray, fold_count: int, rng: np.random.Generator) -> IntArray:
    """A group stays in one fold. Each fold gets an equal share of every class, or of every range of values."""
    first_indices, group_indices = _index_groups(groups)
    permutation = rng.permutation(len(first_indices))
    folds = np.empty(len(permutation), dtype=np.int64)
    folds[permutation[targets[first_indices[permutation]].argsort(kind="stable")]] = np.arange(len(folds)) % fold_count
    return folds[group_indices]


def sample_stratified(labels: IntArray, size: int, min_class_rows: int, rng: np.random.Generator) -> IntArray:
    """About `size` sorted indices, with at least `min_class_rows` of each class that has as many."""
    if len(labels) <= size:
        return np.arange(len(labels))
    class_quotas = np.maximum(np.bincount(labels) * size / len(labels), min_class_rows)
    return np.flatnonzero(_rank_within_classes(labels, rng) < class_quotas[labels])


def sample_weighted(labels: IntArray, size: int, rng: np.random.Generator) -> tuple[IntArray, FloatArray]:
    """A sample that favours rare classes, and the number of rows that each of its rows represents."""
    class_sizes = np.bincount(labels)
    indices = sample_stratified(labels, size, size // (2 * len(class_sizes)), rng)
    sampled_labels = labels[indices]
    return indices, class_sizes[sampled_labels] / np.bincount(sampled_labels)[sampled_labels]


def _rank_within_classes(labels: IntArray, rng: np.random.Generator) -> IntArray:
    """Each row's index in a random permutation of its own class."""
    permutation = rng.permutation(len(labels))
    order = permutation[labels[permutation].argsort(kind="stable")]
    class_sizes = np.bincount(labels)
    class_offsets = class_sizes.cumsum() - class_sizes
    ranks = np.empty_like(labels)
    ranks[order] = np.arange(len(labels)) - class_offsets[labels[order]]
    return ranks
