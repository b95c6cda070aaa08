"""What training starts from: a table, and the live version."""

import io
from typing import Any, BinaryIO

from iris_service.core.errors import ConflictError, CorruptArtifactError, InvalidInputError, NotFoundError
from iris_service.models.version import ModelVersion
from iris_service.storage.registry import ModelRegistry
from iris_service.tables.json_tables import read_records
from iris_service.tables.reader import read_table
from iris_service.tables.table import Table
from iris_service.training.presets import PRESETS, get_preset
from iris_service.training.settings import TABLE_SETTINGS, TrainingSettings

type TrainingSource = BinaryIO | list[Any] | None  # A file, parsed JSON rows, or the preset's data.


def read_source(model_name: str, source: TrainingSource, settings: TrainingSettings, max_bytes: int | None) -> Table:
    preset = get_preset(model_name)
    if preset.features and settings.features:
        raise preset.create_features_error(model_name)
    if preset.features and settings.task == "regression":
        raise InvalidInputError(f"{model_name} predicts classes: use another model name for regression.")
    if isinstance(source, list):
        return read_records(source, settings)
    if source is None:
        if not preset.data_path:
            raise InvalidInputError(
                f"Only {', '.join(PRESETS)} has built-in data: give a table to train {model_name} on."
            )
        if unused := settings.format_explicit(TABLE_SETTINGS):
            raise InvalidInputError(f"{unused} describes a table, but none was given.")
        source = io.BytesIO(preset.data_path.read_bytes())
    column_references = [
        *(preset.feature_names or settings.features or ()),
        settings.target,
        settings.group,
        settings.time,
    ]
    expected_names = [name for name in column_references if name and not name.isdecimal()]
    return read_table(source, settings, expected_names, max_bytes)


def load_live_version(registry: ModelRegistry, model_name: str) -> ModelVersion | None:
    try:
        return registry.load_version(model_name)
    except NotFoundError, ConflictError:  # There is no live version.
        return None
    except CorruptArtifactError:  # Promotion reports this, as `live_damaged`.
        return None
