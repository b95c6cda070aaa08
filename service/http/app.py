"""The ASGI application. It runs on any ASGI server, and under `httpx.ASGITransport`."""

from asyncio import to_thread
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

from iris_service.service.http.errors import EXCEPTION_HANDLERS
from iris_service.service.http.middleware import FastPathMiddleware
from iris_service.service.http.openapi import build_openapi
from iris_service.service.http.routes import health, scoring
from iris_service.service.state import ApplicationState
lazy from iris_service.service.http.routes import jobs, models, monitoring, rollouts, site, v2, versions


def create_app(state: ApplicationState) -> FastPathMiddleware:
    @asynccontextmanager
    async def run_lifespan(app: FastAPI) -> AsyncIterator[None]:
        await state.start()
        yield
        await state.close()

    app = FastAPI(
        title="iris-service",
        summary="From a table to a prediction API",
        servers=[{"url": ".", "description": "This server"}],  # Relative, so it resolves behind a path prefix.
        lifespan=run_lifespan,
        openapi_url=None,  # `site` serves it, with each model's schema.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=EXCEPTION_HANDLERS,
    )
    app.state["application"] = state
    app.include_router(scoring.router)
    app.include_router(health.router)
    _include_routers_lazily(app)
    app.openapi = lambda: build_openapi(app, list_all_routes())  # type: ignore[method-assign]
    return FastPathMiddleware(app, _list_routes(scoring.router))


def list_all_routes() -> list[APIRoute]:
    return _list_routes(scoring.router, health.router, *_import_deferred_routers())


def _include_routers_lazily(app: FastAPI) -> None:
    """Include the deferred routers at the first unmatched request. Building them would add a tenth to start-up."""
    respond_not_found = app.router.default

    async def add_routers_and_retry(scope: Scope, receive: Receive, send: Send) -> None:
        routers = await to_thread(_import_deferred_routers)
        if app.router.default is add_routers_and_retry:  # A concurrent request may have added them.
            app.router.default = respond_not_found
            for router in routers:
                app.include_router(router)
        await app.router(scope, receive, send)

    app.router.default = add_routers_and_retry


def _import_deferred_routers() -> list[APIRouter]:
    return [module.router for module in (jobs, models, versions, monitoring, rollouts, v2, site)]


def _list_routes(*routers: APIRouter) -> list[APIRoute]:
    return [route for router in routers for route in router.routes if isinstance(route, APIRoute)]
