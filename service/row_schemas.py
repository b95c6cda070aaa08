"""A pydantic model of one row for each schema. It describes requests, which `RecordDecoder` decodes faster."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field, WithJsonSchema, create_model

from iris_service.core.schema import Feature, Schema
from iris_service.models.metadata import Range

_MAX_LISTED_CATEGORIES = 100
_OTHER_CATEGORY = "other"


def create_row_schema(schema: Schema) -> dict[str, Any]:
    """A JSON Schema. It names only the categories that are public."""
    fields: dict[str, Any] = {}
    for index, feature in enumerate(schema.features):  # A name such as `_id` or `json` cannot be a field's.
        value_type = _create_value_type(feature)
        fields[f"feature_{index}"] = value_type | None if feature.nullable else value_type, Field(alias=feature.name)
    row_model: type[BaseModel] = create_model("Row", **fields)
    row_schema = row_model.model_json_schema()
    for name, properties in row_schema["properties"].items():
        properties["title"] = name
    return row_schema


def create_example(schema: Schema, ranges: Mapping[str, Range], created: str) -> dict[str, Any]:
    """A valid row that shows no training row."""
    values: dict[str, Any] = {}
    for feature in schema.features:
        match feature.type:
            case "number":
                value_range = ranges[feature.name]
                values[feature.name] = round(value_range.mean, 0) if value_range.is_integer else value_range.mean
            case "category":
                values[feature.name] = next(iter(feature.public_categories), _OTHER_CATEGORY)
            case "boolean":
                values[feature.name] = False
            case "datetime":
                values[feature.name] = created.partition("T")[0]
    return values


def _create_value_type(feature: Feature) -> Any:
    match feature.type:
        case "number":
            description = "A fraction: 12.5% is 0.125" if feature.symbol == "%" else None
            if feature.exclusive_minimum:
                return Annotated[float, Field(gt=feature.minimum, le=feature.maximum, description=description)]
            return Annotated[float, Field(ge=feature.minimum, le=feature.maximum, description=description)]
        case "category":
            examples = list(feature.public_categories[:_MAX_LISTED_CATEGORIES])
            return Annotated[str, WithJsonSchema({"type": ["string", "number"], "examples": examples})]
        case "boolean":
            return bool
        case "datetime":
            return date | datetime
