"""Decode, predict and encode. The worker, its subprocesses and the command line all call these functions."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, BinaryIO

from iris_service.core.errors import InvalidInputError, UnreadableInputError
from iris_service.core.outputs import CLUSTER_INDEX, Outputs
from iris_service.service.codecs.identifiers import encode_record_ids, find_id_field
from iris_service.service.codecs.json import encode_batches, encode_rows
from iris_service.service.codecs.response import EncodedResponse
from iris_service.service.codecs.tensor_inputs import decode_tensors, parse_infer_request
from iris_service.service.codecs.tensor_outputs import encode_tensors, select_outputs
from iris_service.service.codecs.uploads import extract_file, is_json_body
from iris_service.service.inference import InferenceSession
from iris_service.service.scoring.limits import (
    NUMBER_BYTES,
    ROW_OVERHEAD_BYTES,
    check_explained_rows,
    check_row_count,
    estimate_row_size,
    limit_response_size,
)
from iris_service.service.scoring.request import InferenceRequest, TableFormat
from iris_service.service.settings import ServerSettings
from iris_service.tables.documents import parse_json
from iris_service.tables.layouts import extract_records
from iris_service.tables.options import PARQUET_MEDIA_TYPE
lazy from iris_service.service.codecs.tables import (
    DecodedTable,
    decode_file,
    decode_records,
    encode_block_ids,
    encode_csv,
    encode_parquet_file,
)

_RECORD_BLOCK_BYTES = 2 * 2**20
_TABLE_BLOCK_BYTES = 16 * 2**20
_EXPLAINED_BLOCK_ROWS = 64  # Under a second of work, so that even a small file is shared among threads.
_CONTENT_TYPES = {"json": "application/json", "csv": "text/csv; charset=utf-8", "parquet": PARQUET_MEDIA_TYPE}

type RowCountCallback = Callable[[int], None]


def score_body(
    session: InferenceSession, request: InferenceRequest, body: bytes, settings: ServerSettings
) -> EncodedResponse:
    """Score an HTTP request's body, in any format."""
    if not body:
        raise UnreadableInputError("The body is empty: send a row of features, an array of rows, or a table.")
    row_size = estimate_row_size(session.output_specs, request.response_format == "json")

    def check_size(row_count: int) -> None:
        check_row_count(row_size, settings, row_count)
        if session.options.is_explained:
            check_explained_rows(session.model.explainer.cost_per_row, settings, row_count)

    if request.response_format == "tensors":
        return _score_tensors(session, body, request.json_length, settings.max_rows, check_size)

    table_format = request.response_format
    if is_json_body(body, request.content_type):
        response = _score_document(
            session, parse_json(body, settings.max_rows), table_format, check_size, settings.max_rows
        )
    else:
        file = extract_file(body, request.content_type)
        response = score_file(session, file, table_format, check_size, settings.max_body_bytes)
    return EncodedResponse(limit_response_size(response.chunks, settings.max_reply_bytes), *response[1:])


def score_objects(session: InferenceSession, records: list[Any]) -> list[bytes | InvalidInputError]:
    """Score single-row requests as one batch, and return the response or the error of each."""
    outputs = session.predict(session.decode_records(records), keep_invalid=True)
    results: list[bytes | InvalidInputError] = [*encode_rows(outputs, with_version=True)]
    if outputs.errors and session.options.invalid == "error":
        for row_index in outputs.errors.indices:
            # It is row 1 to its sender.
            results[row_index] = outputs.errors.create_error([row_index], offset=-row_index)
    return results


def score_arrays(
    session: InferenceSession, bodies: Sequence[bytes], settings: ServerSettings
) -> list[EncodedResponse] | None:
    """As `score_body` for small JSON requests of many rows, in one batch. None if any needs scoring by itself."""
    feature_names = session.model.record_decoder.matcher.feature_names
    records: list[Any] = []
    boundaries = [0]
    try:
        for body in bodies:
            if (body_records := extract_records(parse_json(body), feature_names, settings.max_rows)) is None:
                return None
            records += body_records
            boundaries.append(len(records))
        check_row_count(estimate_row_size(session.output_specs, True), settings, len(records))
        rows = encode_rows(session.predict(session.decode_records(records)))
    except Exception:  # `score_body` raises it again, for the request that caused it.
        return None
    documents = (encode_batches(session.model.version_number, [rows[start:end]]) for start, end in pairwise(boundaries))
    return [EncodedResponse(limit_response_size(chunks, settings.max_reply_bytes)) for chunks in documents]


