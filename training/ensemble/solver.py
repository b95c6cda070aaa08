"""Training all members at once. Each leaves out one fold, which gives early stopping and out-of-fold predictions."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.schema import Schema
from iris_service.models.curve import LearningCurve
from iris_service.models.embeddings import FIRST_BIN_INDEX, ColumnSplitter, NumberBasis
from iris_service.models.ensemble import Ensemble
from iris_service.training.ensemble.basis import fit_basis
from iris_service.training.ensemble.hyperparameters import select_hyperparameters
from iris_service.training.ensemble.objectives import Objective
from iris_service.training.ensemble.optimizer import Optimizer
from iris_service.training.ensemble.parameters import Parameters, fold_basis_means
from iris_service.training.recipe import ProgressCallback
from iris_service.training.splits import assign_folds

_MAX_BASIS_ROWS = 50_000
_MAX_VALIDATION_ROWS = 20_000
_CHECKPOINT_COUNT = 30
_MIN_CHECKPOINT_STEPS = 10
_BLOCK_ROWS = 512
_MIN_MISSING_ROWS = 5
_LOSS_TOLERANCE = 0.004
_MASKED_ROW_FRACTION = 0.03


class EnsembleFit(NamedTuple):
    ensemble: Ensemble
    basis: NumberBasis
    curve: LearningCurve  # The out-of-fold loss at each checkpoint.


class EnsembleSolver:
    def __init__(
        self,
        schema: Schema,
        x: FloatArray,
        targets: FloatArray,
        groups: IntArray,
        objective: Objective,
        width: int | None,
        rng: np.random.Generator,
    ) -> None:
        """`x` has the shape (features, rows). The rows of one of `groups` are in one fold."""
        self._objective, self._rng = objective, rng
        self._splitter = splitter = ColumnSplitter(schema)
        row_count = len(targets)
        self._sizes = select_hyperparameters(
            row_count, splitter.column_count, splitter.category_count, len(objective.initial_outputs), width
        )
        self.folds = assign_folds(targets, groups, self._sizes.member_count, rng)  # The member that omits each row.
        sample_indices = rng.permutation(row_count)[:_MAX_BASIS_ROWS]
        self._basis = fit_basis(splitter.extract_columns(x[:, sample_indices]), self._sizes.bin_count)
        self._float32_basis = self._basis.reduce_precision()

        # One row after another, so that gathering a batch reads whole cache lines.
        self._scaled = np.empty((row_count, splitter.column_count), np.float32)
        self._slots = np.empty((row_count, splitter.category_count), np.int32)
        for start in range(0, row_count, 16 * _BLOCK_ROWS):
            block = slice(start, start + 16 * _BLOCK_ROWS)
            self._scaled[block] = self._basis.scale_columns(splitter.extract_columns(x[:, block])).T
            self._slots[block] = splitter.extract_slots(x[:, block]).T
        self._lacks_missing_rows = np.isnan(self._scaled).sum(axis=0)[:, None] < _MIN_MISSING_ROWS
        self._basis_means: np.ndarray = np.zeros(1, np.float32)
        blocks = _split_blocks(sample_indices[: 8 * _BLOCK_ROWS])
        sums = [self._gather_rows(block)[0].sum(axis=2, keepdims=True) for block in blocks]
        self._basis_means = np.sum(sums, axis=0) / np.float32(sum(map(len, blocks)))
        self._validation_indices = sample_indices[:_MAX_VALIDATION_ROWS]

    def fit(self, on_progress: ProgressCallback) -> EnsembleFit:
        sizes, splitter, objective = self._sizes, self._splitter, self._objective
        initial = Parameters.initialize(
            sizes,
            splitter.column_count,
            splitter.category_count,
            splitter.slot_count,
            objective.initial_outputs,
            self._rng,
        )
        optimizer = Optimizer(initial, len(self.folds), sizes.step_count)
        # All members get the same batch, so that it is expanded once. A weight of 0 masks each one's own fold.
        weights_by_fold = (1 - np.eye(sizes.member_count, dtype=np.float32)) / sizes.batch_size
        checkpoint_steps = max(_MIN_CHECKPOINT_STEPS, sizes.step_count // _CHECKPOINT_COUNT)
        losses: dict[int, float] = {}
        best_step, self._best = 0, optimizer.copy_average().apply_gates()

        for step, row_indices in zip(range(1, sizes.step_count + 1), self._iterate_batches(), strict=False):
            basis, slots = self._gather_rows(row_indices, masks_cells=True)
            activations = optimizer.parameters.apply_gates().compute_activations(basis, slots)
            errors = objective.compute_errors(activations.outputs, row_indices)
            errors *= weights_by_fold.take(self.folds[row_indices], axis=1)[:, None]
            optimizer.parameters.backpropagate(basis, slots, activations, errors, optimizer.gradients)
            optimizer.step(step)
            if not step % _MIN_CHECKPOINT_STEPS:
                on_progress(step / sizes.step_count)
            if step % checkpoint_steps:
                continue
            ensemble = optimizer.copy_average().apply_gates()
            outputs = self._compute_out_of_fold(ensemble, self._validation_indices)
            losses[step] = float(objective.compute_losses(outputs, self._validation_indices).mean(dtype=np.float64))
            # One member overfits before their average does, so a later step wins within a tolerance.
            if losses[step] <= (1 + _LOSS_TOLERANCE) * min(losses.values()):
                best_step, self._best = step, ensemble
            elif step - best_step > sizes.step_count // 3:
                break
        curve = LearningCurve(np.array(list(losses)), np.array(list(losses.values())))
        return EnsembleFit(self._export_ensemble(), self._basis, curve)

    def predict_out_of_fold(self, row_indices: IntArray) -> FloatArray:
        """After `fit`: shape (1, outputs, rows), each row from the member that never saw it."""
        return self._compute_out_of_fold(self._best, row_indices).astype(np.float64)

    def _compute_out_of_fold(self, ensemble: Ensemble, row_indices: IntArray) -> np.ndarray:
        outputs = np.empty((1, ensemble.w3.shape[1], len(row_indices)), np.float32)
        folds = self.folds[row_indices]
        for member_index in range(self._sizes.member_count):
            member = ensemble.select_member(member_index)
            for block in _split_blocks(np.flatnonzero(folds == member_index)):
                outputs[:, :, block] = member.compute_activations(*self._gather_rows(row_indices[block])).outputs
        return outputs

    def _gather_rows(self, row_indices: IntArray, masks_cells: bool = False) -> tuple[np.ndarray, IntArray]:
        """The centred basis, and the slots.

        With `masks_cells`, a few rows lose some of the numbers that are seldom or never missing. Otherwise the network
        would be as confident without such a number as with it.
        """
        scaled = self._scaled.take(row_indices, axis=0).T.copy()
        if masks_cells:
            first_rows = scaled[:, : self._rng.binomial(len(row_indices), _MASKED_ROW_FRACTION)]
            is_masked = self._rng.random(first_rows.shape) < self._rng.random(first_rows.shape[1])
            first_rows[is_masked & self._lacks_missing_rows] = np.nan
        basis = self._float32_basis.expand_columns(scaled)
        basis -= self._basis_means
        return basis, self._slots.take(row_indices, axis=0).T.astype(np.int64, order="C")

    def _iterate_batches(self) -> Iterator[IntArray]:
        batch_size = self._sizes.batch_size
        pending = np.empty(0, np.int64)
        while True:
            while len(pending) < batch_size:
                pending = np.r_[pending, self._rng.permutation(len(self.folds))]
            yield pending[:batch_size]
            pending = pending[batch_size:]

    def _export_ensemble(self) -> Ensemble:
        """In float64. Embeddings that no row trained are replaced, as they still hold their random initial values."""
        ensemble = Ensemble(*(array.astype(np.float64) for array in vars(self._best).values()))
        ensemble.number_embeddings[..., FIRST_BIN_INDEX:] *= self._basis.bin_slopes[:, None, None, :, 0] != 0
        for slots, (start, end) in zip(self._slots.T, pairwise(self._splitter.slot_boundaries), strict=True):
            counts, embeddings = (
                np.bincount(slots - start, minlength=end - start),
                ensemble.category_embeddings[start:end],
            )
            embeddings[counts == 0] = np.average(embeddings, axis=0, weights=counts)
        return fold_basis_means(ensemble, self._basis_means.astype(np.float64))


def _split_blocks(indices: IntArray) -> list[IntArray]:
    return [indices[start : start + _BLOCK_ROWS] for start in range(0, len(indices), _BLOCK_ROWS)]
