"""Decoding the Open Inference Protocol's input tensors, as JSON or binary."""

import math
import re
import struct
from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import orjson
from pydantic import ValidationError
lazy import simdjson

from iris_service.core.arrays import FloatArray
from iris_service.core.batch import FeatureBatch
from iris_service.core.errors import ApplicationError, InvalidInputError, UnreadableInputError, format_names, quote_text
from iris_service.core.schema import Feature, Schema
from iris_service.service.codecs.tensor_schemas import (
    JSON_CONTENT_TYPE,
    InferRequest,
    InputTensor,
    Parameters,
    TensorMetadata,
)
from iris_service.tables.documents import parse_json
from iris_service.tables.records import RecordDecoder, Values, pack_numbers, parse_column, stack_columns
from iris_service.tables.values import CellParser

_NUMERIC_DTYPES = {
    f"{prefix}{bits}": np.dtype(f"<{kind}{bits // 8}")
    for prefix, kind in (("FP", "f"), ("INT", "i"), ("UINT", "u"))
    for bits in (8, 16, 32, 64)
    if (prefix, bits) != ("FP", 8)
}
_DTYPES = {"BOOL": np.dtype(bool), **_NUMERIC_DTYPES}
_FLOAT_DATATYPES = {name for name, dtype in _DTYPES.items() if dtype.kind == "f"}
_FEATURE_DATATYPES = {"number": "FP64", "category": "BYTES", "boolean": "BOOL", "datetime": "BYTES"}
_MAX_CACHED_BYTES = 2**13
_MIN_SPLIT_BYTES = 2**11
_DATA_KEY = re.compile(rb'"data"\s*:\s*(?=\[)')
_FLOAT_BYTES = 8
_STRING_LENGTH = struct.Struct("<I")
_NUMBER_PARSER = CellParser(Feature.model_construct(name="number"), missing_values=None)
_TEXT = "text"  # Replaces each string in a numeric tensor, where even "5.1" is invalid.


def parse_infer_request(body: bytes, json_length: str | None, max_rows: int) -> tuple[InferRequest, memoryview]:
    """Return the request, and the binary data after its JSON. `json_length` is the header's value."""
    json_bytes = len(body)
    if json_length is not None:
        if not (json_length.isdecimal() and len(json_length) < 20 and int(json_length) <= len(body)):
            raise UnreadableInputError(
                "Inference-Header-Content-Length must be the length of the JSON that opens the body."
            )
        json_bytes = int(json_length)
    if json_bytes == len(body) >= _MIN_SPLIT_BYTES and (split := _split_float_data(body, max_rows)):
        return split
    # The JSON before binary data is the same for every batch of one size.
    parse_document = _parse_cached_document if json_bytes < min(len(body), _MAX_CACHED_BYTES) else _parse_document
    return parse_document(body[:json_bytes], max_rows), memoryview(body)[json_bytes:]


def _split_float_data(body: bytes, max_rows: int) -> tuple[InferRequest, memoryview] | None:
    """The binary form of a valid request for one tensor with a flat array of floats, or else None.

    simdjson converts the array with no Python object for each number, which is about twice as fast.
    """
    if not (match := _DATA_KEY.search(body, 0, _MAX_CACHED_BYTES)):
        return None
    start, end = match.end(), body.find(b"]", match.end()) + 1
    if not end or start + len(body) - end > _MAX_CACHED_BYTES:
        return None
    try:
        if request := _convert_to_binary_request(body[:start] + b"[]" + body[end:], max_rows):
            array: Any = simdjson.Parser().parse(body[start:end])
            numbers = memoryview(array.as_buffer(of_type="d"))
            return (request, numbers) if len(numbers) == math.prod(request.inputs[0].shape) * _FLOAT_BYTES else None
    except ApplicationError, ValueError, TypeError, RuntimeError:  # The general parser names the cause.
        pass
    return None


@lru_cache(32)
def _convert_to_binary_request(content: bytes, max_rows: int) -> InferRequest | None:
    """`content` is a request whose first data array was emptied."""
    request = _parse_document(content, max_rows)
    tensor, *others = request.inputs
    is_only_data = not others and content.count(b'"data"') == 1 and tensor.data == []
    has_binary_data = tensor.parameters and tensor.parameters.binary_data_size is not None
    if not is_only_data or has_binary_data or tensor.datatype not in _FLOAT_DATATYPES:
        return None
    parameters = Parameters(binary_data_size=math.prod(tensor.shape) * _FLOAT_BYTES)
    request.inputs = [InputTensor(name=tensor.name, shape=tensor.shape, datatype="FP64", parameters=parameters)]
    return request


