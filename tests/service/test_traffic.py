"""The drift of a server's traffic, and its metrics and alerts."""

import asyncio
import json
import shutil
import subprocess

import numpy as np
import pytest
import yaml

from iris_service.client import Client
from iris_service.service.loaded_model import LoadedModel
from iris_service.service.monitoring.histogram_store import HistogramStore
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response, wait_until_equal
from tests.support.data import FEATURES, FLOWER, FLOWERS, ROOT, fit_model, to_csv
from tests.support.in_process import start_app
from tests.support.load import scrape_metrics
from tests.support.processes import ServerProcess

ROWS = FLOWERS[FEATURES].to_numpy().tolist()
WIDER_FLOWERS = FLOWERS[FEATURES].assign(sepal_width=FLOWERS.sepal_width + 0.5)
HOUR = 3600

requires_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def fetch_drift(server, **query):
    return server.admin.get("/models/iris/drift", params=query).raise_for_status().json()


def test_traffic_of_every_path_and_worker_equals_the_file(registry):
    rows, new_connection = WIDER_FLOWERS.to_numpy(), {"connection": "close"}
    with ServerProcess(registry.root, "--workers", 2) as server:
        server.wait_for_workers(2)
        expected = server.admin.post("/models/iris/drift", content=to_csv(WIDER_FLOWERS)).json()
        server.http.post("/predict", content=to_csv(WIDER_FLOWERS[:20]), headers=new_connection)
        server.http.post("/predict?explain=true", json=rows[20:25].tolist(), headers=new_connection)
        server.http.post("/predict?coverage=0.9&invalid=skip", json=[*rows[25:40].tolist(), [1]])
        tensor = {"name": "x", "shape": [20, 4], "datatype": "FP64", "data": rows[40:60].tolist()}
        server.http.post("/v2/models/iris/infer", json={"inputs": [tensor]}, headers=new_connection)
        for record in WIDER_FLOWERS[60:].to_dict("records"):
            server.http.post("/predict", json=record, headers=new_connection)
        with Client(server.url, token=server.token) as client:
            wait_until_equal(lambda: client.drift().rows, 150)  # A worker that is descheduled publishes late.
            report = vars(client.drift())
    assert report.pop("since")
    assert report == expected
    assert report["reason"] == "There is drift in 'sepal_width'."


def test_other_estimators_count_only_for_the_features(isolated_app):
    for path in "/cluster", "/predict?estimator=neuron":
        isolated_app.http.post(path, json=ROWS).raise_for_status()
    report = fetch_drift(isolated_app)
    assert (report["rows"], report["drifted"], report["prediction"]) == (300, False, None)


def test_unmonitored_and_failed_requests_are_not_traffic(isolated_app):
    for content in json.dumps(FLOWER), json.dumps(ROWS), to_csv(FLOWERS):
        isolated_app.http.post("/predict", content=content, headers={"x-monitor": "false"}).raise_for_status()
    assert isolated_app.http.post("/predict", json=[*ROWS, [1]]).status_code == 422
    report = fetch_drift(isolated_app)
    assert (report["rows"], report["drifted"], report["since"]) == (0, None, None)


def test_each_version_has_its_own_traffic(isolated_app, classic_version):
    isolated_app.http.post("/predict", json=ROWS)
    assert (
        'iris_drift_rows_total{bin="0",feature="",model="iris",version="1"} 50.0'
        in isolated_app.http.get("/metrics").text
    )
    publish_version(isolated_app.registry, "iris", classic_version, "always")
    isolated_app.http.post("/predict", json=FLOWER)
    assert [fetch_drift(isolated_app, **query)["rows"] for query in ({}, {"version": 1})] == [1, 150]
    lines = [line for line in isolated_app.http.get("/metrics").text.splitlines() if line.startswith("iris_drift")]
    assert {line.partition('version="')[2][0] for line in lines} == {"2"}


def test_histograms_can_be_switched_off(registry):
    with start_app(registry, drift=False) as app:
        for content in json.dumps(FLOWER), to_csv(FLOWERS):
            app.http.post("/predict", content=content).raise_for_status()
        assert_error_response(app.admin.get("/models/iris/drift"), "conflict", "--no-drift")
        text = app.http.get("/metrics").text
    assert ("iris_rows_total{" in text, "iris_drift_rows_total{" in text) == (True, False)


def test_feature_names_stay_text_in_metrics(registry):
    name = 'a"} 1\\ #x'
    frame = FLOWERS.rename(columns={"sepal_width": name})
    publish_version(registry, "quoted", fit_model(frame, "quoted"), "auto")
    with ServerProcess(registry.root) as server:
        server.http.post("/models/quoted/predict", json=ROWS).raise_for_status()
        samples = scrape_metrics(server.url)
    assert sum(value for key, value in samples.items() if key[0] == "iris_drift_rows_total" and name in key) == 150


