"""AdamW with a cosine schedule, a proximal L1 penalty on the gates, and an average of the weights."""

import math

import numpy as np

from iris_service.models.embeddings import FIRST_BIN_INDEX
from iris_service.training.ensemble.parameters import Parameters

_LEARNING_RATE = 0.012
_GATE_RATE_FACTOR = 8
_EMBEDDING_RATE_FACTOR = 2
_WEIGHT_DECAY = 0.2
_BIN_GATE_PENALTY = 4.0  # Divided by the square root of the row count.
_OTHER_GATE_PENALTY = 1.2
_MOMENT_DECAYS = 0.9, 0.98
_WARMUP_STEPS = 30
_AVERAGE_STEPS = 50
_FLUSH_INTERVAL = 50
_MIN_MAGNITUDE = 1e-18  # Its square is not subnormal in float32, which would be many times slower.


class Optimizer:
    """Fill `gradients`, and call `step`. Each `Parameters` is a view of one flat float32 vector."""

    def __init__(self, initial: Parameters, row_count: int, step_count: int) -> None:
        self._step_count = step_count
        self._vector = initial.flatten(np.float32)
        self._average = self._vector.copy()
        self._gradient, self._mean, self._mean_square, self._rates, self._decays, self._buffer = np.zeros(
            (6, len(self._vector)), np.float32
        )
        self.parameters = initial.create_views(self._vector)
        self.gradients = initial.create_views(self._gradient)

        rates, decays = initial.create_views(self._rates), initial.create_views(self._decays)
        self._rates[:] = _LEARNING_RATE
        rates.number_gates[:] = rates.category_gates[:] = _LEARNING_RATE * _GATE_RATE_FACTOR
        rates.number_embeddings[:] = rates.category_embeddings[:] = _LEARNING_RATE * _EMBEDDING_RATE_FACTOR
        self._decays[:] = _WEIGHT_DECAY
        decays.b1[:] = decays.b2[:] = 0

        gate_count = initial.number_gates.size + initial.category_gates.size
        penalties = np.full(len(self._vector), _OTHER_GATE_PENALTY, np.float32)
        initial.create_views(penalties).number_gates[..., FIRST_BIN_INDEX:] = _BIN_GATE_PENALTY
        self._gates = self._vector[:gate_count]
        self._gate_thresholds = (penalties * self._rates)[:gate_count] / math.sqrt(row_count)

    def step(self, step_number: int) -> None:
        """`step_number` counts from 1. This overwrites `gradients`."""
        progress = step_number / self._step_count
        schedule = min(1, step_number / _WARMUP_STEPS) * (1 + math.cos(math.pi * progress)) / 2
        first_decay, second_decay = _MOMENT_DECAYS
        gradient, update = self._gradient, self._buffer

        # The moments are kept as plain sums, whose constant factors are applied once, in `scale`.
        self._mean *= first_decay
        self._mean += gradient
        self._mean_square *= second_decay
        self._mean_square += np.square(gradient, out=gradient)
        np.sqrt(self._mean_square, out=update)
        update += 1e-7
        np.divide(self._mean, update, out=update)
        scale = (1 - first_decay) / math.sqrt(1 - second_decay)
        update *= scale
        update += np.multiply(self._decays, self._vector, out=gradient)
        update *= self._rates
        update *= schedule
        self._vector -= update

        thresholds = self._gate_thresholds * schedule
        self._gates -= np.minimum(np.maximum(self._gates, -thresholds), thresholds)
        np.subtract(self._vector, self._average, out=update)
        update *= max(1 / _AVERAGE_STEPS, 5 / (step_number + 5))
        self._average += update
        if not step_number % _FLUSH_INTERVAL:
            for vector in self._vector, self._average, self._mean, self._mean_square:
                vector[np.abs(vector) < _MIN_MAGNITUDE] = 0

    def copy_average(self) -> Parameters:
        return self.parameters.create_views(self._average.copy())
