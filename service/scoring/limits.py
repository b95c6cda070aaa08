"""Limits on the size of a scoring response."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import orjson

from iris_service.core.errors import TooLargeError
from iris_service.core.outputs import OutputSpecs, OutputType
from iris_service.service.settings import ServerSettings
from iris_service.tables.documents import create_row_limit_error

NUMBER_BYTES = 20  # A float64 as text.
ROW_OVERHEAD_BYTES = 64  # Field names, separators and flags.


class RowSize(NamedTuple):
    """The size of one row's outputs."""

    number_count: int
    byte_count: int


@lru_cache(128)
def estimate_row_size(specs: OutputSpecs, repeats_labels: bool) -> RowSize:
    """A JSON row `repeats_labels`, as the keys of its probabilities."""
    number_count = label_bytes = 0
    for spec in specs:
        label_lengths = [len(orjson.dumps(label)) for label in spec.labels]
        if spec.type is OutputType.LABEL:
            label_bytes += max(label_lengths)
        elif spec.type is OutputType.LABEL_SET:
            label_bytes += sum(label_lengths)
        elif spec.type not in (OutputType.INTEGER, OutputType.BOOLEAN):
            number_count += len(spec.columns)
            label_bytes += sum(label_lengths) if repeats_labels else 0
    return RowSize(number_count, label_bytes + number_count * NUMBER_BYTES)


def check_row_count(row_size: RowSize, settings: ServerSettings, row_count: int) -> None:
    """Reject a request before its rows are scored."""
    if row_count > settings.max_rows:
        raise create_row_limit_error(settings.max_rows)
    if row_count * row_size.number_count > settings.max_probabilities:
        raise TooLargeError(
            f"The request would pass the limit of {settings.max_probabilities:,} probabilities (max_probabilities): "
            f"send at most {settings.max_probabilities // row_size.number_count:,} rows at a time."
        )
    if row_count * row_size.byte_count > settings.max_reply_bytes:
        raise _create_size_error(settings.max_reply_bytes)


def check_explained_rows(cost_per_row: int, settings: ServerSettings, row_count: int) -> None:
    """One row is always allowed."""
    if row_count > (max_rows := max(1, settings.max_explanation_cost // cost_per_row)):
        raise TooLargeError(
            f"explain takes at most {max_rows:,} rows at a time for this version (max_explanation_cost): "
            "send fewer, or use the predict command."
        )


def limit_response_size(chunks: Iterable[bytes], max_bytes: int) -> Iterator[bytes]:
    total_bytes = 0
    for chunk in chunks:
        total_bytes += len(chunk)
        if total_bytes > max_bytes:
            raise _create_size_error(max_bytes)
        yield chunk


def _create_size_error(max_bytes: int) -> TooLargeError:
    return TooLargeError(f"The reply would pass the limit of {max_bytes:,} bytes (max_reply_bytes): send fewer rows.")
