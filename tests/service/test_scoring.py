import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.special import expit, softmax

from iris_service.service.http.schemas import Flower
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response
from tests.support.data import FLOWER, FLOWERS, fit_model, to_csv
from tests.tables.variants import CLEAN, VARIANTS

ROW = list(FLOWER.values())
AS_CSV = {"accept": "text/csv"}


def format_flower(text):
    return json.dumps(FLOWER).replace("0.2", text)


def test_prediction_matches_an_independent_forward_pass(app):
    with np.load(app.registry.root / "models/iris/1.npz") as file:
        hidden = expit(file["network.w1"] @ ((ROW - file["scaler.mean"]) / file["scaler.scale"]) + file["network.b1"])
        expected = softmax(file["network.w2"] @ hidden + file["network.b2"])
    curl_headers = {"content-type": "application/x-www-form-urlencoded"}
    assert app.http.post("/predict", content=json.dumps(FLOWER), headers=curl_headers).json() == {
        "label": "setosa",
        "probabilities": pytest.approx(dict(zip(FLOWERS.species.unique(), expected, strict=True))),
        "unusual": False,
        "version": 1,
    }


def test_cluster_assignment(app):
    distance = np.linalg.norm(FLOWERS.iloc[:50, :4].mean() - ROW)
    expected = {"cluster": 0, "distance": pytest.approx(distance), "label": "setosa", "unusual": False, "version": 1}
    assert app.http.post("/cluster", json=FLOWER).json() == expected
    clusters = app.http.post("/cluster?k=2", content=CLEAN).json()["predictions"]
    assert np.bincount([result["cluster"] for result in clusters]).tolist() == [53, 97]


def test_version_and_estimator_options(app):
    pinned = app.http.post("/predict?version=2", json=FLOWER).json()
    assert (pinned["version"], round(pinned["probabilities"]["setosa"], 4)) == (2, 0.9851)
    neuron = app.http.post("/models/iris/predict?estimator=neuron", json=[[6.9, 3.1, 5.8, 2.3]]).json()["predictions"][
        0
    ]
    assert (neuron["label"], list(neuron["probabilities"])) == ("virginica", ["versicolor", "virginica"])


def test_every_row_format_gives_the_same_prediction(app):
    row = FLOWER | {"sepal_length": 5}
    renamed_row = {"id": "a", "Petal.Width": 0.2, "petalLength": 1.4, "SepalWidthCm": 3.5, "sepal length (mm)": 50}
    single_result = app.http.post("/predict", json=row).json()
    del single_result["version"]
    for body in [row, [5.0, *ROW[1:]], renamed_row], {"instances": [renamed_row] * 3}:
        assert app.http.post("/predict", json=body).json() == {"version": 1, "predictions": [single_result] * 3}
    assert app.http.post("/predict", json=[row] * 20_000).json()["predictions"] == [single_result] * 20_000
    assert app.http.post("/predict", content=to_csv(pd.DataFrame([renamed_row]))).json()["predictions"] == [
        single_result
    ]
    assert app.http.post("/predict", json=[]).json()["predictions"] == []


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_of_a_table_scores_the_same(app, name):
    expected = app.http.post("/predict", content=CLEAN).json()["predictions"]
    assert app.http.post("/predict", content=VARIANTS[name]).json()["predictions"] == expected
    assert app.http.post("/predict", files={"file": VARIANTS[name]}).json()["predictions"] == expected


@pytest.mark.parametrize(
    "value", ["NaN", "Infinity", "1e999", "null", "true", '"0,2"', '"1_0"', '"nan"', "[1]", "0", "-1", "31", "9" * 400]
)
def test_invalid_value_is_reported_by_row_and_field(app, value):
    for body, row in (format_flower(value), 1), (f"[{ROW}, {format_flower(value)}]", 2):
        error = assert_error_response(app.http.post("/predict", content=body), "invalid_input")
        assert [(detail["row"], detail["field"]) for detail in error["details"]] == [(row, "petal_width")]


