"""The store's administration token."""

import secrets
from contextlib import suppress

from iris_service.core.errors import ConflictError, InvalidInputError
from iris_service.storage.blobs import BlobStore

_KEY = "token"


def get_or_create_token(blobs: BlobStore) -> str:
    if blobs.is_remote:
        raise InvalidInputError("A store in S3 keeps no token, as all its readers would have it: set IRIS_TOKEN.")
    if blobs.get(_KEY) is None:
        with suppress(ConflictError):  # Another process created it first.
            blobs.put(_KEY, secrets.token_hex(24).encode(), expected=None, private=True)
    return (blobs.get(_KEY) or b"").decode().strip()
