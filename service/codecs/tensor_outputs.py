"""Encoding outputs as the Open Inference Protocol's tensors, as JSON or binary."""

import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from iris_service.core.errors import InvalidInputError, format_names, quote_text
from iris_service.core.outputs import CLUSTER_INDEX, Outputs, OutputSpec, OutputSpecs, OutputType
from iris_service.service.codecs.response import EncodedResponse
from iris_service.service.codecs.tensor_schemas import (
    FRAME_CONTENT_TYPE,
    TEXT_CONTENT_TYPE,
    InferRequest,
    TensorMetadata,
)

_DATATYPES = {
    OutputType.LABEL: "BYTES",
    OutputType.NUMBER_PER_LABEL: "FP64",
    OutputType.NUMBER: "FP64",
    OutputType.INTEGER: "INT64",
    OutputType.BOOLEAN: "BOOL",
}


def describe_outputs(specs: OutputSpecs, has_clusters: bool) -> list[TensorMetadata]:
    return [
        TensorMetadata(
            name=spec.name,
            datatype=_DATATYPES[spec.type],
            shape=[-1, len(spec.labels)] if spec.type is OutputType.NUMBER_PER_LABEL else [-1],
        )
        for spec in _get_offered_specs(specs, has_clusters).values()
    ]


def select_outputs(request: InferRequest, specs: OutputSpecs, has_clusters: bool) -> dict[OutputSpec, bool]:
    """Map each requested output to whether it is sent as binary data."""
    offered = _get_offered_specs(specs, has_clusters)
    is_binary_default = bool(request.parameters and request.parameters.binary_data_output)
    if not request.outputs:
        return dict.fromkeys(offered.values(), is_binary_default)
    selection = {}
    for output in request.outputs:
        if output.name not in offered:
            names = format_names(list(offered))
            raise InvalidInputError(f"There is no output named {quote_text(output.name)}: ask for any of {names}.")
        is_binary = output.parameters.binary_data if output.parameters else None
        selection[offered[output.name]] = is_binary_default if is_binary is None else is_binary
    return selection


def encode_tensors(outputs: Outputs, selection: dict[OutputSpec, bool], request: InferRequest) -> EncodedResponse:
    is_frame = request.parameters is not None and request.parameters.content_type == FRAME_CONTENT_TYPE
    tensors = []
    binary_chunks = []
    for spec, is_binary in selection.items():
        whole_array = outputs.arrays[spec.name]
        for name, array in _split_columns(spec, whole_array) if is_frame else [(spec.name, whole_array.T)]:
            tensor: dict[str, Any] = {"name": name, "datatype": _DATATYPES[spec.type], "shape": array.shape}
            if is_frame and spec.type is OutputType.LABEL:
                tensor["parameters"] = {"content_type": TEXT_CONTENT_TYPE}
            if is_binary:
                binary_chunks.append(_encode_binary(spec, array))
                tensor.setdefault("parameters", {})["binary_data_size"] = len(binary_chunks[-1])
            else:
                tensor["data"] = _take_labels(spec, array, False) if spec.type is OutputType.LABEL else array.ravel()
            tensors.append(tensor)

    document: dict[str, Any] = {
        "model_name": outputs.model_name,
        "model_version": str(outputs.version_number),
        "outputs": tensors,
    }
    if request.id is not None:
        document["id"] = request.id
    if is_frame:
        document["parameters"] = {"content_type": FRAME_CONTENT_TYPE}
    json = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    if not binary_chunks:
        return EncodedResponse([json])
    return EncodedResponse([json, *binary_chunks], "application/octet-stream", len(json))


def _split_columns(spec: OutputSpec, array: np.ndarray) -> Iterable[tuple[str, np.ndarray]]:
    """Named arrays of shape (rows, 1). MLServer's pandas codec reads each element of a tensor as one row."""
    names = spec.columns if spec.type is OutputType.NUMBER_PER_LABEL else [spec.name]
    return zip(names, np.atleast_2d(array)[..., None], strict=True)


@lru_cache(64)
def _get_offered_specs(specs: OutputSpecs, has_clusters: bool) -> Mapping[str, OutputSpec]:
    """By name. `cluster` is the last output."""
    offered = [spec for spec in specs if spec.is_tensor and spec is not CLUSTER_INDEX]
    return {spec.name: spec for spec in ([*offered, CLUSTER_INDEX] if has_clusters else offered)}


def _encode_binary(spec: OutputSpec, array: np.ndarray) -> bytes:
    return b"".join(_take_labels(spec, array, True)) if spec.type is OutputType.LABEL else array.tobytes()


def _take_labels(spec: OutputSpec, indices: np.ndarray, is_binary: bool) -> list[Any]:
    labels: list[Any] = _encode_labels(spec, is_binary).take(indices.ravel()).tolist()
    return labels


@lru_cache(64)
def _encode_labels(spec: OutputSpec, is_binary: bool) -> np.ndarray:
    if not is_binary:
        return np.array(spec.labels, dtype=object)
    labels = [(label or "").encode() for label in spec.labels]
    return np.array([struct.pack("<I", len(label)) + label for label in labels], dtype=object)
