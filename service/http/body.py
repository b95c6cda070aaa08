"""Reading a request's body, within the size limit and decompressed."""

import asyncio
import zlib

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from iris_service.core.errors import TooLargeError, UnreadableInputError
from iris_service.service.buffers import CHUNK_BYTES, Buffer


async def read_body(headers: dict[bytes, bytes], receive: Receive, body: Buffer, max_bytes: int) -> None:
    """Write the whole body to `body`, or raise."""
    declared_bytes = parse_content_length(headers)
    if declared_bytes > max_bytes:
        raise _create_size_error(max_bytes)
    decompressor = _create_decompressor(headers[b"content-encoding"]) if b"content-encoding" in headers else None
    received_bytes, more_body = 0, True
    while more_body:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        chunk, more_body = message.get("body", b""), message.get("more_body", False)
        received_bytes += len(chunk)
        if received_bytes > max_bytes:
            raise _create_size_error(max_bytes)
        if decompressor:
            await _decompress_chunk(decompressor, chunk, body, max_bytes)
        else:
            await body.write(chunk)
    # An empty body selects a route's defaults, so a lost one must never be treated as empty.
    if received_bytes < declared_bytes:
        raise UnreadableInputError(
            f"The body has {received_bytes:,} of the {declared_bytes:,} bytes in Content-Length."
        )
    if decompressor and received_bytes and not decompressor.eof:
        raise UnreadableInputError("The compressed body is truncated: send all of it.")


def parse_content_length(headers: dict[bytes, bytes]) -> int:
    """The HTTP parser allows more leading zeros than `int` does."""
    return int(headers.get(b"content-length", b"").lstrip(b"0") or 0)


def _create_decompressor(encoding: bytes) -> zlib._Decompress | None:
    if encoding.lower() in (b"gzip", b"x-gzip", b"deflate"):
        return zlib.decompressobj(zlib.MAX_WBITS | 32)  # Accepts a gzip or a zlib header.
    if encoding.lower() not in (b"", b"identity"):
        raise UnreadableInputError("That Content-Encoding is not supported: use gzip, deflate or none.")
    return None


async def _decompress_chunk(decompressor: zlib._Decompress, chunk: bytes, body: Buffer, max_bytes: int) -> None:
    while True:
        try:
            output = decompressor.decompress(chunk, CHUNK_BYTES)
        except zlib.error:
            raise UnreadableInputError("The body is not compressed as its Content-Encoding says.") from None
        if decompressor.unused_data:
            raise UnreadableInputError("The body continues after its compressed data: send one gzip or deflate stream.")
        if body.size + len(output) > max_bytes:
            raise _create_size_error(max_bytes)
        await body.write(output)
        if len(output) < CHUNK_BYTES:
            return
        chunk = decompressor.unconsumed_tail
        await asyncio.sleep(0)


def _create_size_error(max_bytes: int) -> TooLargeError:
    return TooLargeError(f"The body is over the limit of {max_bytes:,} bytes (max_body_bytes): send it in parts.")
