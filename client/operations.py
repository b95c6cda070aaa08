"""Every operation of the client, written once. A subclass provides the I/O."""

import os
import re
import string
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import httpx
import orjson

from iris_service.client.rows import Rows, encode_json, is_frame, is_single_row, split_batches
from iris_service.client.types import (
    Assignment,
    Batch,
    DriftReport,
    Estimate,
    Evaluation,
    Explanation,
    Job,
    ModelInfo,
    Prediction,
    Preview,
    Rollout,
    ServiceError,
    SkippedRow,
    TrainResult,
)
lazy from iris_service.client.frames import (
    convert_frame,
    convert_to_split,
    create_result_frame,
    encode_parquet,
    encode_split,
    prefers_json,
    read_outputs,
)

type Result = Prediction | Estimate | Assignment | SkippedRow

_JSON = "application/json"
_BINARY = "application/octet-stream"
_PARQUET = "application/vnd.apache.parquet"
_MAX_QUERY_SETTINGS_BYTES = 2000
_MAX_BATCH_BYTES = 2**20
_MAX_EXPLAINED_BATCH_BYTES = 2**15  # With the next, it keeps a request within the server's default limit.
_MAX_EXPLAINED_BATCH_ROWS = 32
_POLL_SECONDS = 0.2
_INITIAL_BACKOFF_SECONDS = 0.1
_MAX_RETRY_AFTER_SECONDS = 60
_JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*"')
_CONNECT_ERRORS = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout


class Operations[Http: (httpx.Client, httpx.AsyncClient)](ABC):
    _http_type: type[Http]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        model: str = "iris",
        token: str | None = None,
        scoring_token: str | None = None,
        retries: int = 3,
        batch_rows: int = 10_000,
        timeout: float = 60,
        **httpx_options: Any,
    ) -> None:
        """`token` defaults to IRIS_TOKEN, and `scoring_token` to IRIS_SCORING_TOKEN and then to `token`.

        `batch_rows` is the maximum number of rows in one request.
        """
        if batch_rows < 1:
            raise ValueError("batch_rows must be at least 1.")
        self._http: Http = self._http_type(base_url=url, timeout=timeout, **httpx_options)
        self._model_path = f"/models/{quote(model, safe='')}"
        self._token = (token or os.environ.get("IRIS_TOKEN", "")).strip()
        self._scoring_token = (scoring_token or os.environ.get("IRIS_SCORING_TOKEN", "")).strip() or self._token
        self._retries = retries
        self._batch_rows = batch_rows

    @abstractmethod
    async def _send(self, request: httpx.Request) -> httpx.Response: ...

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...

    async def predict(
        self,
        rows: Any,
        *,
        version: int | None = None,
        estimator: Literal["network", "neuron"] | None = None,
        invalid: Literal["error", "skip"] | None = None,
        missing: Literal["error", "impute"] | None = None,
        coverage: float | None = None,
        threshold: float | None = None,
        explain: bool = False,
        id: str | None = None,
        routing_key: str | int | None = None,
        as_frame: bool = False,
    ) -> Any:
        """The class or the value of one row, or of each of many. With `as_frame`, a data frame gives a data frame."""
        query: dict[str, Any] = {"version": version, "estimator": estimator, "invalid": invalid, "missing": missing}
        query |= {"coverage": coverage, "threshold": threshold, "explain": explain or None, "id": id}
        return await self._score_rows("predict", rows, query, routing_key, as_frame)

    async def cluster(
        self,
        rows: Any,
        *,
        version: int | None = None,
        k: int | None = None,
        invalid: Literal["error", "skip"] | None = None,
        missing: Literal["error", "impute"] | None = None,
        id: str | None = None,
        routing_key: str | int | None = None,
        as_frame: bool = False,
    ) -> Any:
        """The cluster of one row, or of each of many. With `as_frame`, a data frame gives a data frame."""
        query = {"version": version, "k": k, "invalid": invalid, "missing": missing, "id": id}
        return await self._score_rows("cluster", rows, query, routing_key, as_frame)

    async def preview(self, /, data: Rows | str | Path | bytes, **settings: Any) -> Preview:
        """Each column's type and role, as `train` would read them. A `problem` is not an error."""
        path = f"{self._model_path}/preview"
        return Preview.from_json(await self._request("POST", path, *_encode_training(data, settings)))

    async def submit(self, /, data: Rows | str | Path | bytes | None = None, **settings: Any) -> Job:
        """Queue training on rows, a file or the built-in data, and return at once."""
        body, query, content_type = _encode_training(data, settings)
        path, query["wait"] = f"{self._model_path}/train", "false"
        return Job.from_json(await self._request("POST", path, body, query, content_type, idempotent=False))

    async def train(
        self,
        /,
        data: Rows | str | Path | bytes | None = None,
        *,
        on_progress: Callable[[Job], object] | None = None,
        **settings: Any,
    ) -> TrainResult:
        """Train, and poll until the job finishes. A held version is not an error: see `promoted`."""
        job = await self.submit(data, **settings)
        while True:
            if on_progress:
                on_progress(job)
            if job.result:
                return TrainResult.from_json(job.result)
            if job.error:
                raise ServiceError(job.error, None, job.code, job.details)
            await self._sleep(_POLL_SECONDS)
            job = await self.job(job.id)

    async def jobs(self, active: bool = False) -> list[Job]:
        """The last hundred jobs of any model, newest first. With `active`, only the queued and running ones."""
        return list(map(Job.from_json, await self._request("GET", "/jobs", query={"active": active or None})))

    async def job(self, job_id: str) -> Job:
        return Job.from_json(await self._request("GET", f"/jobs/{quote(job_id, safe='')}"))

    async def cancel(self, job_id: str) -> Job:
        return Job.from_json(await self._request("DELETE", f"/jobs/{quote(job_id, safe='')}"))

    async def models(self) -> list[ModelInfo]:
        return list(map(ModelInfo.from_json, await self._request("GET", "/models", is_scoring=True)))

    async def info(self) -> ModelInfo:
        return ModelInfo.from_json(await self._request("GET", self._model_path, is_scoring=True))

    async def version(self, number: int) -> dict[str, Any]:
        """A version's settings, metrics and learning curves."""
        return dict(await self._request("GET", f"{self._model_path}/versions/{number:d}", is_scoring=True))

    async def download(self, number: int, with_rows: bool = False, *, format: Literal["npz", "onnx"] = "npz") -> bytes:
        """A version's `.npz`, or ONNX model. `with_rows` adds the training rows that the report and promotion use."""
        path = f"{self._model_path}/versions/{number:d}/artifact"
        query = {"with_rows": with_rows or None, "format": None if format == "npz" else format}
        return bytes(await self._request("GET", path, query=query))

    async def report(self, number: int) -> str:
        return bytes(await self._request("GET", f"{self._model_path}/versions/{number:d}/report")).decode()

    async def import_version(
        self, npz: str | Path | bytes, promote: Literal["auto", "always", "never"] = "auto"
    ) -> TrainResult:
        path, query = f"{self._model_path}/versions", {"promote": promote}
        return TrainResult.from_json(
            await self._request("POST", path, _read_bytes(npz), query, _BINARY, idempotent=False)
        )

    async def promote(self, number: int) -> ModelInfo:
        body = encode_json({"version": number})
        return ModelInfo.from_json(await self._request("POST", f"{self._model_path}/promote", body, idempotent=False))

    async def rollback(self, from_version: int | None = None) -> ModelInfo:
        body = encode_json({"from": from_version})
        return ModelInfo.from_json(await self._request("POST", f"{self._model_path}/rollback", body, idempotent=False))

    async def evaluate(self, /, data: Rows | str | Path | bytes, **options: Any) -> Evaluation:
        """A version's metrics on newly labelled rows, or a file of them. `degraded` is not an error."""
        return Evaluation.from_json(await self._send_table("evaluate", data, options))

    async def drift(self, /, data: Rows | str | Path | bytes | None = None, **options: Any) -> DriftReport:
        """The drift of rows or a file or, with no `data`, of the server's recent traffic."""
        if data is None:
            return DriftReport.from_json(await self._request("GET", f"{self._model_path}/drift", query=options))
        return DriftReport.from_json(await self._send_table("drift", data, options) | {"since": None})

    async def rollout(self, number: int | None = None, *, share: float | None = None, shadow: bool = False) -> Rollout:
        """Start a canary or a shadow or, with no argument, get its figures."""
        path = f"{self._model_path}/rollout"
        if (number, share, shadow) == (None, None, False):
            return Rollout.from_json(await self._request("GET", path))
        body = encode_json({"version": number, "share": share, "shadow": shadow})
        return Rollout.from_json(await self._request("PUT", path, body, idempotent=False))

    async def stop_rollout(self) -> None:
        await self._request("DELETE", f"{self._model_path}/rollout", idempotent=False)

    async def delete_version(self, number: int) -> None:
        await self._request("DELETE", f"{self._model_path}/versions/{number:d}", idempotent=False)

    async def delete_model(self) -> None:
        await self._request("DELETE", self._model_path, idempotent=False)

    async def _send_table(self, action: str, data: Rows | str | Path | bytes, query: dict[str, Any]) -> Any:
        if isinstance(data, str | Path | bytes):
            body = _read_bytes(data)
        else:
            body = encode_parquet(convert_frame(data)) if is_frame(data) else encode_json(data)
        return await self._request("POST", f"{self._model_path}/{action}", body, query, _BINARY)

    async def _score_rows(
        self, action: str, rows: Any, query: dict[str, Any], routing_key: str | int | None, as_frame: bool
    ) -> Any:
        headers = {} if routing_key is None else {"x-routing-key": quote(str(routing_key), string.punctuation)}
        max_bytes = _MAX_EXPLAINED_BATCH_BYTES if query.get("explain") else _MAX_BATCH_BYTES
        max_rows = min(self._batch_rows, _MAX_EXPLAINED_BATCH_ROWS) if query.get("explain") else self._batch_rows
        can_skip_rows = query["invalid"] == "skip"
        table: Any
        encode: Callable[[Any], bytes]
        if is_frame(rows):
            table, is_single = convert_frame(rows), False
            # With `skip`, JSON would report an absent column as an error in each row, and not in the table.
            is_json = not (as_frame or can_skip_rows) and prefers_json(table, max_rows)
            encode, content_type = (encode_split, _JSON) if is_json else (encode_parquet, _PARQUET)
        elif as_frame:
            raise TypeError(f"as_frame needs a pandas or Polars data frame, but rows is a {type(rows).__name__}.")
        else:
            is_single = is_single_row(rows)
            table, encode, content_type = [rows] if is_single else rows, encode_json, _JSON
        if as_frame:
            if query["id"] is not None:
                raise ValueError("id does not apply with as_frame, whose rows match those of the caller's frame.")
            headers["accept"] = _PARQUET

        path = f"{self._model_path}/{action}"
        results: list[Any] = []
        for offset, body in split_batches(table, encode, max_rows, max_bytes):
            try:
                response = await self._request(
                    "POST", path, body, query, content_type, headers=headers, is_scoring=True
                )
            except ServiceError as error:
                raise _offset_row_numbers(error, offset) from None
            # A promotion between two requests must not change the version.
            if as_frame:
                outputs, query["version"] = read_outputs(response, action)
                results.append(outputs)
            else:
                query["version"] = response["version"]
                results += _convert_results(response["predictions"], query["version"])
        if as_frame:
            return create_result_frame(results, rows, can_skip_rows)
        return results[0] if is_single else Batch(results, query["version"])

    async def _request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        query: dict[str, Any] | None = None,
        content_type: str = _JSON,
        idempotent: bool = True,
        headers: Mapping[str, str] = frozendict(),
        is_scoring: bool = False,
    ) -> Any:
        """Return the parsed JSON, or the bytes of any other response. `is_scoring` selects the scoring token."""
        headers = {"content-type": content_type, **headers}
        if token := self._scoring_token if is_scoring else self._token:
            headers["authorization"] = f"Bearer {token}"
        parameters = {name: value for name, value in (query or {}).items() if value is not None}
        request = self._http.build_request(method, path, content=body, params=parameters or None, headers=headers)
        return _parse_response(await self._send_with_retries(request, idempotent))

    async def _send_with_retries(self, request: httpx.Request, idempotent: bool) -> httpx.Response:
        """A request that is not `idempotent` is retried only if the server cannot have acted on it."""
        retry_statuses = (429, 502, 503, 504) if idempotent else (429,)
        for attempt in range(self._retries):
            delay = _INITIAL_BACKOFF_SECONDS * 2**attempt
            try:
                response = await self._send(request)
            except httpx.TransportError as error:
                if not idempotent and not isinstance(error, _CONNECT_ERRORS):
                    raise
            else:
                if response.status_code not in retry_statuses:
                    return response
                if (retry_after := _parse_retry_after(response)) > _MAX_RETRY_AFTER_SECONDS:
                    return response
                delay = max(delay, retry_after)
            await self._sleep(delay)
        return await self._send(request)