@pytest.mark.parametrize(
    ("path", "body", "code", "expected"),
    [
        ("/predict", '{"sepal_length": 5.1}', "invalid_input", {"row": 1, "field": "sepal_width"}),
        ("/predict", "[[51, 35, 14, 2]]", "invalid_input", {"field": "sepal_length", "mentions": "millimetres"}),
        ("/predict", "[[5, 3, 1, 1], [1, 2, 3]]", "invalid_input", {"row": 2, "field": None}),
        ("/predict", "[1, 2, 3, 4]", "invalid_input", {"row": 1, "field": None}),
        ("/predict", '{"instances": "x"}', "invalid_input", {"field": "sepal_length"}),
        ("/predict", json.dumps(FLOWER | {"Petal.Width": 2}), "invalid_input", {"mentions": "'Petal.Width'"}),
        ("/predict", '{"sepal_length": 5', "unreadable", {}),
        ("/predict", '{"\\ud800": 1}', "unreadable", {}),
        ("/predict", b'{"\xff": 1}', "unreadable", {}),
        ("/predict", "[" * 100_000, "unreadable", {}),
        ("/predict", "", "unreadable", {}),
        ("/predict", CLEAN.replace(b"\n", b""), "invalid_input", {"mentions": "--data-binary"}),
        ("/predict?k=2", format_flower("1"), "invalid_input", {"field": "k"}),
        ("/predict?estimator=tree", format_flower("1"), "invalid_input", {"field": "estimator"}),
        ("/predict?version=9", format_flower("1"), "not_found", {"mentions": "version 9"}),
        ("/cluster?k=5", format_flower("1"), "not_found", {"mentions": "3 or 2"}),
        ("/models/rose/predict", format_flower("1"), "not_found", {"mentions": "rose"}),
        ("/models/%2e%2e/predict", format_flower("1"), "invalid_input", {"field": "name"}),
        ("/v2/models/iris/versions/0/infer", "{}", "invalid_input", {"field": "number"}),
        ("/models", "", "method_not_allowed", {}),
        ("/nowhere", "", "not_found", {}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_error_responses(app, path, body, code, expected):
    assert_error_response(app.http.post(path, content=body), code, **expected)


@pytest.mark.parametrize(
    ("value", "expected_status"),
    [('"0.2"', 200), ('" 2e-1 "', 200), ('"0,2"', 422), ('"NA"', 422), ('""', 422), ("true", 422), ("[1]", 422)],
)
@pytest.mark.parametrize("template", ["%s", "[%s]", '{"instances": [[5, 3, 1, 1], %s]}'])
def test_validation_does_not_depend_on_accept(app, template, value, expected_status):
    body = template % format_flower(value)
    as_json, as_csv = (app.http.post("/predict", content=body, headers=headers) for headers in ({}, AS_CSV))
    assert as_json.status_code == as_csv.status_code == expected_status
    if expected_status == 422:
        assert as_json.json() == as_csv.json()
    else:
        expected = app.http.post("/predict", json=FLOWER).json()["probabilities"]["setosa"]
        assert as_json.json().get("predictions", [as_json.json()])[-1]["probabilities"]["setosa"] == expected
        assert float(pd.read_csv(io.StringIO(as_csv.text), dtype=str).probability_setosa.iloc[-1]) == expected


@pytest.mark.parametrize("rows", [[], [{}], [[1], ROW, 7, FLOWER], [ROW, [*ROW, "setosa"]]], ids=str)
def test_skipped_rows_do_not_depend_on_accept(app, rows):
    as_json, as_csv = (app.http.post("/predict?invalid=skip", json=rows, headers=headers) for headers in ({}, AS_CSV))
    errors = pd.read_csv(io.StringIO(as_csv.text), keep_default_na=False).error.tolist()
    assert errors == [result.get("error", "") for result in as_json.json()["predictions"]]


@pytest.mark.parametrize(
    ("accept", "expected_type"),
    [
        ("text/csv;q=0", "application/json"),
        ("text/csv; q=0.0, */*", "application/json"),
        ("text/csv;q=0.5, application/json", "application/json"),
        ("application/json, text/csv", "application/json"),
        ("text/csv-schema", "application/json"),
        ("text/csv, nonsense", "application/json"),
        ("*/*", "application/json"),
        ("application/json;q=0.5, text/csv", "text/csv"),
        ("text/csv, application/json", "text/csv"),
        ("*/*, Text/CSV; charset=utf-8", "text/csv"),
    ],
)
def test_accept_negotiation(app, accept, expected_type):
    response = app.http.post("/predict", json=FLOWER, headers={"accept": accept})
    assert response.headers["content-type"].partition(";")[0] == expected_type


def test_error_response_is_bounded_and_echoes_no_value(app):
    response = app.http.post("/predict", json=[FLOWER | {"petal_width": "secret"}] * 1000)
    assert len(assert_error_response(response, "invalid_input")["details"]) == 20
    assert len(response.content) < 3000
    assert "secret" not in response.text


@given(st.floats() | st.integers(-1, 40) | st.sampled_from([None, True, "one", 5e-324, 30.0, 30.000000000000004]))
def test_flower_schema_matches_validation(app, value):
    try:
        expected = Flower(**FLOWER | {"petal_width": value}) and 200
    except ValidationError:
        expected = 422
    assert app.http.post("/predict", content=format_flower(json.dumps(value))).status_code == expected


@pytest.mark.parametrize("label", ["100%", "%b%s", 'a","b', "\\"])
def test_labels_with_format_or_json_syntax_stay_text(isolated_app, label):
    publish_version(isolated_app.registry, "other", fit_model(FLOWERS.replace({"setosa": label}), "other"), "auto")
    result = isolated_app.http.post("/models/other/predict", json=FLOWER).json()
    assert (result["label"], set(result["probabilities"])) == (label, {label, "versicolor", "virginica"})


def test_skip_preserves_row_indices(app):
    result = app.http.post("/predict?invalid=skip", json=[[1], ROW, [1, 1, 1, None], {}, ROW]).json()["predictions"]
    assert [result.get("label") for result in result] == [None, "setosa", None, None, "setosa"]
    assert "petal_width" in result[2]["error"]

    table = "id;sepal_length;sepal_width;petal_length;petal_width\n007;5,1;3,5;1,4;\n=A1;5,1;3,5;1,40;0,2\n"
    lines = app.http.post("/cluster?invalid=skip", content=table, headers=AS_CSV).text.splitlines()
    assert lines[0].endswith("petal_width;cluster;distance;cluster_label;unusual;model_version;error")
    assert lines[1] == "007;5,1;3,5;1,4;;;;;;1;petal_width has no value, and must be a number"
    assert lines[2].startswith("'=A1;5,1;3,5;1,40;0,2;0;0,1413")


def test_scored_csv_keeps_the_users_columns_and_can_be_scored_again(app):
    table = FLOWERS.assign(distance=1.5)
    scored_csv = app.http.post("/cluster", content=to_csv(table), headers=AS_CSV).content
    scored = pd.read_csv(io.BytesIO(scored_csv))
    assert list(scored)[6:] == ["cluster", "distance_2", "cluster_label", "unusual", "model_version"]
    pd.testing.assert_frame_equal(scored[list(table)], table)
    assert app.http.post("/cluster", content=scored_csv, headers=AS_CSV).content == scored_csv
    rescored_csv = app.http.post("/predict", content=scored_csv, headers=AS_CSV).content
    result = app.admin.post("/models/again/train", content=rescored_csv).json()["result"]
    assert result["data"]["features"] == [*FLOWER, "distance"]


def test_named_model_with_unicode_labels(app):
    table = pd.DataFrame(
        {"Höhe (m)": np.repeat([-5.0, 0, 5], 9) + np.arange(27) / 99, "class": np.repeat(["=é", "企鹅", "7"], 9)}
    )
    assert app.admin.post("/models/hills/train", files={"file": to_csv(table)}).status_code == 201
    model = app.http.get("/models/hills").json()
    assert model["input_schema"]["required"] == list(model["example"]) == ["Höhe (m)"]
    assert app.http.post("/models/hills/predict", json=model["example"]).json()["label"] == "企鹅"
    assert app.http.post("/models/hills/predict", json={"höhe": -1e100}).json()["unusual"]
    assert_error_response(app.http.post("/models/hills/predict", json=[[1e101]]), "invalid_input", "1e100")
    assert "-5,'=é," in app.http.post("/models/hills/predict", json=[[-5]], headers=AS_CSV).text


def test_table_without_a_target_is_clustered(app):
    assert app.admin.post("/models/blobs/train?k=2", content=to_csv(FLOWERS.iloc[:, :4])).status_code == 201
    assert app.http.post("/models/blobs/cluster", json=FLOWER).json()["label"] is None
    assert ",,false,1" in app.http.post("/models/blobs/cluster", content=CLEAN, headers=AS_CSV).text
    assert_error_response(app.http.post("/models/blobs/predict", json=FLOWER), "conflict")


@pytest.mark.parametrize(
    "last_row",
    [
        dict(reversed(FLOWER.items())),
        {name.title(): value for name, value in FLOWER.items()},
        dict(zip([*list(FLOWER)[:3], "other"], FLOWER.values(), strict=True)),
        FLOWER | {"Petal Width": 2},
        FLOWER | {"petal_width": True},
        list(FLOWER.values()),
    ],
)
def test_row_after_uniform_objects_is_scored_as_if_alone(app, last_row):
    alone, last = (
        app.http.post("/predict?invalid=skip", json=[FLOWER] * count + [last_row]).json()["predictions"][-1]
        for count in (0, 50)
    )
    assert last == alone
