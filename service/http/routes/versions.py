"""Administration of versions: export, import, promotion, rollback and deletion."""

from asyncio import to_thread
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import ConfigDict, Field

from iris_service.models.metadata import Result
from iris_service.service.codecs.uploads import extract_file
from iris_service.service.descriptions import ModelInfo
from iris_service.service.http.dependencies import (
    ModelNamePath,
    StateDependency,
    VersionNumberPath,
    create_authenticated_router,
    receive_body,
    receive_settings,
    reject_input,
    reject_unknown_parameters,
)
from iris_service.service.http.openapi import BINARY_SCHEMA, Content, Operation
from iris_service.service.http.schemas import DeferredModel, Error
from iris_service.service.monitoring.logs import log_event
from iris_service.storage.state import VersionNumber
from iris_service.training.export import ExportFormat, export_artifact
from iris_service.training.publish import import_archive
from iris_service.training.settings import PromotionMode
lazy from iris_service.training.report.html import render_report  # Keeps Jinja out of a worker's start-up.

router = create_authenticated_router("versions", changes_models=True)

_NO_STORE = {"cache-control": "no-store"}


class Promotion(DeferredModel):
    model_config = ConfigDict(extra="forbid")
    version: VersionNumber


class Rollback(DeferredModel):
    model_config = ConfigDict(extra="forbid")
    expected_live: VersionNumber | None = Field(
        None, alias="from", description="Roll back only if this version is live"
    )


class ArtifactResponse(Response):
    media_type = "application/octet-stream"


@router.get(
    "/models/{name}/versions/{number}/artifact",
    response_class=ArtifactResponse,
    responses={
        501: {
            "description": "The server lacks the `onnx` extra",
            "content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{Error.__name__}"}}},
        }
    },
)
async def download_version(
    name: ModelNamePath,
    version_number: VersionNumberPath,
    state: StateDependency,
    with_rows: bool = False,
    export_format: Annotated[ExportFormat, Query(alias="format")] = "npz",
) -> Response:
    """The `.npz`, or the network as ONNX. `with_rows` adds to an `.npz` the rows that the report and promotion use."""
    content = await to_thread(export_artifact, state.registry, name, version_number, export_format, with_rows)
    disposition = f'attachment; filename="{name}-{version_number}.{export_format}"'
    return ArtifactResponse(content, headers=_NO_STORE | {"content-disposition": disposition})


@router.get("/models/{name}/versions/{number}/report", response_class=HTMLResponse)
async def get_report(name: ModelNamePath, version_number: VersionNumberPath, state: StateDependency) -> Response:
    """One HTML file that works offline. It holds training rows."""
    version = await to_thread(state.registry.load_version, name, version_number, with_rows=True)
    html = await to_thread(lambda: render_report(version))  # The lambda defers the lazy import to the thread.
    return HTMLResponse(html, headers=_NO_STORE)


@router.post("/models/{name}/versions", status_code=201)
@Operation(request={"application/octet-stream": Content(BINARY_SCHEMA)})
async def import_version(
    name: ModelNamePath, request: Request, state: StateDependency, promote: PromotionMode = "auto"
) -> Result:
    """Validate an `.npz` that was trained elsewhere, and add it under the same promotion rule."""

    def import_body() -> Result:
        archive = extract_file(b"".join(body), request.headers.get("content-type", "")).getvalue()
        return import_archive(state.registry, name, archive, promote, state.settings)

    reject_unknown_parameters(request, "promote")
    async with receive_body(request, state) as body, state.import_lock:
        result = await to_thread(import_body)
    log_event("imported", model=name, version=result.version)
    log_event("promoted" if result.promoted else "held", model=name, version=result.version, reason=result.reason_code)
    return result


@router.post("/models/{name}/promote", name="promote")
@Operation(request={"application/json": Content(Promotion, {"The first": {"version": 1}})})
async def promote_version(name: ModelNamePath, request: Request, state: StateDependency) -> ModelInfo:
    """Make a version live. Once this has returned, no worker on the machine serves the previous one.

    With a store in S3, other workers follow within about a second.
    """
    promotion = await receive_settings(request, state, Promotion)
    await to_thread(state.registry.promote_version, name, promotion.version)
    log_event("promoted", model=name, version=promotion.version, reason="asked")
    return await to_thread(state.describer.describe_model, name)


@router.post("/models/{name}/rollback", name="rollback")
@Operation(request={"application/json": Content(Rollback, {"One step": {}})}, is_body_required=False)
async def roll_back_model(name: ModelNamePath, request: Request, state: StateDependency) -> ModelInfo:
    """Make the previous live version live again. With `from`, a retry gets 409 and changes nothing."""
    rollback = await receive_settings(request, state, Rollback)
    version_number = await to_thread(state.registry.roll_back, name, rollback.expected_live)
    log_event("rolled_back", model=name, version=version_number)
    return await to_thread(state.describer.describe_model, name)


@router.delete("/models/{name}", status_code=204, dependencies=[Depends(reject_input)])
async def delete_model(name: ModelNamePath, state: StateDependency) -> None:
    await to_thread(state.registry.delete_model, name)
    log_event("deleted", model=name)


@router.delete("/models/{name}/versions/{number}", status_code=204, dependencies=[Depends(reject_input)])
async def delete_version(name: ModelNamePath, version_number: VersionNumberPath, state: StateDependency) -> None:
    """The live version cannot be deleted by itself, nor can one in a rollout."""
    await to_thread(state.registry.delete_version, name, version_number)
    log_event("deleted", model=name, version=version_number)
