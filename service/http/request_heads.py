"""Recognizing, from its request line and headers, a scoring request that can be answered without ASGI."""

from functools import lru_cache
from typing import NamedTuple

import httptools

from iris_service.service.dispatch.costs import MAX_INLINE_BYTES
from iris_service.service.http.authorization import allows_scoring_without_store
from iris_service.service.http.body import parse_content_length
from iris_service.service.http.middleware import FastPathMiddleware
from iris_service.service.http.scoring import ROUTING_KEY_HEADER
from iris_service.service.scoring.request import InferenceRequest

MAX_HEAD_BYTES = 2**13
HEAD_TERMINATOR = b"\r\n\r\n"

_ASGI_ONLY_HEADERS = frozenset([b"transfer-encoding", b"content-encoding", b"expect", b"upgrade"])


class ScoringHead(NamedTuple):
    route_template: str
    request: InferenceRequest
    routing_key: bytes | None
    content_length: int


class _HeadCollector:
    """The callbacks of an `httptools` parser."""

    def __init__(self) -> None:
        self.url = b""
        self.headers: list[tuple[bytes, bytes]] = []

    def on_url(self, url: bytes) -> None:
        self.url = url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip(b" \t")))


@lru_cache(256)  # A client's requests usually differ only in their bodies.
def parse_scoring_head(app: FastPathMiddleware, head: bytes) -> ScoringHead | None:
    """None unless `head`, which lacks its terminator, starts a small, valid and authorized keep-alive request."""
    if not head.startswith(b"POST /"):
        return None
    collector = _HeadCollector()
    parser = httptools.HttpRequestParser(collector)
    try:
        parser.feed_data(head + HEAD_TERMINATOR)
        url = httptools.parse_url(collector.url)
        match = app.match_path(url.path.decode("ascii"))
    except httptools.HttpParserError, httptools.HttpParserUpgrade, UnicodeDecodeError:
        return None
    headers = dict(collector.headers)
    is_plain = len(headers) == len(collector.headers) and b"host" in headers and _ASGI_ONLY_HEADERS.isdisjoint(headers)
    if not (match and is_plain and parser.get_http_version() == "1.1" and parser.should_keep_alive()):
        return None
    if not allows_scoring_without_store(app.state.settings, headers):  # The ASGI path tries the store's token.
        return None
    content_length = parse_content_length(headers)
    if not 0 < content_length <= min(MAX_INLINE_BYTES, app.state.settings.max_body_bytes):
        return None
    route_template, handler = match
    try:
        request = handler.parse_request(url.query or b"", headers)
    except Exception:  # The ASGI path raises it again, and responds.
        return None
    return ScoringHead(route_template, request, headers.get(ROUTING_KEY_HEADER), content_length)
