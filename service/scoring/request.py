"""A scoring request, apart from its body."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from iris_service.service.codecs.uploads import is_json_body
from iris_service.service.options import ScoringOptions

type TableFormat = Literal["json", "csv", "parquet"]

_ARRAY_START = ord("[")  # `in` finds an integer several times as fast as `bytes`.


@dataclass(frozen=True, eq=False)  # Hashed by identity: the HTTP layer reuses one for equal requests.
class InferenceRequest:
    model_name: str
    options: ScoringOptions
    response_format: TableFormat | Literal["tensors"]
    content_type: str = ""
    json_length: str | None = None  # The value of `Inference-Header-Content-Length`.
    is_monitored: bool = True

    def is_single_object(self, body: bytes) -> bool:
        """Whether `body` is certainly one flat JSON object, for a micro-batch. `score_body` accepts every body."""
        return self.allows_micro_batch and body.rfind(b"{") == 0 and _ARRAY_START not in body and 0 not in body

    @cached_property
    def allows_micro_batch(self) -> bool:
        return self.response_format == "json" and not (self.options.id or self.options.is_explained)

    def needs_table_codec(self, body: bytes) -> bool:
        if self.response_format == "tensors" or not body:
            return False
        return self.response_format != "json" or not is_json_body(body, self.content_type)
