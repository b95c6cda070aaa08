"""The inference of column types, roles and the task."""

import io
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iris_service.core.errors import ApplicationError
from iris_service.tables.dates import parse_datetime
from tests.support.data import prepare_table, to_csv
from tests.support.mixed import CHURN_TABLE, MIXED_TYPES
from tests.tables.variants import MIXED_VARIANTS, create_workbook

ROW_COUNT = 60
INDICES = np.arange(ROW_COUNT)
BASE = pd.DataFrame({"width": INDICES % 7 + 0.25, "label": ["a", "b"] * (ROW_COUNT // 2)})


def repeat_values(*values):
    return [values[index % len(values)] for index in INDICES]


@pytest.mark.parametrize("name", MIXED_VARIANTS)
def test_mixed_table_gives_the_same_data_however_it_is_saved(name):
    expected, actual = prepare_table(CHURN_TABLE), prepare_table(MIXED_VARIANTS[name])
    assert actual.schema.feature_types == MIXED_TYPES
    np.testing.assert_array_equal(actual.rows, expected.rows)
    np.testing.assert_array_equal(actual.targets, expected.targets)


def test_decoded_values_match_pandas():
    dataset = prepare_table(CHURN_TABLE)
    age, _, plan, _, member, joined = dataset.rows.T
    features = {feature.name: feature for feature in dataset.schema.features}
    np.testing.assert_array_equal(age, CHURN_TABLE.age)
    assert member.tolist() == CHURN_TABLE.member.tolist()
    assert joined.tolist() == [moment.timestamp() for moment in CHURN_TABLE.joined]
    categories = pd.Categorical(CHURN_TABLE.plan, features["plan"].categories)
    assert np.nan_to_num(plan, nan=-1).tolist() == categories.codes.tolist()
    assert [name for name, feature in features.items() if feature.nullable] == ["age", "plan"]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("price", [f"${1000 + 7.5 * index:,.2f}" for index in INDICES], "number"),
        ("share", [f"{index / 2}%" for index in INDICES], "number"),
        ("area", repeat_values("02100", "10001", "94110"), "category"),
        ("zip", repeat_values("12100", "10001", "94110"), "category"),
        ("store_id", repeat_values(17, 23), "category"),
        ("children", repeat_values("0", "1", "2", "3+"), "category"),
        ("paid", repeat_values("Yes", "no", "YES", "NA"), "boolean"),
        ("created", 20240301 + INDICES % 28, "datetime"),
        ("seen", [f"{1 + index % 28} Mar 2024" for index in INDICES], "datetime"),
        ("spend_to_date", INDICES * 1.5, "number"),
        ("year_built", 1950 + INDICES, "number"),
        ("Contract_Two year", INDICES % 2, "number"),
        ("lines of code", INDICES**2, "number"),
        ("account", 100001 + INDICES, "it is an identifier"),
        ("phone", 4155550123 + 7919 * INDICES, "it is an identifier"),
        ("patient_id", 7 * (INDICES // 3), "it is an identifier"),
        ("ticket", [f"A/{index}" if index % 4 == 0 else 350 * index for index in INDICES], "it is an identifier"),
        ("comment", [f"call back on day {index}" for index in INDICES], "it is free text"),
        ("tags", repeat_values("[]", '["new"]'), "it holds arrays or objects"),
        ("country", "Chile", "it has only one value"),
        ("notes", "", "it is empty"),
        ("predicted_label", repeat_values("a", "b"), "scoring added it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_column_is_typed_or_ignored(name, cells, expected):
    dataset = prepare_table(BASE.assign(**{name: cells}))
    assert (dataset.schema.feature_types | dict(dataset.ignored_columns))[name] == expected


def test_types_setting_overrides_the_inference():
    frame = BASE.assign(grade=INDICES % 3, account=100001 + INDICES)
    types = prepare_table(frame, types="grade=category,account=number").schema.feature_types
    assert types == {"width": "number", "grade": "category", "account": "number"}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", "-$3", "($4.25)", "7"], [1200.5, -3, -4.25, 7]),
        (["1.200,50 €", "-3,00 €", "0,25 €"], [1200.5, -3, 0.25]),
        (["12.3%", "-0.7 %", "100%"], [0.123, -0.007, 1]),
        (["$1,200", "$950"], [1200, 950]),
    ],
)
def test_amounts_and_percentages(cells, expected):
    assert prepare_table(BASE.assign(amount=repeat_values(*cells))).rows[: len(cells), 1].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "settings", "message"),
    [
        ([*[f"${index}.5" for index in range(59)], "€5"], {}, r"Row 60: x must be a number with the sign \$"),
        ([*(INDICES[:59] * 1.5), "unknown"], {}, "Row 60: x must be a number.*'unknown'.*missing_values"),
        ([*(INDICES[:59] * 1.5), "#DIV/0!"], {}, "Row 60: x holds a spreadsheet error"),
        ([*repeat_values("2024-03-01", "2024-04-02")[:59], "2024-02-30"], {}, "Row 60: x must be a date"),
        (repeat_values("03/04/2024", "05/06/2024"), {}, "'03/04/2024' in row 1 of 'x'.*date_order"),
        (repeat_values("red", "blue"), {"types": "x=boolean"}, "Row 1: x must be true, false"),
        (INDICES * 1e-170, {}, "'x' differ by less than"),
        (INDICES, {"types": "x=text"}, "types"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_column_names_the_row_and_the_remedy(cells, settings, message):
    with pytest.raises(ApplicationError, match=message):
        prepare_table(BASE.assign(x=cells), **settings)


@pytest.mark.parametrize(("spelling", "setting"), [("unknown", "unknown"), (-999.0, "-999")])
def test_missing_values_setting(spelling, setting):
    dataset = prepare_table(BASE.assign(x=[*(INDICES[:59] * 1.5), spelling]), missing_values=setting)
    assert np.flatnonzero(np.isnan(dataset.rows[:, 1])).tolist() == [59]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "1,000", "10,000"], ["1", "1,000", "10,000"]),
        (["True", "False", "TRUE", "FALSE"], ["False", "True"]),
        (["a", "A"], ["A", "a"]),
    ],
)
def test_classes_merge_only_across_spellings(labels, classes):
    assert list(prepare_table(BASE.assign(label=repeat_values(*labels))).schema.classes) == classes


REGIONS = BASE.assign(label=repeat_values("EU", "APAC", "NA"))


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (to_csv(REGIONS, quoting=2), {}),
        (REGIONS.to_json(orient="records").encode(), {}),
        (create_workbook(REGIONS), {}),
        (to_csv(REGIONS), {"missing_values": ""}),
    ],
    ids=["quoted", "JSON", "workbook", "setting"],
)
def test_na_is_a_class_where_it_is_marked_as_text(content, settings):
    assert prepare_table(content, **settings).schema.classes == ("APAC", "EU", "NA")


