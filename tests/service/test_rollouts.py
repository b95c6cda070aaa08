import json
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from iris_service.client import Client, ServiceError
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response, wait_until
from tests.support.data import FEATURES, FLOWER, FLOWERS, QUICK_SETTINGS, fit_model, to_csv
from tests.support.load import scrape_metrics
from tests.support.mixed import CHURN_TABLE, REVENUE_TABLE, create_customers, select_columns
from tests.support.processes import ServerProcess, has_exited, run_cli

ROWS = FLOWERS[FEATURES].to_numpy().tolist()
TENSORS = {"inputs": [{"name": "x", "shape": [150, 4], "datatype": "FP64", "data": ROWS}]}
SHADOW = {"version": 2, "shadow": True}
ENTRY_POINT = "iris_service.service.scoring.process:serve_tasks"


@pytest.fixture(scope="module")
def swapped_version():
    """It has one clustering, and differs from the live version on most flowers."""
    species = FLOWERS.species.replace({"setosa": "virginica", "virginica": "setosa"})
    return fit_model(FLOWERS.assign(species=species), k=[3], **QUICK_SETTINGS)


@pytest.fixture
def registry(registry, swapped_version):
    publish_version(registry, "iris", swapped_version, "never")
    return registry


def start_rollout(server, setting, model="iris"):
    return server.admin.put(f"/models/{model}/rollout", json=setting).raise_for_status().json()


def fetch_status(server, model="iris"):
    return server.admin.get(f"/models/{model}/rollout").raise_for_status().json()


def wait_for_shadow(server, model="iris"):
    """Until the shadow has scored, failed or dropped every request that the live version answered."""

    def fetch_drained_status():
        status = fetch_status(server, model)
        requests, errors = status["requests"], status["errors"]
        return requests["2"] + status["dropped"] == requests["1"] - errors["1"] and status

    return wait_until(fetch_drained_status)


def fetch_version(server, **headers):
    return server.http.post("/predict", json=FLOWER, headers=headers).json()["version"]


def test_canary_answers_its_share_and_each_reply_is_from_one_version(isolated_server):
    http, records = isolated_server.http, FLOWERS[FEATURES].to_dict("records")
    expected = {
        number: http.post(f"/predict?version={number}", json=records).json()["predictions"] for number in (1, 2)
    }
    start_rollout(isolated_server, {"version": 2, "share": 0.25})
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda record: http.post("/predict", json=record).json(), records * 8))
    counts = Counter(reply["version"] for reply in replies)
    for index, reply in enumerate(replies):
        assert reply == expected[reply["version"]][index % 150] | {"version": reply["version"]}
    assert counts[2] == pytest.approx(300, abs=90)  # Six standard deviations.
    assert fetch_status(isolated_server)["requests"] == {"1": counts[1], "2": counts[2]}
    samples = scrape_metrics(isolated_server.url)
    assert samples["iris_version_requests_total", "2", "iris"] == counts[2] + 1
    assert samples["iris_rollout_share", "2", "iris"] == 0.25


def test_routing_key_holds_over_formats_workers_restarts_and_a_larger_share(registry):
    keys = [f"user-{index}" for index in range(60)]

    def fetch_versions(server):
        return np.array([fetch_version(server, connection="close", **{"x-routing-key": key}) for key in keys])

    run_cli(registry.root, "rollout", 2, "--share", 0.3)
    with ServerProcess(registry.root, "--workers", 2) as server:
        versions = fetch_versions(server)
        assert 10 < np.count_nonzero(versions == 2) < 26
        assert (fetch_versions(server) == versions).all()
    with ServerProcess(registry.root) as server, Client(server.url, batch_rows=40) as client:
        assert (fetch_versions(server) == versions).all()
        assert sum(fetch_status(server)["requests"].values()) == 180
        for number in 1, 2:
            key = keys[list(versions).index(number)]
            headers = {"x-routing-key": key}
            assert client.predict(ROWS, routing_key=key).version == number
            assert server.http.post("/predict", content=to_csv(FLOWERS), headers=headers).json()["version"] == number
            response = server.http.post("/v2/models/iris/infer", json=TENSORS, headers=headers)
            assert response.json()["model_version"] == str(number)
        start_rollout(server, {"version": 2, "share": 0.6})
        later_versions = fetch_versions(server)
    assert (later_versions >= versions).all()
    assert later_versions.sum() > versions.sum()


