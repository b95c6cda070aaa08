"""The ensemble's trainable parameters, and their gradients by backpropagation."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.embeddings import FIRST_BIN_INDEX
from iris_service.models.ensemble import Activations, Ensemble
from iris_service.training.ensemble.hyperparameters import Hyperparameters

_INITIAL_BIN_GATE = 0.5


class Parameters(NamedTuple):
    """An `Ensemble`'s arrays, and a gate that multiplies each embedding. An L1 penalty closes the useless gates."""

    number_gates: np.ndarray
    category_gates: np.ndarray
    number_embeddings: np.ndarray
    category_embeddings: np.ndarray
    w1: np.ndarray
    b1: np.ndarray
    w2: np.ndarray
    b2: np.ndarray
    w3: np.ndarray

    @classmethod
    def initialize(
        cls,
        sizes: Hyperparameters,
        column_count: int,
        category_count: int,
        slot_count: int,
        output_biases: FloatArray,
        rng: np.random.Generator,
    ) -> Self:
        member_count, depth, width, output_count = sizes.member_count, sizes.depth, sizes.width, len(output_biases)
        feature_count = column_count + category_count
        is_bin = np.arange(FIRST_BIN_INDEX + sizes.bin_count) >= FIRST_BIN_INDEX
        embedding_deviations = np.where(is_bin, sizes.bin_count**-0.5, 1) * depth**-0.5
        w1 = rng.normal(0, 0.7 * feature_count**-0.5, (member_count, width + output_count, feature_count * depth))
        w1[:, width:] = 0
        return cls(
            number_gates=np.tile(np.where(is_bin, _INITIAL_BIN_GATE, 1), (column_count, 1, member_count, 1)),
            category_gates=np.ones((slot_count, 1, member_count)),
            number_embeddings=rng.normal(0, embedding_deviations, (column_count, depth, member_count, len(is_bin))),
            category_embeddings=rng.normal(0, 0.5 * depth**-0.5, (slot_count, depth, member_count)),
            w1=w1,
            b1=np.tile(np.r_[np.zeros(width), output_biases][:, None], (member_count, 1, 1)),
            w2=rng.normal(0, width**-0.5, (member_count, width, width)),
            b2=np.zeros((member_count, width, 1)),
            w3=rng.normal(0, 0.1 * width**-0.5, (member_count, output_count, width)),
        )

    def flatten(self, dtype: type[np.floating]) -> np.ndarray:
        return np.concatenate([array.ravel() for array in self]).astype(dtype)

    def create_views(self, vector: np.ndarray) -> Self:
        """Views of `vector`, with these shapes."""
        parts = np.split(vector, np.cumsum([array.size for array in self])[:-1])
        return type(self)(*(part.reshape(array.shape) for part, array in zip(parts, self, strict=True)))

    def apply_gates(self) -> Ensemble:
        number_embeddings = self.number_embeddings * self.number_gates
        category_embeddings = self.category_embeddings * self.category_gates
        return Ensemble(number_embeddings, category_embeddings, self.w1, self.b1, self.w2, self.b2, self.w3)

    def backpropagate(
        self, basis: np.ndarray, slots: IntArray, activations: Activations, output_errors: np.ndarray, gradients: Self
    ) -> None:
        """Fill `gradients`. `output_errors` is the loss's gradient with respect to `activations.outputs`."""
        embedded, first_hidden, second_hidden, _ = activations
        member_count, width, row_count = first_hidden.shape
        column_count, depth = self.number_embeddings.shape[:2]

        np.matmul(output_errors, second_hidden.mT, out=gradients.w3)
        # BLAS is slow at an outer product.
        second_errors = self.w3.mT * output_errors if self.w3.shape[1] == 1 else self.w3.mT @ output_errors
        second_errors *= second_hidden > 0
        np.matmul(second_errors, first_hidden.mT, out=gradients.w2)
        ones = np.ones((row_count, 1), basis.dtype)
        np.matmul(second_errors, ones, out=gradients.b2)

        first_errors = np.empty((member_count, self.w1.shape[1], row_count), basis.dtype)
        np.matmul(self.w2.mT, second_errors, out=first_errors[:, :width])
        first_errors[:, :width] *= first_hidden > 0
        first_errors[:, width:] = output_errors
        np.matmul(first_errors, embedded.mT, out=gradients.w1)
        np.matmul(first_errors, ones, out=gradients.b1)

        embedded_errors = np.empty((self.w1.shape[2], member_count, row_count), basis.dtype)
        np.matmul(self.w1.mT, first_errors, out=embedded_errors.swapaxes(0, 1))
        embedded_errors = embedded_errors.reshape(-1, depth * member_count, row_count)
        gated_gradient = (embedded_errors[:column_count] @ basis.mT).reshape(self.number_embeddings.shape)
        np.add.reduce(gated_gradient * self.number_embeddings, 1, keepdims=True, out=gradients.number_gates)
        np.multiply(gated_gradient, self.number_gates, out=gradients.number_embeddings)
        if len(slots):
            gated_gradient = _sum_by_slot(embedded_errors[column_count:], slots, len(self.category_embeddings))
            gated_gradient = gated_gradient.reshape(self.category_embeddings.shape)
            np.add.reduce(gated_gradient * self.category_embeddings, 1, keepdims=True, out=gradients.category_gates)
            np.multiply(gated_gradient, self.category_gates, out=gradients.category_embeddings)


def fold_basis_means(ensemble: Ensemble, basis_means: FloatArray) -> Ensemble:
    """From an ensemble for a centred basis, the equivalent one for the basis itself."""
    column_count, depth, member_count, _ = ensemble.number_embeddings.shape
    offsets = (ensemble.number_embeddings * basis_means[:, None, None, :, 0]).sum(axis=3)
    offsets = offsets.reshape(column_count * depth, member_count).T[:, :, None]
    return replace(ensemble, b1=ensemble.b1 - ensemble.w1[:, :, : column_count * depth] @ offsets)


def _sum_by_slot(errors: np.ndarray, slots: IntArray, slot_count: int) -> np.ndarray:
    """From the shape (category features, values, rows) to (slots, values)."""
    value_count = errors.shape[1]
    indices = slots[:, None] * value_count + np.arange(value_count)[:, None]
    return np.bincount(indices.ravel(), errors.ravel(), slot_count * value_count).astype(errors.dtype)
