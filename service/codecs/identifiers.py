"""The values of the field that the `id` option names."""

from collections.abc import Iterable
from typing import Any

import orjson

from iris_service.core.errors import InvalidInputError, format_names, quote_text
from iris_service.tables.names import match_name


def find_id_field(names: Iterable[str], requested_name: str) -> str:
    """The name itself, or else the only one that differs from it just in case and punctuation."""
    names = list(names)
    matches = match_name(names, requested_name)
    if len(matches) != 1 and requested_name not in names:
        raise InvalidInputError(
            f"id names {quote_text(requested_name)}, which is not exactly one of the fields {format_names(names)}."
        )
    return names[matches[0]]


def encode_record_ids(records: list[Any], requested_name: str) -> list[bytes]:
    """Each record's value as JSON. It is null where a record lacks the field that others have."""
    objects = [record if type(record) is dict else {} for record in records]
    if objects and not any(objects):
        raise InvalidInputError("id names a field, but the rows have no names: send objects, or leave it out.")
    if objects and not any(requested_name in record for record in objects):
        requested_name = find_id_field(next(filter(None, objects)), requested_name)
    try:
        return [orjson.dumps(record.get(requested_name)) for record in objects]
    except orjson.JSONEncodeError:
        raise InvalidInputError("A value of id is nested too deeply, or is too large a number: send text.") from None
