"""Checking bearer tokens. FastAPI's routes, the fast path and the direct path all call these functions."""

import hmac
from asyncio import to_thread
from collections.abc import Mapping
from contextlib import suppress

from pydantic import SecretStr

from iris_service.core.errors import ConflictError, StorageError, UnauthorizedError
from iris_service.service.settings import ServerSettings
from iris_service.storage.blobs import BlobStore
from iris_service.storage.token import get_or_create_token

# The supervisor imports this module before it sets the variable that prometheus-client reads as it is imported.
lazy from iris_service.service.state import ApplicationState

type Headers = Mapping[bytes, bytes]

# The names of the security schemes in OpenAPI.
ADMINISTRATION_SCHEME = "HTTPBearer"
SCORING_SCHEME = "ScoringToken"


def allows_scoring_without_store(settings: ServerSettings, headers: Headers) -> bool:
    """Whether scoring is open, or `headers` hold a token from `settings`. The result never changes in a process."""
    if settings.scoring_token is None:
        return True
    return _has_token(headers, settings.scoring_token) or _has_token(headers, settings.token)


async def allows_scoring(state: ApplicationState, headers: Headers) -> bool:
    """As `allows_scoring_without_store`, and also for the administration token that is kept in the store."""
    if allows_scoring_without_store(state.settings, headers):
        return True
    return b"authorization" in headers and _has_token(headers, await to_thread(state.get_token))


async def authorize_scoring(state: ApplicationState, headers: Headers) -> None:
    if not await allows_scoring(state, headers):
        raise UnauthorizedError(
            "This route needs the header 'Authorization: Bearer TOKEN', with the server's IRIS_SCORING_TOKEN "
            "or its administration token."
        )


async def authorize_administration(state: ApplicationState, headers: Headers) -> None:
    if _has_token(headers, state.settings.scoring_token):
        raise UnauthorizedError(
            "This route needs the administration token, and not the scoring token: run `iris-service token` "
            "on the server to get it, or use its IRIS_TOKEN."
        )
    token = await to_thread(state.get_token)
    if not token:
        raise UnauthorizedError(
            "This server has no token, as its store is read-only or another user's: set IRIS_TOKEN."
        )
    if not _has_token(headers, token):
        raise UnauthorizedError(
            "This route needs the header 'Authorization: Bearer TOKEN': run `iris-service token` on the server "
            "to get the token, or use its IRIS_TOKEN."
        )


def require_distinct_tokens(settings: ServerSettings, blobs: BlobStore) -> None:
    """For the server's start. This blocks."""
    if settings.scoring_token is None:
        return
    with suppress(StorageError, OSError):  # The server then has no administration token.
        if _encode_token(settings.token or get_or_create_token(blobs)) == _encode_token(settings.scoring_token):
            raise ConflictError(
                "IRIS_SCORING_TOKEN equals the administration token, so every caller could train and delete models: "
                "give it a value of its own."
            )


def _has_token(headers: Headers, token: SecretStr | str | None) -> bool:
    """It compares in constant time. An absent or blank `token` matches nothing."""
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    expected = _encode_token(token or "")
    return bool(expected) and scheme.lower() == b"bearer" and hmac.compare_digest(credentials.strip(), expected)


def _encode_token(token: SecretStr | str) -> bytes:
    text = token if isinstance(token, str) else token.get_secret_value()
    return text.strip().encode(errors="surrogateescape")
