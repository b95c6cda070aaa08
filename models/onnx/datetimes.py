"""Parsing ISO 8601 in the graph. A float32 input would round today's seconds since 1970 to multiples of 128."""

from typing import NamedTuple

import numpy as np

from iris_service.models.embeddings import EPOCH_WEEKDAY, HOUR_SECONDS
from iris_service.models.inputs import DAY_SECONDS
from iris_service.models.onnx.graph import Tensor, concatenate, stack

_PATTERN = (
    r"[0-9]{4}-(0[1-9]|1[0-2])-[0-9]{2}"
    r"([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?)?Z?)?"
)
_PLACEHOLDER = "1970-01-01"
_EPOCH_DAYS = 719_468  # From 0000-03-01.


class ParsedDatetimes(NamedTuple):
    parts: Tensor  # Shape (5, features, rows), as `ColumnSplitter` splits a datetime. NaN where a cell has no date.
    is_invalid: Tensor  # Shape (features, rows). An empty cell is valid.


def parse_datetimes(text: Tensor) -> ParsedDatetimes:
    """`text` has the shape (features, rows)."""
    is_malformed = ~text.apply("RegexFullMatch", pattern=_PATTERN)
    year, month, day, time_seconds = _extract_fields(text.replace_where(is_malformed, _PLACEHOLDER))
    month_start = _count_days(year, month)
    days = month_start + day - 1
    is_past_month_end = days.apply("GreaterOrEqual", _count_days(year, month + 1))
    has_no_date = is_malformed | year.apply("Equal", 0) | day.apply("Equal", 0) | is_past_month_end
    year_start = _count_days(year, text.graph.add_constant(1))
    day_parts = [(days + EPOCH_WEEKDAY).apply("Mod", 7), days - month_start, days - year_start]
    parts = [(days * DAY_SECONDS).cast(np.float64) + time_seconds, time_seconds / float(HOUR_SECONDS)]
    parts += [part.cast(np.float64) for part in day_parts]
    return ParsedDatetimes(stack(parts).replace_where(has_no_date, np.nan), has_no_date & ~text.apply("Equal", ""))


def _extract_fields(text: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The year, the month and the day as int64, and the seconds since midnight as float64."""
    # With no row, `StringSplit` would return no substring to index, so a row is added here and removed below.
    shape = concatenate([text.apply("Shape", end=1), text.graph.add_constant([1])])
    text = concatenate([text, text.graph.add_node("Expand", _PLACEHOLDER, shape)], axis=1)
    text, _ = _split_text(text, "Z", 2)
    text, time_after_space = _split_text(text, " ", 2)
    date, time = _split_text(text, "T", 2)
    fields = [*_split_text(date, "-", 3), *_split_text(time.apply("StringConcat", time_after_space), ":", 3)]
    # The leading zero makes an absent field 0.
    numbers = text.graph.add_node("StringConcat", "0", stack(fields)).cast(np.float64).slice(0, -1, axis=2)
    year, month, day, hour, minute, second = map(numbers.take, range(len(fields)))
    return year.cast(np.int64), month.cast(np.int64), day.cast(np.int64), (hour * 60.0 + minute) * 60.0 + second


def _split_text(text: Tensor, delimiter: str, field_count: int) -> list[Tensor]:
    """The first `field_count` fields of each cell. Those that it lacks are empty."""
    padded = text.apply("StringConcat", delimiter * field_count)
    fields = padded.apply("StringSplit", delimiter=delimiter, maxsplit=field_count, output_count=2)
    return [fields.take(index, axis=2) for index in range(field_count)]


def _count_days(year: Tensor, month: Tensor) -> Tensor:
    """From 1970 to the first day of `month`, which may be 13. Years are counted from March, so leap days come last."""
    month_count = year * 12 + month - 3
    years, months = month_count / 12, month_count.apply("Mod", 12)
    leap_days = years / 4 - years / 100 + years / 400
    return years * 365 + leap_days + (months * 153 + 2) / 5 - _EPOCH_DAYS
