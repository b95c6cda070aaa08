"""`coverage`, `threshold`, `explain` and `id`, through every interface of a real server."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import jsonschema_rs
import pandas as pd
import polars as pl
import pytest

from iris_service.client import Client, Explanation, SkippedRow
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response, wait_until
from tests.support.data import FLOWER, ROOT, LocalRegistry, fit_model, score_frame, to_csv, to_parquet
from tests.support.mixed import CHURN_TABLE, CUSTOMER, MIXED_TYPES
from tests.support.processes import ServerProcess, run_cli

PARQUET = "application/vnd.apache.parquet"
FRAME = CHURN_TABLE[list(MIXED_TYPES)][:30]
RECORDS = json.loads(FRAME.to_json(orient="records", date_format="iso"))
QUERY = "coverage=0.99&explain=true"


@pytest.fixture(scope="module")
def server(tmp_path_factory, churn_version, revenue_version):
    """Its `iris` and `parcels` are of format 1."""
    directory = tmp_path_factory.mktemp("options") / "store"
    registry = LocalRegistry(shutil.copytree(ROOT / "tests/compatibility/format-1/store", directory))
    thresholded_version = fit_model(CHURN_TABLE, "thresholded", threshold=0.05, positive_class="Yes", recipe="tuned")
    for name, version in ("churn", churn_version), ("revenue", revenue_version), ("thresholded", thresholded_version):
        publish_version(registry, name, version, "auto")
    with ServerProcess(registry.root) as server:
        yield server


def predict_rows(server, model, query, rows=RECORDS):
    return server.http.post(f"/models/{model}/predict?{query}", json=rows).raise_for_status().json()["predictions"]


def convert_to_columns(result):
    """The CSV columns of a JSON result."""
    explanation = result["explanation"]
    columns = {f"contribution_{name}": value for name, value in explanation["contributions"].items()}
    if "interval" in result:
        columns |= dict(zip(["interval_low", "interval_high"], result["interval"], strict=True))
    else:
        columns["prediction_set"] = json.dumps(result["prediction_set"], separators=(",", ":"))
    return columns | {"explanation_baseline": explanation["baseline"]}


def test_json_holds_the_computed_sets_and_contributions(server, churn_version):
    arrays = score_frame(churn_version, FRAME, coverage=0.99, explain=True)
    results = predict_rows(server, "churn", QUERY)
    assert {len(result["prediction_set"]) for result in results} == {1, 2}
    for result, indices, values in zip(results, arrays["prediction_set"].T, arrays["explanation"].T, strict=True):
        assert result["prediction_set"] == [("No", "Yes")[index] for index in indices if index >= 0]
        assert result["prediction_set"][0] == result["label"]
        contributions = dict(zip(MIXED_TYPES, values[1:], strict=True))
        assert result["explanation"] == {"baseline": values[0], "contributions": contributions}


@pytest.mark.parametrize("model", ["churn", "revenue"])
def test_every_interface_gives_the_same_outputs(server, model):
    results, url = predict_rows(server, model, QUERY), f"/models/{model}/predict?{QUERY}"
    assert server.http.post(url, json=RECORDS[7]).json() == results[7] | {"version": 1}
    expected = pd.DataFrame(map(convert_to_columns, results))

    scored = server.http.post(url, content=to_csv(FRAME), headers={"accept": "text/csv"}).content
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(scored))[expected.columns], expected)
    flags = "--model", model, "--coverage", 0.99, "--explain"
    assert run_cli(server.store_directory, "predict", *flags, stdin=to_csv(FRAME)).stdout == scored
    assert run_cli(server.store_directory, "predict", *flags, stdin=scored).stdout == scored
    parquet = server.http.post(url, content=to_parquet(FRAME), headers={"accept": PARQUET}).content
    assert pl.read_parquet(parquet)[list(expected.columns)].to_dicts() == expected.to_dict("records")

    name = "prediction_set" if model == "churn" else "interval"
    with Client(server.url, model=model) as client:
        batch = client.predict(FRAME, coverage=0.99, explain=True)
        assert client.predict(CUSTOMER).explanation is None
    assert [(getattr(item, name), item.explanation) for item in batch] == [
        (result[name], Explanation(**result["explanation"])) for result in results
    ]

    document = server.http.get("/openapi.json").json()
    operation = document["paths"][f"/models/{model}/predict"]["post"]
    assert {"coverage", "threshold", "explain", "id"} <= {parameter["name"] for parameter in operation["parameters"]}
    item_name = "Prediction" if model == "churn" else "Estimate"
    assert results[0].keys() <= document["components"]["schemas"][item_name]["properties"].keys()
    jsonschema_rs.validate(document | {"$ref": f"#/components/schemas/{item_name}"}, results[0])


def test_invalid_and_empty_batches_get_no_extra_outputs(server):
    rows = [RECORDS[0] | {"spend": "much"}]
    for model in "churn", "revenue":
        assert predict_rows(server, model, QUERY, []) == []
        assert predict_rows(server, model, f"{QUERY}&invalid=skip", rows)[0].keys() == {"error"}
        url = f"/models/{model}/predict?{QUERY}&invalid=skip"
        scored = server.http.post(url, json=[*rows, RECORDS[1]], headers={"accept": "text/csv"}).raise_for_status()
        assert pd.read_csv(io.BytesIO(scored.content)).contribution_age.isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("model", "query", "threshold"),
    [("churn", "threshold=0.02", 0.02), ("thresholded", "", 0.05), ("thresholded", "threshold=0.9", 0.9)],
)
def test_threshold_sets_the_label_and_what_is_explained(server, model, query, threshold):
    positive_class = server.http.get(f"/models/{model}").json()["positive_class"]
    results = predict_rows(server, model, f"{query}&explain=true")
    assert any(result["probabilities"][result["label"]] < 0.5 for result in results)
    for result in results:
        assert (result["label"] == positive_class) == (result["probabilities"][positive_class] >= threshold)
        total = result["explanation"]["baseline"] + sum(result["explanation"]["contributions"].values())
        assert total == pytest.approx(result["probabilities"][result["label"]], abs=1e-12)


def test_stored_threshold_applies_to_single_rows_and_tensors(server):
    rows = [row for row in RECORDS if None not in row.values()]
    labels = [result["label"] for result in predict_rows(server, "thresholded", "", rows)]
    assert labels != [result["label"] for result in predict_rows(server, "thresholded", "threshold=0.5", rows)]
    assert [server.http.post("/models/thresholded/predict", json=row).json()["label"] for row in rows] == labels
    inputs = [
        tensor | {"shape": [len(rows)], "data": [row[tensor["name"]] for row in rows]}
        for tensor in server.http.get("/v2/models/thresholded").json()["inputs"]
    ]
    assert (
        server.http.post("/v2/models/thresholded/infer", json={"inputs": inputs}).json()["outputs"][0]["data"] == labels
    )


def test_id_is_echoed_with_its_type(server):
    ids = ['a"b', 2**53 + 1, None, "007"]
    rows = [CUSTOMER | {"Customer ID": value} for value in ids]
    rows[3] = rows[3] | {"spend": "much"}
    assert [result["id"] for result in predict_rows(server, "churn", "id=customer_id&invalid=skip", rows)] == ids
    assert server.http.post("/models/churn/cluster?id=Customer ID", json=rows[0]).json()["id"] == ids[0]
    with Client(server.url, model="revenue") as client:
        batch = client.predict(rows, id="Customer ID", invalid="skip")
    assert ([item.id for item in batch], type(batch[3])) == (ids, SkippedRow)

    frame = FRAME[:2].assign(key=[2**53 + 1, 7])
    for content, expected in (to_csv(frame), [str(2**53 + 1), "7"]), (to_parquet(frame), [2**53 + 1, 7]):
        output = run_cli(server.store_directory, "predict", "--model", "churn", "--id", "key", "--json", stdin=content)
        assert [result["id"] for result in json.loads(output.stdout)["predictions"]] == expected


@pytest.mark.parametrize(
    ("url", "body", "code", "mentions"),
    [
        ("/models/churn/predict?coverage=0.9999", CUSTOMER, "invalid_input", "needs 9,999 test rows"),
        ("/models/churn/predict?coverage=90", CUSTOMER, "invalid_input", "less than 1"),
        ("/models/churn/predict?coverage=nan", CUSTOMER, "invalid_input", "coverage"),
        ("/models/churn/predict?coverage=0.9&estimator=neuron", CUSTOMER, "invalid_input", "only to the network"),
        ("/models/churn/predict?id=key", CUSTOMER, "invalid_input", "id names 'key'"),
        ("/models/churn/cluster?explain=true", CUSTOMER, "invalid_input", "is not known"),
        ("/models/revenue/predict?threshold=0.3", CUSTOMER, "invalid_input", "needs two classes"),
        ("/models/churn/predict?explain=true", [CUSTOMER] * 5000, "too_large", "max_explanation_cost"),
        ("/predict?id=key", [list(FLOWER.values())], "invalid_input", "no names"),
        ("/predict?coverage=0.9", FLOWER, "conflict", "retrain"),
        ("/predict?explain=true", FLOWER, "conflict", "retrain"),
    ],
)
def test_options_that_cannot_apply_are_refused(server, url, body, code, mentions):
    assert_error_response(server.http.post(url, json=body), code, mentions)


def test_long_explanation_delays_no_other_request(server):
    """The explanation's subprocess is stopped, so any request that waited for it would never finish."""
    with ServerProcess(server.store_directory) as server, ThreadPoolExecutor() as pool:
        explanation = pool.submit(predict_rows, server, "churn", "explain=true", RECORDS * 10)
        (process,) = wait_until(lambda: server.list_subprocesses("iris_service.service.scoring.process:serve_tasks"))
        process.suspend()
        try:
            assert len(predict_rows(server, "churn", "", RECORDS * 500)) == 15_000
            assert server.http.post("/models/churn/predict", content=to_csv(FRAME)).status_code == 200
            assert "explanation" in server.http.post("/models/churn/predict?explain=true", json=CUSTOMER).json()
            assert not explanation.done()
        finally:
            process.resume()
        assert len(explanation.result()) == 300
