"""Requests to S3 through obstore, with our timeouts and our errors."""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from iris_service.core.errors import (
    ApplicationError,
    DiskFullError,
    InvalidInputError,
    ReadOnlyError,
    StoreUnavailableError,
)
from iris_service.storage.blobs import create_write_conflict_error
from iris_service.storage.s3.circuit_breaker import CircuitBreaker

PROBE_PREFIX = ".probes"

_LOCATION_PATTERN = r"s3://([A-Za-z0-9][A-Za-z0-9._-]*)((?:/(?!\.\.?(?:/|$))[^/\x00-\x1f\x7f]+)*)/*"
# obstore panics on a value that it cannot put in a URL or a header.
_VARIABLE_FORMATS = {
    "AWS_ENDPOINT(_URL|_URL_S3)?": (r"https?://[\w.:\[\]-]+(/[\w./-]*)?", "a URL that starts with https:// or http://"),
    "AWS_(DEFAULT_)?REGION": (r"[\w-]+", "a region's name, such as us-east-1"),
    "AWS_(ACCESS_KEY_ID|SESSION_TOKEN)": ("[!-~]+", "ASCII, with no space or line break"),
}
_TIMEOUT_SECONDS = 5
_UPLOAD_TIMEOUT_SECONDS = 300
_MAX_SMALL_BYTES = 2**18
_RETRY_SECONDS = 0.5
_NO_RESPONSE = "no response"
_WRITE_ID = "write-id"

os.environ.setdefault("TOKIO_WORKER_THREADS", "2")  # By default one for each core, and each reserves memory.


class StoredObject(NamedTuple):
    content: bytes
    etag: str
    modified_time: float  # A timestamp from the server's clock, in whole seconds.
    write_id: str | None


class Bucket:
    """The objects under one prefix."""

    def __init__(self, location: str) -> None:
        if not (match := re.fullmatch(_LOCATION_PATTERN, location)):
            raise InvalidInputError("The store is not of the form s3://BUCKET or s3://BUCKET/PREFIX.")
        _validate_variables()
        self._name, self._prefix = match[1], match[2].removeprefix("/") or None
        self._client = self._create_client(_TIMEOUT_SECONDS)
        self._circuit_breaker = CircuitBreaker(self._send_probe)

    def get_object(self, key: str, with_content: bool = True) -> StoredObject | None:
        def send_get() -> StoredObject | None:
            try:
                result = self._client.get(key, options={"head": not with_content})
            except FileNotFoundError as error:
                if with_content and _describe_cause(error) != "NoSuchKey":  # A missing bucket, or a proxy's own 404.
                    raise
                return None
            meta, write_id = result.meta, result.attributes.get(_WRITE_ID)
            content = bytes(result.bytes()) if with_content else b""
            return StoredObject(content, meta["e_tag"] or "", meta["last_modified"].timestamp(), write_id)

        return self._send_request(send_get)

    def list_names(self, prefix: str) -> list[str]:
        """The objects and prefixes directly under `prefix`, from every page of the listing."""
        listing = self._send_request(lambda: self._client.list_with_delimiter(prefix))
        paths = {*listing["common_prefixes"], *(item["path"] for item in listing["objects"])}
        return [path.rpartition("/")[2] for path in paths - {prefix}]  # Consoles create an object for a prefix.

    def put_object(self, key: str, content: bytes) -> None:
        self._send_request(lambda: self._select_client(content).put(key, content, use_multipart=False), is_write=True)

    def put_conditionally(self, key: str, content: bytes, etag: str | None) -> str:
        """Write only if the object has `etag`, or with None if it is absent. Return the new ETag."""
        client, write_id = self._select_client(content), secrets.token_hex(16)

        def send_put() -> str | None:
            with suppress(AlreadyExistsError, PreconditionError):
                attributes = {_WRITE_ID: write_id}
                result = client.put(key, content, attributes=attributes, mode={"e_tag": etag} if etag else "create")
                return result["e_tag"]
            return None

        if new_etag := self._send_request(send_put, is_write=True):
            return new_etag
        # If the response to a successful write is lost, its retry conflicts with it.
        if (stored := self.get_object(key, with_content=False)) and stored.write_id == write_id:
            return stored.etag
        raise create_write_conflict_error(key)

    def upload_chunks(self, key: str, chunks: Iterable[bytes]) -> None:
        self._send_request(lambda: self._upload_client.put(key, iter(chunks), max_concurrency=2), is_write=True)

    def delete_object(self, key: str) -> None:
        def send_delete() -> None:
            with suppress(FileNotFoundError):
                self._client.delete(key)

        self._send_request(send_delete, is_write=True)

    def _select_client(self, content: bytes) -> S3Store:
        return self._client if len(content) <= _MAX_SMALL_BYTES else self._upload_client

    @cached_property
    def _upload_client(self) -> S3Store:
        """The read timeout includes the time to send the request's body."""
        return self._create_client(_UPLOAD_TIMEOUT_SECONDS)

    def _create_client(self, read_timeout_seconds: int) -> S3Store:
        try:
            return S3Store(
                self._name,
                prefix=self._prefix,
                disable_bulk_delete=True,
                client_options={
                    "allow_http": True,  # Only an endpoint that is given as http:// uses it.
                    "connect_timeout": timedelta(seconds=2),
                    "read_timeout": timedelta(seconds=read_timeout_seconds),
                    "timeout": timedelta(seconds=_UPLOAD_TIMEOUT_SECONDS),
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=2)},
            )
        except (BaseError, ValueError) as error:
            raise InvalidInputError(f"The AWS_* variables are invalid: {str(error).splitlines()[0]}.") from None

    def _send_request[Result](self, request: Callable[[], Result], is_write: bool = False) -> Result:
        return self._circuit_breaker.send_request(lambda: _call_obstore(request, is_write))

    def _send_probe(self) -> None:
        try:
            self._client.get(f"{PROBE_PREFIX}/absent")
        except (BaseError, FileNotFoundError) as error:
            if _describe_cause(error) not in ("NoSuchKey", "AccessDenied"):  # A policy may allow only other keys.
                raise _translate_error(error, is_write=False) from None


