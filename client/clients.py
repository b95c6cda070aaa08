"""The two clients. Both run the coroutines of `Operations`: one on an event loop, and one without."""

import asyncio
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Self, cast

import httpx

from iris_service.client.operations import Operations
from iris_service.client.signatures import Async, AsyncScoringMethod, BlockingScoringMethod
from iris_service.client.types import Assignment, Estimate, Prediction


class AsyncClient(Operations[httpx.AsyncClient]):
    _http_type = httpx.AsyncClient

    predict: AsyncScoringMethod[Prediction | Estimate]  # type: ignore[assignment]
    cluster: AsyncScoringMethod[Assignment]  # type: ignore[assignment]

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def _send(self, request: httpx.Request) -> httpx.Response:
        return await self._http.send(request)

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class _BlockingOperations(Operations[httpx.Client]):
    """Its I/O blocks, so its coroutines never suspend."""

    _http_type = httpx.Client

    def close(self) -> None:
        self._http.close()

    async def _send(self, request: httpx.Request) -> httpx.Response:
        return self._http.send(request)

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def _make_blocking[**Arguments, Result](
    operation: Callable[Concatenate[Operations[Any], Arguments], Async[Result]],
) -> Callable[Concatenate[Client, Arguments], Result]:
    @wraps(operation)
    def run_operation(self: Client, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            operation(self._operations, *args, **kwargs).send(None)
        except StopIteration as completion:
            return cast(Result, completion.value)
        raise RuntimeError("A blocking operation suspended.")

    return run_operation


class Client:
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
        """The parameters are those of `AsyncClient`."""
        self._operations = _BlockingOperations(
            url,
            model=model,
            token=token,
            scoring_token=scoring_token,
            retries=retries,
            batch_rows=batch_rows,
            timeout=timeout,
            **httpx_options,
        )

    predict = cast(BlockingScoringMethod[Prediction | Estimate], _make_blocking(Operations.predict))
    cluster = cast(BlockingScoringMethod[Assignment], _make_blocking(Operations.cluster))
    preview = _make_blocking(Operations.preview)
    train = _make_blocking(Operations.train)
    submit = _make_blocking(Operations.submit)
    jobs = _make_blocking(Operations.jobs)
    job = _make_blocking(Operations.job)
    cancel = _make_blocking(Operations.cancel)
    models = _make_blocking(Operations.models)
    info = _make_blocking(Operations.info)
    version = _make_blocking(Operations.version)
    download = _make_blocking(Operations.download)
    report = _make_blocking(Operations.report)
    import_version = _make_blocking(Operations.import_version)
    promote = _make_blocking(Operations.promote)
    rollback = _make_blocking(Operations.rollback)
    evaluate = _make_blocking(Operations.evaluate)
    drift = _make_blocking(Operations.drift)
    rollout = _make_blocking(Operations.rollout)
    stop_rollout = _make_blocking(Operations.stop_rollout)
    delete_version = _make_blocking(Operations.delete_version)
    delete_model = _make_blocking(Operations.delete_model)

    def close(self) -> None:
        self._operations.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
