"""Validating flags, query parameters and JSON keys as a settings model."""

import os
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import parse_qs

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from iris_service.core.errors import MAX_DETAILS, InvalidInputError, create_detail


def unwrap_single_values(values: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """A flag or a query parameter is a list only where it is repeated."""
    return {name: items[0] if len(items) == 1 else list(items) for name, items in values.items()}


def parse_query(query_string: str) -> dict[str, Any]:
    return unwrap_single_values(parse_qs(query_string, keep_blank_values=True))


def validate_settings[Model: BaseModel](model_type: type[Model], values: Mapping[str, Any]) -> Model:
    """Raise `InvalidInputError` in place of pydantic's error, which would echo the values."""
    try:
        return model_type(**values)
    except ValidationError as error:
        details = [_describe_error(model_type, item) for item in error.errors(include_input=False)[:MAX_DETAILS]]
    field, message = details[0]["field"], details[0]["message"]
    if not field:
        raise InvalidInputError(f"Invalid settings: {message}.", details)
    prefix = model_type.model_config.get("env_prefix")
    variable = f"{prefix}{field}".upper()
    source = f" ({variable})" if prefix and variable in os.environ else ""
    raise InvalidInputError(f"The setting {field!r}{source} {message}.", details)


def _describe_error(model_type: type[BaseModel], error: ErrorDetails) -> dict[str, Any]:
    if error["type"] == "extra_forbidden":
        message = f"is not known; use any of {', '.join(model_type.model_fields)}"
    elif error["type"] == "missing":
        message = "is required"
    else:
        message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return create_detail(str(error["loc"][0])[:40] if error["loc"] else None, message)
