"""What the routers share: the application's state, path parameters, authorization and request bodies."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel, BeforeValidator

from iris_service.core.errors import InvalidInputError, TooLargeError, format_names
from iris_service.core.settings import parse_query, validate_settings
from iris_service.service.buffers import Buffer
from iris_service.service.http.authorization import (
    ADMINISTRATION_SCHEME,
    SCORING_SCHEME,
    allows_scoring,
    authorize_administration,
    authorize_scoring,
)
from iris_service.service.http.body import read_body
from iris_service.service.state import ApplicationState
from iris_service.storage.state import MAX_VERSION, MODEL_NAME_PATTERN, validate_model_name
from iris_service.tables.documents import parse_json

_MAX_SETTINGS_BYTES = 10_000
# These only declare the schemes in OpenAPI.
_administration_scheme = HTTPBearer(
    scheme_name=ADMINISTRATION_SCHEME,
    description="The administration token: run `iris-service token` on the server",
    auto_error=False,
)
_scoring_scheme = HTTPBearer(
    scheme_name=SCORING_SCHEME, description="The server's `IRIS_SCORING_TOKEN`", auto_error=False
)


async def _get_state(request: Request) -> ApplicationState:
    state: ApplicationState = request.app.state["application"]
    return state


StateDependency = Annotated[ApplicationState, Depends(_get_state)]
ModelNamePath = Annotated[
    str, Path(pattern=f"^{MODEL_NAME_PATTERN}$", examples=["iris"]), BeforeValidator(validate_model_name)
]
VersionNumberPath = Annotated[int, Path(alias="number", ge=1, le=MAX_VERSION, examples=[1])]


async def require_administration_token(
    request: Request, state: StateDependency, _: Annotated[object, Depends(_administration_scheme)]
) -> None:
    await authorize_administration(state, dict(request.scope["headers"]))


async def require_scoring_token(
    request: Request, state: StateDependency, _: Annotated[object, Depends(_scoring_scheme)]
) -> None:
    await authorize_scoring(state, dict(request.scope["headers"]))


async def _check_scoring_access(request: Request, state: StateDependency) -> bool:
    return await allows_scoring(state, dict(request.scope["headers"]))


# For an open route that shows less to a caller without the scoring token.
ScoringAccessDependency = Annotated[bool, Depends(_check_scoring_access)]


async def _refresh_changed_model(request: Request, state: StateDependency) -> AsyncIterator[None]:
    yield
    if request.method != "GET":
        await state.refresh_model(request.path_params["name"])


def create_authenticated_router(tag: str, changes_models: bool = False) -> APIRouter:
    """Its routes read their own bodies, because FastAPI would read a declared body before it checked the token.

    With `changes_models`, this worker serves a change to the model in the path before the route's response is sent.
    """
    dependencies = [Depends(require_administration_token)]
    if changes_models:
        dependencies.append(Depends(_refresh_changed_model, scope="function"))
    return APIRouter(tags=[tag], dependencies=dependencies)


def create_scoring_router(*tags: str) -> APIRouter:
    """Its routes need the scoring token, if the server has one."""
    return APIRouter(tags=list(tags), dependencies=[Depends(require_scoring_token)])


@asynccontextmanager
async def receive_body(request: Request, state: ApplicationState) -> AsyncIterator[Buffer]:
    with Buffer(state.buffer_budget) as body:
        await read_body(dict(request.scope["headers"]), request.receive, body, state.settings.max_body_bytes)
        yield body


async def receive_settings[Model: BaseModel](
    request: Request, state: ApplicationState, model_type: type[Model]
) -> Model:
    """For a route that takes its settings only from a JSON body."""
    reject_unknown_parameters(request)
    async with receive_body(request, state) as body:
        if body.size > _MAX_SETTINGS_BYTES:
            raise TooLargeError(f"This route's body is over its limit of {_MAX_SETTINGS_BYTES:,} bytes.")
        document = parse_json(await body.read(_MAX_SETTINGS_BYTES)) if body.size else {}
    if type(document) is not dict:
        raise InvalidInputError("The body must be a JSON object.")
    return validate_settings(model_type, document)


def parse_request_query(request: Request) -> dict[str, Any]:
    return parse_query(request.scope["query_string"].decode("latin-1"))


def reject_unknown_parameters(request: Request, *known_names: str) -> None:
    """A route that changes the store must not fall back to its defaults because it ignored a parameter."""
    if unknown_names := sorted(request.query_params.keys() - set(known_names)):
        raise InvalidInputError(
            f"This route does not take the query parameter {format_names(unknown_names)}: see /docs."
        )


async def reject_input(request: Request, state: StateDependency) -> None:
    """For a route that takes only its path. `{"version": 3}` must not delete a whole model."""
    reject_unknown_parameters(request)
    async with receive_body(request, state) as body:
        content = await body.read(_MAX_SETTINGS_BYTES)
        if body.size > _MAX_SETTINGS_BYTES or content.strip() not in (b"", b"{}", b"null"):
            raise InvalidInputError("This route takes no body: name what it applies to in the path.")
