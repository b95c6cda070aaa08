"""A network's predictions for its test rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.folds import FoldIndex, FoldPredictor
from iris_service.models.training_rows import MAX_SAMPLE_ROWS, ClassifiedRows, HeldOutRows, RegressedRows, RowSample
from iris_service.training.evaluation.metrics import predict_baseline
from iris_service.training.partition import Partition
from iris_service.training.splits import sample_weighted

_MAX_SAMPLE_SIZE = 10_000
_MAX_STORED_VALUES = 300_000


@dataclass(frozen=True)
class Holdout:
    """The test rows, and the networks that were not fitted on them.

    Attributes:
        indices: The test rows, in the dataset.
        folds: For each of them, the estimator of `predictor` that omits it.
        baseline_indices: The rows that give the baseline its class frequencies or its mean.
        fold_index: What a later comparison needs to predict any row without having fitted it.
    """

    partition: Partition
    predictor: FoldPredictor
    indices: IntArray
    folds: IntArray
    baseline_indices: IntArray
    fold_index: FoldIndex

    @cached_property
    def rows(self) -> FloatArray:
        return self.partition.dataset.rows[self.indices]

    @cached_property
    def targets(self) -> FloatArray:
        return self.partition.dataset.targets[self.indices]

    @cached_property
    def labels(self) -> IntArray:
        return self.partition.dataset.labels[self.indices]

    @cached_property
    def distinct_fraction(self) -> float:
        return max(1 - float(self.partition.is_copy[self.indices].mean()), 1 / len(self.indices))

    @cached_property
    def predictions(self) -> FloatArray:
        """Shape (classes, rows), or (1, rows) for values."""
        return self.predictor.predict(self.rows, self.folds)

    @cached_property
    def baseline_predictions(self) -> FloatArray:
        dataset = self.partition.dataset
        return predict_baseline(dataset.schema, dataset.targets[self.baseline_indices], len(self.indices))

    def sample_rows(self, rng: np.random.Generator) -> HeldOutRows:
        """The test rows that the version keeps."""
        size = _MAX_STORED_VALUES // (self.rows.shape[1] + len(self.predictions))
        kept, weights = sample_weighted(self.labels, min(max(size, MAX_SAMPLE_ROWS), _MAX_SAMPLE_SIZE), rng)
        dataset, indices = self.partition.dataset, self.indices[kept]
        sample = RowSample(self.rows[kept], self.labels[kept], dataset.row_numbers[indices])
        common = sample, weights, self.partition.groups[indices], self.fold_index
        if dataset.schema.classes:
            return ClassifiedRows(*common, self.predictions.T[kept])
        return RegressedRows(*common, self.targets[kept], self.predictions[0, kept])
