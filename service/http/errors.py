"""Converting any exception to the one error response."""

from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from iris_service.core.errors import (
    ApplicationError,
    InvalidInputError,
    MethodNotAllowedError,
    NotFoundError,
    create_detail,
)
from iris_service.service.http.statuses import CLIENT_CLOSED, STATUS_BY_CODE
from iris_service.service.monitoring.logs import log_internal_error

_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "5"}}


def build_error_response(error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=CLIENT_CLOSED)
    if not isinstance(error, ApplicationError):
        error = log_internal_error(error)
    status = STATUS_BY_CODE[error.code]
    return JSONResponse(error.to_dict(), status, _HEADERS_BY_STATUS.get(status))


async def _handle_exception(request: Request, error: Exception) -> Response:
    return build_error_response(error)


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    first_error = error.errors()[0]
    field, message = str(first_error["loc"][-1]), first_error["msg"]
    details = [create_detail(field, message)]
    return build_error_response(InvalidInputError(f"The parameter {field} is invalid: {message}.", details))


async def _handle_routing_error(request: Request, error: HTTPException) -> Response:
    if error.status_code != 405:
        return build_error_response(NotFoundError("There is no such route: see /docs."))
    response = build_error_response(MethodNotAllowedError(f"This route does not take {request.method}: see /docs."))
    response.headers.update(error.headers or {})
    return response


EXCEPTION_HANDLERS: dict[int | type[Exception], Any] = {
    ApplicationError: _handle_exception,
    ClientDisconnect: _handle_exception,
    RequestValidationError: _handle_validation_error,
    HTTPException: _handle_routing_error,
    Exception: _handle_exception,
}
