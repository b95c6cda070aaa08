"""Two replicas that share only a bucket."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pytest

from iris_service.service.settings import ServerSettings
from iris_service.service.state import ApplicationState
from iris_service.storage.registry import open_registry
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response, wait_until
from tests.support.data import FLOWER, FLOWERS, LONG_RUNNING_SETTINGS, QUICK_SETTINGS, to_csv
from tests.support.load import generate_load, scrape_metrics
from tests.support.processes import ServerProcess, run_cli


@pytest.fixture
def s3_registry(s3_location, tuned_version, classic_version):
    """Version 1 of iris is live, and version 2 is not."""
    registry = open_registry(s3_location)
    publish_version(registry, "iris", tuned_version, "auto")
    publish_version(registry, "iris", classic_version, "never")
    return registry


@pytest.fixture
def replicas(s3_registry, s3_location):
    with ServerProcess(s3_location) as first, ServerProcess(s3_location) as second:
        yield first, second


def get_served_version(server, path="/predict"):
    return server.http.post(path, json=FLOWER).json().get("version")


def test_replicas_that_start_together_train_one_first_model(s3_location):
    first, second = ServerProcess(s3_location), ServerProcess(s3_location, "--workers=2")
    with first, second:
        assert [get_served_version(first), get_served_version(second)] == [1, 1]
    assert open_registry(s3_location).list_versions("iris") == [1]


def test_concurrent_writers_lose_and_repeat_no_version(replicas, s3_registry, s3_location, is_full_run):
    round_count = 15 if is_full_run else 2
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK_SETTINGS.items()]
    archive = s3_registry.read_archive("iris", 2)

    def train_by_http(server, seed):
        response = server.admin.post("/train", json=QUICK_SETTINGS | {"seed": seed, "promote": "always"})
        return response.raise_for_status().json()["result"]["version"], seed

    def train_by_command(seed):
        process = run_cli(s3_location, "train", *flags, f"--seed={seed}", "--promote=always", "--json")
        return json.loads(process.stdout)["version"], seed

    def import_versions(server):
        """Far more often than training can, so that the writers do collide."""
        path = "/models/iris/versions?promote=always"
        return [server.admin.post(path, content=archive).json()["version"] for _ in range(5 * round_count)]

    with ThreadPoolExecutor(5) as pool:
        futures = []
        for seed in range(0, 3 * round_count, 3):
            futures += [pool.submit(train_by_http, server, seed + index) for index, server in enumerate(replicas)]
            futures.append(pool.submit(train_by_command, seed + 2))
            if not seed:
                imports = pool.map(import_versions, replicas)
    seeds = dict(future.result() for future in futures)
    numbers = sorted([1, 2, *(future.result()[0] for future in futures), *chain(*imports)])
    assert numbers == s3_registry.list_versions("iris") == list(range(1, 3 + 13 * round_count))
    assert {number: s3_registry.load_version("iris", number).metadata.settings["seed"] for number in seeds} == seeds
    state = s3_registry.read_state("iris")
    assert [*state.history, state.live] == [1, *numbers[2:]]


def test_changes_reach_their_replica_at_once_and_the_other_by_polling(replicas):
    first, second = replicas
    for number in 2, 1, 2:
        first.admin.post("/models/iris/promote", json={"version": number}).raise_for_status()
        assert get_served_version(first) == number
        wait_until(lambda number=number: get_served_version(second) == number)
    first.admin.post("/train", json={"promote": "always"}).raise_for_status()
    assert get_served_version(first) == 3
    first.wait_for_job(first.submit_job({"promote": "always"}), state="succeeded")
    assert get_served_version(first) == 4

    first.admin.put("/models/iris/rollout", json={"version": 1, "share": 1}).raise_for_status()
    assert get_served_version(first) == 1
    wait_until(lambda: get_served_version(second) == 1)
    first.admin.put("/models/iris/rollout", json={"version": 1, "shadow": True}).raise_for_status()
    assert get_served_version(first) == 4
    wait_until(lambda: second.admin.get("/models/iris/rollout").json()["agreement"] == 1)

    assert get_served_version(second, "/predict?version=2") == 2
    first.admin.delete("/models/iris").raise_for_status()
    assert_error_response(first.http.post("/predict", json=FLOWER), "not_found")
    for path in "/predict", "/predict?version=2":
        wait_until(lambda path=path: second.http.post(path, json=FLOWER).status_code == 404)


def test_any_replica_cancels_a_job_and_a_dead_replicas_job_fails(replicas, s3_registry):
    first, second = replicas
    location = first.submit_job(LONG_RUNNING_SETTINGS)
    wait_until(lambda: second.admin.get(location).json()["progress"] > 0)
    assert second.admin.delete(location).json()["state"] == "cancelled"
    wait_until(lambda: not first.list_job_processes())

    location = first.submit_job(LONG_RUNNING_SETTINGS)
    second.wait_for_job(location, state="running")
    queued_location = second.submit_job(QUICK_SETTINGS)
    first.process.kill()
    assert second.wait_for_job(location, state="failed")["code"] == "interrupted"
    assert second.wait_for_job(queued_location, state="succeeded")["result"]["version"] == 3
    assert [name for name in s3_registry.blobs.list("jobs") if not name.endswith(".json")] == []


@pytest.mark.parametrize("fault", ["stopped", "stalled"])
def test_predictions_continue_while_the_bucket_is_unavailable(replicas, s3_server, fault):
    first, second = replicas
    begin_fault, end_fault = {
        "stopped": (s3_server.stop, s3_server.start),
        "stalled": (s3_server.process.suspend, s3_server.process.resume),
    }[fault]
    with generate_load(first.url, 1, 120) as first_outcomes, generate_load(second.url, 1, 120) as second_outcomes:
        begin_fault()
        try:
            wait_until(lambda: "store_unavailable" in first.log and "store_unavailable" in second.log)
            with ThreadPoolExecutor(2) as pool:
                for response in pool.map(
                    lambda path: first.admin.post(path, json={}), ["/train", "/models/iris/rollback"]
                ):
                    assert str(s3_server.port) not in assert_error_response(response, "store_unavailable")["error"]
            assert len(second.http.post("/predict", content=to_csv(FLOWERS)).json()["predictions"]) == 150
            for path in "/health/ready", "/v2/models/iris/ready":
                assert second.http.get(path).status_code == 200
            assert scrape_metrics(second.url)["iris_store_available",] == 0
            request_count = first_outcomes.total()
            wait_until(lambda: first_outcomes.total() > request_count + 10)
        finally:
            end_fault()
        wait_until(lambda: "store_available" in first.log)
        first.admin.post("/models/iris/promote", json={"version": 2}).raise_for_status()
        wait_until(lambda: get_served_version(second) == 2)
    assert (list(first_outcomes), list(second_outcomes)) == ([200], [200])
    assert scrape_metrics(first.url)["iris_store_available",] == 1


def test_running_job_survives_a_restart_of_the_bucket(s3_registry, s3_location, s3_server):
    with ServerProcess(s3_location) as server:
        location = server.submit_job(LONG_RUNNING_SETTINGS)
        wait_until(lambda: server.admin.get(location).json()["progress"])
        s3_server.stop()
        try:
            wait_until(lambda: "store_unavailable" in server.log)
        finally:
            s3_server.start()
        wait_until(lambda: "store_available" in server.log)
        progress = server.admin.get(location).json()["progress"]
        wait_until(lambda: server.admin.get(location).json()["progress"] > progress)
        assert server.admin.delete(location).json()["state"] == "cancelled"


def test_model_that_another_writer_added_is_loaded_before_its_first_request(s3_location, tuned_version):
    async def wait_for_model():
        state = ApplicationState(open_registry(s3_location), ServerSettings())
        await state.start()
        await asyncio.to_thread(publish_version, open_registry(s3_location), "other", tuned_version, "auto")
        deployment = await asyncio.to_thread(wait_until, lambda: state.model_cache.find_deployment("other", None))
        await state.close()
        return deployment.model

    assert asyncio.run(wait_for_model()).version_number == 1
