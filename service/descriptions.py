"""The public descriptions of models and versions, for the routes and the commands. They hold no training row."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from iris_service.core.errors import ConflictError, CorruptArtifactError, NotFoundError
from iris_service.core.schema import FeatureType, Task
from iris_service.models.metadata import VersionMetadata
from iris_service.models.version import ModelVersion
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.row_schemas import create_example, create_row_schema
from iris_service.storage.registry import Fingerprint, ModelRegistry


class ModelInfo(BaseModel):
    name: str
    task: Task | None = None
    target: str | None = None
    features: list[str] = []
    types: dict[str, FeatureType] = {}
    classes: list[str] = []
    positive_class: str | None = None
    threshold: float | None = Field(None, description="The version's own, if it was trained with one")
    live: int | None = None
    versions: list[int]
    unit: str | None = Field(None, description="The unit of every feature, where the model has one")
    input_schema: dict[str, Any] = Field({}, description="The JSON Schema of one row")
    example: dict[str, float | bool | str] = Field({}, description="A row of rounded means and common categories")
    problem: str | None = Field(None, description="Why the live version is not being served")


class Points(BaseModel):
    steps: list[int]
    values: list[float]


class VersionInfo(VersionMetadata):
    live: bool
    sha256: str
    default_k: int | None = Field(description="The k that clustering uses by default. Null without clusters")
    curves: dict[str, Points] = Field(description="The network's loss, the neuron's MSE, and each k's distortion")


class ModelDescriber:
    """Builds `ModelInfo` from the registry. Its calls block, and are thread-safe.

    It caches the fields that come from an archive, so listing models neither reloads nor evicts any.
    """

    def __init__(self, registry: ModelRegistry) -> None:
        self._registry = registry
        self._archive_fields: dict[str, tuple[Fingerprint, dict[str, Any]]] = {}

    def describe_model(self, name: str) -> ModelInfo:
        """If the live version cannot be loaded, `problem` says why, and the newest other version is described."""
        self._registry.require_model(name)
        info = ModelInfo(name=name, versions=self._registry.list_versions(name))
        try:
            info.live = self._registry.get_live_version(name)
            return info.model_copy(update=self._read_archive_fields(name, info.live))
        except (ConflictError, CorruptArtifactError, NotFoundError) as error:
            info.problem = str(error)
        if other_versions := set(info.versions) - {info.live}:
            with suppress(CorruptArtifactError, NotFoundError):
                return info.model_copy(update=self._read_archive_fields(name, max(other_versions)))
        return info

    def describe_models(self) -> list[ModelInfo]:
        names = self._registry.list_models()
        for deleted_name in self._archive_fields.keys() - names:
            self._archive_fields.pop(deleted_name, None)
        descriptions = []
        for name in names:
            with suppress(NotFoundError):  # It was deleted after the listing.
                descriptions.append(self.describe_model(name))
        return descriptions

    def _read_archive_fields(self, name: str, version_number: int) -> dict[str, Any]:
        fingerprint = self._registry.fingerprint_archive(name, version_number)
        cached_fingerprint, fields = self._archive_fields.get(name, (None, {}))
        if fingerprint != cached_fingerprint:
            fields = _describe_inputs(self._registry.load_version(name, version_number))
            self._archive_fields[name] = fingerprint, fields
        return fields


def describe_version(registry: ModelRegistry, model: LoadedModel) -> VersionInfo:
    curves = {
        "network" if estimator is model.version.network else name: Points(
            steps=estimator.curve.steps.tolist(), values=estimator.curve.values.tolist()
        )
        for name, estimator in model.version.estimators.items()
    }
    is_live = registry.read_state(model.name).live == model.version_number
    default_k = model.version.get_clusterer().k if model.version.has_clusters else None
    return VersionInfo(
        **dict(model.version.metadata), live=is_live, sha256=model.sha256, default_k=default_k, curves=curves
    )


def _describe_inputs(version: ModelVersion) -> dict[str, Any]:
    schema = version.schema
    return {
        "task": schema.task,
        "target": schema.target,
        "features": schema.feature_names,
        "types": schema.feature_types,
        "classes": list(schema.classes),
        "positive_class": schema.positive_class,
        "threshold": schema.threshold,
        "unit": schema.common_unit,
        "input_schema": create_row_schema(schema),
        "example": create_example(schema, version.metadata.ranges, version.metadata.created),
    }
