"""CSV, TSV and space-separated text."""

import csv
import io
import re
from _csv import Reader
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from statistics import median_high
from typing import TextIO

import polars as pl

from iris_service.core.errors import InvalidInputError, TooLargeError, UnreadableInputError
from iris_service.tables.blocks import MAX_COLUMNS, create_blocks, list_text_columns
from iris_service.tables.cells import is_number
from iris_service.tables.footer import remove_footer
from iris_service.tables.header import SAMPLE_LINES, Line, find_header, select_body_rows
from iris_service.tables.options import SEPARATORS, ParseOptions
from iris_service.tables.table import Table

_CHUNK_CHARACTERS = 2 * 2**20
_MIN_LINE_CHARACTERS = 8  # Below this mean length, a chunk may be mostly blank lines.
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=([\t;,| ])"?(?=\n)')
_BLANK_LINES = re.compile(r"\n[ \n]*\n")
_QUOTED_MARKER = "\ufdd0"  # A Unicode noncharacter, which no text holds.


def read_text_chunk(stream: TextIO) -> str:
    """Read `_CHUNK_CHARACTERS`, and then to the end of the line."""
    chunk = stream.read(_CHUNK_CHARACTERS)
    line_remainder = stream.readline(_CHUNK_CHARACTERS)
    if len(line_remainder) == _CHUNK_CHARACTERS:
        raise TooLargeError(f"A line is longer than the limit of {_CHUNK_CHARACTERS:,} characters.")
    return chunk + line_remainder


def read_delimited(prefix: str, stream: TextIO, options: ParseOptions, expected_names: Collection[str]) -> Table:
    """`prefix` is the whole lines that have already been read from `stream`."""
    candidates = [separator for separator in SEPARATORS.values() if separator in prefix or separator == ","]
    if declaration := _EXCEL_SEPARATOR_LINE.match(prefix):
        prefix, candidates = prefix[declaration.end() :], [declaration[1]]
    if options.separator:
        candidates = [SEPARATORS[options.separator]]
    samples = {separator: _read_sample(prefix, separator) for separator in candidates}
    separator = max(samples, key=lambda candidate: _score_separator(samples[candidate], candidate))
    if not samples[separator]:
        raise InvalidInputError("The table is empty.")

    header = find_header(samples[separator], options.header, expected_names)
    first_chunk = "".join(prefix.split("\n", header.skipped_line_count)[header.skipped_line_count :])
    blocks = _iterate_blocks(first_chunk, stream, separator, header.width)
    table = Table.from_blocks(header.names or header.width, blocks, options, separator, header.line_number)
    table.is_explicit_text = partial(_is_quoted, first_chunk, separator)
    remove_footer(table)
    return table


def _is_quoted(chunk: str, separator: str, column_index: int, text: str) -> bool:
    """Whether `chunk` has `text` between quotes in the given column. Neither CSV parser reports that."""
    marked_chunk = chunk.replace(f'"{text}"', _QUOTED_MARKER)
    if marked_chunk == chunk:
        return False
    with suppress(csv.Error):
        rows = _create_reader(io.StringIO(marked_chunk), separator, strict=False)
        return any(row[column_index : column_index + 1] == [_QUOTED_MARKER] for row in rows)
    return False


def _create_reader(lines: Iterable[str], separator: str, strict: bool) -> Reader:
    if separator == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _read_sample(text: str, separator: str) -> list[Line]:
    reader = _create_reader(io.StringIO(text), separator, strict=False)
    lines = (Line(reader.line_num, cells) for cells in reader if "".join(cells).strip())
    sample: list[Line] = []
    try:
        sample.extend(islice(lines, SAMPLE_LINES))
    except csv.Error:  # An unterminated cell: either the separator is wrong, or the strict parser will report it.
        return sample or [Line(1, [text[:100]])]
    return sample


def _score_separator(sample: list[Line], separator: str) -> float:
    """Higher where `separator` yields more numeric cells, and lines of equal width."""
    rows = select_body_rows(sample)
    if not rows:
        return 0
    numbers_per_row = sum(is_number(cell.strip()) for row in rows for cell in row[:MAX_COLUMNS]) / len(rows)
    if separator == " " and all(map(_has_other_separator, rows)):
        return 0  # Beside another separator, spaces are padding or word breaks.
    width = median_high(map(len, rows))
    regular_line_count = sum(min(width, len(line.cells)) > 1 and abs(len(line.cells) - width) <= 1 for line in sample)
    return (numbers_per_row + 0.01) * (1 + regular_line_count / len(sample))


def _has_other_separator(space_separated_cells: list[str]) -> bool:
    """A cell with a space was quoted, so the comma of `"Smith, John"` is text."""
    return bool(re.search(r"[\t;|]|,\D|\D,", " ".join(cell for cell in space_separated_cells if " " not in cell)))


def _iterate_blocks(first_chunk: str, stream: TextIO, separator: str, width: int) -> Iterator[pl.DataFrame]:
    for chunk in chain([first_chunk], iter(lambda: read_text_chunk(stream), "")):
        if '"' not in chunk and chunk.count("\n") * _MIN_LINE_CHARACTERS > len(chunk):
            chunk = _BLANK_LINES.sub("\n", chunk)
        if _is_regular(chunk, separator, width):
            yield _parse_regular_chunk(chunk, separator, width)
        else:
            yield from create_blocks(_iterate_irregular_rows(chunk, stream, separator), width)


def _is_regular(chunk: str, separator: str, width: int) -> bool:
    """Polars is ten times as fast as `csv`, but needs single separators, and quotes only around whole cells."""
    if separator == " " or chunk.count("\n") * width > 2 * len(chunk):
        return False
    cell = f'(?:"(?:[^"]|"")*"|[^"\n{separator}]*)'
    return '"' not in chunk or bool(pl.Series([chunk]).str.contains(rf"\A{cell}(?:[\n{separator}]{cell})*\z")[0])


def _parse_regular_chunk(chunk: str, separator: str, width: int) -> pl.DataFrame:
    header_line = separator.join(list_text_columns(width)) + "\n"  # Polars takes the width from the first line.
    content = (header_line + chunk).encode()
    block = pl.read_csv(content, separator=separator, infer_schema=False, truncate_ragged_lines=True)
    is_blank = pl.all().str.strip_chars().fill_null("") == ""
    if block[:, :1].select(is_blank.any()).item():
        block = block.filter(~pl.all_horizontal(is_blank))
    return block


def _iterate_irregular_rows(chunk: str, stream: TextIO, separator: str) -> Iterator[list[str]]:
    """The rows that start in `chunk`. A quoted cell that runs past its end reads more lines from `stream`."""
    lines = io.StringIO(chunk)
    reader = _create_reader(chain(lines, stream), separator, strict=True)
    try:
        while (row_offset := lines.tell()) < len(chunk):
            cells = next(reader)
            if "".join(cells).strip():
                yield cells
    except csv.Error as error:
        row_start = chunk[row_offset : row_offset + 40].partition("\n")[0]
        raise UnreadableInputError(
            f"The row that begins {row_start!r} has a stray quote or an overlong cell ({error}): correct it."
        ) from None