def _convert_results(rows: list[dict[str, Any]], version: int) -> list[Result]:
    keys = next((row.keys() for row in rows if "error" not in row), ())
    result_type = Estimate if "value" in keys else Assignment if "cluster" in keys else Prediction
    names = result_type.__match_args__
    output_names = names[: names.index("version")]
    get_outputs = itemgetter(*output_names)
    create_result: Callable[..., Result] = result_type
    results = [
        SkippedRow(row["error"], version, row.get("id"))
        if "error" in row
        else create_result(*get_outputs(row), version)
        for row in rows
    ]
    for name in set(keys).intersection(names).difference(output_names):  # The optional outputs.
        for result, row in zip(results, rows, strict=True):
            if name in row:
                setattr(result, name, Explanation(**row[name]) if name == "explanation" else row[name])
    return results


def _encode_training(data: Any, settings: dict[str, Any]) -> tuple[bytes, dict[str, Any], str]:
    """Return the body, the query and the content type."""
    if is_frame(data):
        settings, frame = orjson.loads(encode_json(settings)), convert_frame(data)
        data = encode_parquet(frame) if _fits_query(settings) else convert_to_split(frame)
    if isinstance(data, str | Path | bytes):
        return _read_bytes(data), {name: _encode_setting(value) for name, value in settings.items()}, _BINARY
    return encode_json(settings if data is None else settings | {"rows": data}), {}, _JSON


