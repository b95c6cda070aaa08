"""The Open Inference Protocol's metadata routes. Its probes are in `health`, and its `infer` routes in `scoring`."""

from asyncio import to_thread
from importlib import metadata

from pydantic import BaseModel, Field

from iris_service.service.codecs.tensor_inputs import describe_inputs
from iris_service.service.codecs.tensor_outputs import describe_outputs
from iris_service.service.codecs.tensor_schemas import TensorMetadata
from iris_service.service.http.dependencies import (
    ModelNamePath,
    StateDependency,
    VersionNumberPath,
    create_scoring_router,
)
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.options import TensorOptions

router = create_scoring_router("v2")


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str = "iris_service_npz"
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    parameters: dict[str, list[str]]


class TensorConfig(BaseModel):
    name: str
    data_type: str
    dims: list[int]


class ModelConfig(BaseModel):
    """The fields of Triton's message of this name that apply here."""

    name: str
    platform: str
    max_batch_size: int = Field(0, description="0 means that `dims` include the rows")
    input: list[TensorConfig]
    output: list[TensorConfig]


@router.get("/v2/", include_in_schema=False)
@router.get("/v2", name="server_metadata")
async def get_server_metadata() -> ServerMetadata:
    return ServerMetadata(
        name="iris-service",
        version=metadata.version("iris-service"),
        extensions=["binary_tensor_data", "model_configuration"],
    )


@router.post("/v2/repository/index", name="repository_index")
async def list_repository(state: StateDependency) -> list[dict[str, str]]:
    """Triton's list of models. It changes nothing."""
    models = await to_thread(state.describer.describe_models)
    return [
        {"name": model.name, "version": str(model.live), "state": "READY", "reason": ""}
        for model in models
        if not model.problem
    ]


@router.get("/v2/models/{name}", name="model_metadata")
async def get_model_metadata(name: ModelNamePath, state: StateDependency) -> ModelMetadata:
    """`parameters` names the features and the classes, in order."""
    model = await state.model_cache.get_model(name)
    return _describe_model(model, await to_thread(state.registry.list_versions, name))


@router.get("/v2/models/{name}/versions/{number}", name="version_metadata")
async def get_version_metadata(
    name: ModelNamePath, version_number: VersionNumberPath, state: StateDependency
) -> ModelMetadata:
    return _describe_model(await state.model_cache.get_model(name, version_number), [version_number])


@router.get("/v2/models/{name}/config", name="model_config")
async def get_model_config(name: ModelNamePath, state: StateDependency) -> ModelConfig:
    """The metadata's tensors, as Triton's model configuration."""
    return _convert_to_config(await get_model_metadata(name, state))


@router.get("/v2/models/{name}/versions/{number}/config", name="version_config")
async def get_version_config(
    name: ModelNamePath, version_number: VersionNumberPath, state: StateDependency
) -> ModelConfig:
    return _convert_to_config(await get_version_metadata(name, version_number, state))


def _convert_to_config(model: ModelMetadata) -> ModelConfig:
    def convert_tensor(tensor: TensorMetadata) -> TensorConfig:
        data_type = "TYPE_STRING" if tensor.datatype == "BYTES" else f"TYPE_{tensor.datatype}"
        return TensorConfig(name=tensor.name, data_type=data_type, dims=tensor.shape)

    inputs, outputs = list(map(convert_tensor, model.inputs)), list(map(convert_tensor, model.outputs))
    return ModelConfig(name=model.name, platform=model.platform, input=inputs, output=outputs)


def _describe_model(model: LoadedModel, version_numbers: list[int]) -> ModelMetadata:
    schema = model.version.schema
    return ModelMetadata(
        name=model.name,
        versions=list(map(str, version_numbers)),
        inputs=describe_inputs(schema),
        outputs=describe_outputs(
            TensorOptions().select_estimator(model.version).output_specs, model.version.has_clusters
        ),
        parameters={"features": schema.feature_names, "classes": list(schema.classes)},
    )