def test_bare_na_in_the_target_is_skipped_if_rare_and_rejected_if_common():
    assert prepare_table(REGIONS.drop(index=range(8, 60, 3))).skipped_row_numbers == [3, 6]
    with pytest.raises(ApplicationError, match=r"'NA' in 20 of 60 rows.*missing_values"):
        prepare_table(REGIONS)
    assert len(prepare_table(REGIONS, missing_values="NA").skipped_row_numbers) == 20


@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("stars", INDICES % 5, "classification"),
        ("price", INDICES**2 * 1.5, "regression"),
        ("rings", INDICES % 25, "regression"),
        ("price", [f"${index**2}.50" for index in INDICES], "regression"),
    ],
)
def test_task_is_inferred_from_the_target(name, values, task):
    assert prepare_table(BASE.assign(**{name: values}), target=name).schema.task == task


@pytest.mark.parametrize(
    "columns", [{"plan": repeat_values("free", "paid"), "left": INDICES % 2}, {"type": BASE.label, "kept": BASE.label}]
)
def test_ambiguous_target_lists_the_candidates(columns):
    with pytest.raises(ApplicationError, match=", ".join(map(repr, columns))):
        prepare_table(BASE[["width"]].assign(**columns))


def test_cluster_task_takes_every_column_as_a_feature():
    schema = prepare_table(BASE, task="cluster").schema
    assert (schema.target, schema.feature_types) == (None, {"width": "number", "label": "category"})


