"""Which requests are cheap enough to score on the event loop."""

from iris_service.service.inference import InferenceSession
from iris_service.service.scoring.limits import ROW_OVERHEAD_BYTES, estimate_row_size
from iris_service.service.scoring.request import InferenceRequest

MAX_INLINE_BYTES = 2**17  # About two milliseconds of work.
MAX_UNSTREAMED_BYTES = 2**20


def estimate_cost(session: InferenceSession, body_size: int) -> int:
    cost = body_size * session.model.cost_per_byte
    # With `impute`, a row of one key costs as much as a whole row.
    return cost * session.model.feature_count if session.imputes else cost


def is_inline(session: InferenceSession, request: InferenceRequest, body_size: int, body_prefix: bytes) -> bool:
    is_cheap = estimate_cost(session, body_size) <= MAX_INLINE_BYTES and not request.options.is_explained
    return is_cheap and not request.needs_table_codec(body_prefix)


def has_small_response(session: InferenceSession, request: InferenceRequest, body_size: int) -> bool:
    """A valid row has at least a byte for each feature. With `impute` or `skip`, any byte can be a row."""
    is_complete = not session.imputes and request.options.invalid == "error"
    max_rows = body_size // session.model.feature_count if is_complete else body_size
    is_json = request.response_format == "json"
    row_bytes = estimate_row_size(session.output_specs, is_json).byte_count + ROW_OVERHEAD_BYTES * is_json
    return max_rows * row_bytes <= MAX_UNSTREAMED_BYTES
