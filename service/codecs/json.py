"""Encoding outputs as JSON, with one object for each row."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial

import numpy as np
import orjson

from iris_service.core.outputs import Outputs, OutputSpec, OutputSpecs, OutputType, decode_label_sets

_BOOLEANS = [b"false", b"true"]
_MAX_LISTED_NUMBERS = 16  # orjson starts faster on a list than on an array.


class _RowEncoder:
    """Fills a byte template for each row, which is faster than building a dict for each and serializing it."""

    def __init__(self, specs: OutputSpecs) -> None:
        self._column_encoders = [(spec.name, _create_column_encoder(spec)) for spec in specs]
        fields = [_encode_key(spec.name) + _create_template(spec) for spec in specs]
        self._template = b"{" + b",".join(fields)

    def encode_rows(self, outputs: Outputs, ending: bytes) -> list[bytes]:
        """One object for each valid row. `ending` closes each object."""
        columns: list[Iterable[bytes]] = []
        for name, encode_columns in self._column_encoders:
            columns += encode_columns(outputs.arrays[name])
        return list(map((self._template + ending).__mod__, zip(*columns)))  # noqa: B905


_get_row_encoder = lru_cache(64)(_RowEncoder)


def encode_rows(outputs: Outputs, with_version: bool = False) -> list[bytes]:
    """One JSON object for each row, in order. An invalid row has an `error` and no outputs."""
    ending = b',"version":%d}' % outputs.version_number if with_version else b"}"
    rows = _get_row_encoder(outputs.specs).encode_rows(outputs, ending)
    if errors := outputs.errors:
        valid_rows = iter(rows)
        rows = [
            next(valid_rows) if is_valid else b'{"error":' + orjson.dumps(errors.describe_row(row_index)) + ending
            for row_index, is_valid in enumerate(errors.is_valid.tolist())
        ]
    if outputs.ids is None:
        return rows
    return [b'{"id":%b,%b' % (row_id, row[1:]) for row_id, row in zip(outputs.ids, rows, strict=True)]


def encode_batches(
    version_number: int, batches: Iterable[list[bytes]], left_out_rows: Mapping[int, str] = frozendict()
) -> Iterator[bytes]:
    """The response to a request of many rows, in chunks. Each of `batches` is from `encode_rows`."""
    yield b'{"version":%d,"predictions":[' % version_number
    separator = b""
    for rows in filter(None, batches):
        yield separator + b",".join(rows)
        separator = b","
    left_out = [{"row": row_number, "reason": reason} for row_number, reason in sorted(left_out_rows.items())]
    yield b'],"left_out":%b}' % orjson.dumps(left_out) if left_out else b"]}"


def _encode_key(key: str | None) -> bytes:
    return orjson.dumps(key).replace(b"%", b"%%") + b":"


def _create_template(spec: OutputSpec) -> bytes:
    if spec.type not in (OutputType.NUMBER_PER_LABEL, OutputType.EXPLANATION):
        return b"[%b,%b]" if spec.type is OutputType.INTERVAL else b"%b"
    numbers = b"{" + b",".join(_encode_key(label) + b"%b" for label in spec.labels) + b"}"
    return b'{"baseline":%b,"contributions":' + numbers + b"}" if spec.type is OutputType.EXPLANATION else numbers


def _create_column_encoder(spec: OutputSpec) -> Callable[[np.ndarray], list[Iterable[bytes]]]:
    """A function from the output's array to the JSON values for each of its placeholders in the template."""
    if spec.type in (OutputType.LABEL, OutputType.BOOLEAN):
        get_value = (list(map(orjson.dumps, spec.labels)) or _BOOLEANS).__getitem__
        return lambda array: [map(get_value, array.tolist())]
    if spec.type is OutputType.LABEL_SET:
        return partial(_encode_label_sets, spec)
    # Each placeholder draws from one iterator over the numbers in row-major order.
    placeholder_count = len(spec.columns)
    return lambda array: [iter(_encode_numbers(array.T))] * placeholder_count


def _encode_label_sets(spec: OutputSpec, array: np.ndarray) -> list[Iterable[bytes]]:
    label_sets, set_indices = decode_label_sets(spec, array)
    return [map(list(map(orjson.dumps, label_sets)).__getitem__, set_indices.tolist())]


def _encode_numbers(array: np.ndarray) -> list[bytes]:
    """In row-major order."""
    if array.size <= _MAX_LISTED_NUMBERS:
        return orjson.dumps(array.tolist()).translate(None, b"[]").split(b",") if len(array) else []
    return orjson.dumps(array.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
