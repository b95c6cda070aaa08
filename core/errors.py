"""Every error that users see. Each `code` is part of the HTTP API.

ApplicationError
├── UnreadableInputError      the bytes cannot be parsed
├── InvalidInputError         they parse, but their content is wrong or ambiguous
├── TooLargeError
├── UnauthorizedError
├── NotFoundError
├── MethodNotAllowedError
├── ClientTimeoutError
├── ConflictError             the request is valid, but not in the current state
├── QueueFullError
├── JobCancelledError
├── JobTimeoutError
├── OutOfMemoryError
├── ProcessInterruptedError   a subprocess or the server stopped during the work
├── NotReadyError
├── MissingExtraError         an optional dependency is not installed
├── CorruptArtifactError      a stored file is missing, unreadable or inconsistent
├── StorageError
│   ├── DiskFullError
│   ├── ReadOnlyError
│   └── StoreUnavailableError a remote store can be neither read nor written
└── InternalError
"""

import errno
from collections.abc import Sequence
from typing import Any, ClassVar

MAX_DETAILS = 20


class ApplicationError(Exception):
    """`message` gives the cause and the remedy. Each of `details` is from `create_detail`."""

    code: ClassVar[str]

    def __init__(self, message: str, details: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(message)
        self.details = list(details)

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "code"):
            ERROR_TYPES[cls.code] = cls

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, for HTTP, job records and `--json`."""
        message = str(self).encode(errors="backslashreplace").decode()  # A path may hold lone surrogates.
        return {"error": message, "code": self.code, "details": self.details}


ERROR_TYPES: dict[str, type[ApplicationError]] = {}  # By code.


class UnreadableInputError(ApplicationError):
    code = "unreadable"


class InvalidInputError(ApplicationError):
    code = "invalid_input"


class TooLargeError(ApplicationError):
    code = "too_large"


class UnauthorizedError(ApplicationError):
    code = "unauthorized"


class NotFoundError(ApplicationError):
    code = "not_found"


class MethodNotAllowedError(ApplicationError):
    code = "method_not_allowed"


class ClientTimeoutError(ApplicationError):
    code = "too_slow"


class ConflictError(ApplicationError):
    code = "conflict"


class QueueFullError(ApplicationError):
    code = "queue_full"


class JobCancelledError(ApplicationError):
    code = "cancelled"


class JobTimeoutError(ApplicationError):
    code = "out_of_time"


class OutOfMemoryError(ApplicationError):
    code = "out_of_memory"


class ProcessInterruptedError(ApplicationError):
    code = "interrupted"


class NotReadyError(ApplicationError):
    code = "not_ready"


class MissingExtraError(ApplicationError):
    code = "missing_extra"


class CorruptArtifactError(ApplicationError):
    code = "damaged"


class StorageError(ApplicationError):
    pass


class DiskFullError(StorageError):
    code = "disk_full"


class ReadOnlyError(StorageError):
    code = "read_only"


class StoreUnavailableError(StorageError):
    code = "store_unavailable"


class InternalError(ApplicationError):
    code = "internal"


def get_os_error_type(error: OSError) -> type[ApplicationError]:
    """The error type that corresponds to `error.errno`."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return DiskFullError
    if error.errno == errno.EROFS:
        return ReadOnlyError
    return NotFoundError if error.errno == errno.ENOENT else UnreadableInputError


def create_detail(field: str | None, message: str, row_number: int | None = None) -> dict[str, Any]:
    """One item of an error's `details`."""
    return {"row": row_number, "field": field, "message": message}


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def quote_text(text: str) -> str:
    """Format a user's text for a message: truncated to 40 characters, with control characters escaped."""
    return repr(truncate_text(text, 40))


def format_names(names: Sequence[str], max_count: int = 8) -> str:
    """Quote the first `max_count` of `names`, and count the rest."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(map(quote_text, names[:max_count])) + suffix
