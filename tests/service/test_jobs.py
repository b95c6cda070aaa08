import json
import socket
import sys
from contextlib import closing

import pytest

from iris_service.service.jobs.store import JobStore
from tests.support.assertions import assert_error_response, wait_until, wait_until_equal
from tests.support.data import FLOWER, FLOWERS, LONG_RUNNING_SETTINGS, QUICK_SETTINGS, to_csv
from tests.support.processes import ServerProcess, has_exited


def list_versions(service):
    return service.http.get("/models/iris").json()["versions"]


def start_job(server, settings=LONG_RUNNING_SETTINGS):
    location = server.submit_job(settings)
    server.wait_for_job(location, stage="network")
    return location, server.list_job_processes()[0]


def test_training_waits_and_goes_live(isolated_app):
    response = isolated_app.admin.post("/train", json={"rows": FLOWERS.to_dict("records"), "k": [4, 3], "seed": 1})
    job = response.json()
    assert (response.status_code, job["state"], job["progress"], job["error"]) == (201, "succeeded", 1, None)
    assert (job["result"]["version"], job["result"]["promoted"], list(job["result"]["metrics"]["kmeans"])) == (
        2,
        True,
        ["4", "3"],
    )
    assert isolated_app.http.post("/predict", json=FLOWER).json()["version"] == 2
    assert isolated_app.admin.get("/jobs").json() == [job]
    assert_error_response(isolated_app.admin.delete(f"/jobs/{job['id']}"), "conflict")
    assert isolated_app.registry.list_temporary_files() == []


def test_held_version_is_saved_but_not_served(isolated_app):
    result = isolated_app.admin.post("/train?seed=2", content=to_csv(FLOWERS[:100])).json()["result"]
    assert (result["promoted"], result["reason_code"]) == (False, "classes_changed")
    assert isolated_app.http.post("/predict", json=FLOWER).json()["version"] == 1


def test_retrain_keeps_the_order_of_features(app):
    for table in FLOWERS, FLOWERS.iloc[:, ::-1].rename(columns=str.upper):
        result = app.admin.post("/models/kept/train", content=to_csv(table)).json()["result"]
        assert (result["promoted"], result["data"]["features"]) == (True, list(FLOWER))


@pytest.mark.parametrize(
    ("query", "body", "expected"),
    [
        ("", {"hiden": 3}, {"field": "hiden"}),
        ("wait=false", {"hidden": 0}, {"field": "hidden"}),
        ("", {"seed": True}, {"field": "seed"}),
        ("wait=false&learning_rate=1", "a,b", {"mentions": "learning_rate"}),
        ("seed=1", {"seed": 2}, {"mentions": "'seed'"}),
        ("", {"rows": []}, {"mentions": "empty"}),
        ("", {"rows": None}, {"mentions": '"rows"'}),
        ("", "", {"mentions": "empty"}),
        ("", {"recipe": "classic", "learning_rate": 1e5, "epochs": 50}, {"mentions": "learning_rate"}),
    ],
)
def test_invalid_training_request_changes_nothing(app, query, body, expected):
    content = body if isinstance(body, str) else json.dumps(body)
    response = app.admin.post(f"/train?{query}", content=content, headers={"content-type": "text/plain"})
    assert_error_response(response, "invalid_input", **expected)
    assert list_versions(app) == [1, 2]


def test_progress_queueing_and_cancellation_across_servers(registry):
    with (
        ServerProcess(registry.root, "--max-waiting-jobs", 1) as first_server,
        ServerProcess(registry.root) as second_server,
    ):
        location, process = start_job(first_server)
        initial_progress = second_server.admin.get(location).json()["progress"]
        wait_until(lambda: second_server.admin.get(location).json()["progress"] > initial_progress)
        assert first_server.http.post("/predict", json=FLOWER).status_code == 200

        queued_location = second_server.submit_job(QUICK_SETTINGS | {"promote": "never"})
        assert_error_response(first_server.admin.post("/train"), "queue_full", "max_waiting_jobs")
        assert first_server.admin.get(queued_location).json()["state"] == "queued"
        assert second_server.admin.delete(location).json()["state"] == "cancelled"
        wait_until(lambda: has_exited(process))
        assert first_server.wait_for_job(queued_location, state="succeeded")["result"]["version"] == 2
        wait_until_equal(registry.list_temporary_files, [])


def test_disconnecting_does_not_cancel_the_job(isolated_server):
    with socket.create_connection(("127.0.0.1", isolated_server.port)) as client:
        client.sendall(
            f"POST /train HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {isolated_server.token}\r\n\r\n".encode()
        )
        job = wait_until(lambda: isolated_server.admin.get("/jobs").json())[0]
    assert isolated_server.wait_for_job(f"/jobs/{job['id']}", state="succeeded")["result"]["version"] == 2


def test_job_timeout(registry):
    with ServerProcess(registry.root, "--max-job-seconds", 1.5) as server:
        assert_error_response(server.admin.post("/train", json=LONG_RUNNING_SETTINGS), "out_of_time", "max_job_seconds")
        assert (server.list_job_processes(), list_versions(server)) == ([], [1])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
def test_job_memory_limit(registry):
    """Half a million rows of a thousand classes have 4 GB of probabilities."""
    table = "a,class\n" + "".join(f"{index},c{index}\n" for index in range(1000)) * 500
    with ServerProcess(registry.root, "--max-memory-mib", 1000) as server:
        response = server.admin.post("/models/big/train?recipe=classic&epochs=1&k=1", content=table)
        assert_error_response(response, "out_of_memory", "max_memory_mib")
        assert server.http.get("/models/big").status_code == 404


def test_job_whose_process_is_killed_fails(isolated_server, registry):
    location, process = start_job(isolated_server)
    process.kill()
    assert isolated_server.wait_for_job(location, state="failed")["code"] == "interrupted"
    wait_until_equal(registry.list_temporary_files, [])


def test_job_whose_server_is_killed_fails_and_stops(registry):
    with ServerProcess(registry.root) as first_server, ServerProcess(registry.root) as second_server:
        location, process = start_job(first_server)
        first_server.process.kill()
        assert second_server.wait_for_job(location, state="failed")["code"] == "interrupted"
        wait_until(lambda: has_exited(process))
        wait_until_equal(registry.list_temporary_files, [])


def test_last_hundred_jobs_are_kept(registry):
    job_store, job_ids = JobStore(registry.blobs), []
    for _ in range(103):
        job, input_blob = job_store.create_job("iris", 16)
        with closing(input_blob):
            job_ids.append(job_store.cancel_job(job.id).id)
    assert [job.id for job in job_store.list_jobs()] == job_ids[:2:-1]
