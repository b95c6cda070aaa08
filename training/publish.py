"""Adding a version to the registry, under the promotion rule."""

from dataclasses import replace

from iris_service.core.errors import CorruptArtifactError
from iris_service.core.limits import ModelLimits
from iris_service.models.artifact import deserialize_version
from iris_service.models.metadata import Decision, Result
from iris_service.models.version import ModelVersion
from iris_service.storage.registry import ModelRegistry
from iris_service.training.presets import get_preset
from iris_service.training.promotion.decision import decide_promotion
from iris_service.training.settings import PromotionMode


def publish_version(registry: ModelRegistry, model_name: str, version: ModelVersion, mode: PromotionMode) -> Result:
    candidate = version.replace_metadata(model=model_name)

    def decide(live_number: int | None, candidate_number: int) -> Decision:
        try:
            live = registry.load_version(model_name, live_number, with_rows=True) if live_number else None
        except CorruptArtifactError:
            return decide_promotion(mode, candidate, live_number, candidate_number)
        return decide_promotion(mode, candidate, live, candidate_number)

    metadata = registry.add_version(model_name, candidate, decide).metadata
    assert metadata.decision
    return Result(
        model=model_name,
        version=metadata.version,
        data=metadata.data,
        metrics=metadata.metrics,
        warnings=metadata.warnings,
        **dict(metadata.decision),
    )


def import_archive(
    registry: ModelRegistry, model_name: str, archive: bytes, mode: PromotionMode, limits: ModelLimits
) -> Result:
    """Validate an `.npz` that was trained elsewhere, and publish it."""
    version = deserialize_version(archive)
    schema = version.schema
    limits.check_count("The version", len(schema.features), "features", "raise the limit")
    limits.check_count("The version", len(schema.classes), "classes", "raise the limit")
    preset = get_preset(model_name)
    if preset.features:  # Its routes and its OpenAPI schema promise these features, units and ranges.
        is_plain = schema.is_numeric and not any(feature.nullable for feature in schema.features)
        if schema.feature_names != preset.feature_names or not is_plain or schema.task == "regression":
            raise preset.create_features_error(model_name)
        version = replace(version, schema=schema.replace_features(preset.features))
    return publish_version(registry, model_name, version, mode)