def test_store_keeps_a_day_within_its_size_limit(tuned_version):
    models = [LoadedModel(tuned_version.replace_metadata(version=number), b"") for number in range(1, 101)]
    counts, now = tuned_version.drift.count_rows(np.array(ROWS[:1])), 1000 * HOUR

    async def count_rows(store, model, hours):
        recent = await store.read_recent(model.key, hours)
        return 0 if recent.counts is None else tuned_version.drift.split_counts(recent.counts)[1].sum()

    async def fill_store():
        nonlocal now
        store = HistogramStore(max_bytes=60 * counts.nbytes, get_time=lambda: now)
        for _ in range(100):
            now += HOUR
            await store.add_counts({models[0]: counts})
        assert [await count_rows(store, models[0], hours) for hours in (0, 1, 24)] == [1, 2, 25]
        assert await count_rows(store, models[0], 1000) <= 26
        assert ((await store.read_totals())["iris", 1].counts == 100 * counts).all()
        for model in models[1:]:
            now += 1
            await store.add_counts({model: counts})
        kept = [await count_rows(store, model, 24) for model in models]
        await store.close()
        return kept

    kept = asyncio.run(fill_store())
    assert kept == sorted(kept)
    assert 20 < sum(kept) <= 30


def run_rule_test(tmp_path, series, **expectations):
    input_series = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "5m", "input_series": input_series, **expectations}
    document = {"rule_files": [str(ROOT / "deploy/alerts.yaml")], "evaluation_interval": "5m", "tests": [test]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(document))
    process = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


def expect_alerts(name, *alerts):
    expected = [{"exp_labels": labels, "exp_annotations": {"summary": summary}} for labels, summary in alerts]
    return {"eval_time": "1h", "alertname": name, "exp_alerts": expected}


@requires_promtool
@pytest.mark.parametrize(("frame", "drifted_names"), [(FLOWERS[::2], []), (WIDER_FLOWERS, ["sepal_width"])])
def test_alert_over_two_replicas_agrees_with_the_report(registry, tmp_path, frame, drifted_names):
    series = {}
    for instance, part in enumerate([frame[:40], frame[40:]]):
        with start_app(registry) as app:
            app.http.post("/predict", json=part[FEATURES].to_numpy().tolist()).raise_for_status()
            report = app.admin.post("/models/iris/drift", content=to_csv(frame)).json()
            for line in app.http.get("/metrics").text.splitlines():
                if line.startswith("iris_drift"):
                    name, value = line.replace("{", f'{{instance="{instance}",').rsplit(" ", 1)
                    series[name] = f"{0 if '_total' in name else value} {value}+0x20"
    columns = report["features"] | {"": report["prediction"]}
    score_tests = [
        {
            "expr": f'count(abs(iris:drift_score:1d{{feature="{name}"}} - {entry["score"]}) < 1e-9)',
            "eval_time": "1h",
            "exp_samples": [{"labels": "{}", "value": 1}],
        }
        for name, entry in columns.items()
    ]
    assert [name for name, entry in columns.items() if entry["drifted"]] == drifted_names
    labels = {"model": "iris", "version": "1", "severity": "warning"}
    alerts = [(labels | {"feature": name}, f"There is drift in {name} of iris") for name in drifted_names]
    run_rule_test(tmp_path, series, promql_expr_test=score_tests, alert_rule_test=[expect_alerts("IrisDrift", *alerts)])


@requires_promtool
def test_rollout_alerts(tmp_path):
    series = {}
    for model, canary_errors in ("sound", 10), ("broken", 30):
        series[f'iris_rollout_share{{model="{model}",version="2"}}'] = "0.5+0x20"
        for version, errors in (1, 10), (2, canary_errors):
            labels = f'model="{model}",version="{version}"'
            series[f"iris_version_requests_total{{{labels}}}"] = "0+100x20"
            series[f"iris_version_errors_total{{{labels}}}"] = f"0+{errors}x20"
        series[f'iris_shadow_requests_total{{{labels},outcome="failed"}}'] = f"0+{canary_errors - 10}x20"
    labels = {"model": "broken", "version": "2"}
    canary_alert = labels | {"severity": "critical"}, "The canary of broken fails more requests than the live version"
    shadow_alert = labels | {"severity": "warning"}, "The shadow of broken fails requests that the live version answers"
    alert_tests = [expect_alerts("IrisCanaryErrors", canary_alert), expect_alerts("IrisShadowFailures", shadow_alert)]
    run_rule_test(tmp_path, series, alert_rule_test=alert_tests)
