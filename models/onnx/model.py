"""A version as one `.onnx`. docs/onnx.md describes its inputs, its output and its metadata."""

import json
from collections.abc import Sequence
from importlib import metadata

import numpy as np
from onnx import ModelProto, TensorProto, helper

from iris_service.core.errors import ConflictError
from iris_service.core.schema import Feature
from iris_service.models.ensemble import EnsembleClassifier, EnsembleRegressor
from iris_service.models.estimator import Estimator
from iris_service.models.network import NetworkClassifier
from iris_service.models.onnx.ensemble import build_classifier, build_regressor
from iris_service.models.onnx.features import CellEncoding, DecodedFeatures, decode_features
from iris_service.models.onnx.graph import ML_DOMAIN, ROW_DIMENSION, GraphBuilder, Tensor
from iris_service.models.onnx.network import build_network
from iris_service.models.version import ModelVersion

_OPSETS = {"": 20, ML_DOMAIN: 2}  # Opset 20 introduced the string operators that parse a datetime.
_IR_VERSION = 9
_PRODUCER = "iris-service"


def serialize_onnx(version: ModelVersion, encoding: CellEncoding) -> bytes:
    network, schema = version.network, version.schema
    if not network:
        raise ConflictError(
            f"Version {version.metadata.version} of {version.metadata.model} was trained without a target, "
            "so it has no network for ONNX: export it as npz, which holds its centroids."
        )
    output_name = network.target_output_name
    input_names = _create_input_names(schema.feature_names, output_name)
    model = ModelProto(
        ir_version=_IR_VERSION,
        opset_import=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name=_PRODUCER,
        producer_version=metadata.version(_PRODUCER),
        model_version=version.metadata.version,
    )
    model.graph.name = version.metadata.model
    helper.set_model_props(model, _describe_version(version, input_names))

    graph = GraphBuilder(model.graph, [*input_names, output_name])
    features = decode_features(graph, schema, input_names, encoding)
    output = _build_estimator(network, features)
    if features.is_invalid:  # A graph cannot raise an error for a row.
        output = output.replace_where(features.is_invalid, np.nan)
    if schema.classes:
        graph.add_output(
            output_name, output.apply("Transpose"), TensorProto.DOUBLE, [ROW_DIMENSION, len(schema.classes)]
        )
    else:
        graph.add_output(output_name, output, TensorProto.DOUBLE, [ROW_DIMENSION])
    content: bytes = model.SerializeToString()
    return content


def _build_estimator(estimator: Estimator, features: DecodedFeatures) -> Tensor:
    match estimator:
        case NetworkClassifier():
            return build_network(estimator.parameters, estimator.schema, estimator.scaler, features.x)
        case EnsembleClassifier():
            return build_classifier(estimator, features)
        case EnsembleRegressor():
            return build_regressor(estimator, features)
    raise ConflictError(f"{type(estimator).__name__} has no ONNX graph: export the version as npz.")


def _create_input_names(feature_names: Sequence[str], output_name: str) -> list[str]:
    """Inputs and outputs share a namespace, so a feature that has the output's name gets a suffix."""
    alias = output_name
    while alias == output_name or alias in feature_names:
        alias += "_"
    return [alias if name == output_name else name for name in feature_names]


def _describe_version(version: ModelVersion, input_names: Sequence[str]) -> dict[str, str]:
    schema = version.schema
    properties = {
        "model": version.metadata.model,
        "version": version.metadata.version,
        "task": schema.task,
        "target": schema.target,
        "features": list(map(_describe_feature, schema.features, input_names, strict=True)),
        "classes": schema.classes or None,
        "positive_class": schema.positive_class,
        "threshold": schema.threshold,
    }
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in properties.items()
        if value is not None
    }


def _describe_feature(feature: Feature, input_name: str) -> dict[str, object]:
    description = feature.model_dump(include={"name", "type", "nullable", "unit", "date_order"}, exclude_none=True)
    description["input"] = input_name
    if feature.type == "category":
        description["categories"] = feature.public_categories
    return description
