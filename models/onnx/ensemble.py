"""`EnsembleClassifier` and `EnsembleRegressor` as graphs."""

import numpy as np

from iris_service.models.embeddings import CLIP_MAGNITUDE, MAX_SCALED_MAGNITUDE, MISSING_CATEGORY, NumberBasis
from iris_service.models.ensemble import (
    MAX_EXPONENT,
    MIN_PROBABILITY,
    EnsembleClassifier,
    EnsembleEstimator,
    EnsembleRegressor,
)
from iris_service.models.onnx.features import DecodedFeatures
from iris_service.models.onnx.graph import Tensor, concatenate, multiply_matrices, stack
from iris_service.models.onnx.network import build_network


def build_classifier(classifier: EnsembleClassifier, features: DecodedFeatures) -> Tensor:
    """Probabilities of shape (classes, rows)."""
    member_probabilities = _compute_member_outputs(classifier, features).apply("Softmax", axis=1)
    probabilities = [member_probabilities.apply("ReduceSum", [0], keepdims=0)]
    if classifier.tuned:
        probabilities.append(build_network(classifier.tuned, classifier.schema, classifier.scaler, features.x))
    blend = classifier.blend
    terms = zip(probabilities, blend.exponents, strict=False)
    first, *others = ((values + MIN_PROBABILITY).apply("Log") * exponent for values, exponent in terms)
    combined: Tensor = sum(others, first).apply("Softmax", axis=0)
    return combined * (1 - len(classifier.labels) * blend.floor.item()) + blend.floor


def build_regressor(regressor: EnsembleRegressor, features: DecodedFeatures) -> Tensor:
    """Values of shape (rows)."""
    target = regressor.target
    outputs = _compute_member_outputs(regressor, features).take(0, axis=1)
    if target.is_logarithmic:
        variation = float(target.deviation / target.mean)
        exponents = (outputs * min(variation, 1.0)).apply("Min", float(MAX_EXPONENT))
        outputs = (exponents.apply("Exp") - 1.0) / variation
    values = outputs.apply("ReduceSum", [0], keepdims=0) * (target.deviation / len(regressor.parameters.w1))
    return (values + target.mean).apply("Clip", *target.bounds)


def _compute_member_outputs(estimator: EnsembleEstimator, features: DecodedFeatures) -> Tensor:
    """Shape (members, outputs, rows)."""
    ensemble = estimator.parameters
    first_units, width = ensemble.w1.shape[1], ensemble.w2.shape[1]
    first_layer = multiply_matrices(ensemble.w1, _embed_features(estimator, features)) + ensemble.b1
    first_hidden = first_layer.slice(0, width, axis=1).apply("Relu")
    second_hidden = (multiply_matrices(ensemble.w2, first_hidden) + ensemble.b2).apply("Relu")
    return multiply_matrices(ensemble.w3, second_hidden) + first_layer.slice(width, first_units, axis=1)


def _embed_features(estimator: EnsembleEstimator, features: DecodedFeatures) -> Tensor:
    """Shape (members, embedded, rows)."""
    ensemble, splitter = estimator.parameters, estimator.splitter
    column_count, depth, member_count, basis_size = ensemble.number_embeddings.shape
    parts = []
    if column_count:
        basis = _expand_columns(estimator.basis, _extract_columns(estimator, features))
        parts.append(multiply_matrices(ensemble.number_embeddings.reshape(column_count, -1, basis_size), basis))
    if splitter.category_count:
        slots = features.x.take(splitter.category_indices).fill_missing(MISSING_CATEGORY) + splitter.first_value_slots
        embeddings = ensemble.category_embeddings.reshape(-1, depth * member_count)
        parts.append(
            slots.graph.add_node("Gather", embeddings, slots.cast(np.int64)).apply("Transpose", perm=[0, 2, 1])
        )
    # Older onnxruntime releases would fuse a `Transpose` with the next `MatMul`, into an operator that lacks float64.
    member_indices = np.arange(ensemble.w1.shape[2] * member_count).reshape(-1, member_count).T
    return concatenate(parts).apply("Flatten", axis=2).take(member_indices)


def _extract_columns(estimator: EnsembleEstimator, features: DecodedFeatures) -> Tensor:
    """Shape (columns, rows)."""
    splitter = estimator.splitter
    columns = [features.x.take(splitter.number_indices)] if len(splitter.number_indices) else []
    if features.datetime_parts:
        order = np.searchsorted(estimator.schema.find_features("datetime"), splitter.datetime_indices)
        columns.append(features.datetime_parts.take(order, axis=1).apply("Flatten", axis=2))
    return concatenate(columns)


def _expand_columns(basis: NumberBasis, columns: Tensor) -> Tensor:
    """Shape (columns, 2 + bins, rows)."""
    scaled = ((columns - basis.medians) / basis.spreads).fill_missing(0.0)
    scaled = scaled.apply("Clip", -MAX_SCALED_MAGNITUDE, MAX_SCALED_MAGNITUDE)
    clipped = scaled / (scaled * scaled / float(CLIP_MAGNITUDE**2) + 1.0).apply("Sqrt")
    bins = ((scaled.insert_axis(1) - basis.bin_starts) * basis.bin_slopes).apply("Clip", 0.0, 1.0)
    return concatenate([stack([clipped, columns.apply("IsNaN").cast(np.float64)], axis=1), bins], axis=1)
