import numpy as np
import pandas as pd
import pytest

from iris_service.core.errors import ApplicationError
from tests.support.data import FEATURES, FLOWERS, fit_model, to_csv

MEASUREMENTS = FLOWERS[FEATURES]


def replace_cell(row, column, value):
    frame = FLOWERS.astype(object)
    frame.loc[row - 1, column] = value
    return frame


def test_features_setting_overrides_the_inference():
    assert fit_model(FLOWERS.assign(id=range(150)), "a", features="ID,petal width").metadata.data.features == [
        "id",
        "petal_width",
    ]


def test_rows_with_a_missing_cell_are_skipped_and_listed():
    frame = replace_cell(4, "sepal_width", "NA")
    frame.loc[8, "species"] = frame.loc[99, "petal_width"] = ""
    data = fit_model(frame).metadata.data
    assert (data.rows, data.skipped, data.skipped_rows) == (147, 3, [4, 9, 100])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["10", "2", "1.0"], ["1", "2", "10"]), (["Ade\u0301lie", "企鹅", " None "], ["Adélie", "None", "企鹅"])],
)
def test_class_names_are_normalized_and_sorted(labels, classes):
    assert fit_model(FLOWERS.assign(species=np.repeat(labels, 50)), "a").metadata.data.classes == classes


def test_target_by_number_in_a_file_with_no_header():
    table = to_csv(FLOWERS.assign(species=np.repeat([1, 2, 3], 50)).iloc[:, ::-1], header=False)
    assert fit_model(table, "a", target=1).metadata.data.features == ["column_2", "column_3", "column_4", "column_5"]


@pytest.mark.parametrize(
    ("table", "model", "settings", "message"),
    [
        (replace_cell(7, "petal_width", "0.3x"), "a", {}, r"Row 7: petal_width.*'0.3x'"),
        (replace_cell(7, "petal_width", "inf"), "a", {}, "Row 7: petal_width must be a finite"),
        (replace_cell(7, "petal_width", 0), "iris", {}, "Row 7: petal_width must be above 0"),
        (replace_cell(7, "species", "setsa"), "iris", {}, r"'setsa' \(first in row 7"),
        (FLOWERS.assign(**MEASUREMENTS * 10), "iris", {}, "millimetres"),
        (FLOWERS.assign(mass=[f"{grams} g" for grams in range(150)]), "a", {}, "'mass' hold units"),
        (FLOWERS[:50], "iris", {}, "only one class"),
        (FLOWERS[:0], "iris", {}, "no rows"),
        (MEASUREMENTS.assign(a=["x", "y"] * 75, b=["p", "q"] * 75), "a", {}, "'a', 'b': set target"),
        (MEASUREMENTS.assign(grade=[1, 2] * 75), "a", {}, r"set target \(perhaps 'grade'\), or set task"),
        (MEASUREMENTS, "a", {"k": 2, "hidden": 3}, "hidden would not be used"),
        (FLOWERS.rename(columns={"sepal_width": "sepal_length"}), "a", {}, "named 'sepal_length'"),
        (FLOWERS, "a", {"target": "kind"}, "target names 'kind'"),
        (FLOWERS, "a", {"target": "species", "ignore": "species"}, "given twice"),
        (FLOWERS, "iris", {"neuron_classes": "setosa,rose"}, "must be two of"),
        (FLOWERS, "iris", {"features": "petal_width"}, "always sepal_length"),
        (pd.DataFrame(np.ones((4, 1001))).add_prefix("f"), "a", {"k": 1}, "max_features"),
        (pd.DataFrame({"f": np.ones(1001), "class": range(1001)}), "a", {}, "max_classes"),
        (None, "a", {}, "Only iris has built-in data"),
        (None, "iris", {"target": "x"}, "none was given"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_cause(table, model, settings, message):
    with pytest.raises(ApplicationError, match=message):
        fit_model(table, model, **settings)
