"""The probes, and the metrics."""

from asyncio import to_thread
from collections.abc import Mapping
from contextlib import suppress

from fastapi import APIRouter, Depends, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from iris_service.core.errors import ApplicationError, CorruptArtifactError, NotReadyError, StoreUnavailableError
from iris_service.service.http.dependencies import (
    ModelNamePath,
    ScoringAccessDependency,
    StateDependency,
    VersionNumberPath,
    require_scoring_token,
)
from iris_service.service.monitoring.drift_metrics import create_drift_families
from iris_service.service.monitoring.histogram_store import TotalCounts
from iris_service.service.monitoring.metrics import render_metrics
from iris_service.service.state import ApplicationState

router = APIRouter()


class Health(BaseModel):
    live: bool = True
    ready: bool


class ModelReady(BaseModel):
    name: str
    ready: bool = True


@router.get("/v2/health/live", name="v2_live", tags=["v2"])
@router.get("/health/live", name="live", tags=["operations"])
async def check_liveness(state: StateDependency) -> Health:
    """200 while the process runs. It does not read the store, so `ready` is the last known readiness."""
    return Health(ready=state.model_cache.last_known_ready)


@router.get("/v2/health/ready", name="v2_ready", tags=["v2"])
@router.get("/health/ready", name="ready", tags=["operations"])
async def check_readiness(state: StateDependency) -> Health:
    """200 once at least one model is live, and 503 until then."""
    if not await state.model_cache.check_readiness():
        raise NotReadyError("No model is live: train one, or see /models for what is wrong.")
    return Health(ready=True)


@router.get("/v2/models/{name}/ready", name="model_ready", tags=["v2"])
async def check_model_readiness(
    name: ModelNamePath, state: StateDependency, has_access: ScoringAccessDependency
) -> ModelReady:
    return await _probe_model(state, name, None, has_access)


@router.get("/v2/models/{name}/versions/{number}/ready", name="version_ready", tags=["v2"])
async def check_version_readiness(
    name: ModelNamePath, version_number: VersionNumberPath, state: StateDependency, has_access: ScoringAccessDependency
) -> ModelReady:
    return await _probe_model(state, name, version_number, has_access)


@router.get(
    "/metrics", response_class=PlainTextResponse, tags=["operations"], dependencies=[Depends(require_scoring_token)]
)
async def scrape_metrics(state: StateDependency) -> Response:
    await state.flush_traffic_counts()
    totals = await state.histogram_store.read_totals()
    return Response(await to_thread(_collect_metrics, state, totals), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _probe_model(state: ApplicationState, name: str, version_number: int | None, has_access: bool) -> ModelReady:
    try:
        await state.model_cache.get_model(name, version_number)
    except ApplicationError:
        if has_access:
            raise
        # The cause would tell an absent model from a damaged one, and can name other models and versions.
        raise NotReadyError("That model or version is not ready: send the scoring token to see why.") from None
    return ModelReady(name=name)


def _collect_metrics(state: ApplicationState, totals: Mapping[tuple[str, int], TotalCounts]) -> bytes:
    model_states = {}
    try:
        for name in state.registry.list_models():
            with suppress(CorruptArtifactError):  # `/models` reports it, and the other metrics must still be scraped.
                model_states[name] = state.registry.read_state(name)
        job_states = [job.state for job in state.job_store.list_active_jobs()]
    except StoreUnavailableError:
        return render_metrics({}, None, [])
    # Only versions in service have histograms here, so that an alert ends when its version is replaced.
    drift_families = create_drift_families(
        (name, number, *counts)
        for (name, number), counts in totals.items()
        if name in model_states and model_states[name].is_in_service(number)
    )
    return render_metrics(model_states, job_states, drift_families)
