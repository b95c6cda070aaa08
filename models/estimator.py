"""The interface of a fitted estimator."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from iris_service.core.arrays import BoolArray, FloatArray, IntArray
from iris_service.core.outputs import CLASSIFIER_OUTPUTS, OutputSpecs, bind_labels
from iris_service.core.schema import Schema
from iris_service.models.array_group import ArrayGroup, NotStored, require
from iris_service.models.curve import LearningCurve
from iris_service.models.inputs import InputEncoder
from iris_service.models.numerics import (
    ONE,
    PADDING_ROWS,
    append_ones,
    compute_block_rows,
    iterate_blocks,
    transpose_and_pad,
)
from iris_service.models.outliers import OutlierDetector
from iris_service.models.scaler import Scaler


@dataclass(slots=True)
class InputBlock:
    """The rows that an estimator scores at once, with one feature in each row of an array."""

    x: FloatArray  # From `transpose_and_pad`.
    centred_numbers: FloatArray  # The number features minus their means, and then a constant 1.
    has_missing_number: bool  # Whether `centred_numbers` holds NaN.


@dataclass(frozen=True)
class Estimator(ArrayGroup, ABC):
    """A subclass declares its arrays as fields, which gives it `to_arrays` and `from_arrays`."""

    schema: Annotated[Schema, NotStored]
    scaler: Annotated[Scaler, NotStored]
    envelope: OutlierDetector  # For the scaled number features, with one group for each label.
    curve: LearningCurve

    @property
    @abstractmethod
    def labels(self) -> Sequence[str | None]:
        """The label of each class or cluster that it distinguishes."""

    @property
    @abstractmethod
    def output_specs(self) -> OutputSpecs: ...

    @property
    @abstractmethod
    def unit_count(self) -> int:
        """The intermediate values for each row, such as hidden units. It sets the block size and the estimated cost."""

    @abstractmethod
    def _predict_block(self, block: InputBlock, output_names: Collection[str] | None) -> dict[str, np.ndarray]: ...

    def predict(
        self, rows: FloatArray, output_names: Collection[str] | None = None, is_complete: bool = False
    ) -> dict[str, np.ndarray]:
        """Return an array for each of `output_specs`, with rows on the last axis.

        Args:
            rows: Valid rows in the schema's units, of shape (rows, features).
            output_names: If given, other outputs may be omitted.
            is_complete: Whether `rows` is known to have no missing cell.
        """
        row_count = len(rows)
        if row_count > self._block_rows:
            slices = iterate_blocks(row_count, self._values_per_row)
            blocks = [self.predict(rows[block], output_names, is_complete) for block in slices]
            return {name: np.concatenate([block[name] for block in blocks], axis=-1) for name in blocks[0]}
        x = transpose_and_pad(rows)
        numbers = x if self._encoder.is_identity else x.take(self._centred_indices, axis=0)
        # Broadcasting would take longer than the subtraction itself on the smallest block.
        centred = numbers - (self._tiled_means if row_count <= PADDING_ROWS else self._tiled_means[:, :1])
        has_missing_number = not is_complete and bool(np.count_nonzero(np.isnan(centred)))
        arrays = self._predict_block(InputBlock(x, centred, has_missing_number), output_names)
        return {name: array[..., :row_count] for name, array in arrays.items()}

    @property
    def target_output_name(self) -> str:
        """For a network: the output that losses are computed on."""
        return "probabilities" if self.schema.classes else "value"

    def predict_target(self, rows: FloatArray) -> FloatArray:
        """For a network: probabilities of shape (classes, rows), or values of shape (1, rows)."""
        name = self.target_output_name
        return np.atleast_2d(self.predict(rows, [name])[name])

    def reduce_precision(self) -> Self:
        """A faster copy, if there is one, whose rounding errors are near 1e-7 and depend on the batch."""
        return self

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        group_count, label_count = sizes["groups"], len(self.labels)
        require(group_count == label_count, f"{prefix}.envelope has {group_count} groups, not {label_count}")

    def encode_inputs(self, x: FloatArray) -> FloatArray:
        """Shape (inputs, rows), with the mean in place of a missing number."""
        return self.scaler.fill_missing(self._encoder.encode(x))

    def _encode_block(self, block: InputBlock) -> FloatArray:
        is_encoded = self._encoder.is_identity and not block.has_missing_number
        return block.x[:-1] if is_encoded else self.encode_inputs(block.x)

    def _centre_inputs(self, block: InputBlock) -> FloatArray:
        """`encode_inputs` minus the means, and then a constant 1."""
        if self._encoder.is_identity and not block.has_missing_number:
            return block.centred_numbers
        return append_ones(self.encode_inputs(block.x) - self.scaler.mean[:, None])

    def _detect_unusual(self, block: InputBlock) -> BoolArray:
        distances = self._centred_detector.compute_distances(block.centred_numbers)
        if block.has_missing_number:
            is_incomplete = np.isnan(distances)
            scaled = block.centred_numbers[:-1, is_incomplete] / self._number_scales[:, None]
            distances[is_incomplete] = self.envelope.compute_box_distances(scaled)
        has_rare_category = self._encoder.detect_rare_categories(block.x)
        return distances > ONE if has_rare_category is None else (distances > ONE) | has_rare_category

    @cached_property
    def _encoder(self) -> InputEncoder:
        return InputEncoder(self.schema)

    @cached_property
    def _tiled_means(self) -> FloatArray:
        """Subtracting the last turns the padded feature of 0 into a constant 1."""
        return np.append(self.scaler.mean[: len(self._encoder.number_indices)], -1)[:, None].repeat(
            PADDING_ROWS, axis=1
        )

    @cached_property
    def _centred_indices(self) -> IntArray:
        return np.append(self._encoder.number_indices, -1)

    @cached_property
    def _number_scales(self) -> FloatArray:
        return self.scaler.scale[: len(self._encoder.number_indices)]

    @cached_property
    def _centred_detector(self) -> OutlierDetector:
        """The scale is folded into the weights, but folding in the mean would lose precision."""
        return OutlierDetector(self.envelope.centres * self._number_scales, self.envelope.axes / self._number_scales)

    @cached_property
    def _values_per_row(self) -> int:
        group_count, rank, _ = self.envelope.axes.shape
        return self.unit_count + int(group_count * rank) + len(self.scaler.mean) * (not self._encoder.is_identity)

    @cached_property
    def _block_rows(self) -> int:
        return compute_block_rows(self._values_per_row)


@dataclass(frozen=True)
class Classifier(Estimator):
    @abstractmethod
    def _compute_probabilities(self, block: InputBlock) -> FloatArray:
        """Shape (labels, rows)."""

    @cached_property
    def output_specs(self) -> OutputSpecs:
        return bind_labels(CLASSIFIER_OUTPUTS, self.labels)

    def _predict_block(self, block: InputBlock, output_names: Collection[str] | None) -> dict[str, np.ndarray]:
        probabilities = self._compute_probabilities(block)
        arrays: dict[str, np.ndarray] = {"probabilities": probabilities}
        if output_names is None or "label" in output_names:
            arrays["label"] = probabilities.argmax(axis=0)
        if output_names is None or "unusual" in output_names:
            arrays["unusual"] = self._detect_unusual(block)
        return arrays
