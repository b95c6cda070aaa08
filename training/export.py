"""Exporting a stored version in either format. ONNX needs both `models` and `tables`, which are independent."""

import math
from typing import Literal

from iris_service.core.errors import InvalidInputError
from iris_service.core.extras import require_extra
from iris_service.core.schema import Feature, Schema
from iris_service.core.validation import list_missing_numbers
from iris_service.storage.registry import ModelRegistry
lazy from iris_service.models.onnx.features import CellEncoding
lazy from iris_service.models.onnx.model import serialize_onnx
lazy from iris_service.tables.values import CellParser, get_missing_values

ExportFormat = Literal["npz", "onnx"]


def export_artifact(
    registry: ModelRegistry, model_name: str, version_number: int | None, export_format: ExportFormat, with_rows: bool
) -> bytes:
    """The live version if `version_number` is None. It blocks, and its first ONNX export imports onnx."""
    if export_format == "npz":
        return registry.export_version(model_name, version_number, with_rows)
    require_extra("onnx", "onnx", "ONNX export")
    if with_rows:
        raise InvalidInputError("An ONNX file cannot hold training rows: omit with_rows, or set format to npz.")
    version = registry.load_version(model_name, version_number)
    schema = version.schema
    category_values = {
        feature.name: _map_category_spellings(feature, schema)
        for feature in schema.features
        if feature.type == "category"
    }
    return serialize_onnx(version, CellEncoding(category_values, list_missing_numbers(schema.missing_values)))


def _map_category_spellings(feature: Feature, schema: Schema) -> dict[str, float]:
    """A graph matches text exactly, so it gets each category's stored and normalized spellings, and `1.0` for `1`."""
    parser = CellParser(feature, schema.missing_values)
    decimals = {text: parser.parse_cell(text) for text in (f"{key}.0" for key in parser.known_values)}
    return (
        {text: value for text, value in decimals.items() if isinstance(value, float) and value >= 0}
        | dict.fromkeys(get_missing_values(feature.type, schema.missing_values), math.nan)
        | parser.known_values
    )