def test_high_cardinality_and_huge_cells_store_a_bounded_vocabulary():
    indices = np.arange(300_000)
    frame = pl.DataFrame({"width": indices % 7 + 0.5, "shop": indices % 100_000, "label": indices % 2})
    frame = frame.with_columns(shop="shop " + pl.col("shop").cast(str))
    frame[0, "shop"] = "x" * 1_000_000
    buffer = io.BytesIO()
    frame.write_csv(buffer)
    dataset = prepare_table(buffer.getvalue(), types="shop=category")
    shop = dataset.schema.features[1]
    assert (len(shop.categories), max(map(len, shop.categories)), shop.is_rare_unusual) == (1000, 10, False)


_FORMATS = {
    "%Y-%m-%dT%H:%M:%S": None,
    "%Y-%m-%d %H:%M:%S+00:00": None,
    "%Y/%m/%d %H:%M:%S": None,
    "%d.%m.%Y %H:%M:%S": None,
    "%d/%m/%Y %H:%M:%S": "dmy",
    "%m/%d/%y %I:%M:%S %p": "mdy",
    "%B %d, %Y %H:%M:%S": None,
    "%a, %d %b %Y %H:%M:%S GMT": None,
    "%d-%b-%y %H:%M:%S": None,
}


@given(st.datetimes(datetime(1930, 1, 1), datetime(2029, 12, 31)), st.sampled_from(list(_FORMATS)))
def test_dates_round_trip_through_strftime(moment, date_format):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    assert parse_datetime(moment.strftime(date_format), _FORMATS[date_format]) == moment.timestamp()


_CELLS = st.sampled_from(
    [
        *("", " ", "NA", "?", "0", "1", "007", "1.5", "1,5", "1,000", "-2", "1e999", "1e100", "inf", "9" * 30),
        *("$5", "€5", "5%", "(3)", "yes", "No", "TRUE", "a", "A ", "ß", "İ", "x" * 300, "#REF!", "=1+1", "Total"),
        *("2024-03-01", "2024-13-01", "01/02/2024", "31/12/99", "20240301", "0001-01-01T00:00+23:59", "3 Mar 2024"),
    ]
) | st.text(max_size=5)


@given(
    st.lists(st.tuples(st.lists(_CELLS, min_size=1, max_size=4), _CELLS), min_size=1, max_size=3),
    st.sampled_from([{}, {"target": "c0"}, {"task": "cluster"}, {"types": "c0=datetime"}, {"types": "c0=category"}]),
    st.sampled_from([to_csv, lambda frame: frame.to_json(orient="records").encode()]),
)
def test_any_columns_give_valid_values_or_a_clear_error(columns, settings, encode_frame):
    cells = {f"c{index}": [*repeat_values(*values)[1:], last] for index, (values, last) in enumerate(columns)}
    try:
        dataset = prepare_table(encode_frame(BASE.assign(**cells)), **settings)
    except ApplicationError:
        return
    assert len(dataset.rows) + len(dataset.skipped_row_numbers) + len(dataset.left_out_rows) == ROW_COUNT
    for feature, values in zip(dataset.schema.features, dataset.rows.T, strict=True):
        assert not np.isinf(values).any()
        assert feature.nullable == np.isnan(values).any()
        assert feature.type != "category" or not (values >= len(feature.categories)).any()
