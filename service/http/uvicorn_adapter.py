"""Everything that depends on uvicorn's internals, which is why uvicorn is pinned to one minor version."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable, Sized
from functools import lru_cache
from typing import Any, Literal, NamedTuple, cast

import httptools
import orjson
from uvicorn.protocols.http.flow_control import CLOSE_HEADER, FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle
from uvicorn.supervisors import Multiprocess

from iris_service.core.errors import ApplicationError, ClientTimeoutError, UnreadableInputError
from iris_service.service.http.connection import SCOPE_KEY, Connection
from iris_service.service.http.statuses import CLIENT_CLOSED, STATUS_BY_CODE
from iris_service.service.monitoring.logs import log_event

# The supervisor imports this module before it sets the variable that prometheus-client reads as it is imported.
lazy from iris_service.service.dispatch.micro_batch import QueuedBody, Result
lazy from iris_service.service.http.errors import build_error_response
lazy from iris_service.service.http.middleware import FastPathMiddleware
lazy from iris_service.service.http.request_heads import HEAD_TERMINATOR, MAX_HEAD_BYTES, parse_scoring_head
lazy from iris_service.service.http.scoring import JSON_RESPONSE, create_headers

type Phase = Literal["idle", "headers", "body", "processing", "response"]

_MAX_HEADER_BYTES = 2**16
_PARSED_SLICE_BYTES = 2**14
_CHECKS_PER_TIMEOUT = 10


class PipelineFlowControl(FlowControl):
    """uvicorn resumes reading after every response, so a client could queue requests faster than they are answered."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()


class CoalescingTransport(Connection):
    """Wraps a connection's transport, for uvicorn to write to and for the application to query."""

    def __init__(self, transport: asyncio.Transport, flow: FlowControl) -> None:
        self._flow = flow
        self.close, self.abort, self.is_closing = transport.close, transport.abort, transport.is_closing
        self.get_write_buffer_size = transport.get_write_buffer_size
        self.write: Callable[[bytes], None] = transport.write
        self._transport = transport

    async def drain(self) -> None:
        if self._flow.write_paused:
            await self._flow.drain()

    def coalesce_next_writes(self) -> None:
        """uvicorn writes a response's headers and then its body. One packet for both saves a tenth of a row's time."""
        self.write = self._buffer_headers

    def _buffer_headers(self, headers: bytes) -> None:
        self._headers = headers
        self.write = self._write_with_headers

    def _write_with_headers(self, body: bytes) -> None:
        self.write = self._transport.write
        self._transport.write(self._headers + body)


