"""A network with one sigmoid hidden layer and a softmax output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from iris_service.core.arrays import FloatArray
from iris_service.models.array_group import ArrayGroup, Shape, require
from iris_service.models.estimator import Classifier, InputBlock
from iris_service.models.numerics import ONE, append_ones, sigmoid_of_negative, softmax

MAX_HIDDEN_UNITS = 1024

_SATURATING_BIAS = 40.0  # Its sigmoid rounds to exactly 1.
_MAX_UNSHIFTED_LOGIT = 300
_MAX_SUMMED_CLASSES = 16


class FusedNetwork(NamedTuple):
    """A `Network` as matrix products alone, which on a few rows are faster than a broadcast or a reduction.

    The inputs and the hidden units each end with a constant 1, which applies the next layer's biases.
    """

    negated_hidden_layer: FloatArray
    output_layer: FloatArray
    class_sum_matrix: FloatArray | None  # Ones, if there are few classes and no logit can overflow.

    def compute_probabilities(self, inputs: FloatArray) -> FloatArray:
        """Shape (classes, rows)."""
        logits = self.output_layer.dot(sigmoid_of_negative(self.negated_hidden_layer.dot(inputs)))
        if self.class_sum_matrix is None:
            return softmax(logits)
        probabilities: FloatArray = np.exp(logits, logits)
        probabilities /= self.class_sum_matrix.dot(probabilities)
        return probabilities


@dataclass(frozen=True)
class Network(ArrayGroup):
    w1: Annotated[FloatArray, Shape("hidden", "inputs")]
    b1: Annotated[FloatArray, Shape("hidden")]
    w2: Annotated[FloatArray, Shape("classes", "hidden")]
    b2: Annotated[FloatArray, Shape("classes")]

    def compute_probabilities(self, scaled: FloatArray) -> FloatArray:
        """Shape (classes, rows)."""
        return self.fuse_layers().compute_probabilities(append_ones(scaled))

    def fuse_layers(self, input_scale: FloatArray = ONE) -> FusedNetwork:
        """For inputs that have not been divided by `input_scale`."""
        constant_unit = np.append(np.zeros(self.w1.shape[1]), _SATURATING_BIAS)
        hidden_layer = np.vstack([np.column_stack([self.w1 / input_scale, self.b1]), constant_unit])
        output_layer = np.column_stack([self.w2, self.b2])
        class_count = len(self.b2)
        is_small = class_count <= _MAX_SUMMED_CLASSES and np.abs(output_layer).sum(axis=1).max() <= _MAX_UNSHIFTED_LOGIT
        return FusedNetwork(-hidden_layer, output_layer, np.ones((class_count, class_count)) if is_small else None)

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require(0 < len(self.b1) <= MAX_HIDDEN_UNITS, f"{prefix} does not have 1 to {MAX_HIDDEN_UNITS} hidden units")


@dataclass(frozen=True)
class NetworkClassifier(Classifier):
    parameters: Network

    @property
    def labels(self) -> Sequence[str]:
        return self.schema.classes

    @property
    def unit_count(self) -> int:
        return len(self.parameters.b1)

    def _compute_probabilities(self, block: InputBlock) -> FloatArray:
        return self._fused_network.compute_probabilities(self._centre_inputs(block))

    @cached_property
    def _fused_network(self) -> FusedNetwork:
        return self.parameters.fuse_layers(self.scaler.scale)
