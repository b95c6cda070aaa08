"""Decoding a table one block at a time, and encoding outputs as CSV or Parquet. Importing this loads Polars."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import orjson
import polars as pl

from iris_service.core.batch import FeatureBatch
from iris_service.core.outputs import ERROR_COLUMN, VERSION_COLUMN, Outputs, OutputSpecs, OutputType, decode_label_sets
from iris_service.tables.blocks import get_typed_numbers
from iris_service.tables.features import BlockDecoder, locate_features
from iris_service.tables.json_tables import read_records
from iris_service.tables.options import ParseOptions
from iris_service.tables.parquet import encode_parquet
from iris_service.tables.reader import read_table
from iris_service.tables.records import RecordDecoder
from iris_service.tables.table import Table
from iris_service.tables.writer import CsvWriter, escape_formulas

_OUTPUT_DTYPES: dict[OutputType, type[pl.DataType]] = {
    OutputType.LABEL: pl.String,
    OutputType.LABEL_SET: pl.String,
    OutputType.INTEGER: pl.Int64,
    OutputType.BOOLEAN: pl.Boolean,
}


class DecodedTable(NamedTuple):
    table: Table
    decode_block: Callable[[pl.DataFrame, int], FeatureBatch]  # Takes a block, and the index of its first row.

    def iterate_batches(
        self, max_rows: int, on_rows: Callable[[int], None]
    ) -> Iterator[tuple[pl.DataFrame, FeatureBatch]]:
        """Blocks of up to `max_rows`, each with its features. `on_rows` takes the number of rows read so far."""
        offset = 0
        for source_block in self.table.blocks:
            on_rows(offset + source_block.height)
            for block in source_block.iter_slices(max_rows):
                yield block, self.decode_block(block, offset)
                offset += block.height


def decode_file(
    file: BinaryIO, options: ParseOptions, decoder: RecordDecoder, allow_absent: bool, max_bytes: int | None
) -> DecodedTable:
    return decode_table(
        read_table(file, options, decoder.schema.feature_names, max_bytes), options, decoder, allow_absent
    )


def decode_table(
    table: Table,
    options: ParseOptions,
    decoder: RecordDecoder,
    allow_absent: bool,
    excluded_indices: Collection[int] = (),
) -> DecodedTable:
    """In a table with no header, the columns at `excluded_indices` are not features."""
    schema = decoder.schema
    sources = locate_features(table, decoder.matcher, excluded_indices, allow_absent)
    return DecodedTable(
        table, BlockDecoder(table, schema.features, sources, schema.missing_values, options.date_order).decode
    )


def decode_records(
    records: list[Any],
    options: ParseOptions,
    feature_names: list[str],
    decode: Callable[[list[Any], int], FeatureBatch],
) -> DecodedTable:
    """JSON rows for a table response. They are decoded as for a JSON response, and the table only echoes them."""
    options = ParseOptions(decimal=options.decimal or "point")
    if not records:
        table = Table.from_blocks(feature_names, [], options)
    elif all(type(record) is list and len(record) == len(feature_names) for record in records):
        table = read_records(records, options)
    else:
        table = read_records((_convert_to_object(record, feature_names) for record in records), options)
    return DecodedTable(table, lambda block, offset: decode(records[offset : offset + block.height], offset))


def encode_block_ids(block: pl.DataFrame, column_index: int) -> list[bytes]:
    """A column's cells as JSON: text, unless the file typed them as numbers."""
    texts, numbers = block.to_series(column_index).to_list(), get_typed_numbers(block, column_index)
    is_number = [False] * len(texts) if numbers is None else numbers.is_finite().fill_null(False).to_list()
    return [text.encode() if is_typed else orjson.dumps(text) for text, is_typed in zip(texts, is_number, strict=True)]


def encode_csv(
    table: Table, specs: OutputSpecs, scored_blocks: Iterable[tuple[pl.DataFrame, Outputs]], with_errors: bool
) -> Iterator[bytes]:
    """The user's table with a column for each output, in chunks."""
    writer = CsvWriter(table, _list_output_names(specs, with_errors))
    pending_header = writer.encode_header()  # Deferred, so that a table whose first block is invalid prints nothing.
    for block, outputs in scored_blocks:
        columns = _create_output_columns(outputs, block.height, with_errors, escape_formulas)
        if pending_header:
            yield pending_header
            pending_header = b""
        yield writer.encode_rows(block, columns)
    yield pending_header


def encode_parquet_file(
    table: Table, specs: OutputSpecs, scored_blocks: Iterable[tuple[pl.DataFrame, Outputs]], with_errors: bool
) -> Iterator[bytes]:
    """As `encode_csv`, in one chunk."""
    names = _list_output_names(specs, with_errors)
    blocks, output_frames = [table.first_block.clear()], []
    for block, outputs in scored_blocks:
        blocks.append(block)
        columns = _create_output_columns(outputs, block.height, with_errors, lambda text: text)
        output_frames.append(pl.DataFrame(dict(zip(names, columns, strict=True))))
    outputs_frame = (
        pl.concat(output_frames) if output_frames else pl.DataFrame(schema=_create_output_schema(specs, names))
    )
    yield encode_parquet(table, pl.concat(blocks), outputs_frame.get_columns())


def _convert_to_object(record: Any, feature_names: list[str]) -> dict[str, Any]:
    if type(record) is list:
        return dict(zip(feature_names, record, strict=False))
    return record if type(record) is dict else {}


def _list_output_names(specs: OutputSpecs, with_errors: bool) -> list[str]:
    names = [name for spec in specs for name in spec.columns]
    return [*names, VERSION_COLUMN, ERROR_COLUMN] if with_errors else [*names, VERSION_COLUMN]


def _create_output_schema(specs: OutputSpecs, names: list[str]) -> dict[str, type[pl.DataType]]:
    """The types that `_create_output_columns` gives, for a table with no rows."""
    dtypes = [_OUTPUT_DTYPES.get(spec.type, pl.Float64) for spec in specs for _ in spec.columns]
    return dict(zip(names, [*dtypes, pl.Int32, pl.String], strict=False))


def _create_output_columns(
    outputs: Outputs, row_count: int, with_errors: bool, escape_text: Callable[[pl.Series], pl.Series]
) -> list[pl.Series]:
    columns = []
    for spec in outputs.specs:
        array = outputs.arrays[spec.name]
        if spec.type is OutputType.LABEL:
            columns.append(escape_text(pl.Series(spec.labels, dtype=pl.String)).gather(array))
        elif spec.type is OutputType.LABEL_SET:  # As a JSON array, because a label can hold any separator.
            label_sets, set_indices = decode_label_sets(spec, array)
            texts = [orjson.dumps(labels).decode() for labels in label_sets]
            columns.append(pl.Series(texts, dtype=pl.String).gather(set_indices))
        else:
            columns += map(pl.Series, np.atleast_2d(array))
    error_column = pl.repeat(None, row_count * with_errors, dtype=pl.String, eager=True)
    if errors := outputs.errors:
        output_indices = pl.Series(errors.is_valid.cumsum() - 1).scatter(errors.indices, None)
        columns = [column.gather(output_indices) for column in columns]
        error_column = escape_text(error_column.scatter(errors.indices, list(map(errors.describe_row, errors.indices))))
    columns.append(pl.repeat(outputs.version_number, row_count, eager=True))
    return [*columns, error_column] if with_errors else columns
