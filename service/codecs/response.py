"""An encoder's result."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class EncodedResponse(NamedTuple):
    chunks: Iterable[bytes]  # A generator scores as it is consumed, so it may raise.
    content_type: str = "application/json"
    json_length: int | None = None  # Set if binary tensors follow the JSON.
    left_out_rows: Mapping[int, str] = frozendict()  # As in `Table`, so it is complete once `chunks` is consumed.
    row_counts: Mapping[str, int] = frozendict()  # For CSV and Parquet, whose callers would have to parse them.
