"""Decoding the target column, and inferring the task from it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from iris_service.core.arrays import FloatArray
from iris_service.core.errors import InvalidInputError, quote_text
from iris_service.core.limits import ModelLimits
from iris_service.core.schema import Feature, Task
from iris_service.core.validation import describe_cell_error
from iris_service.tables.names import is_class_name, normalize_text
from iris_service.tables.profiles import ColumnProfile
from iris_service.tables.table import Table
from iris_service.tables.values import ERROR_VALUES, get_missing_values

_MAX_NUMERIC_CLASSES = 20
_MAX_SKIPPED_FRACTION = 0.1
_MAX_SPELLINGS_PER_CLASS = 10


class Classes(NamedTuple):
    names: list[str]
    indices: FloatArray  # For each row. NaN marks a missing target.


def infer_task(table: Table, rows: pl.DataFrame, target: ColumnProfile) -> Task:
    """A numeric target is classes if it has few values, or whole numbers and a name such as `label`."""
    if target.type != "number":
        return "classification"
    numbers = table.extract_numbers(rows, target.index).drop_nulls().drop_nans()
    distinct_count = numbers.n_unique()
    has_few_values = distinct_count <= _MAX_NUMERIC_CLASSES and 2 * distinct_count <= len(numbers)
    is_named_as_classes = is_class_name(target.name) and (numbers % 1 == 0).all()
    return "classification" if has_few_values or is_named_as_classes else "regression"


def decode_classes(
    table: Table,
    rows: pl.DataFrame,
    target: ColumnProfile,
    missing_values: Collection[str] | None,
    canonicalize: Callable[[str], str],
    live_classes: Sequence[str],
    limits: ModelLimits,
) -> Classes:
    """Spellings that differ only in case are one class, which keeps the name that it has in `live_classes`."""
    text = rows.to_series(target.index).str.strip_chars().fill_null("")
    missing_texts = select_missing_texts(table, text, target, missing_values)
    if len(error_rows := text.is_in(list(ERROR_VALUES.keys() - missing_texts)).arg_true()):
        cause = describe_cell_error(Feature(name="target", type="category"), ERROR_VALUES[text[error_rows[0]]])
        raise InvalidInputError(f"Row {error_rows[0] + 1}: {quote_text(target.name)} {cause}.")
    counts = text.filter(~text.is_in(missing_texts)).alias("text").value_counts()
    remediation = "check that target names a column of classes, or set task to regression"
    if counts.height > _MAX_SPELLINGS_PER_CLASS * limits.max_classes:
        limits.check_count(quote_text(target.name), counts.height, "classes", remediation)

    decimal_mark = table.decimal_marks.get_mark(target.index)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    key_by_text = {}
    for spelling, count in counts.sort("text", descending=True).iter_rows():
        name = canonicalize(normalize_class_name(spelling, decimal_mark))
        key_by_text[spelling] = get_class_key(name)
        spellings[get_class_key(name)][name] += count
    limits.check_count(quote_text(target.name), len(spellings), "classes", remediation)

    live_names = {get_class_key(name): name for name in live_classes}
    name_by_key = {key: live_names.get(key) or counter.most_common(1)[0][0] for key, counter in spellings.items()}
    names = _sort_classes(name_by_key.values())
    index_by_name = {name: float(index) for index, name in enumerate(names)}
    index_by_text = {spelling: index_by_name[name_by_key[key]] for spelling, key in key_by_text.items()}
    return Classes(names, text.replace_strict(index_by_text, default=np.nan, return_dtype=pl.Float64).to_numpy())


def normalize_class_name(text: str, decimal_mark: str = ".") -> str:
    """`1.0` and `1` are one class, as a spreadsheet may write either, but `1,000` is another."""
    text = normalize_text(text)
    if re.fullmatch(r"-?\d\.\d+e\+0\d", text) and float(text).is_integer():  # As NumPy writes it.
        return str(int(float(text)))
    match = re.fullmatch(r"(-?\d+)([.,])(0+)", text)
    return match[1] if match and (match[2] == decimal_mark or len(match[3]) != 3) else text


def get_class_key(name: str) -> str:
    """Case distinguishes only single letters, such as `a` and `A` in handwriting."""
    return name if len(name) == 1 else name.casefold()


def select_missing_texts(
    table: Table, text: pl.Series, target: ColumnProfile, missing_values: Collection[str] | None
) -> list[str]:
    """`NA` may be North America. It is a class where the file marks it as text, and is ambiguous where it is common."""
    if target.type == "number":
        return get_missing_values("number", missing_values)
    spellings = get_missing_values("category", missing_values)
    if missing_values is not None:
        return spellings
    found = text.filter(text.is_in(spellings) & (text != "")).unique().sort()
    spellings = [spelling for spelling in found if not table.is_explicit_text(target.index, spelling)]
    row_indices = text.is_in(spellings).arg_true()
    if len(row_indices) > _MAX_SKIPPED_FRACTION * len(text):
        spelling = text[row_indices[0]]
        raise InvalidInputError(
            f"{quote_text(target.name)} is {quote_text(spelling)} in {len(row_indices):,} of {len(text):,} rows "
            f"(first in row {row_indices[0] + 1}), which could be a class or a missing value: "
            f"set missing_values to {spelling} to skip those rows, or to an empty string to keep them as a class."
        )
    return ["", *spellings]


def _sort_classes(names: Collection[str]) -> list[str]:
    if all(name.removeprefix("-").isdecimal() and len(name) < 20 for name in names):
        return sorted(names, key=lambda name: (int(name), name))
    return sorted(names)