def test_some_requests_bypass_a_canary(isolated_app):
    start_rollout(isolated_app, {"version": 2, "share": 1})
    assert fetch_version(isolated_app) == 2
    assert fetch_version(isolated_app, **{"x-monitor": "false"}) == 1
    for path in "/predict?version=1", "/cluster?k=2":
        assert isolated_app.http.post(path, json=FLOWER).json()["version"] == 1
    scored = run_cli(isolated_app.registry.root, "predict", "--json", stdin=to_csv(FLOWERS)).stdout
    assert json.loads(scored)["version"] == 1


def test_errors_are_counted_by_version(isolated_app):
    start_rollout(isolated_app, {"version": 2, "share": 1})
    for body in FLOWER, FLOWER | {"sepal_width": None}, [[1]]:
        isolated_app.http.post("/predict", json=body)
    status = fetch_status(isolated_app)
    assert (status["requests"], status["errors"]) == ({"1": 0, "2": 3}, {"1": 0, "2": 2})


@pytest.mark.parametrize("setting", [SHADOW, {"version": 2, "share": 1}], ids=["shadow", "canary"])
def test_damaged_version_in_a_rollout_fails_no_request(isolated_app, setting):
    start_rollout(isolated_app, setting)
    path = isolated_app.registry.get_archive_path("iris", 2)
    archive = path.read_bytes()
    path.write_bytes(b"damaged")
    assert fetch_version(isolated_app) == 1
    if setting is SHADOW:
        assert wait_for_shadow(isolated_app)["errors"] == {"1": 0, "2": 1}
    else:
        path.write_bytes(archive)
        assert wait_until(lambda: fetch_version(isolated_app) == 2)


def test_canary_resumes_after_an_unreadable_state(isolated_app):
    start_rollout(isolated_app, {"version": 2, "share": 1})
    state_path = isolated_app.registry.get_state_path("iris")
    backup_path = state_path.rename(state_path.with_name("backup"))
    state_path.mkdir()
    assert_error_response(isolated_app.http.post("/predict", json=FLOWER), "damaged")
    state_path.rmdir()
    backup_path.rename(state_path)

    def fetch_recovered_response():
        response = isolated_app.http.post("/predict", json=FLOWER)
        return response.status_code != 503 and response

    assert wait_until(fetch_recovered_response).raise_for_status().json()["version"] == 2


def test_shadow_changes_no_reply_and_measures_agreement(isolated_server):
    http = isolated_server.http
    calls = [
        *(lambda record=record: http.post("/predict", json=record) for record in FLOWERS.to_dict("records")),
        lambda: http.post("/predict?invalid=skip&coverage=0.9", json=[[1], *ROWS]),
        lambda: http.post("/predict", content=to_csv(FLOWERS), headers={"accept": "text/csv"}),
        lambda: http.post("/v2/models/iris/infer", json=TENSORS),
        lambda: http.post("/predict?explain=true", json=ROWS),
        lambda: http.post("/predict", json=[]),
        lambda: http.post("/predict", json=[[1]]),
        lambda: http.post("/cluster?k=2", json=FLOWER),
    ]
    expected_contents = [call().content for call in calls]
    labels = [
        [row["label"] for row in http.post(f"/predict?version={number}", json=ROWS).json()["predictions"]]
        for number in (1, 2)
    ]
    start_rollout(isolated_server, SHADOW)
    assert [call().content for call in calls] == expected_contents
    status = wait_for_shadow(isolated_server)
    assert status["agreement"] == pytest.approx(np.equal(*labels).mean())
    assert (status["compared_rows"], status["dropped"], status["errors"]) == (750, 0, {"1": 1, "2": 1})
    assert json.loads(run_cli(isolated_server.store_directory, "rollout", "--json").stdout) == status
    samples = scrape_metrics(isolated_server.url)
    assert samples["iris_shadow_agreed_rows_total", "2", "iris"] == 5 * np.equal(*labels).sum()
    assert samples["iris_shadow_requests_total", "2", "failed", "iris"] == 1
    assert isolated_server.admin.get("/models/iris/drift?version=2").json()["rows"] == 150  # The request by number.


