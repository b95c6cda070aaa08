"""A single sigmoid unit that separates two classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.array_group import ArrayGroup, Shape, require
from iris_service.models.estimator import Classifier, InputBlock
from iris_service.models.numerics import sigmoid

EARLY_STEP_COUNT = 3


@dataclass(frozen=True)
class Neuron(ArrayGroup):
    weights: Annotated[FloatArray, Shape("inputs")]
    bias: Annotated[FloatArray, Shape(1)]

    def compute_probabilities(self, x: FloatArray) -> FloatArray:
        """Shape (2, rows)."""
        output = sigmoid(np.add.reduce(self.weights[:, None] * x) + self.bias)
        return np.stack([1 - output, output])

    def compute_mse(self, x: FloatArray, targets: FloatArray) -> float:
        return float(np.mean((self.compute_probabilities(x)[1] - targets) ** 2))


@dataclass(frozen=True)
class NeuronClassifier(Classifier):
    parameters: Neuron  # For unscaled rows.
    class_indices: Annotated[IntArray, Shape(2)]
    early_weights: Annotated[FloatArray, Shape("early_steps", "inputs")]  # After each of the first steps.
    early_biases: Annotated[FloatArray, Shape("early_steps")]

    @property
    def labels(self) -> Sequence[str]:
        return [self.schema.classes[index] for index in self.class_indices]

    @property
    def unit_count(self) -> int:
        return len(self.parameters.weights)

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        known_indices = set(self.class_indices.tolist()).intersection(range(sizes["classes"]))
        require(len(known_indices) == 2, f"{prefix}.class_indices does not hold two different classes")
        require(sizes["early_steps"] <= EARLY_STEP_COUNT, f"{prefix} has more than {EARLY_STEP_COUNT} early steps")
        super().validate(prefix, sizes)

    def _compute_probabilities(self, block: InputBlock) -> FloatArray:
        return self.parameters.compute_probabilities(self._encode_block(block))
