"""`/train`, its preview, and `/jobs`."""

import asyncio
from asyncio import to_thread
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request, Response
from pydantic import Field

from iris_service.core.errors import ERROR_TYPES
from iris_service.service.codecs.uploads import is_json_body
from iris_service.service.dispatch.costs import MAX_INLINE_BYTES
from iris_service.service.http.dependencies import (
    ModelNamePath,
    StateDependency,
    create_authenticated_router,
    parse_request_query,
    receive_body,
    reject_input,
)
from iris_service.service.http.openapi import BINARY_SCHEMA, FILE_UPLOAD, Content, Operation
from iris_service.service.jobs.request import TrainingRequest
from iris_service.service.jobs.store import Job
from iris_service.service.scoring.process import Task
from iris_service.service.settings import DEFAULT_MODEL_NAME
from iris_service.tables.options import PARQUET_MEDIA_TYPE
from iris_service.training.preview_schemas import Preview
from iris_service.training.settings import TrainingSettings

router = create_authenticated_router("training")

JobIdPath = Annotated[str, Path(alias="id")]


class Training(TrainingSettings):
    rows: list[dict[str, Any]] | list[list[Any]] = Field([], description="Without rows, iris uses its built-in data")


_MAX_PREVALIDATED_BYTES = 2**20
_ACCEPTED_RESPONSE = {"model": Job, "description": "Queued, with `wait=false`. `Location` is the job"}
_TRAINING_OPERATION = Operation(
    request={
        "application/json": Content(Training, {"Tuned": {"seed": 1}, "Classic": {"recipe": "classic"}}),
        "text/csv": Content(str),
        PARQUET_MEDIA_TYPE: Content(BINARY_SCHEMA),
        "multipart/form-data": FILE_UPLOAD,
    },
    is_body_required=False,
    query=TrainingSettings,
)


@router.post("/train", status_code=201, responses={202: _ACCEPTED_RESPONSE})
@_TRAINING_OPERATION
async def train_iris(request: Request, response: Response, state: StateDependency, wait: bool = True) -> Job:
    """Train a version of iris: on the built-in data, on JSON `rows`, or on a table with settings in the query."""
    return await train_model(DEFAULT_MODEL_NAME, request, response, state, wait)


@router.post("/models/{name}/train", name="train", status_code=201, responses={202: _ACCEPTED_RESPONSE})
@_TRAINING_OPERATION
async def train_model(
    name: ModelNamePath, request: Request, response: Response, state: StateDependency, wait: bool = True
) -> Job:
    """Train a version of any model. The first creates the model. Disconnecting does not cancel the job."""
    query = parse_request_query(request)
    query.pop("wait", None)
    training_request = TrainingRequest(name, query, request.headers.get("content-type", ""))
    async with receive_body(request, state) as body:
        # Reject invalid settings now where that is cheap. The job parses the request again, whatever its size.
        body_prefix = await body.read(_MAX_PREVALIDATED_BYTES)
        if not is_json_body(body_prefix, training_request.content_type):
            training_request.parse_file_settings()
        elif body.size <= _MAX_PREVALIDATED_BYTES:
            training_request.parse_body(body_prefix, state.settings.max_rows)
        job, task = await state.job_runner.submit_job(training_request, body)

    # A relative reference resolves correctly behind a proxy's path prefix.
    path_depth = request.scope["route"].path.count("/") - 1
    response.headers["location"] = "../" * path_depth + f"jobs/{job.id}"
    if not wait:
        response.status_code = 202
        return job
    job = await asyncio.shield(task)
    if job.error and job.code:
        raise ERROR_TYPES[job.code](job.error, job.details)
    await state.refresh_model(name)
    return job


@router.post("/models/{name}/preview", name="preview", response_model=Preview)
@_TRAINING_OPERATION
async def preview_training(name: ModelNamePath, request: Request, state: StateDependency) -> Any:
    """Read a `train` request as training would, and fit nothing: the first rows, and each column's type and role."""
    training_request = TrainingRequest(name, parse_request_query(request), request.headers.get("content-type", ""))
    task = Task("iris_service.service.checks.preview:preview_body", (state.registry.blobs.location, training_request))
    async with receive_body(request, state) as body:
        subprocess = state.subprocess_pool.select_subprocess(body.size, await body.read(MAX_INLINE_BYTES))
        return await subprocess.run_task(task, body)


@router.get("/jobs")
async def list_jobs(
    state: StateDependency, active: Annotated[bool, Query(description="Only the queued and running ones")] = False
) -> list[Job]:
    """The last hundred jobs, newest first."""
    if active:
        return (await to_thread(state.job_store.list_active_jobs))[::-1]
    return await to_thread(state.job_store.list_jobs)


@router.get("/jobs/{id}")
async def get_job(job_id: JobIdPath, state: StateDependency) -> Job:
    job = await to_thread(state.job_store.get_job, job_id)
    if job.result:  # The caller's next request may be a prediction.
        await state.refresh_model(job.model)
    return job


@router.delete("/jobs/{id}", dependencies=[Depends(reject_input)])
async def cancel_job(job_id: JobIdPath, state: StateDependency) -> Job:
    """Stop a queued or running job. It saves nothing."""
    return await to_thread(state.job_store.cancel_job, job_id)