def test_shadow_of_a_regression_decodes_its_own_categories(isolated_app, revenue_version):
    renamed = REVENUE_TABLE.assign(plan=REVENUE_TABLE.plan.replace("Plus", "Gold"))
    publish_version(isolated_app.registry, "revenue", revenue_version, "auto")
    publish_version(isolated_app.registry, "revenue", fit_model(renamed, "revenue", target="revenue"), "never")
    content, path = to_csv(select_columns(create_customers(seed=1)).replace("Plus", "Gold")), "/models/revenue/predict"
    live, shadow = (
        np.array(
            [row["value"] for row in isolated_app.http.post(path, params=query, content=content).json()["predictions"]]
        )
        for query in ({"version": 1}, {"version": 2})
    )
    start_rollout(isolated_app, SHADOW, "revenue")
    isolated_app.http.post(path, content=content)
    expected = np.mean(np.abs(live - shadow) <= revenue_version.metadata.metrics.test.rmse / 2)
    assert 0.2 < expected < 0.8
    assert wait_for_shadow(isolated_app, "revenue")["agreement"] == pytest.approx(expected)


def test_stalled_or_killed_shadow_drops_work_and_fails_no_request(isolated_server):
    start_rollout(isolated_server, SHADOW)
    fetch_version(isolated_server)
    wait_for_shadow(isolated_server)
    [process] = isolated_server.list_subprocesses(ENTRY_POINT)
    process.suspend()
    try:
        assert {fetch_version(isolated_server) for _ in range(1200)} == {1}
        assert fetch_status(isolated_server)["dropped"] == 200
    finally:
        process.kill()
    wait_until(lambda: has_exited(process))
    scored_count = wait_for_shadow(isolated_server)["compared_rows"]
    fetch_version(isolated_server)
    assert wait_for_shadow(isolated_server)["compared_rows"] == scored_count + 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the idle policy")
def test_shadow_may_use_the_core_that_other_subprocesses_leave_free(isolated_server):
    start_rollout(isolated_server, SHADOW)
    isolated_server.http.post("/predict", content=to_csv(FLOWERS)).raise_for_status()
    wait_for_shadow(isolated_server)
    cores, processes = sorted(os.sched_getaffinity(0)), isolated_server.list_subprocesses(ENTRY_POINT)
    cores_by_policy = {os.sched_getscheduler(process.pid): process.cpu_affinity() for process in processes}
    assert cores_by_policy == {os.SCHED_IDLE: cores, os.SCHED_OTHER: cores[1:] or cores}


def test_body_too_large_for_the_shadow_is_dropped(isolated_app):
    start_rollout(isolated_app, SHADOW)
    isolated_app.http.post("/predict", content=json.dumps(ROWS) + " " * 2**22).raise_for_status()
    assert wait_for_shadow(isolated_app)["dropped"] == 1


def test_counts_add_up_over_replicas_and_restart_with_the_setting(registry):
    with ServerProcess(registry.root) as first, ServerProcess(registry.root) as second:
        started = start_rollout(first, {"version": 2, "share": 1})
        assert [fetch_version(server) for server in (first, second, second)] == [2, 2, 2]
        wait_until(lambda: fetch_status(first)["requests"]["2"] == 3)
        assert start_rollout(second, {"version": 2, "share": 1}) == started | {"requests": {"1": 0, "2": 3}}
        assert start_rollout(second, SHADOW)["requests"] == {"1": 0, "2": 0}
        assert fetch_version(first) == 1


