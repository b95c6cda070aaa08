"""Fitting what a feature needs to decode its cells: its categories, its sign, or its order of day and month."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from iris_service.core.errors import InvalidInputError, quote_text
from iris_service.core.schema import MAX_CATEGORIES, MAX_NAME_LENGTH, MIN_CATEGORY_ROWS, DateOrder, Feature
from iris_service.tables.cells import extract_symbols
from iris_service.tables.dates import parse_datetime
from iris_service.tables.names import normalize_text
from iris_service.tables.values import ERROR_VALUES, get_missing_values, normalize_category

_MAX_TOTAL_CATEGORIES = 50_000
_MIN_PUBLIC_ROWS = 5
_MAX_SPELLINGS = 20 * MAX_CATEGORIES  # Rarer ones cannot add up to a category that is kept.
_DATE_SAMPLE_VALUES = 5000


def fit_vocabularies(
    features: Sequence[Feature],
    columns: Sequence[pl.Series],
    missing_values: Collection[str] | None,
    date_order: DateOrder | None,
) -> list[Feature]:
    """`columns` has the text of each of `features`."""
    category_counts = {
        index: _count_categories(columns[index], missing_values)
        for index, feature in enumerate(features)
        if feature.type == "category"
    }
    max_categories = _compute_category_limit(sorted(map(len, category_counts.values())))
    fitted = []
    for index, (feature, text) in enumerate(zip(features, columns, strict=True)):
        changes: dict[str, Any] = {}
        if feature.type == "category":
            counts = category_counts[index][:max_categories]
            changes["categories"] = tuple(name for name, _ in counts)
            changes["public_count"] = sum(count >= _MIN_PUBLIC_ROWS for _, count in counts)
        elif feature.type == "datetime":
            changes["date_order"] = date_order or _detect_date_order(feature, text)
        elif feature.type == "number" and not feature.unit:
            changes["symbol"] = detect_symbol(text) or feature.symbol
        fitted.append(Feature.model_validate(dict(feature) | changes))
    return fitted


def detect_symbol(text: pl.Series) -> str | None:
    """The column's most common currency or percent sign."""
    symbols = extract_symbols(text)
    return None if symbols is None else str(symbols.drop_nulls().mode().sort()[0])


def _compute_category_limit(sorted_sizes: list[int]) -> int:
    """The most categories that each feature can keep, within `_MAX_TOTAL_CATEGORIES` for all."""
    remaining = _MAX_TOTAL_CATEGORIES
    for index, size in enumerate(sorted_sizes):
        if size > (share := remaining // (len(sorted_sizes) - index)):
            return share
        remaining -= size
    return MAX_CATEGORIES


def _count_categories(text: pl.Series, missing_values: Collection[str] | None) -> list[tuple[str, int]]:
    """The most common categories, each in its most common spelling. Ties do not depend on the order of the rows."""
    excluded_values = [*get_missing_values("category", missing_values), *ERROR_VALUES]
    counts = text.drop_nulls().str.strip_chars().alias("text").value_counts()
    counts = counts.filter(~pl.col("text").is_in(excluded_values), pl.col("text").str.len_chars() <= MAX_NAME_LENGTH)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for spelling, count in counts.sort("count", "text", descending=[True, False]).head(_MAX_SPELLINGS).iter_rows():
        if key := normalize_category(spelling):
            spellings[key][normalize_text(spelling)[:MAX_NAME_LENGTH]] += count
    totals = Counter({spellings[key].most_common(1)[0][0]: spellings[key].total() for key in sorted(spellings)})
    return [(name, count) for name, count in totals.most_common(MAX_CATEGORIES) if count >= MIN_CATEGORY_ROWS]


def _detect_date_order(feature: Feature, text: pl.Series) -> DateOrder | None:
    """The order that more of the dates require. A retrain falls back to the live version's."""
    text = text.str.strip_chars()
    local_dates = text.str.extract(r"^\d\d?[-/.] ?\d\d?[-/.] ?\d\d(?:\d\d)?\b", 0)
    margin, ambiguous_date = 0, None
    for date in local_dates.drop_nulls().unique(maintain_order=True).head(_DATE_SAMPLE_VALUES):
        day_first, month_first = parse_datetime(date, "dmy"), parse_datetime(date, "mdy")
        margin += (month_first is None) - (day_first is None)
        if day_first is not None and parse_datetime(date, None) is None:
            ambiguous_date = ambiguous_date or date
    if margin:
        return "dmy" if margin > 0 else "mdy"
    if ambiguous_date and not feature.date_order:
        row_number = (local_dates == ambiguous_date).arg_true()[0] + 1
        raise InvalidInputError(
            f"{quote_text(ambiguous_date)} in row {row_number} of {quote_text(feature.name)} "
            "could have the day or the month first: set date_order to dmy or mdy."
        )
    return feature.date_order
