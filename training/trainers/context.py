"""The data and preprocessing that all trainers share."""

from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.errors import TooLargeError
from iris_service.models.estimator import Estimator
from iris_service.models.inputs import InputEncoder
from iris_service.models.outliers import OutlierDetector
from iris_service.models.scaler import Scaler
from iris_service.models.training_rows import MAX_SAMPLE_ROWS, EarlyCentroids, RowSample
from iris_service.tables.dataset import Dataset
from iris_service.training import classic, tuned
from iris_service.training.evaluation.holdout import Holdout
from iris_service.training.outliers import fit_outlier_detector
from iris_service.training.partition import Partition
from iris_service.training.presets import Preset
from iris_service.training.recipe import Recipe
from iris_service.training.settings import TrainingSettings
from iris_service.training.splits import sample_stratified

_MAX_INPUT_VALUES = 2**25  # Past this, k-means runs on a sample, and the dense networks refuse added inputs.
_MAX_AUXILIARY_VALUES = 200_000  # For the neuron and k-means, beside the ensemble.
_MIN_AUXILIARY_ROWS = 1000
_MIN_CLASS_ROWS = 5
_MAX_ENVELOPE_VALUES = 2**22
# The share of training rows inside the envelopes. Beside the ensemble, it leaves room for rows with unseen categories.
_COVERAGES = {"auto": 0.995, "tuned": 0.99, "classic": 0.99}


class TrainedEstimator(NamedTuple):
    estimator: Estimator
    metrics: dict[str, object]  # By field of `Metrics`, as in `network` or `kmeans.3`.
    early_centroids: EarlyCentroids | None = None
    holdout: Holdout | None = None  # Of the network that predicts the target.


class TrainingContext:
    """The dataset, and its dense inputs, which may cover only a sample of its rows.

    Attributes:
        x: The inputs of the rows at `input_indices`, of shape (inputs, rows), with the mean for a missing number.
        labels: Their class indices, or 0 without classes.
    """

    def __init__(self, dataset: Dataset, preset: Preset, settings: TrainingSettings) -> None:
        self.dataset = dataset
        self.schema = dataset.schema
        self.preset = preset
        self.settings = settings
        self.recipe: Recipe = classic if settings.recipe == "classic" else tuned
        self.encoder = InputEncoder(self.schema)
        self.partition = Partition.create(dataset)
        self.all_labels = dataset.labels
        self.input_indices = self._sample_classes(self._get_max_input_rows())
        self.labels = self.all_labels[self.input_indices]
        inputs = np.ascontiguousarray(self.encoder.encode(self._select_rows(self.input_indices)))
        self.scaler = Scaler.fit(inputs)
        self.x = self.scaler.fill_missing(inputs)
        self.scaled = self.scaler.transform(self.x)
        self.class_detector = self.fit_detector(self.all_labels, len(self.schema.classes) or 1)

    def fit_detector(self, groups: IntArray, group_count: int) -> OutlierDetector:
        """`groups` covers every row of the dataset."""
        number_count = len(self.encoder.number_indices)
        indices = self._sample_classes(max(_MIN_AUXILIARY_ROWS, _MAX_ENVELOPE_VALUES // (number_count or 1)), groups)
        scaler = Scaler(self.scaler.mean[:number_count], self.scaler.scale[:number_count])
        scaled = scaler.transform(np.ascontiguousarray(self.encoder.select_numbers(self._select_rows(indices))))
        return fit_outlier_detector(scaled, groups[indices], group_count, _COVERAGES[self.settings.recipe or "auto"])

    def sample_indices(self, count: int, size: int = MAX_SAMPLE_ROWS) -> IntArray:
        """Up to `size` sorted indices below `count`. They are the same on every call."""
        permutation = np.random.default_rng(self.settings.seed).permutation(count)
        return np.sort(permutation[:size])

    def sample_rows(self) -> RowSample:
        indices = self.sample_indices(len(self.all_labels))
        return RowSample(self.dataset.rows[indices], self.all_labels[indices], self.dataset.row_numbers[indices])

    def _get_max_input_rows(self) -> int:
        row_count, input_count = len(self.all_labels), self.encoder.input_count
        if self.schema.task == "cluster":
            return row_count if self.encoder.is_identity else _MAX_INPUT_VALUES // input_count
        if self.settings.recipe == "auto":
            return max(_MIN_AUXILIARY_ROWS, _MAX_AUXILIARY_VALUES // input_count)
        if not self.encoder.is_identity and row_count * input_count > _MAX_INPUT_VALUES:
            raise TooLargeError(
                f"The {self.settings.recipe} recipe would expand the table to {row_count * input_count:,} values, "
                f"and its limit is {_MAX_INPUT_VALUES:,}: set recipe to auto."
            )
        return row_count

    def _sample_classes(self, size: int, labels: IntArray | None = None) -> IntArray:
        rng = np.random.default_rng(self.settings.seed)
        return sample_stratified(self.all_labels if labels is None else labels, size, _MIN_CLASS_ROWS, rng)

    def _select_rows(self, indices: IntArray) -> FloatArray:
        """Shape (features, rows)."""
        rows = self.dataset.rows
        return (rows if len(indices) == len(rows) else rows[indices]).T