def _call_obstore[Result](request: Callable[[], Result], is_write: bool) -> Result:
    """obstore does not repeat a deletion or a conditional write on a pooled connection that the server has reset."""
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            return request()
        except (BaseError, FileNotFoundError) as error:
            if _describe_cause(error) != _NO_RESPONSE or time.monotonic() > deadline:
                raise _translate_error(error, is_write) from None
        time.sleep(0.02)


def _validate_variables() -> None:
    for name, value in os.environ.items():
        for name_pattern, (value_pattern, description) in _VARIABLE_FORMATS.items():
            if re.fullmatch(name_pattern, name) and not re.fullmatch(value_pattern, value, re.ASCII):
                raise InvalidInputError(f"{name} must be {description}.")


def _translate_error(error: Exception, is_write: bool) -> ApplicationError:
    cause = _describe_cause(error)
    if is_write and cause == "AccessDenied":
        return ReadOnlyError("The store's credentials may not write to its bucket: grant that, or use another store.")
    if is_write and re.search("Quota|StorageFull", cause):
        return DiskFullError("The store's bucket is full: free some space, then try again.")
    return StoreUnavailableError(
        f"The store's bucket is unavailable ({cause}): try again, or check its name, "
        "AWS_ENDPOINT_URL, AWS_REGION and the credentials."
    )


def _describe_cause(error: Exception) -> str:
    """S3's error code, if there is one. obstore's own message names the endpoint, which a caller must not see."""
    message = str(error)
    if match := re.search(r"<Code>(\w+)</Code>", message) or re.search(r"status code: (\d+)", message):
        return match[1]
    if "/latest/api/token" in message:
        return "no credentials were found"
    return "it is in another region" if "Received redirect" in message else _NO_RESPONSE
