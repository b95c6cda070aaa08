"""Array operations that the estimators and their trainers share."""

from collections.abc import Iterator

import numpy as np

from iris_service.core.arrays import FloatArray

PADDING_ROWS = 8
_CPU_CACHE_VALUES = 65_536
# As arrays, because NumPy would convert a Python number at every call.
ONE = np.array(1.0)
_MAX_EXPONENT = np.array(700.0)


def compute_block_rows(values_per_row: int) -> int:
    """A multiple of `PADDING_ROWS` whose intermediate values fit in the CPU cache."""
    return max(256, _CPU_CACHE_VALUES // values_per_row // PADDING_ROWS * PADDING_ROWS)


def iterate_blocks(row_count: int, values_per_row: int) -> Iterator[slice]:
    block_rows = compute_block_rows(values_per_row)
    return (slice(start, start + block_rows) for start in range(0, row_count, block_rows))


def transpose_and_pad(rows: FloatArray) -> FloatArray:
    """Return `x`, padded with zeros to a multiple of `PADDING_ROWS`, and with one more feature of 0.

    BLAS rounds a trailing partial block differently, and a row's prediction must not depend on the batch size.
    """
    row_count, feature_count = rows.shape
    x = np.zeros((feature_count + 1, row_count + -row_count % PADDING_ROWS or PADDING_ROWS))
    x[:-1, :row_count] = rows.T
    return x


def append_ones(x: FloatArray) -> FloatArray:
    """Append a constant feature of 1, so that one matrix product applies both the weights and the bias."""
    result = np.ones((len(x) + 1, x.shape[1]))
    result[:-1] = x
    return result


def sigmoid(z: FloatArray) -> FloatArray:
    """The logistic function, in place."""
    return sigmoid_of_negative(np.negative(z, z))


def sigmoid_of_negative(z: FloatArray) -> FloatArray:
    """`sigmoid(-z)`, in place."""
    np.minimum(z, _MAX_EXPONENT, out=z)
    np.exp(z, z)
    z += ONE
    np.divide(ONE, z, z)
    return z


def softmax(z: FloatArray) -> FloatArray:
    """Convert each column to probabilities, in place. The last two axes are classes and rows."""
    z -= np.maximum.reduce(z, -2, keepdims=True)
    np.exp(z, z)
    z /= np.add.reduce(z, -2, keepdims=True)
    return z
