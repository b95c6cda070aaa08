"""Embedding rows by look-up, for inference.

A number is inside at most one bin: the earlier bins are 1 and the later ones 0. So its embedding is a stored sum plus a
share of one bin's weights, which costs far less than the product with the whole basis that training differentiates.
"""

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.embeddings import FIRST_BIN_INDEX, NumberBasis, clip_smoothly


class EmbeddingTable:
    """Each numeric column has an entry for each bin and one for a missing cell. The category slots follow."""

    def __init__(self, basis: NumberBasis, number_embeddings: np.ndarray, category_embeddings: np.ndarray) -> None:
        column_count, self._depth, member_count, _ = number_embeddings.shape
        dtype, self._bin_count = number_embeddings.dtype, basis.bin_starts.shape[1]
        weights = number_embeddings.transpose(2, 0, 3, 1)  # Shape (members, columns, basis, depth).
        bin_weights = weights[:, :, FIRST_BIN_INDEX:]
        missing = basis.expand_columns(np.full((column_count, 1), np.nan, dtype)).mT @ weights
        padding = (0, 0), (0, 1), (0, 0)  # For the entry of a missing cell.
        table_shape = member_count, -1, self._depth

        intercepts = np.concatenate([bin_weights.cumsum(axis=2) - bin_weights, missing], axis=2).reshape(table_shape)
        self._intercepts = np.concatenate([intercepts, category_embeddings.transpose(2, 0, 1)], axis=1)
        self._bin_weights = np.pad(bin_weights, [(0, 0), *padding]).reshape(table_shape)
        self._value_weights = weights[:, :, 0].reshape(member_count, 1, -1)
        self._starts, self._slopes = (np.pad(array, padding).ravel() for array in (basis.bin_starts, basis.bin_slopes))
        self._boundaries = np.where(basis.bin_slopes > 0, basis.bin_starts, np.inf)[:, 1:].swapaxes(0, 1)
        self._first_entries = np.arange(column_count)[:, None] * (self._bin_count + 1)
        self._first_slot_entry = intercepts.shape[1]
        self._index_type = np.min_scalar_type(self._bin_count)

    def embed_rows(self, scaled: FloatArray, slots: IntArray) -> np.ndarray:
        """Shape (members, embedded, rows). `scaled` is from `NumberBasis`, and `slots` from `ColumnSplitter`."""
        scaled = scaled.astype(self._starts.dtype)
        is_missing = np.isnan(scaled)
        bin_indices = np.add.reduce((scaled >= self._boundaries).view(np.uint8), dtype=self._index_type)
        np.putmask(bin_indices, is_missing, self._bin_count)
        np.putmask(scaled, is_missing, 0)
        entries = bin_indices + self._first_entries
        fractions = scaled - self._starts.take(entries)
        fractions *= self._slopes.take(entries)

        shape = len(self._intercepts), scaled.shape[1], -1
        embedded = self._intercepts.take(np.concatenate([entries, slots + self._first_slot_entry]).T, axis=1)
        embedded = embedded.reshape(shape)
        terms = self._bin_weights.take(entries.T, axis=1).reshape(shape)
        terms *= fractions.clip(0, 1).T.repeat(self._depth, axis=1)
        terms += self._value_weights * clip_smoothly(scaled).T.repeat(self._depth, axis=1)
        embedded[:, :, : terms.shape[2]] += terms
        return embedded.mT