@pytest.mark.parametrize(
    ("method", "path", "body", "expected_live"),
    [
        ("DELETE", "/models/iris/rollout", None, 3),
        ("POST", "/models/iris/promote", {"version": 2}, 2),
        ("POST", "/models/iris/rollback", {}, 1),
        ("POST", "/train", QUICK_SETTINGS | {"promote": "always"}, 4),
    ],
)
def test_stop_or_new_live_version_ends_a_rollout(isolated_app, tuned_version, method, path, body, expected_live):
    publish_version(isolated_app.registry, "iris", tuned_version, "always")
    start_rollout(isolated_app, {"version": 2, "share": 1})
    assert fetch_version(isolated_app) == 2
    isolated_app.admin.request(method, path, json=body).raise_for_status()
    assert (fetch_status(isolated_app)["version"], fetch_version(isolated_app)) == (None, expected_live)


def test_held_version_leaves_a_rollout_running(isolated_app, tuned_version):
    status = start_rollout(isolated_app, SHADOW)
    publish_version(isolated_app.registry, "iris", tuned_version, "never")
    assert fetch_status(isolated_app) == status


@pytest.mark.parametrize(
    ("table", "settings", "mentions"),
    [
        (CHURN_TABLE.drop(columns="spend"), {}, "loses 'spend'"),
        (CHURN_TABLE.dropna(subset="age"), {}, "valid values of 'age'"),
        (CHURN_TABLE.replace("Yes", "Left"), {}, "the classes"),
        (REVENUE_TABLE, {"target": "revenue"}, "the task"),
        (CHURN_TABLE, {"missing_values": ["-1"]}, "missing_values"),
        (CHURN_TABLE, {"positive_class": "Yes"}, "positive_class"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_incompatible_version_is_refused(isolated_app, churn_version, table, settings, mentions):
    publish_version(isolated_app.registry, "churn", churn_version, "auto")
    publish_version(isolated_app.registry, "churn", fit_model(table, "churn", **settings), "never")
    assert_error_response(isolated_app.admin.put("/models/churn/rollout", json=SHADOW), "conflict", mentions)
    assert fetch_status(isolated_app, "churn")["version"] is None


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ({"version": 1, "share": 0.5}, "conflict"),
        ({"version": 9, "share": 0.5}, "not_found"),
        ({"share": 0.5}, "invalid_input"),
        ({"version": 2}, "invalid_input"),
        (SHADOW | {"share": 0.5}, "invalid_input"),
        *(({"version": 2, "share": share}, "invalid_input") for share in (0, 10, True)),
    ],
    ids=str,
)
def test_invalid_setting_changes_nothing(isolated_app, setting, code):
    status = start_rollout(isolated_app, {"version": 2, "share": 0.1})
    assert_error_response(isolated_app.admin.put("/models/iris/rollout", json=setting), code)
    assert fetch_status(isolated_app) == status


def test_client_and_command_control_a_rollout(isolated_server):
    store_directory = isolated_server.store_directory
    with Client(isolated_server.url, token=isolated_server.token) as client:
        assert client.rollout(2, shadow=True).shadow
        assert b"2 (shadow)" in run_cli(store_directory, "versions").stdout
        with pytest.raises(ServiceError, match="in a rollout"):
            client.delete_version(2)
        client.stop_rollout()
        assert b"no rollout" in run_cli(store_directory, "rollout").stdout
        assert b"canary for 10% of" in run_cli(store_directory, "rollout", 2, "--share", 0.1).stdout
        for arguments in [2], ["--shadow"], [2, "--stop"], [2, "--share", "nan"]:
            run_cli(store_directory, "rollout", *arguments, status=2)
        assert client.rollout().share == 0.1
        run_cli(store_directory, "rollout", "--stop")
        client.delete_version(2)
        assert client.info().versions == [1]
