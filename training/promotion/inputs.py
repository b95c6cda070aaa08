"""Whether a candidate takes the same requests as the live version, and returns the same kind of result."""

from collections.abc import Sequence

from iris_service.core.errors import ConflictError, format_names
from iris_service.core.schema import Feature
from iris_service.models.version import ModelVersion
from iris_service.training.promotion.reasons import RejectionReason


def compare_inputs(candidate: ModelVersion, live: ModelVersion) -> RejectionReason | None:
    data, live_data = candidate.metadata.data, live.metadata.data
    if reason := _compare_schemas(candidate, live):
        return reason
    if data.source == "built-in" and live_data.source == "user" and data.sha256 != live_data.sha256:
        return RejectionReason("built_in_data", "it would replace your data with the built-in data")
    return None


def require_interchangeable(candidate: ModelVersion, live: ModelVersion) -> None:
    """For a rollout, in which a caller may get either version. It is stricter than promotion."""
    schema, live_schema = candidate.schema, live.schema
    if reason := _compare_schemas(candidate, live):
        clause = reason.clause
    elif schema.classes != live_schema.classes:
        clause = "it reorders the classes"
    elif schema.positive_class != live_schema.positive_class:
        clause = "it changes positive_class"
    elif schema.missing_values != live_schema.missing_values:
        clause = "it changes missing_values"
    elif len(candidate.main_estimator.labels) != len(live.main_estimator.labels):
        clause = "it changes the number of clusters"
    else:
        return
    raise ConflictError(
        f"Version {candidate.metadata.version} cannot share the live version's requests, because {clause}. "
        "Promote it instead, or roll out another."
    )


def _compare_schemas(candidate: ModelVersion, live: ModelVersion) -> RejectionReason | None:
    schema, live_schema = candidate.schema, live.schema
    if schema.task != live_schema.task and "regression" in (schema.task, live_schema.task):
        return RejectionReason("task_changed", f"it changes the task from {live_schema.task} to {schema.task}")
    if schema.feature_names != live_schema.feature_names:
        difference = _describe_difference(schema.feature_names, live_schema.feature_names)
        return RejectionReason("features_changed", f"it changes the features: {difference}")
    pairs = zip(schema.features, live_schema.features, strict=True)
    if names := [feature.name for feature, live_feature in pairs if not _accepts_same_values(feature, live_feature)]:
        return RejectionReason(
            "features_changed", f"it changes the type, unit or valid values of {format_names(names)}"
        )
    if set(schema.classes) != set(live_schema.classes):
        difference = _describe_difference(schema.classes, live_schema.classes)
        return RejectionReason("classes_changed", f"it changes the classes: {difference}")
    return None


def _accepts_same_values(feature: Feature, live_feature: Feature) -> bool:
    """Whether every cell that is valid for `live_feature` stays valid, with the same meaning."""
    fields = {"type", "unit", "minimum", "maximum", "exclusive_minimum"}
    fields |= {name for name in ("symbol", "date_order", "nullable") if getattr(live_feature, name)}
    return all(getattr(feature, name) == getattr(live_feature, name) for name in fields)


def _describe_difference(names: Sequence[str], live_names: Sequence[str]) -> str:
    added = [name for name in names if name not in live_names]
    removed = [name for name in live_names if name not in names]
    changes = [f"{verb} {format_names(changed)}" for verb, changed in (("adds", added), ("loses", removed)) if changed]
    return "it " + (" and ".join(changes) or "reorders them")
