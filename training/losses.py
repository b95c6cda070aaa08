"""Cross-entropy losses, and their gradients by backpropagation."""

from typing import NamedTuple

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.models.network import Network
from iris_service.models.numerics import ONE, append_ones, iterate_blocks, sigmoid, softmax


class _Block(NamedTuple):
    x: FloatArray  # With a constant feature of 1.
    target_indices: IntArray  # Of each row's true class, in the flattened (classes, rows) output.
    hidden: FloatArray  # A buffer for the activations, with a constant unit of 1.


class NetworkLoss:
    """A network's mean cross-entropy on fixed rows, as a function of the flat vector `weights`.

    Modify `weights` in place, and call `evaluate`, which returns the loss and fills `gradient`.
    """

    def __init__(self, network: Network, scaled: FloatArray, labels: IntArray, epsilon: float = 1e-300) -> None:
        """The loss clips probabilities to [`epsilon`, 1 - `epsilon`]."""
        hidden_layer, output_layer = np.c_[network.w1, network.b1], np.c_[network.w2, network.b2]
        self._layer_shapes = hidden_layer.shape, output_layer.shape
        self.weights = np.r_[hidden_layer.ravel(), output_layer.ravel()]
        self.gradient = np.empty_like(self.weights)
        self.row_count = len(labels)
        self._min_probability, self._max_probability = np.array(epsilon), np.array(1 - epsilon)
        self._hidden_layer, self._output_layer = self.split_layers(self.weights)
        self._block_gradient = np.empty_like(self.weights)
        self._hidden_gradient, self._output_gradient = self.split_layers(self._block_gradient)

        self._blocks: list[_Block] = []
        buffers: dict[int, FloatArray] = {}
        for block in iterate_blocks(self.row_count, len(hidden_layer) + len(output_layer)):
            block_rows = len(labels[block])
            hidden = buffers.setdefault(block_rows, np.ones((len(hidden_layer) + 1, block_rows)))
            target_indices = labels[block] * block_rows + np.arange(block_rows)
            self._blocks.append(_Block(append_ones(scaled[:, block]), target_indices, hidden))

    def evaluate(self) -> float:
        loss = 0.0
        self.gradient.fill(0)
        for x, target_indices, hidden in self._blocks:
            activations = sigmoid(self._hidden_layer.dot(x, hidden[:-1]))
            output_error = softmax(self._output_layer.dot(hidden))
            target_probabilities = output_error.take(target_indices)
            output_error.put(target_indices, target_probabilities - ONE)
            clipped = np.minimum(np.maximum(target_probabilities, self._min_probability), self._max_probability)
            loss -= np.add.reduce(np.log(clipped))

            output_error.dot(hidden.T, self._output_gradient)
            hidden_error = self._output_layer.T.dot(output_error)[:-1]
            hidden_error *= activations
            hidden_error *= np.subtract(ONE, activations, activations)
            hidden_error.dot(x.T, self._hidden_gradient)
            self.gradient += self._block_gradient
        self.gradient /= self.row_count
        return float(loss) / self.row_count

    def to_network(self) -> Network:
        hidden, output = self._hidden_layer, self._output_layer
        return Network(hidden[:, :-1].copy(), hidden[:, -1].copy(), output[:, :-1].copy(), output[:, -1].copy())

    def split_layers(self, vector: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Views of `vector` as the hidden and the output layer, each with its bias as the last column."""
        hidden_shape, output_shape = self._layer_shapes
        hidden_size = hidden_shape[0] * hidden_shape[1]
        return vector[:hidden_size].reshape(hidden_shape), vector[hidden_size:].reshape(output_shape)


def compute_probabilities(network: Network, scaled: FloatArray) -> FloatArray:
    """Shape (classes, rows). It works in blocks, to bound the memory for activations."""
    blocks = iterate_blocks(scaled.shape[1], len(network.b1))
    return np.concatenate([network.compute_probabilities(scaled[:, block]) for block in blocks], axis=1)


def compute_neuron_loss(weights: FloatArray, x: FloatArray, targets: FloatArray) -> float:
    """The cross-entropy, summed over rows. `x` ends in a constant feature of 1, and `weights` in the bias."""
    logits = weights @ x
    return float(np.sum(np.logaddexp(0, logits) - targets * logits))


def compute_neuron_gradient(weights: FloatArray, x: FloatArray, targets: FloatArray) -> FloatArray:
    """The gradient of `compute_neuron_loss`: Σ (output - target) · x."""
    gradient: FloatArray = x.dot(sigmoid(weights.dot(x)) - targets)
    return gradient
