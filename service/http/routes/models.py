"""The descriptions of models and versions."""

from asyncio import to_thread

from iris_service.service.descriptions import ModelInfo, VersionInfo, describe_version
from iris_service.service.http.dependencies import (
    ModelNamePath,
    StateDependency,
    VersionNumberPath,
    create_scoring_router,
)

router = create_scoring_router("models")


@router.get("/models")
async def list_models(state: StateDependency) -> list[ModelInfo]:
    return await to_thread(state.describer.describe_models)


@router.get("/models/{name}")
async def get_model(name: ModelNamePath, state: StateDependency) -> ModelInfo:
    return await to_thread(state.describer.describe_model, name)


@router.get("/models/{name}/versions/{number}")
async def get_version(name: ModelNamePath, version_number: VersionNumberPath, state: StateDependency) -> VersionInfo:
    """Settings, metrics, learning curves and the file's SHA-256."""
    model = await state.model_cache.get_model(name, version_number)
    return await to_thread(describe_version, state.registry, model)
