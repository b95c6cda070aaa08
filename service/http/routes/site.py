"""The web page and the API docs. Every file comes from this server, and the pages forbid any other source."""

from asyncio import to_thread
from pathlib import Path

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from iris_service.core.errors import NotFoundError
from iris_service.service.http.dependencies import ScoringAccessDependency, StateDependency
from iris_service.service.http.openapi import add_model_routes
from iris_service.training.report.assets import REPORT_ASSETS, get_package_file

router = APIRouter(include_in_schema=False)

_WEB_DIRECTORY = Path(__file__).parents[2] / "web"
_FILES = {
    **{path.relative_to(_WEB_DIRECTORY).as_posix(): path for path in _WEB_DIRECTORY.rglob("*") if path.is_file()},
    **{
        name: get_package_file("fastapi_swagger", "resources", name)
        for name in ("swagger-ui-bundle.js", "swagger-ui.css")
    },
    **REPORT_ASSETS,
}
# A report opens from the page as a blob, under this same policy, and its scripts are inline.
_HEADERS = {
    "content-security-policy": "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}
_file_server = StaticFiles()  # It answers conditional requests with 304.


@router.get("/")
async def get_page(request: Request) -> Response:
    return await get_static_file("index.html", request)


@router.get("/docs")
async def get_api_docs(request: Request) -> Response:
    return await get_static_file("docs.html", request)


@router.get("/docs/")
async def redirect_to_api_docs() -> Response:
    return RedirectResponse("../docs")  # Relative, so it resolves behind a path prefix.


@router.get("/openapi.json")
async def get_openapi(request: Request, state: StateDependency, has_access: ScoringAccessDependency) -> Response:
    """It is open so that /docs loads, but only a caller that may score gets the models' own routes."""
    document = request.app.openapi()
    models = await to_thread(state.describer.describe_models) if has_access else []
    content = await to_thread(lambda: orjson.dumps(add_model_routes(document, models)))
    return Response(content, media_type="application/json", headers={"vary": "authorization"})


@router.get("/static/limits.json")
async def get_page_limits(state: StateDependency) -> dict[str, int]:
    return {"max_body_bytes": state.settings.max_body_bytes}


@router.get("/static/{file:path}")
async def get_static_file(file: str, request: Request) -> Response:
    if file not in _FILES:
        raise NotFoundError("There is no such file.")
    response = _file_server.file_response(_FILES[file], await to_thread(_FILES[file].stat), request.scope)
    response.headers.update(_HEADERS)
    return response
