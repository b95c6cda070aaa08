"""Drift, and evaluation on newly labelled rows."""

from asyncio import to_thread
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query, Request
from pydantic import Field

from iris_service.core.errors import ConflictError
from iris_service.core.settings import validate_settings
from iris_service.models.drift.report import DriftReport, build_drift_report
from iris_service.models.metadata import Evaluation
from iris_service.service.codecs.uploads import extract_charset
from iris_service.service.dispatch.costs import MAX_INLINE_BYTES
from iris_service.service.http.dependencies import (
    ModelNamePath,
    StateDependency,
    create_authenticated_router,
    parse_request_query,
    receive_body,
    reject_unknown_parameters,
)
from iris_service.service.http.openapi import BINARY_SCHEMA, FILE_UPLOAD, Content, Operation
from iris_service.service.http.schemas import Instances, Row, SplitTable
from iris_service.service.monitoring.histogram_store import MAX_HOURS
from iris_service.service.options import EvaluationOptions, InputOptions
from iris_service.service.scoring.process import Task
from iris_service.service.state import ApplicationState
from iris_service.storage.state import MAX_VERSION
from iris_service.tables.options import PARQUET_MEDIA_TYPE

router = create_authenticated_router("monitoring")

_FLOWER = {"sepal_length": 5.2, "sepal_width": 3.3, "petal_length": 1.3, "petal_width": 0.3, "species": "setosa"}
_TABLE_CONTENT = {
    "text/csv": Content(str),
    "application/json": Content(list[Row] | Instances | SplitTable, {"A labelled flower": [_FLOWER]}),
    PARQUET_MEDIA_TYPE: Content(BINARY_SCHEMA),
    "multipart/form-data": FILE_UPLOAD,
}


class TrafficDriftReport(DriftReport):
    since: str | None = Field(description="The start of the first hour that has rows")


@router.post("/models/{name}/evaluate", name="evaluate", response_model=Evaluation)
@Operation(request=_TABLE_CONTENT, query=EvaluationOptions)
async def evaluate_version(name: ModelNamePath, request: Request, state: StateDependency) -> Any:
    """A version's metrics on newly labelled rows, and whether it is worse than on its own test rows."""
    return await _check_body(name, request, state, EvaluationOptions)


@router.post("/models/{name}/drift", name="drift", response_model=DriftReport)
@Operation(request=_TABLE_CONTENT, query=InputOptions)
async def check_table_drift(name: ModelNamePath, request: Request, state: StateDependency) -> Any:
    """Whether a table's features and predictions are distributed as the training rows' were. It is not traffic."""
    return await _check_body(name, request, state, InputOptions)


@router.get("/models/{name}/drift", name="traffic_drift")
async def check_traffic_drift(
    name: ModelNamePath,
    request: Request,
    state: StateDependency,
    version: Annotated[int | None, Query(ge=1, le=MAX_VERSION, description="By default the live one")] = None,
    hours: Annotated[int, Query(ge=0, le=MAX_HOURS, description="Whole hours before the current one")] = MAX_HOURS,
) -> TrafficDriftReport:
    """The same for the rows that this server's workers have scored with a version."""
    reject_unknown_parameters(request, "version", "hours")
    model = await state.model_cache.get_model(name, version)
    if not state.settings.drift:
        raise ConflictError("This server keeps no histograms of its traffic: start it without --no-drift.")
    await state.flush_traffic_counts()
    counts, start_time = await state.histogram_store.read_recent(model.key, hours)
    report = await to_thread(build_drift_report, model.version, counts)
    since = datetime.fromtimestamp(start_time, UTC).isoformat() if start_time else None
    return TrafficDriftReport(**dict(report), since=since)


async def _check_body(name: str, request: Request, state: ApplicationState, options_type: type[InputOptions]) -> Any:
    content_type = request.headers.get("content-type", "")
    query = parse_request_query(request)
    options = validate_settings(options_type, extract_charset(content_type) | query)
    async with receive_body(request, state) as body:
        model = await state.model_cache.get_model(name, options.version)
        arguments = state.registry.blobs.location, name, options, content_type, len(model.version.schema.classes)
        cost = body.size * model.cost_per_byte
        subprocess = state.subprocess_pool.select_subprocess(cost, await body.read(MAX_INLINE_BYTES))
        return await subprocess.run_task(Task("iris_service.service.checks.tasks:check_body", arguments), body)