def score_file(
    session: InferenceSession,
    file: BinaryIO,
    table_format: TableFormat,
    on_rows: RowCountCallback,
    max_bytes: int | None = None,
) -> EncodedResponse:
    """`on_rows` takes the number of rows read, before they are scored."""
    decoded = decode_file(file, session.options, session.model.record_decoder, session.imputes, max_bytes)
    return _score_table(session, decoded, table_format, on_rows)


def compute_table_block_rows(session: InferenceSession, repeats_labels: bool = False) -> int:
    """The most rows of a table to score at once."""
    if session.options.is_explained:
        return _EXPLAINED_BLOCK_ROWS
    row_bytes = ROW_OVERHEAD_BYTES + estimate_row_size(session.output_specs, repeats_labels).byte_count
    return 1 + _TABLE_BLOCK_BYTES // max(row_bytes, session.model.feature_count)  # A table may lack features.


def _score_document(
    session: InferenceSession, document: Any, table_format: TableFormat, check_size: RowCountCallback, max_rows: int
) -> EncodedResponse:
    model = session.model
    feature_names = model.record_decoder.matcher.feature_names
    records = extract_records(document, feature_names, max_rows)
    is_single = records is None
    records = [document] if records is None else records
    check_size(len(records))
    if table_format != "json":
        table = decode_records(records, session.options, feature_names, session.decode_records)
        return _score_table(session, table, table_format, check_size)

    ids = encode_record_ids(records, session.options.id) if session.options.id else None
    row_bytes = estimate_row_size(session.output_specs, True).byte_count + NUMBER_BYTES * len(feature_names)
    block_rows = 1 + _RECORD_BLOCK_BYTES // row_bytes

    def score_block(offset: int) -> Outputs:
        outputs = session.predict(session.decode_records(records[offset : offset + block_rows], offset))
        return outputs._replace(ids=ids[offset : offset + block_rows]) if ids else outputs

    if is_single:
        return EncodedResponse(encode_rows(score_block(0), with_version=True))
    batches = (encode_rows(score_block(offset)) for offset in range(0, len(records), block_rows))
    return EncodedResponse(encode_batches(model.version_number, batches))


def _score_table(
    session: InferenceSession, decoded: DecodedTable, table_format: TableFormat, on_rows: RowCountCallback
) -> EncodedResponse:
    table, max_rows = decoded.table, compute_table_block_rows(session, repeats_labels=table_format == "json")
    scored_blocks = session.predict_blocks(decoded.iterate_batches(max_rows, on_rows))
    if id_name := session.options.id:  # A table response already has every column.
        id_index = table.column_names.index(find_id_field(table.column_names, id_name))
    if table_format == "json":
        if id_name:
            scored_blocks = (
                (block, outputs._replace(ids=encode_block_ids(block, id_index))) for block, outputs in scored_blocks
            )
        chunks = encode_batches(
            session.model.version_number, (encode_rows(outputs) for _, outputs in scored_blocks), table.left_out_rows
        )
    else:
        encode = encode_csv if table_format == "csv" else encode_parquet_file
        chunks = encode(table, session.output_specs, scored_blocks, session.options.invalid == "skip")
    return EncodedResponse(chunks, _CONTENT_TYPES[table_format], left_out_rows=table.left_out_rows)


def _score_tensors(
    session: InferenceSession, body: bytes, json_length: str | None, max_rows: int, check_size: RowCountCallback
) -> EncodedResponse:
    request, binary_data = parse_infer_request(body, json_length, max_rows)
    selection = select_outputs(request, session.output_specs, session.model.version.has_clusters)
    batch = decode_tensors(request.inputs, binary_data, session.model.record_decoder, check_size)
    return encode_tensors(session.predict(batch, with_cluster=CLUSTER_INDEX in selection), selection, request)
