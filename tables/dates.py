"""Parsing dates and times, as ISO 8601 or in local spellings. It imports no data frame library."""

import re
from datetime import UTC, datetime, timedelta

from iris_service.core.schema import DateOrder

_MAX_LENGTH = 60
_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MONTH_NAMES = ("january", "february", "march", "april", "may", "june", "july", "august", "september", "october")
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate([*_MONTH_NAMES, "november", "december"], 1)
    for length in (3, 4, len(name))
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d:)|\d{8}(?:$|T)", re.ASCII)
_LOCAL_DATETIME = re.compile(
    r"(?:[a-z]{3,9},? (?=\d\d?\W+[a-z]|[a-z]))?"  # A weekday.
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/. ]) ?(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?:\2|[.,]? )(\d{1,4})"
    r"(?:,?[ t](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?(?: ?(?:z|utc|gmt)?([-+]\d\d:?\d\d)?))?",
    re.ASCII,
)


def parse_datetime(text: str, order: DateOrder | None) -> float | None:
    """Seconds since 1970, or None if `text` is not a date. A time without an offset is taken as UTC.

    Without `order`, a date such as `03/04/2024` is not valid. One with dots has the day first.
    """
    if len(text) > _MAX_LENGTH:
        return None
    if _ISO_DATE.match(text):
        try:
            moment = datetime.fromisoformat(text)
            return (moment - (_UTC_EPOCH if moment.tzinfo else _EPOCH)).total_seconds()
        except ValueError:
            pass
    match = _LOCAL_DATETIME.fullmatch(" ".join(text.lower().split()))
    try:
        return _convert_local(match, order) if match else None
    except KeyError, ValueError:
        return None


def format_datetime(seconds: float) -> str:
    """ISO 8601, without the time at midnight."""
    return (_EPOCH + timedelta(seconds=seconds)).isoformat(timespec="seconds").removesuffix("T00:00:00")


def _convert_local(match: re.Match[str], order: DateOrder | None) -> float | None:
    first, separator, second, third, hour, minute, seconds, half_day, offset = match.groups()
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif first.isalpha() or (order == "mdy" and second.isdigit()):
        month, day, year = first, second, third
    elif order or second.isalpha() or (separator == "." and len(third) == 4):
        day, month, year = first, second, third
    else:
        return None
    if len(year) not in (2, 4) or (separator == " " and month.isdigit()):
        return None
    year_number = int(year) if len(year) == 4 else 1930 + (int(year) - 30) % 100  # As spreadsheets read two digits.
    hour_number = int(hour) % 12 + 12 * (half_day == "pm") if half_day else int(hour or 0)
    month_number = int(month) if month.isdigit() else _MONTH_NUMBERS[month]
    moment = datetime(year_number, month_number, int(day), hour_number, int(minute or 0))
    offset_minutes = int(offset[:3]) * 60 + int(offset[0] + offset[-2:]) if offset else 0
    return (moment - _EPOCH).total_seconds() + float(seconds or 0) - 60 * offset_minutes
