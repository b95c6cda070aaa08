"""Hashing decoded cells. A row's hash is the sum of its cells' hashes."""

import numpy as np
from numpy.typing import NDArray

from iris_service.core.arrays import FloatArray, IntArray

type HashArray = NDArray[np.uint64]

_INCREMENT = 0x9E3779B97F4A7C15
_MIXING_STEPS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)


def hash_cells(values: FloatArray, column_indices: IntArray | int) -> HashArray:
    """SplitMix64 of each value's bits and its column. All NaNs are equal, and so are both zeros."""
    hashes = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
    hashes += (np.array(column_indices, np.uint64, ndmin=1) + 1) * _INCREMENT
    for shift, multiplier in _MIXING_STEPS:
        hashes ^= hashes >> shift
        hashes *= multiplier
    return hashes