def _parse_document(content: bytes, max_rows: int) -> InferRequest:
    try:
        return InferRequest.model_validate(parse_json(content, max_rows))
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        path = ".".join(map(str, first_error["loc"])) or "the body"
        raise InvalidInputError(f"This is not an inference request: {path}: {first_error['msg']}.") from None


_parse_cached_document = lru_cache(32)(_parse_document)


def describe_inputs(schema: Schema) -> list[TensorMetadata]:
    if schema.is_numeric:
        return [TensorMetadata(name="features", datatype="FP64", shape=[-1, len(schema.features)])]
    return [
        TensorMetadata(name=feature.name, datatype=_FEATURE_DATATYPES[feature.type], shape=[-1])
        for feature in schema.features
    ]


def decode_tensors(
    tensors: list[InputTensor], binary_data: memoryview, decoder: RecordDecoder, check_row_count: Callable[[int], None]
) -> FeatureBatch:
    """Decode one tensor for each feature or, if all are numbers, one of shape [n, features].

    `check_row_count` runs before any decoding.
    """
    buffers = _split_binary_data(tensors, binary_data)
    schema, matcher = decoder.schema, decoder.matcher
    width, first_shape = len(schema.features), tensors[0].shape
    is_text_column = width == 1 and tensors[0].datatype == "BYTES"
    if len(tensors) == 1 and first_shape[1:] == [width] and decoder.is_numeric and not is_text_column:
        check_row_count(first_shape[0])
        numbers, cell_types = _decode_numbers(tensors[0], buffers[0])
        return FeatureBatch(numbers.reshape(-1, width), None if cell_types is None else cell_types.reshape(-1, width))

    matches = matcher.match_columns([tensor.name for tensor in tensors])
    if missing_names := list(matcher.iterate_missing(matches)):
        alternative = f" of shape [n, {width}], or one" if decoder.is_numeric else ""
        raise InvalidInputError(
            f"Send one tensor{alternative} for each feature: "
            f"the first has the shape {first_shape}, and none is named {format_names(missing_names)}."
        )
    row_count = math.prod(tensors[matches[0].column_index].shape[:1])
    check_row_count(row_count)
    if any(tensors[index].shape not in ([row_count], [row_count, 1]) for index, _ in matches.values()):
        raise InvalidInputError("The features' tensors must all have the shape [n] or [n, 1], with the same n.")

    columns = []
    for feature_index, (index, divisor) in matches.items():
        tensor, buffer = tensors[index], buffers[index]
        if schema.features[feature_index].type == "number" and tensor.datatype != "BYTES":
            numbers, cell_types = _decode_numbers(tensor, buffer)
        else:
            numbers, cell_types = decoder.convert_column(feature_index, _decode_cells(tensor, buffer))
        with np.errstate(invalid="ignore", over="ignore"):  # Validation reports values that are not finite.
            columns.append((numbers / divisor, cell_types))
    return FeatureBatch(*stack_columns(columns))


def _split_binary_data(tensors: list[InputTensor], binary_data: memoryview) -> list[memoryview | None]:
    sizes = [tensor.parameters.binary_data_size if tensor.parameters else None for tensor in tensors]
    declared_bytes = sum(filter(None, sizes))
    if declared_bytes != len(binary_data):
        raise InvalidInputError(
            f"The inputs' binary_data_size comes to {declared_bytes} bytes, but {len(binary_data)} follow the JSON."
        )
    buffers = []
    for size in sizes:
        buffers.append(None if size is None else binary_data[:size])
        binary_data = binary_data[size or 0 :]
    return buffers


