"""A worker's responses follow the store's files, and the event loop does not wait for the store."""

import asyncio
import hashlib
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from iris_service.service.model_cache import ModelCache
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response, wait_until
from tests.support.data import FLOWER, FLOWERS, QUICK_SETTINGS, to_csv
from tests.support.in_process import start_app
from tests.support.processes import ServerProcess

CLASSIC_SETOSA = pytest.approx(0.9851, abs=1e-4)
AUDIT_HOOK = """
import asyncio, os, sys

def record_access(event, arguments):
    if event in ("open", "os.scandir", "os.listdir") and str(arguments[0]).startswith({store!r}):
        if asyncio._get_running_loop():
            os.write(log, f"{{event}} {{os.path.basename(arguments[0])}}\\n".encode())

log = os.open({log!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
sys.addaudithook(record_access)
"""


def get_setosa_probabilities(service, query=""):
    """From the single-row path, the batch path and the scoring subprocess."""
    bodies = json.dumps(FLOWER), json.dumps([FLOWER]), to_csv(FLOWERS[:1])
    responses = [service.http.post(f"/predict?{query}", content=body).json() for body in bodies]
    return [response.get("predictions", [response])[0]["probabilities"]["setosa"] for response in responses]


@pytest.mark.parametrize("query", ["", "version=1"], ids=["live", "pinned"])
@pytest.mark.parametrize("network_store", [False, True])
def test_replaced_archive_is_reloaded(registry, classic_version, query, network_store):
    publish_version(registry, "iris", classic_version, "never")
    with start_app(registry, network_store=network_store) as app:
        assert CLASSIC_SETOSA not in get_setosa_probabilities(app, query)
        path, content = registry.get_archive_path("iris", 1), registry.read_archive("iris", 2)
        status = path.stat()
        path.write_bytes(content)  # As `cp -p` does: the same inode and modification time, and no change of state.
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert get_setosa_probabilities(app, query) == [CLASSIC_SETOSA] * 3
        assert app.admin.get("/models/iris/versions/1/artifact").content == content
        assert app.http.get("/models/iris/versions/1").json()["sha256"] == hashlib.sha256(content).hexdigest()


def test_restored_backup_does_not_cause_a_number_to_be_reused(
    isolated_app, registry, tuned_version, classic_version, tmp_path
):
    shutil.copytree(registry.root / "models", tmp_path / "backup")
    publish_version(registry, "iris", tuned_version, "always")
    assert isolated_app.http.post("/predict?version=2", json=FLOWER).json()["version"] == 2
    shutil.rmtree(registry.root / "models")
    shutil.copytree(tmp_path / "backup", registry.root / "models")
    assert publish_version(registry, "iris", classic_version, "always").version == 3
    assert_error_response(isolated_app.http.post("/predict?version=2", json=FLOWER), "not_found")
    assert get_setosa_probabilities(isolated_app) == [CLASSIC_SETOSA] * 3


def test_recreated_store_is_described_and_served_from_its_own_archives(isolated_app, registry, tuned_version):
    publish_version(registry, "other", tuned_version, "auto")
    for query in "", "version=1":
        assert isolated_app.http.post(f"/models/other/predict?{query}", json=FLOWER).json()["label"] == "setosa"
    assert "setosa" in isolated_app.http.get("/models/other").json()["classes"]
    for name in "models", "counters":
        shutil.rmtree(registry.root / name)
    isolated_app.admin.post("/models/other/train", content=to_csv(FLOWERS.replace({"setosa": "renamed"})))
    for query in "", "version=1":
        assert isolated_app.http.post(f"/models/other/predict?{query}", json=FLOWER).json()["label"] == "renamed"
    assert "renamed" in isolated_app.http.get("/models/other").json()["classes"]


def test_fallback_for_a_corrupt_live_archive_ends_when_it_is_deleted(isolated_app, registry):
    assert isolated_app.http.post("/predict", json=FLOWER).json()["version"] == 1
    registry.get_archive_path("iris", 2).write_bytes(b"PK")
    registry.get_state_path("iris").write_text('{"last": 2, "live": 2}')
    assert isolated_app.http.post("/predict", json=FLOWER).json()["version"] == 1
    registry.delete_version("iris", 1)
    assert_error_response(isolated_app.http.post("/predict", json=FLOWER), "damaged")


