"""Canaries and shadows."""

from asyncio import to_thread

from fastapi import Depends, Request

from iris_service.service.http.dependencies import (
    ModelNamePath,
    StateDependency,
    create_authenticated_router,
    receive_settings,
    reject_input,
)
from iris_service.service.http.openapi import Content, Operation
from iris_service.service.monitoring.logs import log_event
from iris_service.service.rollouts.status import RolloutSetting, RolloutStatus, describe_rollout
from iris_service.training.promotion.inputs import require_interchangeable

router = create_authenticated_router("rollouts", changes_models=True)

_EXAMPLES = {"A canary": {"version": 2, "share": 0.1}, "A shadow": {"version": 2, "shadow": True}}


@router.get("/models/{name}/rollout")
async def get_rollout(name: ModelNamePath, state: StateDependency) -> RolloutStatus:
    """The setting, each version's requests, and a shadow's agreement with the live version."""
    await state.flush_rollout_counts()
    return await to_thread(describe_rollout, state.registry, name)


@router.put("/models/{name}/rollout")
@Operation(request={"application/json": Content(RolloutSetting, _EXAMPLES)})
async def start_rollout(name: ModelNamePath, request: Request, state: StateDependency) -> RolloutStatus:
    """Give a version a share of the requests, or a copy of each. It replaces any other rollout of the model."""
    setting = await receive_settings(request, state, RolloutSetting)
    await to_thread(state.registry.start_rollout, name, setting.version, setting.share, require_interchangeable)
    log_event("rollout_started", model=name, version=setting.version, share=setting.share or "shadow")
    return await to_thread(describe_rollout, state.registry, name)


@router.delete("/models/{name}/rollout", status_code=204, dependencies=[Depends(reject_input)])
async def stop_rollout(name: ModelNamePath, state: StateDependency) -> None:
    """The live version gets every request again."""
    await to_thread(state.registry.stop_rollout, name)
    log_event("rollout_stopped", model=name)