def _decode_numbers(tensor: InputTensor, buffer: memoryview | None) -> Values:
    dtype = _NUMERIC_DTYPES.get(tensor.datatype)
    if dtype is None:
        raise _create_tensor_error(tensor, f"must have a numeric datatype: one of {', '.join(_NUMERIC_DTYPES)}")
    _require_one_source(tensor, buffer)
    if buffer is not None:
        if (array := _read_array(tensor, buffer, dtype)).dtype == np.float64:
            return array, None
        with np.errstate(invalid="ignore"):
            return array.astype(np.float64), None
    cells = _flatten_data(tensor)
    if (numbers := pack_numbers(cells)) is None:
        numbers, cell_types = parse_column(_NUMBER_PARSER, [_TEXT if type(cell) is str else cell for cell in cells])
    else:
        cell_types = None
    if dtype.kind != "f" and not _fits_integer_type(numbers, dtype):
        raise _create_tensor_error(tensor, f"holds values that {tensor.datatype} cannot: use FP64")
    return numbers, cell_types


def _decode_cells(tensor: InputTensor, buffer: memoryview | None) -> list[Any]:
    """The elements as JSON values."""
    if tensor.datatype not in _DTYPES and tensor.datatype != "BYTES":
        raise _create_tensor_error(tensor, f"must have one of the datatypes BYTES, {', '.join(_DTYPES)}")
    _require_one_source(tensor, buffer)
    if buffer is None:
        cells = _flatten_data(tensor)
    elif tensor.datatype == "BYTES":
        cells = _read_strings(tensor, bytes(buffer))
    else:
        cells = _read_array(tensor, buffer, _DTYPES[tensor.datatype]).tolist()
    if not tensor.parameters or tensor.parameters.content_type != JSON_CONTENT_TYPE:
        return cells
    try:
        return [_parse_json_scalar(cell) for cell in cells]
    except orjson.JSONDecodeError:
        raise _create_tensor_error(
            tensor, f"has the content_type {JSON_CONTENT_TYPE}, so each element must be JSON text"
        ) from None


def _parse_json_scalar(text: Any) -> Any:
    """An array or an object is not a valid cell, so it is not parsed: its values could exhaust memory."""
    return [] if type(text) is str and text.lstrip().startswith(("[", "{")) else orjson.loads(text)


def _require_one_source(tensor: InputTensor, buffer: memoryview | None) -> None:
    if (buffer is None) != (type(tensor.data) is list):
        raise _create_tensor_error(tensor, "must have either a data array or a binary_data_size")


def _read_array(tensor: InputTensor, buffer: memoryview, dtype: np.dtype[Any]) -> np.ndarray:
    expected_bytes = math.prod(tensor.shape) * dtype.itemsize
    if len(buffer) != expected_bytes:
        raise _create_tensor_error(tensor, f"has {len(buffer)} bytes, but its shape needs {expected_bytes}")
    return np.frombuffer(bytes(buffer), dtype)  # The copy aligns it.


def _read_strings(tensor: InputTensor, content: bytes) -> list[str]:
    """Each element is a little-endian uint32 length, and then that many bytes of UTF-8."""
    strings, end = [], 0
    try:
        for _ in range(math.prod(tensor.shape)):
            start = end + _STRING_LENGTH.size
            end = start + _STRING_LENGTH.unpack_from(content, end)[0]
            strings.append(content[start:end].decode())
    except struct.error, UnicodeDecodeError:
        end = -1
    if end != len(content):
        raise _create_tensor_error(tensor, f"must hold {math.prod(tensor.shape)} UTF-8 strings, each after its length")
    return strings


def _flatten_data(tensor: InputTensor) -> list[Any]:
    cells: list[Any] = tensor.data
    if cells and type(cells[0]) is list and len(tensor.shape) > 1:
        if set(map(type, cells)) != {list} or set(map(len, cells)) != {tensor.shape[1]}:
            raise _create_tensor_error(tensor, f"must have {tensor.shape[1]} values in each row")
        cells = list(chain.from_iterable(cells))
    if len(cells) != math.prod(tensor.shape):
        raise _create_tensor_error(tensor, f"has {len(cells)} values, but its shape needs {math.prod(tensor.shape)}")
    return cells


def _fits_integer_type(numbers: FloatArray, dtype: np.dtype[Any]) -> bool:
    """NaN passes, so that validation names its row."""
    limits = np.iinfo(dtype)
    return not ((numbers > np.floor(numbers)) | (numbers < limits.min) | (numbers > limits.max)).any()


def _create_tensor_error(tensor: InputTensor, predicate: str) -> InvalidInputError:
    return InvalidInputError(f"The input {quote_text(tensor.name)} {predicate}.")
