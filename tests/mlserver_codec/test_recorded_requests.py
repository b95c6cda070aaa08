"""Requests that MLServer 1.7.1's `PandasCodec` wrote. `scripts/check-mlserver --record` rewrites them."""

import io
import json

import pandas as pd
import pytest

from iris_service.training.publish import publish_version
from tests.mlserver_codec.check import REQUESTS_PATH, fit_segments
from tests.support.assertions import assert_error_response
from tests.support.data import FLOWERS, LocalRegistry, fit_model

RECORDS = [json.loads(line) for line in REQUESTS_PATH.read_text().splitlines()]
REQUEST = json.loads(RECORDS[0]["body"])
CSV_COLUMNS = {
    "churn": {"label": "predicted_label", "probability_No": "probability_No", "probability_Yes": "probability_Yes"},
    "revenue": {"value": "predicted_value"},
    "segments": {"cluster": "cluster"},
}


@pytest.fixture(scope="module")
def shared_registry(tmp_path_factory, churn_version, revenue_version):
    registry = LocalRegistry(tmp_path_factory.mktemp("store"))
    versions = {"churn": churn_version, "revenue": revenue_version, "segments": fit_segments()}
    versions["narrow"] = fit_model(FLOWERS[["petal_length"]], "narrow", task="cluster", k=2)
    for name, version in versions.items():
        publish_version(registry, name, version, "auto")
    return registry


def create_json_input(name, data):
    parameters = {"content_type": "pd_json"}
    return {"name": name, "shape": [len(data), 1], "datatype": "BYTES", "parameters": parameters, "data": data}


@pytest.mark.parametrize("model", CSV_COLUMNS)
@pytest.mark.parametrize("record", RECORDS, ids=lambda record: f"{record['name']}-{record['use_bytes']}")
def test_each_output_is_one_column_of_the_scored_csv(server, model, record):
    response = server.http.post(f"/v2/models/{model}/infer", content=record["body"]).raise_for_status().json()
    path = f"/models/{model}/{'cluster' if model == 'segments' else 'predict'}"
    scored = server.http.post(path, content=record["csv"], headers={"accept": "text/csv"}).content
    expected = pd.read_csv(io.BytesIO(scored))
    outputs = {output["name"]: output for output in response["outputs"]}
    for name, column in (CSV_COLUMNS[model] | {"unusual": "unusual"}).items():
        assert outputs[name]["data"] == expected[column].tolist()
    for output in outputs.values():
        assert output["shape"] == [len(expected), 1]
        assert output.get("parameters") == ({"content_type": "str"} if output["datatype"] == "BYTES" else None)
    assert response["parameters"] == {"content_type": "pd"}


def test_only_a_frame_request_splits_the_probabilities(server):
    request = REQUEST | {"outputs": [{"name": "probabilities"}]}
    columns = server.http.post("/v2/models/churn/infer", json=request).json()["outputs"]
    [tensor] = server.http.post("/v2/models/churn/infer", json=request | {"parameters": {}}).json()["outputs"]
    assert (tensor["name"], tensor["shape"]) == ("probabilities", [3, 2])
    assert [column["data"] for column in columns] == [tensor["data"][0::2], tensor["data"][1::2]]


@pytest.mark.parametrize(
    ("element", "expected_text"),
    [("{", "Row 2: age"), ("[1]", "Row 2: age"), ("true", "Row 2: age"), ("", "JSON text"), (5, "JSON text")],
)
def test_invalid_json_element_is_rejected(server, element, expected_text):
    inputs = [tensor for tensor in REQUEST["inputs"] if tensor["name"] != "age"]
    request = {"inputs": [*inputs, create_json_input("age", ["31", element, "null"])]}
    assert_error_response(server.http.post("/v2/models/churn/infer", json=request), "invalid_input", expected_text)


def test_frame_of_one_column_of_objects(server):
    tensors = (
        create_json_input("petal_length", ["1.4", "6"]),
        {"name": "x", "shape": [2, 1], "datatype": "FP64", "data": [1.4, 6]},
    )
    actual, expected = (server.http.post("/v2/models/narrow/infer", json={"inputs": [tensor]}) for tensor in tensors)
    assert actual.raise_for_status().json() == expected.json()
