"""The size and the significance of the difference between two histograms with the same bins."""

import math

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray

_MIN_SHARE = 0.001  # Keeps an empty bin's logarithm finite.

_MIN_EFFECTIVE_ROWS = 20  # So that one row, repeated, still counts as drift.


def compute_stability_index(first_shares: FloatArray, second_shares: FloatArray) -> float:
    """The population stability index: the symmetric Kullback-Leibler divergence."""
    first, second = first_shares.clip(_MIN_SHARE), second_shares.clip(_MIN_SHARE)
    return float((first - second) @ np.log(first / second))


def compute_homogeneity_p_value(table: FloatArray) -> float:
    """The G-test, with Williams' correction, on counts of shape (2, bins)."""
    table = table[:, table.any(axis=0)]
    if not (degrees_of_freedom := table.shape[1] - 1):
        return 1
    total, sample_sizes, bin_sizes = table.sum(), table.sum(axis=1), table.sum(axis=0)
    ratios = table * total / np.outer(sample_sizes, bin_sizes)
    statistic = 2 * (table * np.log(np.where(table > 0, ratios, 1))).sum()
    # A bin of less than one row, which only weighted counts have, would make the correction unbounded.
    excess = ((total / sample_sizes).sum() - 1) * ((total / bin_sizes.clip(1)).sum() - 1)
    return compute_chi_squared_tail(statistic / (1 + excess / (6 * total * degrees_of_freedom)), degrees_of_freedom)


def compute_shift_p_value(table: FloatArray) -> float:
    """The Mann-Whitney test, on counts of shape (2, ordered bins). It finds a shift in fewer rows than the G-test."""
    sample_sizes, bin_sizes = table.sum(axis=1), table.sum(axis=0)
    if sample_sizes.min() < 1 or np.count_nonzero(bin_sizes) < 2:
        return 1
    total = bin_sizes.sum()
    centred_ranks = bin_sizes.cumsum() - (bin_sizes + total) / 2
    variance = sample_sizes.prod() * (bin_sizes @ centred_ranks**2) / (total * (total - 1))
    return compute_chi_squared_tail((table[0] @ centred_ranks) ** 2 / variance, 1)


def compute_chi_squared_tail(statistic: float, degrees_of_freedom: int) -> float:
    """The closed form for whole degrees of freedom, because a serving worker does not load SciPy."""
    if (half := statistic / 2) <= 0:
        return 1
    exponents = (degrees / 2 for degrees in range(degrees_of_freedom - 2, -1, -2))
    tail = sum(math.exp(exponent * math.log(half) - half - math.lgamma(exponent + 1)) for exponent in exponents)
    return min(1, tail + degrees_of_freedom % 2 * math.erfc(half**0.5))


def estimate_effective_rows(hash_counts: IntArray, chance_collision_rate: float) -> float:
    """How many independent rows a batch amounts to. A thousand copies of ten rows are evidence of only ten.

    Twice the training rows' rate is allowed for, because drift itself changes how often rows are equal by chance.
    """
    row_count, bin_count = int(hash_counts.sum()), len(hash_counts)
    collision_rate = (np.square(hash_counts / row_count).sum() * bin_count - 1) / (bin_count - 1)
    copy_rate = min(collision_rate - 2 * chance_collision_rate, 1 / _MIN_EFFECTIVE_ROWS)
    return float(1 / max(copy_rate, 1 / row_count))
