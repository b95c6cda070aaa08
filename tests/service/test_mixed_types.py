"""Categories, booleans, dates, missing cells and regression, through every interface of a real server."""

import gzip
import io
import json

import jsonschema_rs
import numpy as np
import pandas as pd
import polars as pl
import pytest
import tritonclient.http as triton

from iris_service.client import Client, Estimate
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response
from tests.support.data import FLOWER, FLOWERS, LocalRegistry, fit_model, predict_frame, to_csv, to_parquet
from tests.support.mixed import CHURN_TABLE, CUSTOMER, MIXED_TYPES, REVENUE_TABLE
from tests.support.processes import ServerProcess, run_cli
from tests.tables.variants import MIXED_VARIANTS

PARQUET = "application/vnd.apache.parquet"
FRAME = CHURN_TABLE[list(MIXED_TYPES)]
RECORDS = json.loads(FRAME.to_json(orient="records", date_format="iso"))


@pytest.fixture(scope="module")
def server(tmp_path_factory, tuned_version, churn_version, revenue_version):
    registry = LocalRegistry(tmp_path_factory.mktemp("store"))
    for name, version in ("iris", tuned_version), ("churn", churn_version), ("revenue", revenue_version):
        publish_version(registry, name, version, "auto")
    with ServerProcess(registry.root) as server:
        yield server


@pytest.fixture(scope="module")
def expected_predictions(server):
    return server.http.post("/models/churn/predict", json=RECORDS).raise_for_status().json()["predictions"]


def predict_customer(server, query="", **changes):
    return server.http.post(f"/models/churn/predict{query}", json=CUSTOMER | changes)


@pytest.mark.parametrize("name", MIXED_VARIANTS)
def test_every_file_variant_gets_the_same_predictions(server, expected_predictions, name):
    query = "?date_order=mdy" if "month first" in name else ""
    response = server.http.post(f"/models/churn/predict{query}", content=MIXED_VARIANTS[name])
    assert response.json().get("predictions") == expected_predictions, response.text[:300]


def test_single_rows_and_arrays_get_the_batch_predictions(server, expected_predictions):
    for record, expected in zip(RECORDS[:30], expected_predictions, strict=False):
        assert server.http.post("/models/churn/predict", json=record).json() == expected | {"version": 1}
    arrays = [list(record.values()) for record in RECORDS]
    assert server.http.post("/models/churn/predict", json=arrays).json()["predictions"] == expected_predictions


@pytest.mark.parametrize(
    "changes",
    [
        {"plan": " PLUS "},
        {"zip": 2100},
        {"member": "Yes"},
        {"member": 1},
        {"age": "31"},
        {"joined": "2024-03-09T02:00:00+02:00"},
        {"joined": 20240309},
    ],
)
def test_equivalent_spellings_get_the_same_prediction(server, changes):
    assert predict_customer(server, **changes).json() == predict_customer(server).json()