class HttpProtocol(HttpToolsProtocol):
    """Adds limits on headers and on pipelining, half-close and ignored upgrades.

    It aborts a connection that stalls for `timeout_keep_alive`.
    """

    _unparsed = b""
    _header_bytes = 0  # Since the last complete headers or body data, so it bounds chunked trailers too.
    _read_count = 0
    _drain_count = 0
    _stalled_checks = 0
    _last_progress: object = None
    _active_cycle: RequestResponseCycle | None = None  # With pipelining, `cycle` is the last request parsed.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = PipelineFlowControl(transport, self.pipeline)
        self._transport = CoalescingTransport(transport, self.flow)
        self.transport = cast(asyncio.Transport, self._transport)
        self.app_state = {SCOPE_KEY: self._transport}
        self._check_progress()

    def connection_lost(self, exc: Exception | None) -> None:
        self._progress_timer.cancel()
        cycle = self._active_cycle
        if cycle and (not cycle.response_complete or self.flow.write_paused):
            self._fail_request(CLIENT_CLOSED)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        self._read_count += 1
        self._unparsed += data
        if not self._accept_request():
            self._parse_input()

    def eof_received(self) -> bool:  # type: ignore[override]
        """After a half-close, keep the connection open until the complete requests have their responses."""
        cycle = self.cycle
        if cycle is None or cycle.response_complete or cycle.more_body:
            return False
        cycle.keep_alive = False
        return True

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._parse_input()

    def resume_writing(self) -> None:
        self._drain_count += 1
        super().resume_writing()

    def _accept_request(self) -> bool:
        """A subclass returns True if it handles `_unparsed` without uvicorn's parser."""
        return False

    def _parse_input(self) -> None:
        """Stop once a request is queued behind another, because a parsed request is far larger than its bytes."""
        data, offset = self._unparsed, 0
        while offset < len(data) and not (self.pipeline or self.transport.is_closing()):
            self._feed_parser(data[offset : offset + _PARSED_SLICE_BYTES])
            offset += _PARSED_SLICE_BYTES
        self._unparsed = data[offset:]

    def _feed_parser(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":
                    return self._send_error(
                        UnreadableInputError("This server is not a proxy, so it does not take CONNECT.")
                    )
                data = self._restart_without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                return self._send_error(UnreadableInputError("The request is not valid HTTP/1.1."))
        if self._header_bytes > _MAX_HEADER_BYTES:
            message = f"The request's line and headers are over the limit of {_MAX_HEADER_BYTES:,} bytes."
            self._send_error(UnreadableInputError(message))
        return None

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._active_cycle = cycle
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        """Stop uvicorn from starting an upgrade request, whose body httptools skips. It is parsed again instead."""
        return True

    def _restart_without_upgrade(self) -> bytes:
        """Replace the parser, and return the request line and headers without `Upgrade`, for the new one to parse."""
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.
        return b"\r\n".join(lines) + b"\r\n\r\n"

    def _send_error(self, error: ApplicationError) -> None:
        """Respond below the application, and close the connection."""
        status, body = STATUS_BY_CODE[error.code], orjson.dumps(error.to_dict())
        cycle = self._active_cycle
        is_responding = cycle and cycle.response_started and not cycle.response_complete
        self._fail_request(status)
        if not is_responding and not self.transport.is_closing():
            headers = [*create_headers(JSON_RESPONSE, len(body)), CLOSE_HEADER]
            self.transport.write(_format_head(status, headers) + body)
        self.transport.close()

    def _fail_request(self, status: int) -> None:
        """Mark the active request as disconnected, and record the first failure's `status` for the metrics."""
        self._transport.failure_status = self._transport.failure_status or status
        if cycle := self._active_cycle:
            cycle.disconnected = True
            cycle.message_event.set()

    def _get_progress(self) -> tuple[Phase, object]:
        """What the connection is waiting for, and a value that changes when the client advances it."""
        cycle = self.cycle
        if unsent_bytes := self.transport.get_write_buffer_size():
            return "response", (self._drain_count, unsent_bytes)
        if cycle is None or cycle.response_complete:
            # Partial headers are not progress: they must all arrive within one timeout.
            headers_started = self.scope is not None and (cycle is None or cycle.scope is not self.scope)
            return ("headers" if headers_started else "idle"), cycle
        if cycle.more_body and not (self.flow.read_paused or self.pipeline or cycle.waiting_for_100_continue):
            return "body", self._read_count
        return "processing", None

    def _check_progress(self) -> None:
        timeout = self.timeout_keep_alive
        self._progress_timer = self.loop.call_later(timeout / _CHECKS_PER_TIMEOUT, self._check_progress)
        phase, _ = progress = self._get_progress()
        stalled = phase != "processing" and progress == self._last_progress
        self._last_progress = progress
        self._stalled_checks = self._stalled_checks + 1 if stalled else 0
        if self._stalled_checks < _CHECKS_PER_TIMEOUT:
            return
        self._progress_timer.cancel()
        if phase != "idle":
            log_event("client_timeout", logging.WARNING, phase=phase, seconds=timeout)
            self._fail_request(STATUS_BY_CODE["too_slow"])
        if phase in ("headers", "body"):
            message = f"The request's {phase} did not arrive for {timeout} s (max_client_seconds): send it again."
            self._send_error(ClientTimeoutError(message))
        self.transport.abort()


class _UndeliveredResponse(NamedTuple):
    """One that filled the write buffer. Its status is not final until the client has taken it."""

    route_template: str
    status: int
    start_time: float


class ScoringProtocol(HttpProtocol):
    """Answers a small scoring request with no ASGI task, which would take longer than scoring a row.

    Such a request stays in `_unparsed` until it is answered. If anything else happens to the connection before then,
    `_parse_input` cancels it here and gives its bytes to uvicorn, so that every unusual case has one implementation.
    """

    app: FastPathMiddleware
    _is_between_requests = True  # The state of uvicorn's parser.
    _route_template: str | None = None  # Set while a request is held here.
    _start_time = 0.0
    _queued: QueuedBody | None = None  # Set while that request is in a micro-batch.
    _undelivered: _UndeliveredResponse | None = None
    _response_count = 0

    def connection_lost(self, exc: Exception | None) -> None:
        counter = self.app.state.request_counter
        if self._route_template:
            counter.add_request(self._route_template, CLIENT_CLOSED, self._start_time)
            self._release_request()
        elif response := self._undelivered:
            counter.add_request(*response._replace(status=self._transport.failure_status or CLIENT_CLOSED))
        super().connection_lost(exc)

    def eof_received(self) -> bool:  # type: ignore[override]
        self._parse_input()
        return super().eof_received()

    def shutdown(self) -> None:
        self._parse_input()
        super().shutdown()

    def retire(self, within: float) -> None:
        self._parse_input()
        super().retire(within)

    def resume_writing(self) -> None:
        if self._undelivered:
            self.app.state.request_counter.add_request(*self._undelivered)
            self._undelivered = None
        super().resume_writing()

    def on_message_begin(self) -> None:
        self._is_between_requests = False
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._is_between_requests = True
        super().on_message_complete()

    def _accept_request(self) -> bool:
        """Submit the request in `_unparsed`, or wait for its body. Return False if uvicorn must take it."""
        is_idle = (
            self._is_between_requests and not self._queued and (self.cycle is None or self.cycle.response_complete)
        )
        if not is_idle or self.flow.write_paused or self.deadline != math.inf:
            return False
        head_bytes, terminator, body = self._unparsed.partition(HEAD_TERMINATOR)
        head = parse_scoring_head(self.app, head_bytes) if terminator and len(head_bytes) <= MAX_HEAD_BYTES else None
        if not head:
            return False
        route_template, request, routing_key, content_length = head
        if not self._route_template:
            self._route_template, self._start_time = route_template, time.perf_counter()
        if self.timeout_keep_alive_task:
            self._unset_keepalive_if_required()
        if len(body) != content_length:
            return len(body) < content_length
        self._queued = QueuedBody(body, routing_key, self._send_result)
        try:
            self.app.state.micro_batcher.submit_body(request, self._queued, len(self.connections) == 1)
        except Exception as error:
            self._send_result(error)
        return True

    def _send_result(self, result: Result) -> None:
        default_headers = self.server_state.default_headers
        if isinstance(result, bytes):
            self._send_response(200, _format_json_head(len(result), *default_headers) + result)
        elif result is None:
            self._parse_input()
        elif isinstance(result, Exception):
            response = build_error_response(result)
            head = _format_head(response.status_code, default_headers + response.raw_headers)
            self._send_response(response.status_code, head + response.body)
        else:
            [content] = result.chunks
            self._send_response(
                200, _format_head(200, default_headers + create_headers(result, len(content))) + content
            )

    def _send_response(self, status: int, response: bytes) -> None:
        route_template = self._route_template
        if not route_template or self.transport.is_closing():  # `connection_lost` counts the request.
            return
        self._unparsed, self._route_template, self._queued = b"", None, None
        self._response_count += 1
        self.transport.write(response)
        if self.flow.write_paused:
            self._undelivered = _UndeliveredResponse(route_template, status, self._start_time)
        else:
            self.app.state.request_counter.add_request(route_template, status, self._start_time)

    def _release_request(self) -> None:
        if self._queued:
            self._queued.is_cancelled = True
        self._route_template = self._queued = None

    def _parse_input(self) -> None:
        self._release_request()
        super()._parse_input()

    def _get_progress(self) -> tuple[Phase, object]:
        phase, progress = super()._get_progress()
        return phase, (progress, self._response_count)

    def _check_progress(self) -> None:
        self._parse_input()
        super()._check_progress()


def _format_head(status: int, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return STATUS_LINE[status] + b"".join([b"%b: %b\r\n" % header for header in headers]) + b"\r\n"


@lru_cache(256)
def _format_json_head(content_length: int, *default_headers: tuple[bytes, bytes]) -> bytes:
    return _format_head(200, [*default_headers, *create_headers(JSON_RESPONSE, content_length)])


class Supervisor(Multiprocess):
    def join_all(self) -> None:
        """Close the listener first. Otherwise new clients would queue on it, unanswered, while the workers finish."""
        for listener in self.sockets:
            listener.close()
        super().join_all()
