"""The ASGI handler of the scoring routes."""

import asyncio
from functools import lru_cache

import mimeparse
from fastapi import Response
from starlette.types import Message, Receive, Scope, Send

from iris_service.core.settings import parse_query, validate_settings
from iris_service.service.buffers import Buffer
from iris_service.service.codecs.response import EncodedResponse
from iris_service.service.codecs.uploads import extract_charset
from iris_service.service.dispatch.costs import MAX_INLINE_BYTES, MAX_UNSTREAMED_BYTES
from iris_service.service.http.body import read_body
from iris_service.service.http.connection import Connection, get_connection
from iris_service.service.options import ScoringOptions, TensorOptions
from iris_service.service.scoring.request import InferenceRequest, TableFormat
from iris_service.service.state import ApplicationState
from iris_service.tables.options import PARQUET_MEDIA_TYPE

ROUTING_KEY_HEADER = b"x-routing-key"
JSON_RESPONSE = EncodedResponse(())
_TABLE_FORMATS: dict[str, TableFormat] = {"text/csv": "csv", PARQUET_MEDIA_TYPE: "parquet"}


class ScoringResponse(Response):
    """Reads and scores the request as it is sent. It holds only path parameters, so one can serve many requests."""

    def __init__(self, model_name: str, options_type: type[ScoringOptions], version_number: int | None = None) -> None:
        super().__init__()
        self._target = model_name, options_type, version_number

    def parse_request(self, query_string: bytes, headers: dict[bytes, bytes]) -> InferenceRequest:
        return _parse_request(
            *self._target,
            query_string,
            headers.get(b"content-type", b""),
            headers.get(b"accept", b""),
            headers.get(b"inference-header-content-length"),
            headers.get(b"x-monitor", b"true"),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state: ApplicationState = scope["app"].state["application"]
        connection = get_connection(scope)
        headers = dict(scope["headers"])
        with Buffer(state.buffer_budget) as body:
            await read_body(headers, receive, body, state.settings.max_body_bytes)
            request = self.parse_request(scope["query_string"], headers)
            routing_key = headers.get(ROUTING_KEY_HEADER)
            body_prefix = await body.read(MAX_INLINE_BYTES)
            if body.size <= MAX_INLINE_BYTES and request.is_single_object(body_prefix):
                content = await state.micro_batcher.score_object(request, body_prefix, routing_key)
                await _send_bytes(connection, send, JSON_RESPONSE, content)
                return
            with Buffer(state.buffer_budget) as output:
                response = await state.dispatcher.score_request(request, routing_key, body, body_prefix, output)
                if output.size <= MAX_UNSTREAMED_BYTES:
                    await _send_bytes(connection, send, response, await output.read(MAX_UNSTREAMED_BYTES))
                else:
                    await _stream_buffer(connection, send, response, output)


@lru_cache(128)
def _parse_request(
    model_name: str,
    options_type: type[ScoringOptions],
    version_number: int | None,
    query_string: bytes,
    content_type: bytes,
    accept: bytes,
    json_length: bytes | None,
    monitor: bytes,
) -> InferenceRequest:
    is_monitored = monitor.strip().lower() != b"false"
    if options_type is TensorOptions:
        length = None if json_length is None else json_length.decode("latin-1")
        return InferenceRequest(model_name, TensorOptions(version=version_number), "tensors", "", length, is_monitored)
    content_type_text = content_type.decode("latin-1")
    query = parse_query(query_string.decode("latin-1"))
    options = validate_settings(options_type, extract_charset(content_type_text) | query)
    response_format = _select_format(accept.decode("latin-1").lower())
    return InferenceRequest(model_name, options, response_format, content_type_text, is_monitored=is_monitored)


def _select_format(accept: str) -> TableFormat:
    """JSON, unless `accept` names another format and ranks it higher. With equal weights, the first listed wins."""
    named_types = [media_type for media_type in _TABLE_FORMATS if media_type in accept]
    if not named_types:
        return "json"
    offered = sorted([*named_types, "application/json"], key=accept.find, reverse=True)  # The last wins a tie.
    try:
        return _TABLE_FORMATS.get(mimeparse.best_match(offered, accept), "json")
    except ValueError:
        return "json"


async def _send_bytes(connection: Connection, send: Send, response: EncodedResponse, content: bytes) -> None:
    connection.coalesce_next_writes()
    await send(_create_start_message(response, len(content)))
    await send({"type": "http.response.body", "body": content})


async def _stream_buffer(connection: Connection, send: Send, response: EncodedResponse, content: Buffer) -> None:
    await send(_create_start_message(response, content.size))
    async for chunk in content:
        if connection.failure_status:
            break
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await asyncio.sleep(0)
    await send({"type": "http.response.body", "body": b""})


def _create_start_message(response: EncodedResponse, content_length: int) -> Message:
    return {"type": "http.response.start", "status": 200, "headers": create_headers(response, content_length)}


def create_headers(response: EncodedResponse, content_length: int) -> list[tuple[bytes, bytes]]:
    headers = [(b"content-type", response.content_type.encode()), (b"content-length", b"%d" % content_length)]
    if response.json_length is not None:
        headers.append((b"inference-header-content-length", b"%d" % response.json_length))
    if response.left_out_rows:
        headers.append((b"left-out-rows", b", ".join(b"%d" % number for number in sorted(response.left_out_rows))))
    if response.row_counts:
        counts = ", ".join(f"{name}={count}" for name, count in response.row_counts.items())
        headers.append((b"row-counts", counts.encode()))
    return headers
