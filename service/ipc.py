"""Length-prefixed frames on the pipes between a worker and its subprocesses. A message is one pickled frame."""

import pickle
import struct
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator
from typing import Any, BinaryIO

from iris_service.service.buffers import CHUNK_BYTES

_LENGTH = struct.Struct("<Q")


def send_frame(writer: StreamWriter | BinaryIO, payload: bytes) -> None:
    writer.writelines([_LENGTH.pack(len(payload)), payload])


def send_message(writer: StreamWriter | BinaryIO, message: object) -> None:
    send_frame(writer, pickle.dumps(message))


def read_message(file: BinaryIO) -> Any:
    """The blocking form of `receive_message`. Both raise `EOFError` if the pipe closes."""
    (length,) = _LENGTH.unpack(_read_exactly(file, _LENGTH.size))
    return pickle.loads(_read_exactly(file, length))


async def receive_message(reader: StreamReader) -> Any:
    return pickle.loads(await reader.readexactly(await _receive_length(reader)))


async def receive_stream(reader: StreamReader) -> AsyncIterator[bytes]:
    """The content of the frames before the next empty one, in chunks small enough not to block the event loop."""
    while remaining_bytes := await _receive_length(reader):
        while remaining_bytes:
            chunk = await reader.read(min(remaining_bytes, CHUNK_BYTES))
            if not chunk:
                raise EOFError
            remaining_bytes -= len(chunk)
            yield chunk


async def _receive_length(reader: StreamReader) -> int:
    (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
    return int(length)


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    content = file.read(size)
    if len(content) < size:
        raise EOFError
    return content
