"""Decoding a table's blocks as a model's features."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import batched, chain

import numpy as np
import polars as pl

from iris_service.core.batch import CellType, FeatureBatch, FieldError
from iris_service.core.errors import MAX_DETAILS, InvalidInputError, create_detail, format_names
from iris_service.core.schema import DateOrder, Feature
from iris_service.tables.blocks import BLOCK_CELLS, OVERFLOW
from iris_service.tables.cells import extract_symbols
from iris_service.tables.matching import FeatureMatcher, FeatureSource
from iris_service.tables.names import extract_qualifiers
from iris_service.tables.records import Values, parse_column
from iris_service.tables.table import Table
from iris_service.tables.values import ERROR_VALUES, CellParser, get_missing_values

_OVERFLOW_ERRORS = [
    FieldError(None, "has more cells than the header: quote any cell that holds the separator, or set separator")
]
_SAMPLE_ROWS = 1000


class BlockDecoder:
    def __init__(
        self,
        table: Table,
        features: Sequence[Feature],
        sources: Mapping[int, FeatureSource],
        missing_values: Collection[str] | None = None,
        date_order: DateOrder | None = None,
    ) -> None:
        """`sources` is by feature index, and a feature without one is absent. `date_order` overrides the features'."""
        self._table = table
        self._features = features
        self._sources = sources
        self._parsers = [
            CellParser(feature.model_copy(update={"date_order": date_order}) if date_order else feature, missing_values)
            for feature in features
        ]
        errors = ERROR_VALUES | dict.fromkeys(get_missing_values("number", missing_values), CellType.MISSING)
        self._number_errors = {text: int(cell_type) for text, cell_type in errors.items()}
        for feature_index, (column_index, _) in sources.items():
            if features[feature_index].type == "number":
                table.decimal_marks.require_unambiguous(column_index, table.column_names[column_index])

    def decode(self, block: pl.DataFrame, offset: int = 0) -> FeatureBatch:
        """`offset` is the index of the block's first row in the table."""
        row_errors: dict[int, list[FieldError]] = {}
        if block[OVERFLOW].count():
            has_overflow = block[OVERFLOW].str.strip_chars().fill_null("") != ""
            row_errors = dict.fromkeys(has_overflow.arg_true().to_list(), _OVERFLOW_ERRORS)
            block = block.filter(~has_overflow)

        numbers = np.full((block.height, len(self._features)), np.nan, order="F")
        cell_types = np.zeros(numbers.shape, dtype=np.int8, order="F")
        cell_types[:, [index for index in range(len(self._features)) if index not in self._sources]] = CellType.ABSENT
        for index, (values, column_types) in chain(self._decode_numbers(block), self._decode_other_types(block)):
            numbers[:, index] = values
            if column_types is not None:
                cell_types[:, index] = column_types
        return FeatureBatch(numbers, cell_types, row_errors, offset)

    def _decode_other_types(self, block: pl.DataFrame) -> Iterator[tuple[int, Values]]:
        """Each distinct text is parsed once. Columns are indexed together, as a Polars call for each is slow."""
        feature_indices = [index for index in self._sources if self._features[index].type != "number"]
        for group in batched(feature_indices, 1 + BLOCK_CELLS // (block.height or 1), strict=False):
            text = pl.concat([block.to_series(self._sources[index].column_index) for index in group]).fill_null("")
            distinct = text.unique()
            cells, codes = distinct.to_list(), text.cast(pl.Enum(distinct)).to_physical().to_numpy()
            index_by_code = np.empty(len(cells), np.int64)
            for feature_index, column_codes in zip(group, codes.reshape(len(group), -1), strict=True):
                used_codes = np.unique(column_codes)  # With `return_inverse` it takes twice as long.
                index_by_code[used_codes] = np.arange(len(used_codes))
                indices = index_by_code.take(column_codes)
                values, cell_types = parse_column(
                    self._parsers[feature_index], [cells[code] for code in used_codes.tolist()]
                )
                yield feature_index, (values.take(indices), None if cell_types is None else cell_types.take(indices))

    def _decode_numbers(self, block: pl.DataFrame) -> Iterator[tuple[int, Values]]:
        for index, (column_index, divisor) in self._sources.items():
            if self._features[index].type != "number":
                continue
            if (plain := self._table.extract_plain_numbers(block, column_index)) is None:
                values, cell_types = self._decode_formatted(block, column_index, self._features[index])
            else:
                values = plain.to_numpy()
                cell_types = np.isnan(values) * np.int8(CellType.MISSING)
            if divisor != 1:
                with np.errstate(over="ignore"):  # Validation reports values that are not finite.
                    values = values / divisor
            yield index, (values, cell_types)

    def _decode_formatted(self, block: pl.DataFrame, column_index: int, feature: Feature) -> Values:
        text = block.to_series(column_index)
        values = self._table.extract_numbers(block, column_index).to_numpy(writable=True)
        cell_types = np.zeros(len(values), dtype=np.int8)
        if (symbols := extract_symbols(text)) is not None:
            rejected = [symbol for symbol in symbols.drop_nulls().unique() if not _accepts_symbol(feature, symbol)]
            cell_types[symbols.is_in(rejected).fill_null(False).to_numpy()] = CellType.OTHER_SYMBOL
        if (is_invalid := np.isnan(values)).any():
            invalid_text = text.filter(is_invalid).str.strip_chars().fill_null("")
            cell_types[is_invalid] = invalid_text.replace_strict(self._number_errors, default=int(CellType.TEXT))
        values[cell_types > 0] = np.nan
        return values, cell_types


def locate_features(
    table: Table, matcher: FeatureMatcher, excluded_indices: Collection[int] = (), allow_absent: bool = False
) -> dict[int, FeatureSource]:
    """Find each feature's column by name or, without a header, by position among the columns not excluded."""
    matches = matcher.match_columns(table.column_names)
    feature_count = len(matcher.features)
    if not table.has_header and table.first_block.height:
        candidates = [index for index in range(len(table.column_names)) if index not in excluded_indices]
        if len(candidates) != feature_count:
            candidates = _drop_extra_columns(table, candidates, matcher.features)
        if len(candidates) == feature_count:
            return dict(enumerate(map(FeatureSource, candidates)))
        if len(matches) < feature_count:
            noun = "numeric columns" if _is_numeric(matcher.features) else "columns"
            raise InvalidInputError(
                f"The table has no header and {len(candidates)} {noun}, but the model takes {feature_count} "
                f"({format_names(matcher.feature_names)}): "
                f"name the columns, or use another model.{_get_curl_hint(table)}"
            )
    if (missing_names := list(matcher.iterate_missing(matches))) and not (allow_absent and matches):
        subject = f"line {table.header_line_number}" if table.header_line_number else "it"
        raise InvalidInputError(
            f"The table has no column for {format_names(missing_names)}: "
            f"{subject} names {format_names(table.column_names)}; "
            f"rename them, set header or separator, or use another model.{_get_curl_hint(table)}",
            [create_detail(name, "is missing") for name in missing_names[:MAX_DETAILS]],
        )
    return matches


def _accepts_symbol(feature: Feature, symbol: str) -> bool:
    """A workbook keeps its signs in the cells' formats, so a feature that had none accepts any that can fit it."""
    if feature.symbol or feature.unit:
        return symbol == feature.symbol
    return feature.is_fraction if symbol == "%" else extract_qualifiers(feature.name) <= {symbol}


def _drop_extra_columns(table: Table, column_indices: list[int], features: Sequence[Feature]) -> list[int]:
    """Drop the columns that cannot be features: text among numbers, row numbers, and class indices beside lengths."""
    sample = table.first_block.head(_SAMPLE_ROWS)
    numbers = {index: table.extract_numbers(sample, index) for index in column_indices}
    if _is_numeric(features):
        column_indices = [index for index in column_indices if 2 * numbers[index].count() > sample.height]
    if len(column_indices) > len(features) and column_indices[0] == 0 and _is_row_number(numbers[0]):
        column_indices = column_indices[1:]
    if len(column_indices) == len(features) + 1 and all(feature.unit for feature in features):
        integer_indices = [index for index in column_indices if (numbers[index] % 1 == 0).all()]
        if integer_indices == column_indices[-1:]:
            return column_indices[:-1]
    return column_indices


def _is_numeric(features: Sequence[Feature]) -> bool:
    return all(feature.type == "number" for feature in features)


def _is_row_number(numbers: pl.Series) -> bool:
    return len(numbers) > 2 and not numbers.has_nulls() and (numbers.diff()[1:] == 1).all()


def _get_curl_hint(table: Table) -> str:
    is_one_long_line = table.first_block.height + table.has_header < 2 and len(table.column_names) > 20
    return " It is all one line: with curl, use --data-binary in place of -d." if is_one_long_line else ""
