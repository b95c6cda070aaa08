"""JSON arrays and JSON Lines as tables."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

from iris_service.core.errors import InvalidInputError, UnreadableInputError, quote_text
from iris_service.tables.blocks import check_cell_density, check_width, create_blocks
from iris_service.tables.documents import is_json_document, parse_json
from iris_service.tables.layouts import extract_records
from iris_service.tables.names import normalize_name, normalize_text
from iris_service.tables.options import ParseOptions
from iris_service.tables.table import Table

_JSON_LINES_SAMPLE_ROWS = 20_000


def read_json(prefix: str, stream: TextIO, options: ParseOptions, expected_names: Collection[str]) -> Table:
    """`prefix` is the text that has already been read from `stream`."""
    prefix += stream.readline() + stream.readline()
    if is_json_document(prefix.encode()):
        document = parse_json((prefix + stream.read()).encode())
        records = extract_records(document, expected_names)
        return read_records([document] if records is None else records, options)
    lines = chain(prefix.split("\n"), stream)
    return read_records(_parse_lines(lines), options, _JSON_LINES_SAMPLE_ROWS)


def read_records(records: Iterable[Any], options: ParseOptions, sample_rows: int | None = None) -> Table:
    """Parsed JSON objects or arrays. The first `sample_rows` of them, by default all, determine the columns."""
    remaining_records = iter(records)
    sample = list(islice(remaining_records, sample_rows))
    if not sample:
        raise InvalidInputError("The table is empty.")
    records = chain(sample, remaining_records)
    if type(sample[0]) is list:
        width = max(1, len(sample[0]))
        check_width(width)
        return Table.from_blocks(width, create_blocks(_require_type(records, list), width, is_typed=True), options)

    column_names, index_by_key = _infer_columns(sample)
    width = len(column_names)
    check_cell_density(sum(map(len, sample)), len(sample) * width)
    rows = _convert_objects(_require_type(records, dict), index_by_key, width)
    header = [normalize_text(name) for name in column_names]
    return Table.from_blocks(header, create_blocks(rows, width, is_typed=True), options)


def _infer_columns(sample: list[Any]) -> tuple[list[str], dict[str, int]]:
    """Return the column names, and each key's column index.

    Spellings of one name share the column of the first, unless any object holds two of them.
    """
    keys = list(dict.fromkeys(chain.from_iterable(_require_type(sample, dict))))
    check_width(len(keys))
    first_spellings = {normalize_name(key): key for key in reversed(keys)}
    merge_spellings = len(first_spellings) < len(keys) and all(
        len(set(map(normalize_name, record))) == len(record) for record in sample
    )
    name_by_key = {key: first_spellings[normalize_name(key)] if merge_spellings else key for key in keys}
    index_by_name = {name: index for index, name in enumerate(dict.fromkeys(name_by_key.values()))}
    return list(index_by_name) or [""], {key: index_by_name[name] for key, name in name_by_key.items()}


def _convert_objects(
    records: Iterable[dict[str, Any]], index_by_key: dict[str, int], width: int
) -> Iterator[list[Any]]:
    ordered_keys = list(index_by_key) if len(index_by_key) == width else None
    for row_number, record in enumerate(records, 1):
        if list(record) == ordered_keys:
            yield list(record.values())
            continue
        row = [None] * width
        for key, cell in record.items():
            if key not in index_by_key:
                raise InvalidInputError(
                    f"Row {row_number} has the key {quote_text(key)}, which no early row has: add it to the first."
                )
            row[index_by_key[key]] = cell
        yield row


def _require_type(records: Iterable[Any], expected_type: type) -> Iterator[Any]:
    for row_number, record in enumerate(records, 1):
        if type(record) is not expected_type:
            raise InvalidInputError(f"Row {row_number} has the wrong type: rows must all be objects, or all be arrays.")
        yield record


def _parse_lines(lines: Iterable[str]) -> Iterator[Any]:
    for row_number, line in enumerate(filter(str.strip, lines), 1):
        try:
            yield parse_json(line.encode())
        except UnreadableInputError as error:
            raise UnreadableInputError(f"Row {row_number}: {error}") from None
