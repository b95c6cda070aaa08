"""The layouts of a table in JSON, as rows. This is on the request path, so it imports no data frame library."""

from collections.abc import Collection
from typing import Any

from iris_service.core.errors import InvalidInputError, format_names
from iris_service.tables.documents import create_row_limit_error
from iris_service.tables.names import normalize_name

WRAPPER_KEYS = ("instances", "dataframe_records", "dataframe_split")

_SPLIT_KEYS = {"columns", "index", "data"}


def extract_records(
    document: Any, expected_names: Collection[str] = (), max_rows: int | None = None
) -> list[Any] | None:
    """The rows of a table, as objects or arrays, or None if `document` is a single row.

    It reads `{"instances": …}`, MLflow's two wrappers, an object of columns, and every `orient` of pandas' `to_json`.
    `expected_names` tell pandas' `columns` from its `index` where the row labels are text.
    """
    if type(document) is list:
        return document
    if type(document) is not dict:
        raise InvalidInputError('Send one object of features, an array of rows, or {"instances": [rows]}.')
    for key in "instances", "dataframe_records":
        if type(rows := document.get(key)) is list:
            return rows
    if len(document) == 1 and type(rows := document.get("rows")) is list and set(map(type, rows[:1])) <= {dict, list}:
        return rows  # As `/train` takes them. A list of cells is instead a column with that name.
    if type(split := document.get("dataframe_split")) is dict:
        return _convert_split(split)
    if type(rows := document.get("data")) is list:
        if type(document.get("schema")) is dict:
            return rows
        if document.keys() <= _SPLIT_KEYS and all(type(row) is list for row in rows[:1]):
            return _convert_split(document)

    value_types = set(map(type, document.values()))
    if value_types == {list}:
        return _transpose_columns(document, max_rows)
    if value_types != {dict}:
        return None
    if _has_rows_outermost(document, expected_names):
        return list(document.values())
    row_labels = next(iter(document.values())).keys()
    if uneven_names := [name for name, column in document.items() if column.keys() != row_labels]:
        raise _create_uneven_error(uneven_names)
    return _transpose_columns(
        {name: [column[key] for key in row_labels] for name, column in document.items()}, max_rows
    )


def _convert_split(split: dict[str, Any]) -> list[Any]:
    columns, rows = split.get("columns"), split.get("data")
    if type(rows) is not list or not (columns is None or type(columns) is list):
        raise InvalidInputError('A split table must have the arrays "columns" and "data".')
    if columns is None or columns == list(range(len(columns))):
        return rows
    names = list(map(str, columns))
    if len(set(names)) < len(names):
        raise InvalidInputError('"columns" has a repeated name: rename or remove the repeats.')
    for row_number, row in enumerate(rows, 1):
        if type(row) is not list or len(row) != len(names):
            raise InvalidInputError(
                f'Row {row_number} of "data" must be an array of {len(names)} values, like "columns".'
            )
    return [dict(zip(names, row, strict=True)) for row in rows]


def _has_rows_outermost(document: dict[str, dict[str, Any]], expected_names: Collection[str]) -> bool:
    inner_keys = next(iter(document.values())).keys()
    expected = set(map(normalize_name, expected_names))
    for is_name in (lambda key: normalize_name(key) in expected), (lambda key: not key.isdecimal()):
        has_outer_names, has_inner_names = any(map(is_name, document)), any(map(is_name, inner_keys))
        if has_outer_names != has_inner_names:
            return has_inner_names
    if not has_outer_names:  # pandas' default layout, with its default names.
        return False
    raise InvalidInputError(
        "The JSON's outer keys could name columns or rows: send an array with an object for each row."
    )


def _transpose_columns(columns: dict[str, list[Any]], max_rows: int | None) -> list[Any]:
    row_count = len(next(iter(columns.values())))
    if max_rows and row_count > max_rows:
        raise create_row_limit_error(max_rows)
    if uneven_names := [name for name, column in columns.items() if len(column) != row_count]:
        raise _create_uneven_error(uneven_names)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _create_uneven_error(names: list[str]) -> InvalidInputError:
    return InvalidInputError(
        f"The rows of {format_names(names)} differ from the first column's: give all the same rows."
    )