def _fits_query(settings: dict[str, Any]) -> bool:
    """A file's settings go in the query, which has a size limit and splits text at commas."""
    content = encode_json(settings)
    return len(content) <= _MAX_QUERY_SETTINGS_BYTES and not any(b"," in text for text in _JSON_STRING.findall(content))


def _encode_setting(value: Any) -> Any:
    """For a query, which has no objects and no empty lists."""
    if isinstance(value, Mapping):
        return [f"{name}={item}" for name, item in value.items()]
    return "" if value == [] else value


def _read_bytes(source: str | Path | bytes) -> bytes:
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def _parse_response(response: httpx.Response) -> Any:
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    body = orjson.loads(response.content) if media_type == _JSON and response.content else response.content
    if response.is_success:
        return body
    status = response.status_code
    if isinstance(body, dict) and "error" in body:
        raise ServiceError(body["error"], status, body.get("code"), body.get("details", ()))
    raise ServiceError(f"The server responded with {status} {response.reason_phrase}.", status)


def _parse_retry_after(response: httpx.Response) -> float:
    """The header in seconds from now, or 0 where it is absent or invalid."""
    value = response.headers.get("retry-after", "")
    if value.isdecimal():
        return float(value)
    date = parsedate_tz(value)
    return mktime_tz(date) - time.time() if date else 0


def _offset_row_numbers(error: ServiceError, offset: int) -> ServiceError:
    """The server numbers rows within one request, and the caller within the whole batch."""
    message = re.sub(r"^Row (\d+)", lambda match: f"Row {int(match[1]) + offset}", str(error))
    details = [detail | {"row": detail["row"] and detail["row"] + offset} for detail in error.details]
    return ServiceError(message, error.status, error.code, details)
