"""An ensemble of ReLU networks on learned feature embeddings, as a classifier and as a regressor."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np

from iris_service.core.arrays import FloatArray, IntArray
from iris_service.core.outputs import REGRESSOR_OUTPUTS, OutputSpecs
from iris_service.models.array_group import ArrayGroup, Shape, require
from iris_service.models.embedding_table import EmbeddingTable
from iris_service.models.embeddings import FIRST_BIN_INDEX, ColumnSplitter, NumberBasis
from iris_service.models.estimator import Classifier, Estimator, InputBlock
from iris_service.models.network import MAX_HIDDEN_UNITS, FusedNetwork, Network
from iris_service.models.numerics import softmax

MAX_EXPONENT = 30
MIN_PROBABILITY = 1e-300

_MAX_MEMBERS = 32
_MAX_WEIGHT = 1e20  # Keeps the product over all layers finite.


class Activations(NamedTuple):
    """Each has the shape (members, units, rows)."""

    embedded: np.ndarray
    first_hidden: np.ndarray
    second_hidden: np.ndarray
    outputs: np.ndarray


@dataclass(frozen=True)
class Ensemble(ArrayGroup):
    """All members, computed together by batched matrix products.

    Each column and each category feature is embedded as `depth` numbers. `w1` maps them to the first hidden layer, and
    its last rows map them straight to the outputs.
    """

    number_embeddings: Annotated[FloatArray, Shape("columns", "depth", "members", "basis")]
    category_embeddings: Annotated[FloatArray, Shape("slots", "depth", "members")]
    w1: Annotated[FloatArray, Shape("members", "first_units", "embedded")]
    b1: Annotated[FloatArray, Shape("members", "first_units", 1)]
    w2: Annotated[FloatArray, Shape("members", "width", "width")]
    b2: Annotated[FloatArray, Shape("members", "width", 1)]
    w3: Annotated[FloatArray, Shape("members", "outputs", "width")]

    def compute_activations(self, basis: np.ndarray, slots: IntArray) -> Activations:
        """`basis` is from `NumberBasis`, and `slots` from `ColumnSplitter`."""
        column_count, depth, member_count, basis_size = self.number_embeddings.shape
        row_count = slots.shape[1]
        embedded = np.empty((column_count + len(slots), depth * member_count, row_count), basis.dtype)
        number_embeddings = self.number_embeddings.reshape(column_count, depth * member_count, basis_size)
        np.matmul(number_embeddings, basis, out=embedded[:column_count])
        if len(slots):
            category_embeddings = self.category_embeddings.reshape(-1, depth * member_count)
            embedded[column_count:] = category_embeddings.take(slots, axis=0).mT
        return self.apply_layers(embedded.reshape(-1, member_count, row_count).swapaxes(0, 1))

    def apply_layers(self, embedded: np.ndarray) -> Activations:
        width = self.w2.shape[1]
        first_layer = self.w1 @ embedded
        first_layer += self.b1
        first_hidden = _apply_relu(first_layer[:, :width])
        second_hidden = self.w2 @ first_hidden
        second_hidden += self.b2
        _apply_relu(second_hidden)
        outputs = self.w3 @ second_hidden
        outputs += first_layer[:, width:]
        return Activations(embedded, first_hidden, second_hidden, outputs)

    def select_member(self, index: int) -> Self:
        member = slice(index, index + 1)
        layers = (array[member] for array in (self.w1, self.b1, self.w2, self.b2, self.w3))
        return type(self)(self.number_embeddings[:, :, member], self.category_embeddings[:, :, member], *layers)

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require(0 < sizes["members"] <= _MAX_MEMBERS, f"{prefix} does not have 1 to {_MAX_MEMBERS} members")
        require(0 < sizes["width"] <= MAX_HIDDEN_UNITS, f"{prefix} does not have 1 to {MAX_HIDDEN_UNITS} hidden units")
        require(sizes["depth"] > 0, f"{prefix} has embeddings of depth 0")
        require(sizes["first_units"] == sizes["width"] + sizes["outputs"], f"{prefix}.w1 does not match {prefix}.w3")
        is_bounded = all((np.abs(array) <= _MAX_WEIGHT).all() for array in self.to_arrays(prefix).values())
        require(is_bounded, f"{prefix} holds values beyond 1e20")


@dataclass(frozen=True)
class EnsembleEstimator(Estimator):
    parameters: Ensemble
    basis: NumberBasis

    @property
    def unit_count(self) -> int:
        member_count, first_units, embedded_size = self.parameters.w1.shape
        column_count, *_, basis_size = self.parameters.number_embeddings.shape
        return int(column_count * basis_size + member_count * (embedded_size + 2 * first_units))

    def reduce_precision(self) -> Self:
        parameters = Ensemble(*(array.astype(np.float32) for array in vars(self.parameters).values()))
        return replace(self, parameters=parameters, basis=self.basis.reduce_precision())

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        splitter = self.splitter
        expected_sizes = {
            "columns": splitter.column_count,
            "slots": splitter.slot_count,
            "basis": FIRST_BIN_INDEX + sizes["bins"],
            "embedded": sizes["depth"] * (splitter.column_count + splitter.category_count),
            "outputs": len(self.labels),
        }
        for name, expected in expected_sizes.items():
            require(sizes[name] == expected, f"{prefix} has {sizes[name]} {name}, and its schema needs {expected}")
        super().validate(prefix, sizes)

    def _compute_member_outputs(self, x: FloatArray) -> FloatArray:
        """Shape (members, outputs, rows)."""
        scaled = self.basis.scale_columns(self.splitter.extract_columns(x))
        embedded = self._embedding_table.embed_rows(scaled, self.splitter.extract_slots(x))
        return self.parameters.apply_layers(embedded).outputs.astype(np.float64, copy=False)

    @cached_property
    def _embedding_table(self) -> EmbeddingTable:
        return EmbeddingTable(self.basis, self.parameters.number_embeddings, self.parameters.category_embeddings)

    @cached_property
    def splitter(self) -> ColumnSplitter:
        return ColumnSplitter(self.schema)


@dataclass(frozen=True)
class Blend(ArrayGroup):
    """Combines probabilities as a normalized product of powers, and then mixes in a uniform `floor`."""

    exponents: Annotated[FloatArray, Shape(2)]  # For the members' mean, and for the tuned network.
    floor: Annotated[FloatArray, Shape()]

    def combine_probabilities(self, probabilities: Sequence[FloatArray]) -> FloatArray:
        """Each of `probabilities` has the shape (classes, rows), and need not be normalized."""
        terms = zip(probabilities, self.exponents, strict=False)
        first, *others = (exponent * np.log(values + MIN_PROBABILITY) for values, exponent in terms)
        combined = softmax(sum(others, first))
        combined *= 1 - len(combined) * self.floor
        combined += self.floor
        return combined

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        require(np.abs(self.exponents).max() <= MAX_EXPONENT, f"{prefix}.exponents is beyond {MAX_EXPONENT}")
        require(0 <= self.floor.item() * sizes["classes"] < 1, f"{prefix}.floor is not a share of a probability")


@dataclass(frozen=True)
class EnsembleClassifier(EnsembleEstimator, Classifier):
    tuned: Network | None  # For scaled inputs.
    blend: Blend

    @property
    def labels(self) -> Sequence[str]:
        return self.schema.classes

    def _compute_probabilities(self, block: InputBlock) -> FloatArray:
        probabilities = [np.add.reduce(softmax(self._compute_member_outputs(block.x)))]
        if self._fused_network:
            probabilities.append(self._fused_network.compute_probabilities(self._centre_inputs(block)))
        return self.blend.combine_probabilities(probabilities)

    @cached_property
    def _fused_network(self) -> FusedNetwork | None:
        return self.tuned.fuse_layers(self.scaler.scale) if self.tuned else None


@dataclass(frozen=True)
class TargetScale(ArrayGroup):
    """Converts a network's output to the target's units. A logarithmic scale keeps a skewed target positive."""

    mean: Annotated[FloatArray, Shape()]
    deviation: Annotated[FloatArray, Shape()]
    is_logarithmic: Annotated[IntArray, Shape()]
    bounds: Annotated[FloatArray, Shape(2)]

    def standardize_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """Predictions as deviations from the mean."""
        if not self.is_logarithmic:
            return outputs
        variation = float(self.deviation / self.mean)
        standardized: np.ndarray = np.expm1(np.minimum(outputs * min(variation, 1), MAX_EXPONENT)) / variation
        return standardized

    def convert_outputs(self, member_outputs: np.ndarray) -> FloatArray:
        """From the shape (members, 1, rows) to one value for each row."""
        standardized = np.add.reduce(self.standardize_outputs(member_outputs), dtype=np.float64)[0]
        values: FloatArray = standardized * (self.deviation / len(member_outputs)) + self.mean
        return values.clip(*self.bounds)

    def validate(self, prefix: str, sizes: Mapping[str, int]) -> None:
        is_positive = not self.is_logarithmic or (
            self.mean > 0 and 1e-6 < self.deviation / self.mean.clip(1e-100) < 1e6
        )
        require(bool(is_positive), f"{prefix} is logarithmic, but its mean or deviation is not positive")


@dataclass(frozen=True)
class EnsembleRegressor(EnsembleEstimator):
    target: TargetScale

    @property
    def labels(self) -> Sequence[None]:
        return [None]

    @property
    def output_specs(self) -> OutputSpecs:
        return REGRESSOR_OUTPUTS

    def _predict_block(self, block: InputBlock, output_names: Collection[str] | None) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {"value": self.target.convert_outputs(self._compute_member_outputs(block.x))}
        if output_names is None or "unusual" in output_names:
            arrays["unusual"] = self._detect_unusual(block)
        return arrays


def _apply_relu(array: np.ndarray) -> np.ndarray:
    """In place. `clip` is twice as fast as `maximum` with a scalar."""
    return array.clip(0, np.inf, out=array)