@pytest.mark.parametrize(
    "state",
    [None, '{"live": 1%s}' % ("0" * 400), '{"live": -1}', '{"live": 1, "last": 1e400}', '{"live": 7}', "{"],
    ids=["missing archive", "401 digits", "negative", "infinite last", "unknown version", "truncated"],
)
def test_damaged_model_gets_503_and_can_be_deleted(isolated_app, registry, state):
    assert isolated_app.http.post("/predict", json=FLOWER).status_code == 200
    if state is None:
        registry.get_archive_path("iris", 1).unlink()
    else:
        registry.get_state_path("iris").write_text(state)
    with start_app(registry) as restarted_app:
        for app in isolated_app, restarted_app:
            assert_error_response(app.http.post("/predict", json=FLOWER), "damaged")
            assert_error_response(app.http.get("/v2/models/iris/ready"), "damaged")
            assert_error_response(app.http.get("/health/ready"), "not_ready")
            assert app.http.get("/models").json()[0]["problem"]
            assert app.http.get("/metrics").status_code == 200
    assert isolated_app.admin.delete("/models/iris").status_code == 204
    assert isolated_app.admin.post("/train", json=QUICK_SETTINGS).json()["result"]["version"] == 2


@pytest.mark.parametrize(
    ("flag", "expected_accesses"), [("--no-network-store", {"open state.json"}), ("--network-store", set())]
)
def test_no_route_loads_or_lists_on_the_event_loop(registry, tuned_version, tmp_path, flag, expected_accesses):
    log_path = tmp_path / "accesses.log"
    (tmp_path / "sitecustomize.py").write_text(AUDIT_HOOK.format(store=str(registry.root), log=str(log_path)))
    with ServerProcess(registry.root, flag, PYTHONPATH=tmp_path) as server:
        paths = server.http.get("/openapi.json").json()["paths"]
        for index, (template, operations) in enumerate(paths.items()):
            for method, operation in operations.items():
                name = f"{method}-{index}"  # A model that this worker has not loaded.
                for promote in "always", "always", "never":
                    publish_version(registry, name, tuned_version, promote)
                path = re.sub(r"\{\w+\}", "3", template.replace("{name}", name))
                content = operation.get("requestBody", {}).get("content", {})
                examples = content.get("application/json", {}).get("examples", {"": {"value": None}})
                body = json.dumps(next(iter(examples.values()))["value"]) if content else None
                if path.endswith("/versions"):
                    body = registry.read_archive("iris", 1)
                elif path.endswith(("/train", "/preview")):
                    body = to_csv(FLOWERS)
                elif method == "put":
                    body = json.dumps({"version": 3, "share": 0.5})
                response = server.admin.request(method, path, content=body)
                assert response.is_success or template == "/jobs/{id}", (template, response.text)
    assert set(log_path.read_text().splitlines()) == expected_accesses


def test_liveness_responds_while_the_store_is_stalled(registry):
    with ServerProcess(registry.root, "--network-store") as server, ThreadPoolExecutor() as pool:
        state_path = registry.get_state_path("iris")
        state = state_path.read_bytes()
        state_path.unlink()
        os.mkfifo(state_path)  # Reading it blocks, as on a stalled volume.
        stalled = [pool.submit(server.http.get, path) for path in ("/health/ready", "/models", "/metrics")]
        stalled.append(pool.submit(server.http.post, "/predict", json=FLOWER))

        def open_writer():
            with suppress(OSError):  # It fails until the server has the other end open.
                return os.open(state_path, os.O_WRONLY | os.O_NONBLOCK)

        writer = wait_until(open_writer)
        try:
            for path in ["/health/live", "/v2/health/live"] * 20:
                assert httpx.get(server.url + path, timeout=10).json() == {"live": True, "ready": True}
            assert not any(future.done() for future in stalled)
        finally:
            (registry.root / "state.json").write_bytes(state)
            (registry.root / "state.json").replace(state_path)
            os.close(writer)
        wait_until(lambda: server.http.post("/predict", json=FLOWER).status_code == 200)


def get_models(cache, *references):
    async def get_each():
        return [await cache.get_model(*reference) for reference in references]

    return asyncio.run(get_each())


def test_least_recently_used_model_is_evicted_past_the_byte_limit(registry, tuned_version):
    for name in "ab":
        publish_version(registry, name, tuned_version, "auto")
    [model] = get_models(ModelCache(registry, 2**30), ["iris"])
    cache = ModelCache(registry, max_bytes=3 * model.memory_bytes)  # Live versions get three quarters, so two fit.
    iris, evicted, _, _, iris_again, reloaded = get_models(cache, ["iris"], ["a"], ["iris"], ["b"], ["iris"], ["a"])
    assert iris_again is iris
    assert reloaded is not evicted
    assert reloaded.sha256 == evicted.sha256


def test_pinned_versions_do_not_evict_the_live_one(registry, tuned_version):
    pinned = [("iris", publish_version(registry, "iris", tuned_version, "never").version) for _ in range(20)]
    live, first_pinned, *_, first_pinned_again, live_again = get_models(
        ModelCache(registry, 2**30), ["iris"], *pinned, pinned[0], ["iris"]
    )
    assert live_again is live
    assert first_pinned_again is not first_pinned


def test_model_larger_than_the_limit_is_still_cached(registry):
    first, second = get_models(ModelCache(registry, max_bytes=1000), ["iris"], ["iris"])
    assert second is first
