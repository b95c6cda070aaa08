"""From a table to a fitted version. The command line and `/train` both call this."""

from iris_service.core.limits import ModelLimits
from iris_service.core.schema import Schema
from iris_service.models.version import ModelVersion
from iris_service.storage.registry import ModelRegistry
from iris_service.training.fit import StageCallback, fit_version
from iris_service.training.prepare import prepare_dataset
from iris_service.training.presets import Preset, get_preset
from iris_service.training.settings import TrainingSettings
from iris_service.training.source import TrainingSource, load_live_version, read_source


def train_version(
    registry: ModelRegistry,
    model_name: str,
    source: TrainingSource,
    settings: TrainingSettings,
    on_progress: StageCallback = lambda stage, fraction: None,
    limits: ModelLimits | None = None,
    max_rows: int | None = None,
    max_bytes: int | None = None,
) -> ModelVersion:
    """Fit a version, and return it unsaved. The live version in `registry` gives the default columns and task."""
    on_progress("reading", 0)
    preset = get_preset(model_name)
    table = read_source(model_name, source, settings, max_bytes)
    live = load_live_version(registry, model_name)
    dataset = prepare_dataset(table, preset, settings, limits or ModelLimits(), max_rows, live.schema if live else None)
    del table  # It holds blocks of text, which fitting does not need.
    settings = _resolve_defaults(settings, dataset.schema, preset, live)
    return fit_version(model_name, dataset, preset, settings, on_progress, is_built_in=source is None)


def _resolve_defaults(
    settings: TrainingSettings, schema: Schema, preset: Preset, live: ModelVersion | None
) -> TrainingSettings:
    task = schema.task
    recipe = settings.recipe or ("tuned" if settings.hidden and task == "classification" else preset.recipe)
    k = settings.k
    if task == "cluster" and not k:
        k = list(live.metadata.metrics.kmeans) if live and live.schema.task == "cluster" else ["auto"]
    return settings.model_copy(
        update={"recipe": recipe, "k": k} | schema.model_dump(include={"group", "time", "threshold"})
    )
