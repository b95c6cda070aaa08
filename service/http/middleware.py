"""The outermost ASGI layer."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute
from pydantic import ValidationError, validate_call
from starlette.types import Message, Receive, Scope, Send

from iris_service.core.errors import InvalidInputError
from iris_service.service.http.authorization import authorize_scoring
from iris_service.service.http.connection import get_connection
from iris_service.service.http.errors import build_error_response
from iris_service.service.http.scoring import ScoringResponse
from iris_service.service.http.statuses import CLIENT_CLOSED
from iris_service.service.state import ApplicationState


class FastPathMiddleware:
    """Records each request's metrics, and calls the scoring endpoints directly.

    FastAPI's middleware, router and dependency injection take longer than scoring a row. The responses are the same.
    """

    def __init__(self, app: FastAPI, scoring_routes: Sequence[APIRoute]) -> None:
        self.app = app
        self.state: ApplicationState = app.state["application"]
        self._scoring_routes = scoring_routes
        self.match_path = lru_cache(256)(self._match_uncached_path)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        start_time = time.perf_counter()
        if scope["method"] == "POST" and (match := self.match_path(scope["path"])):
            route_template, handler = match
            scope["app"] = self.app
            try:
                if self.state.settings.scoring_token is not None:
                    await authorize_scoring(self.state, dict(scope["headers"]))
                await handler(scope, receive, send)
                status = 200
            except Exception as error:
                response = build_error_response(error)
                await response(scope, receive, send)
                status = response.status_code
        else:
            status = await self._call_fastapi(scope, receive, send)
            route_template = getattr(scope.get("route"), "path", "other")
        connection = get_connection(scope)
        await connection.drain()  # The status is not final until the client has taken the response.
        self.state.request_counter.add_request(route_template, connection.failure_status or status, start_time)

    def _match_uncached_path(self, path: str) -> tuple[str, ScoringResponse] | None:
        for route in self._scoring_routes:
            if match := route.path_regex.fullmatch(path):
                with suppress(ValidationError, InvalidInputError):  # FastAPI reports an invalid path parameter.
                    return route.path, _add_validation(route.endpoint)(**match.groupdict())
        return None

    async def _call_fastapi(self, scope: Scope, receive: Receive, send: Send) -> int:
        status = CLIENT_CLOSED

        async def send_and_record(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        with suppress(Exception):  # Starlette raises it again after our handler has logged it and responded.
            await self.app(scope, receive, send_and_record)
        return status


@cache
def _add_validation(endpoint: Callable[..., Any]) -> Callable[..., ScoringResponse]:
    return validate_call(endpoint)
