"""Telling a JSON body from a file, and extracting the file from a multipart body."""

import io
import re
from typing import Any

lazy from python_multipart import create_form_parser  # Only subprocesses and imports parse multipart bodies.

from iris_service.core.errors import InvalidInputError, UnreadableInputError
from iris_service.tables.documents import is_json_document

_MAX_MALFORMED_JSON_BYTES = 1000


def is_json_body(body: bytes, content_type: str) -> bool:
    """Decided by the first bytes, so that curl needs no Content-Type.

    One short line that is declared as JSON counts too, so that its error is about JSON and not about tables.
    """
    if is_json_document(body):
        return True
    is_short_line = 0 < len(body) < _MAX_MALFORMED_JSON_BYTES and set(body).isdisjoint(b"\0\n\r")
    return is_short_line and content_type.startswith("application/json")


def extract_charset(content_type: str) -> dict[str, str]:
    """The `encoding` setting that a Content-Type implies, if any."""
    match = re.search(r'(?i);\s*charset\s*=\s*"?([^";\s]+)', content_type)
    return {"encoding": match[1]} if match and not content_type.lower().startswith("multipart/") else {}


def extract_file(body: bytes, content_type: str) -> io.BytesIO:
    """The multipart field `file`, or else the body itself."""
    if not content_type.lower().startswith("multipart/form-data"):
        return io.BytesIO(body)
    files: list[bytes] = []

    def collect_part(part: Any) -> None:
        if part.field_name != b"file" or files:
            raise InvalidInputError("A multipart body must have one field, named file: put settings in the query.")
        files.append(part.file_object.getvalue() if hasattr(part, "file_object") else part.value or b"")

    try:
        headers = {"Content-Type": content_type.encode("latin-1")}
        parser = create_form_parser(headers, collect_part, collect_part, {"MAX_MEMORY_FILE_SIZE": len(body) + 1})
        parser.write(body)
        parser.finalize()
    except ValueError:
        raise UnreadableInputError("The multipart body cannot be read: check its boundary.") from None
    if not files:
        raise InvalidInputError("The multipart body has no complete field named file.")
    return io.BytesIO(files[0])
