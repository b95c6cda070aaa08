"""OpenAPI for the routes that read or write their own bodies, which FastAPI cannot infer from their signatures."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any, NamedTuple

from fastapi import FastAPI
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter

from iris_service.service.descriptions import ModelInfo
from iris_service.service.http.authorization import ADMINISTRATION_SCHEME, SCORING_SCHEME
from iris_service.service.http.schemas import Error

type Json = dict[str, Any]

BINARY_SCHEMA = {"type": "string", "format": "binary"}
_MODEL_ACTIONS = {
    "classification": ("predict", "Prediction"),
    "regression": ("predict", "Estimate"),
    "cluster": ("cluster", "Assignment"),
}


class Content(NamedTuple):
    schema: Any  # A Python type, or a JSON Schema.
    examples: Mapping[str, Any] = frozendict()  # By title.


FILE_UPLOAD = Content({"type": "object", "properties": {"file": BINARY_SCHEMA}, "required": ["file"]})


@dataclass(frozen=True)
class Operation:
    """A decorator for an endpoint. Bodies are keyed by media type."""

    request: Mapping[str, Content]
    is_body_required: bool = True
    query: type[BaseModel] | None = None
    response: Mapping[str, Content] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)  # Each one's description.
    response_headers: Mapping[str, str] = field(default_factory=dict)

    def __call__[Endpoint: Callable[..., Any]](self, endpoint: Endpoint) -> Endpoint:
        _OPERATIONS[endpoint] = self
        return endpoint


_OPERATIONS: dict[Callable[..., Any], Operation] = {}


def build_openapi(app: FastAPI, routes: Iterable[APIRoute]) -> Json:
    """It runs on first use, because generating JSON Schemas would slow the server's start."""
    if app.openapi_schema:
        return app.openapi_schema
    app.version = metadata.version("iris-service")
    document = FastAPI.openapi(app)
    components = document["components"]["schemas"]
    declarations = {route.name: _OPERATIONS.get(route.endpoint) for route in routes}
    error_content = _describe_content({"application/json": Content(Error)}, components)
    has_scoring_token = app.state["application"].settings.scoring_token is not None
    for path in document["paths"].values():
        for operation in path.values():
            if declaration := declarations[operation["operationId"]]:
                _apply_declaration(operation, declaration, components)
            _add_error_responses(operation, error_content)
            _resolve_scoring_security(operation, has_scoring_token)
    if not has_scoring_token:
        del document["components"]["securitySchemes"][SCORING_SCHEME]
    for name in "HTTPValidationError", "ValidationError":  # FastAPI's own 422, which no route returns.
        components.pop(name, None)
    return document


def add_model_routes(document: Json, models: Iterable[ModelInfo]) -> Json:
    """A copy of `document`, with each live model's own scoring route, row schema and example."""
    paths, schemas = dict(document["paths"]), dict(document["components"]["schemas"])
    for model in models:
        if model.problem or not model.task:
            continue
        action, result_name = _MODEL_ACTIONS[model.task]
        schemas[f"Row.{model.name}"] = model.input_schema | {"title": f"{model.name} row"}
        row = _create_reference(f"Row.{model.name}")
        operation = deepcopy(paths[f"/models/{{name}}/{action}"]["post"])
        operation |= {
            "operationId": f"{action}.{model.name}",
            "summary": f"Score rows with {model.name}",
            "tags": ["live models"],
        }
        operation["description"] = (
            f"The schema is that of version {model.live}. Every layout of the generic route works too."
        )
        operation["parameters"] = [parameter for parameter in operation["parameters"] if parameter["in"] != "path"]
        operation["requestBody"]["content"]["text/csv"].pop("examples")
        operation["requestBody"]["content"]["application/json"] = {
            "schema": {"anyOf": [row, {"type": "array", "items": row}]},
            "examples": {"One row": {"value": model.example}},
        }
        results = map(_create_reference, [f"One{result_name}", f"{result_name}s", "SkippedRow"])
        operation["responses"]["200"]["content"]["application/json"] = {"schema": {"anyOf": list(results)}}
        paths[f"/models/{model.name}/{action}"] = {"post": operation}
    return document | {"paths": paths, "components": document["components"] | {"schemas": schemas}}


def _create_reference(schema_name: str) -> Json:
    return {"$ref": f"#/components/schemas/{schema_name}"}


def _apply_declaration(operation: Json, declaration: Operation, components: Json) -> None:
    request_content = _describe_content(declaration.request, components)
    operation["requestBody"] = {"required": declaration.is_body_required, "content": request_content}
    if declaration.response:
        operation["responses"]["200"]["content"] = _describe_content(declaration.response, components)
    if declaration.query:
        properties = declaration.query.model_json_schema()["properties"]
        parameters = [_describe_parameter(name, field_schema) for name, field_schema in properties.items()]
        operation.setdefault("parameters", []).extend(parameters)
    for name, description in declaration.headers.items():
        header = {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}
        operation.setdefault("parameters", []).append(header)
    for name, description in declaration.response_headers.items():
        headers = operation["responses"]["200"].setdefault("headers", {})
        headers[name] = {"description": description, "schema": {"type": "string"}}


def _resolve_scoring_security(operation: Json, has_scoring_token: bool) -> None:
    """An operation that declares the scoring token takes either token, or needs none if the server has none."""
    if operation.get("security") == [{SCORING_SCHEME: []}]:
        if has_scoring_token:
            operation["security"].append({ADMINISTRATION_SCHEME: []})
        else:
            del operation["security"]


def _add_error_responses(operation: Json, content: Json) -> None:
    responses = operation["responses"]
    responses.pop("422", None)
    responses["4XX"] = {"description": "The request is rejected", "content": content}
    responses["503"] = {"description": "No model is ready, or its file is damaged", "content": content}
    if operation.get("security") == [{ADMINISTRATION_SCHEME: []}]:
        responses["507"] = {"description": "The store is full or read-only", "content": content}


def _describe_content(contents: Mapping[str, Content], components: Json) -> Json:
    descriptions: Json = {}
    for media_type, (schema, examples) in contents.items():
        descriptions[media_type] = {
            "schema": schema if isinstance(schema, dict) else _describe_type(schema, components)
        }
        if examples:
            descriptions[media_type]["examples"] = {title: {"value": value} for title, value in examples.items()}
    return descriptions


def _describe_type(python_type: Any, components: Json) -> Json:
    """Return a JSON Schema, and add the models that it refers to to `components`."""
    # As a list's item, a model becomes a reference and not an inline definition.
    list_schema = TypeAdapter(list[python_type]).json_schema(ref_template="#/components/schemas/{model}")
    components.update(list_schema.get("$defs", {}))
    return dict(list_schema["items"])


def _describe_parameter(name: str, field_schema: Json) -> Json:
    """The schema omits `null` and the default, which a client would otherwise send explicitly."""
    value_schema = field_schema.get("anyOf", [field_schema])[0]
    if value_schema.get("type") == "object":  # A query holds it as `key=value` pairs.
        value_schema = {"type": "string"}
    schema = {keyword: value for keyword, value in value_schema.items() if keyword != "default"}
    return {"name": name, "in": "query", "description": field_schema["description"], "schema": schema}