@pytest.mark.parametrize(
    ("changes", "is_unusual"),
    [
        ({}, False),
        ({"age": None, "plan": ""}, False),
        ({"joined": "2090-03-09"}, False),
        ({"plan": "Gold"}, True),
        ({"spend": 1e6}, True),
        ({"spend": 1e6, "age": None}, True),
    ],
)
def test_unusual_rows(server, changes, is_unusual):
    for action in "predict", "cluster":
        assert server.http.post(f"/models/churn/{action}", json=CUSTOMER | changes).json()["unusual"] is is_unusual


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("spend", None, "has no value"),
        ("zip", "", "has no value"),
        ("age", "old", "must be a number"),
        ("age", 10**400, "finite"),
        ("member", "maybe", "must be true, false"),
        ("joined", "03/09/2024", "must be a date"),
        ("plan", ["Plus"], "not an array"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_invalid_cell_names_its_row_and_field(server, field, value, message):
    response = server.http.post("/models/churn/predict", content=json.dumps([CUSTOMER, CUSTOMER | {field: value}]))
    assert_error_response(response, "invalid_input", message, row=2, field=field)


def test_impute_scores_missing_and_absent_cells_as_unusual(server):
    without_spend = {name: value for name, value in CUSTOMER.items() if name != "spend"}
    assert_error_response(server.http.post("/models/churn/predict", json=without_spend), "invalid_input", field="spend")
    expected = predict_customer(server, "?missing=impute", spend=None).json()
    assert expected["unusual"]
    assert server.http.post("/models/churn/predict?missing=impute", json=without_spend).json() == expected
    table = server.http.post("/models/churn/predict?missing=impute", content=to_csv(pd.DataFrame([without_spend])))
    assert table.json()["predictions"][0] | {"version": 1} == expected
    assert not predict_customer(server, "?missing=impute").json()["unusual"]
    assert server.http.post("/predict?missing=impute", json=FLOWER | {"sepal_width": None}).json()["label"] == "setosa"


@pytest.mark.parametrize("is_binary", [True, False])
def test_triton_client_sends_one_tensor_for_each_feature(server, revenue_version, is_binary):
    columns = FRAME.assign(plan=FRAME.plan.fillna(""), joined=FRAME.joined.astype(str))
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        metadata = client.get_model_metadata("revenue")
        tensors = []
        for description in metadata["inputs"]:
            values = columns[description["name"]].to_numpy(object if description["datatype"] == "BYTES" else None)
            tensor = triton.InferInput(description["name"], [len(values)], description["datatype"])
            tensors.append(tensor.set_data_from_numpy(values, binary_data=is_binary or description["name"] == "age"))
        values = client.infer("revenue", tensors).as_numpy("value")
    assert [output["name"] for output in metadata["outputs"]] == ["value", "unusual"]
    assert values.tolist() == predict_frame(revenue_version, FRAME)["value"].tolist()


def test_truncated_string_tensor_is_rejected(server):
    inputs = [{"name": name, "shape": [1], "datatype": "FP64", "data": [1]} for name in MIXED_TYPES if name != "plan"]
    inputs.append({"name": "plan", "shape": [1], "datatype": "BYTES", "parameters": {"binary_data_size": 6}})
    header = json.dumps({"inputs": inputs}).encode()
    headers = {"inference-header-content-length": str(len(header))}
    response = server.http.post("/v2/models/churn/infer", content=header + b"\x09\0\0\0ab", headers=headers)
    assert_error_response(response, "invalid_input", "'plan' must hold 1 UTF-8 strings")


def test_client_takes_frames_and_returns_values(server, revenue_version):
    expected = predict_frame(revenue_version, FRAME)["value"].tolist()
    with Client(server.url, model="revenue") as client:
        for frame in FRAME.astype({"plan": "category"}), pl.read_parquet(to_parquet(FRAME)):
            assert [estimate.value for estimate in client.predict(frame)] == expected
        assert client.predict(list(RECORDS[0].values())) == Estimate(expected[0], False, 1)
        assert (client.info().task, client.info().types) == ("regression", MIXED_TYPES)
    assert_error_response(server.http.post("/models/revenue/cluster", json=CUSTOMER), "conflict", "train again with k")


def test_client_trains_with_types(server):
    with Client(server.url, model="typed", token=server.token) as client:
        result = client.train(to_csv(REVENUE_TABLE[:60]), target="revenue", types={"member": "category"})
    assert (result.data["task"], result.data["types"]["member"]) == ("regression", "category")


@pytest.mark.parametrize("orient", ["columns", "split", "table"])
def test_training_on_a_pandas_layout(server, orient):
    response = server.admin.post(f"/models/{orient}/train", content=FLOWERS.to_json(orient=orient))
    assert response.json()["result"]["data"]["features"] == list(FLOWER)


def test_charset_is_obeyed_and_reported(server):
    content = to_csv(FLOWERS.assign(species=["α", "β"] * 75)).decode().encode("iso-8859-7")
    headers = {"content-type": "text/csv; charset=ISO-8859-7"}
    data = server.admin.post("/models/greek/train", content=content, headers=headers).json()["result"]["data"]
    assert (data["classes"], data["encoding"]) == (["α", "β"], "iso-8859-7")


def test_left_out_rows_are_reported_in_every_response(server):
    content = to_csv(FLOWERS) + b"Source: Fisher\n"
    assert server.http.post("/predict", content=content).json()["left_out"] == [{"row": 151, "reason": "it is a note"}]
    assert (
        server.http.post("/predict", content=content, headers={"accept": "text/csv"}).headers["left-out-rows"] == "151"
    )
    assert b"Left out row 151" in run_cli(server.store_directory, "predict", stdin=content).stderr


def test_parquet_and_gzip_output(server, revenue_version, tmp_path):
    expected = predict_frame(revenue_version, FRAME)["value"].tolist()
    response = server.http.post("/models/revenue/predict", content=to_parquet(FRAME), headers={"accept": PARQUET})
    scored = pl.read_parquet(response.content)
    assert response.headers["content-type"] == PARQUET
    assert scored[list(MIXED_TYPES)].equals(pl.read_parquet(to_parquet(FRAME)))
    assert scored["predicted_value"].to_list() == expected

    for filename in "scored.parquet", "scored.csv.gz":
        run_cli(
            server.store_directory, "predict", "--model", "revenue", "--out", tmp_path / filename, stdin=to_csv(FRAME)
        )
    from_csv = pl.read_parquet(tmp_path / "scored.parquet")
    assert from_csv["zip", "spend", "predicted_value"].equals(scored["zip", "spend", "predicted_value"])
    assert (
        pl.read_csv(gzip.decompress((tmp_path / "scored.csv.gz").read_bytes()))["predicted_value"].to_list() == expected
    )


def test_openapi_has_each_models_row_schema(server):
    document = server.http.get("/openapi.json").json()
    content = document["paths"]["/models/churn/predict"]["post"]["requestBody"]["content"]["application/json"]
    validator = jsonschema_rs.validator_for(content["schema"] | {"components": document["components"]})
    example = content["examples"]["One row"]["value"]
    for row in (
        example,
        CUSTOMER | {"age": None},
        CUSTOMER | {"spend": None},
        CUSTOMER | {"member": "maybe"},
        {"age": 1},
    ):
        assert validator.is_valid(row) == server.http.post("/models/churn/predict", json=row).is_success


def test_rare_categories_and_identifiers_stay_private(server):
    plans = ["Secret tier"] * 4 + CHURN_TABLE.plan.tolist()[4:200]
    table = CHURN_TABLE[:200].assign(plan=plans, email=[f"user{index}@example.org" for index in range(200)])
    server.admin.post("/models/private/train", content=to_csv(table)).raise_for_status()
    server.http.post("/models/private/predict", json=CUSTOMER | {"plan": "Secret tier"}).raise_for_status()
    paths = "/models", "/models/private/versions/1", "/v2/models/private", "/openapi.json", "/metrics"
    assert [path for path in paths if "Secret" in server.http.get(path).text] == []
    assert "Pro max" in server.http.get("/models/private").text
    with np.load(io.BytesIO(server.admin.get("/models/private/versions/1/artifact?with_rows=true").content)) as arrays:
        assert not any(b"example.org" in array.tobytes() for array in arrays.values())


def test_currency_sign_must_be_the_one_in_training(server):
    registry = LocalRegistry(server.store_directory)
    publish_version(
        registry, "dollars", fit_model(FLOWERS.assign(petal_width="$" + FLOWERS.petal_width.astype(str)), "a"), "auto"
    )
    plain, dollars, euros = (
        server.http.post("/models/dollars/predict", content=to_csv(pd.DataFrame([FLOWER | {"petal_width": cell}])))
        for cell in ("0.2", "$0.2", "€0.2")
    )
    assert plain.json() == dollars.json()
    assert_error_response(euros, "invalid_input", "the sign $", field="petal_width")


def test_percent_sign_is_read_only_where_training_had_fractions(server):
    table = FLOWERS.assign(petal_width=FLOWERS.petal_width / 10)
    publish_version(LocalRegistry(server.store_directory), "shares", fit_model(table, "a"), "auto")

    def predict_row(**cells):
        return server.http.post("/models/shares/predict", content=to_csv(pd.DataFrame([FLOWER | cells])))

    assert predict_row(petal_width="2%").json() == predict_row(petal_width=0.02).raise_for_status().json()
    assert_error_response(predict_row(sepal_width="3.5%"), "invalid_input", field="sepal_width")


@pytest.mark.parametrize("media_type", ["text/csv", "application/vnd.apache.parquet"])
@pytest.mark.parametrize("action", ["predict", "cluster"])
def test_table_response_has_row_counts(server, action, media_type):
    content = b"sepal_length,sepal_width,petal_length,petal_width\n" + b"5.1,3.5,1.4,0.2\n" * 4
    content += b"5.1,3.5,1.4,20\n" + b"5.1,-3,1.4,0.2\n" * 2
    response = server.http.post(f"/{action}?invalid=skip", content=content, headers={"accept": media_type})
    assert response.headers["row-counts"] == "scored=5, failed=2, unusual=1"
