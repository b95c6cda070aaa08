"""`InputEncoder`, `Scaler` and `Network` as a graph."""

import numpy as np

from iris_service.core.schema import Schema
from iris_service.models.inputs import CYCLE_SECONDS, InputEncoder
from iris_service.models.network import Network
from iris_service.models.onnx.graph import Tensor, concatenate, multiply_matrices
from iris_service.models.scaler import Scaler

_SIGMOID_LIMIT = 700.0  # A runtime's `exp` could overflow beyond it.


def build_network(network: Network, schema: Schema, scaler: Scaler, x: Tensor) -> Tensor:
    """Probabilities of shape (classes, rows)."""
    scaled = (_encode_inputs(InputEncoder(schema), x) - scaler.mean[:, None]) / scaler.scale[:, None]
    hidden = multiply_matrices(network.w1, scaled.fill_missing(0.0)) + network.b1[:, None]
    hidden = hidden.apply("Clip", -_SIGMOID_LIMIT, _SIGMOID_LIMIT).apply("Sigmoid")
    return (multiply_matrices(network.w2, hidden) + network.b2[:, None]).apply("Softmax", axis=0)


def _encode_inputs(encoder: InputEncoder, x: Tensor) -> Tensor:
    parts = []
    if len(encoder.number_indices):
        parts.append(x.take(encoder.number_indices))
    if len(encoder.indicator_indices):
        is_value = x.take(encoder.indicator_indices).apply("Equal", encoder.indicator_values.astype(np.float64))
        parts.append(is_value.cast(np.float64))
    if encoder.nullable_indices:
        parts.append(x.take(encoder.nullable_indices).apply("IsNaN").cast(np.float64))
    if encoder.datetime_indices:
        cycle_seconds = CYCLE_SECONDS.repeat(len(encoder.datetime_indices))[:, None]
        angles = x.take(encoder.datetime_indices * len(CYCLE_SECONDS)) * (2 * np.pi / cycle_seconds)
        parts += [angles.apply("Sin"), (angles + np.pi / 2).apply("Sin")]  # Older runtimes have no `Cos` for float64.
    return concatenate(parts)
