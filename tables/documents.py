"""Parsing JSON documents. This is on the request path, so it imports no data frame library."""

import codecs
import re
from typing import Any

import orjson
from pydantic_core import from_json

from iris_service.core.errors import TooLargeError, UnreadableInputError

_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_JSON_LINES_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+[\[{][^\r\n]*[\]}][ \t]*[\r\n]\s*[\[{]")


def is_json_document(content: bytes) -> bool:
    """Whether `content` starts like one JSON object or array, and not like JSON Lines or another table format."""
    if b"\0" in content[:4] or not _JSON_START.match(content):
        return False
    return (b"\n" not in content and b"\r" not in content) or not _JSON_LINES_START.match(content)


def parse_json(content: bytes, max_rows: int | None = None) -> Any:
    if max_rows:
        # The 3 bytes of `{},` become a dict of 64, so count containers before parsing.
        max_containers = 4 * max_rows + 1000
        if len(content) > max_containers and content.count(b"{") + content.count(b"[") > max_containers:
            raise create_row_limit_error(max_rows)
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        pass
    try:
        # Python and pandas write NaN and Infinity, which are not JSON. Parse them, so that the error names their row.
        return from_json(content, allow_inf_nan=True)
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "it is nested too deeply")
        raise UnreadableInputError(f"The JSON cannot be read: {cause}.") from None


def create_unpacked_size_error(max_bytes: int) -> TooLargeError:
    return TooLargeError(
        f"The file unpacks to more than the limit of {max_bytes:,} bytes (max_body_bytes): send it in parts."
    )


def create_row_limit_error(max_rows: int) -> TooLargeError:
    return TooLargeError(f"There are more rows than the limit of {max_rows:,} (max_rows): send them in parts.")
