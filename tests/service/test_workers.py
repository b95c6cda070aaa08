"""Several processes on one store, and what they report."""

import asyncio
import json
from contextlib import ExitStack
from unittest.mock import AsyncMock

import httpx
import pytest

from iris_service.service.monitoring.flusher import Flusher
from iris_service.service.settings import ServerSettings
from iris_service.service.state import ApplicationState
from tests.support.assertions import wait_until, wait_until_equal
from tests.support.data import FLOWER, FLOWERS, QUICK_SETTINGS, ROOT, to_csv
from tests.support.load import generate_load, scrape_metrics
from tests.support.processes import ServerProcess, find_free_port, has_exited
from tests.support.proxy import proxy_under_prefix, requires_nginx, run_nginx
from tests.support.raw_http import connect, format_request, read_response


def test_concurrent_starts_create_one_model_and_one_token(tmp_path):
    servers = [ServerProcess(tmp_path / "store", "--workers", workers) for workers in (1, 2, 1)]
    with ExitStack() as stack:
        for server in list(map(stack.enter_context, servers)):
            assert server.admin.get("/jobs").status_code == 200
            assert server.http.get("/models/iris").json()["versions"] == [1]


def test_no_bootstrap(tmp_path):
    with ServerProcess(tmp_path, "--no-bootstrap") as server:
        assert server.http.get("/health/ready").status_code == 503


def test_worker_starts_without_the_heavy_libraries(isolated_server):
    isolated_server.http.post("/predict", content=to_csv(FLOWERS))
    isolated_server.admin.post("/train", json=QUICK_SETTINGS)
    isolated_server.admin.get("/models/iris/versions/1/report")
    isolated_server.admin.get("/models/iris/drift").raise_for_status()
    isolated_server.admin.put("/models/iris/rollout", json={"version": 1, "shadow": True})
    for action in "drift", "evaluate":
        isolated_server.admin.post(f"/models/iris/{action}", content=to_csv(FLOWERS)).raise_for_status()
    if not hasattr(isolated_server.process, "memory_maps"):
        pytest.skip("this system does not list a process's libraries")
    loaded = " ".join(mapping.path for mapping in isolated_server.process.memory_maps())
    assert [name for name in ("/numpy/", "/scipy/", "polars", "calamine") if name in loaded] == ["/numpy/"]


def test_metrics_sum_over_workers_and_have_bounded_labels(registry):
    with ServerProcess(registry.root, "--workers", 2) as server:
        new_connection = {"connection": "close"}
        server.wait_for_workers(2)
        for _ in range(100):
            server.http.post("/predict", json=FLOWER, headers=new_connection)
        server.http.post("/predict", content=b"3.5,1.4,0.2,5.1\n")
        for index in range(20):
            server.http.post(f"/models/made-up-{index}/predict", json=FLOWER, headers=new_connection)
            server.http.get(f"/made-up-{index}", headers=new_connection)

        def count_requests_and_rows():
            samples = scrape_metrics(server.url).items()
            names = "iris_requests_total", "iris_rows_total"
            return [
                sum(value for key, value in samples if key[0] == name and "/health/live" not in key) for name in names
            ]

        wait_until_equal(count_requests_and_rows, [141, 101])  # A worker that is descheduled publishes late.
        for samples in [scrape_metrics(server.url) for _ in range(6)]:
            assert (
                samples["iris_requests_total", "/predict", "200"]
                == samples["iris_request_seconds_count", "/predict"]
                == 101
            )
            assert sum(value for key, value in samples.items() if key[0] == "iris_rows_total") == 101
            assert samples["iris_errors_total", "other"] == samples["iris_errors_total", "/models/{name}/predict"] == 20
            assert (samples["iris_unusual_rows_total", "1", "iris"], samples["iris_live_version", "iris"]) == (1, 1)
            assert samples["iris_jobs", "running"] == 0
            assert "made-up" not in str(samples)


def test_report_waits_for_the_counts_of_other_workers(registry):
    async def count_flushes():
        flush, state = AsyncMock(), ApplicationState(registry, ServerSettings(workers=2))
        Flusher(flush).schedule()  # Another worker's. On one event loop, the order of the timers is fixed.
        await state.flush_traffic_counts()
        return flush.await_count

    assert asyncio.run(count_flushes()) == 1


def test_workers_do_not_outlive_a_killed_supervisor(registry):
    with ServerProcess(registry.root, "--workers", 2) as server:
        processes = server.list_process_tree()
        server.process.kill()
        assert wait_until(lambda: all(map(has_exited, processes)))


def test_training_is_reported_correctly_after_the_supervisor_is_killed(registry):
    with ServerProcess(registry.root, "--workers", 2) as server, ExitStack() as stack:
        server.wait_for_workers(2)
        client = stack.enter_context(connect(server))
        client.sendall(format_request("/train", headers=server.headers))
        wait_until(server.list_job_processes)
        processes = server.list_process_tree()
        server.process.kill()
        status, body = read_response(client)
        assert (status, registry.get_live_version("iris")) in [(201, 2), (503, 1)], body
        wait_until(lambda: all(map(has_exited, processes)))


def test_json_logs_hold_events_and_no_rows(registry):
    with ServerProcess(registry.root, "--log-format", "json") as server:
        server.admin.post("/train")
        server.admin.post("/train", content=to_csv(FLOWERS).replace(b"4.9", b"secret"))
        server.admin.post("/models/iris/rollback")
        events = [json.loads(line)["event"] for line in server.log.splitlines()]
        assert events == [
            "serving",
            "job_started",
            "job_succeeded",
            "promoted",
            "job_started",
            "job_failed",
            "rolled_back",
        ]
        assert "secret" not in server.log
        assert server.token not in server.log


@requires_nginx
@pytest.mark.parametrize("route", ["train", "models/iris/train"])
def test_location_resolves_behind_a_path_prefix(isolated_server, tmp_path, route):
    with proxy_under_prefix(isolated_server, tmp_path) as url:
        response = isolated_server.admin.post(f"{url}{route}?wait=false", json=QUICK_SETTINGS)
        job_url = response.url.join(response.headers["location"])
        assert job_url == f"{url}jobs/{response.json()['id']}"
        assert isolated_server.admin.get(job_url).json()["model"] == "iris"
    assert isolated_server.admin.get(response.headers["location"]).json()["model"] == "iris"


@requires_nginx
def test_rolling_restart_behind_nginx_fails_no_request(registry, tmp_path):
    flags = "--drain-seconds", 1
    with ExitStack() as stack:
        replicas = [stack.enter_context(ServerProcess(registry.root, *flags)) for _ in range(2)]
        port = find_free_port()
        site = (ROOT / "deploy/nginx.conf").read_text()
        for default_port, actual_port in (8000, port), (8001, replicas[0].port), (8002, replicas[1].port):
            site = site.replace(f":{default_port}", f":{actual_port}")
        url = stack.enter_context(run_nginx(tmp_path, site, port))
        with generate_load(url) as outcomes:
            assert replicas[1].wait_for_job(replicas[0].submit_job({}), state="succeeded")["result"]["promoted"]
            for replica in replicas:
                replica.process.terminate()
                assert replica.process.wait(30) == 0
                restarted = stack.enter_context(ServerProcess(registry.root, *flags, "--port", replica.port))
                wait_until(
                    lambda restarted=restarted: (
                        ("iris_requests_total", "/predict", "200") in scrape_metrics(restarted.url)
                    )
                )
        assert outcomes.keys() == {200}
        assert httpx.post(f"{url}/predict", json=FLOWER).json()["version"] == 2
