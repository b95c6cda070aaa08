"""The content of a `/train` request: settings, and JSON rows, a file or nothing."""

from typing import Any, BinaryIO, NamedTuple

from iris_service.core.errors import InvalidInputError, format_names
from iris_service.core.settings import validate_settings
from iris_service.service.codecs.uploads import extract_charset, extract_file, is_json_body
from iris_service.tables.documents import parse_json
from iris_service.tables.layouts import WRAPPER_KEYS, extract_records
from iris_service.training.settings import TrainingSettings


class TrainingRequest(NamedTuple):
    model_name: str
    query: dict[str, Any]
    content_type: str

    def parse_body(self, body: bytes, max_rows: int) -> tuple[TrainingSettings, BinaryIO | list[Any] | None]:
        # An empty upload, which has another content type, must not select the built-in data.
        if not body and (not self.content_type or self.content_type.startswith("application/json")):
            return validate_settings(TrainingSettings, self.query), None
        if not is_json_body(body, self.content_type):
            return self.parse_file_settings(), extract_file(body, self.content_type)

        document, table = _split_document(parse_json(body, max_rows))
        rows = None
        if table is not None:
            target = self.query.get("target", document.get("target"))
            if (rows := extract_records(table, [target] if type(target) is str else [], max_rows)) is None:
                raise _create_body_error()
        if duplicates := sorted(document.keys() & self.query.keys()):
            raise InvalidInputError(f"{format_names(duplicates)} is in both the body and the query: keep one.")
        return validate_settings(TrainingSettings, self.query | document), rows

    def parse_file_settings(self) -> TrainingSettings:
        return validate_settings(TrainingSettings, extract_charset(self.content_type) | self.query)


def _split_document(document: Any) -> tuple[dict[str, Any], Any]:
    """Return the settings, and the table or None."""
    if type(document) is list or (type(document) is dict and _is_bare_table(document)):
        return {}, document
    if type(document) is not dict or type(document.get("rows", [])) not in (list, dict):
        raise _create_body_error()
    if "rows" in document:
        return document, document.pop("rows")
    return document, next(({key: document.pop(key)} for key in WRAPPER_KEYS if key in document), None)


def _create_body_error() -> InvalidInputError:
    return InvalidInputError('Send a table, or an object of settings with an optional "rows" array.')


def _is_bare_table(document: dict[str, Any]) -> bool:
    """Whether `document` is one of pandas' layouts, and not an object of settings."""
    if len(document) < 2 or not document.keys().isdisjoint(["rows", *WRAPPER_KEYS]):
        return False
    has_only_containers = all(type(value) in (list, dict) for value in document.values())
    return has_only_containers and 2 * len(document.keys() - TrainingSettings.model_fields) >= len(document)
