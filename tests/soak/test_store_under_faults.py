"""Fault injection with real processes and disks. `scripts/soak` runs these at full length."""

import hashlib
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from iris_service.storage.token import get_or_create_token
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response, wait_until
from tests.support.data import FLOWER, FLOWERS, LONG_RUNNING_SETTINGS, LocalRegistry, to_csv
from tests.support.load import generate_load
from tests.support.processes import ServerProcess, has_exited, run_cli


def test_promotions_and_rollbacks_under_load_on_two_workers(registry, classic_version, is_full_run):
    publish_version(registry, "iris", classic_version, "never")
    stable_live = (1, 0.0)  # The live version and since when, or None while it changes.
    expected_responses, check_counts = {}, Counter()

    def check_response(response, send_time):
        if response != expected_responses[response["version"]]:
            return "mixed"
        if (snapshot := stable_live) and snapshot[1] < send_time:
            check_counts["stable"] += 1
            return response["version"] != snapshot[0] and "stale"
        return None

    with ServerProcess(registry.root, "--workers", 2) as server:
        expected_responses |= {
            version_number: server.http.post(f"/predict?version={version_number}", json=FLOWER).json()
            for version_number in (1, 2)
        }
        with generate_load(server.url, threads=8, check=check_response) as outcomes:
            for iteration in range(100 if is_full_run else 10):
                for route, body, expected in ("promote", {"version": 2}, 2), ("rollback", {"from": 2}, 1):
                    stable_live = None
                    assert server.admin.post(f"/models/iris/{route}", json=body).status_code == 200, iteration
                    stable_live, target_count = (expected, time.monotonic()), check_counts["stable"] + 20
                    new_response = server.http.post("/predict", json=FLOWER, headers={"connection": "close"})
                    assert new_response.json()["version"] == expected
                    wait_until(lambda target_count=target_count: check_counts["stable"] >= target_count)
    print(f"\n{outcomes.total():,} requests, {check_counts['stable']:,} of them checked for staleness")
    assert outcomes.keys() == {200}


def test_sigkill_at_random_points(registry, is_full_run):
    rng, acknowledged, kill_counts = random.Random(0), {}, Counter()
    artifact, temporary_path = registry.read_archive("iris", 1), str(registry.root / "models/iris/.pending")

    def send_writes(server, operation):
        with (
            suppress(httpx.TransportError),
            httpx.Client(base_url=server.url, headers=server.headers, timeout=60) as admin,
        ):
            for _ in range(10_000):
                if operation == "promote":
                    admin.post("/models/iris/promote", json={"version": rng.choice(registry.list_versions("iris"))})
                    continue
                response = (
                    admin.post("/models/iris/versions", content=artifact)
                    if operation == "import"
                    else admin.post("/train")
                )
                if response.status_code != 201:
                    return
                version_number = response.json().get("result", response.json())["version"]
                acknowledged[version_number] = hashlib.sha256(registry.read_archive("iris", version_number)).digest()

    for _ in range(200 if is_full_run else 8):
        operation, kill_during_write = rng.choice(["train", "train", "import", "promote"]), rng.random() < 0.5
        with ServerProcess(registry.root) as server:
            assert server.http.post("/predict", json=FLOWER).json()["label"] == "setosa"
            assert registry.list_temporary_files() == []
            assert all(job["state"] in ("succeeded", "failed") for job in server.admin.get("/jobs").json())
            writer = threading.Thread(target=send_writes, args=[server, operation])
            writer.start()
            target = (
                rng.choice([server.process, *wait_until(server.list_job_processes)])
                if operation == "train"
                else server.process
            )
            processes = server.list_process_tree()
            # A random time rarely falls inside a write, so half of the kills wait for one.
            deadline = time.monotonic() + (
                30 if kill_during_write else rng.uniform(0, 1.2 if operation == "train" else 0.2)
            )
            while time.monotonic() < deadline and not (kill_during_write and os.path.exists(temporary_path)):
                os.sched_yield()
            with suppress(psutil.NoSuchProcess):
                target.kill()
            kill_counts[operation, "inside a write" if os.path.exists(temporary_path) else "elsewhere"] += 1
            processes += server.list_process_tree() if target is not server.process else []
            server.process.kill()
            writer.join()
            wait_until(lambda processes=processes: all(map(has_exited, processes)))
        assert registry.load_version("iris").metadata.version == registry.get_live_version("iris")

    print(f"\n{len(acknowledged)} acknowledged versions; kills: {dict(kill_counts)}")
    for version_number in registry.list_versions("iris"):
        registry.load_version("iris", version_number)
    assert {
        version_number: hashlib.sha256(registry.read_archive("iris", version_number)).digest()
        for version_number in acknowledged
    } == acknowledged
    with ServerProcess(registry.root):
        assert registry.list_temporary_files() == []


@pytest.fixture
def small_disk_registry(tmp_path, tuned_version):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "small", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    registry = LocalRegistry(tmp_path)
    for promote in "auto", "never", "never":
        publish_version(registry, "iris", tuned_version, promote)
    yield registry
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("free_bytes", [0, 12_000], ids=["full", "fills while saving"])
def test_full_disk(small_disk_registry, free_bytes):
    with ServerProcess(small_disk_registry.root) as server, generate_load(server.url, threads=1) as outcomes:
        (small_disk_registry.root / "filler").write_bytes(
            bytes(psutil.disk_usage(small_disk_registry.root).free - free_bytes)
        )
        assert_error_response(server.admin.post("/train"), "disk_full")
        assert_error_response(server.admin.post("/train", content=to_csv(FLOWERS) * 9), "disk_full")
        assert b"disk is full" in run_cli(small_disk_registry.root, "train", status=1).stderr
        assert (small_disk_registry.list_versions("iris"), small_disk_registry.list_temporary_files()) == (
            [1, 2, 3],
            [],
        )
        for version_number in 2, 3:
            assert server.admin.delete(f"/models/iris/versions/{version_number}").status_code == 204
        assert server.admin.post("/train").json()["result"]["version"] == 4
    assert outcomes.keys() == {200}


@pytest.mark.parametrize("route", ["/models/iris", "/models/iris/versions/3"])
def test_deleting_frees_space_on_a_full_disk(small_disk_registry, tuned_version, route):
    with ServerProcess(small_disk_registry.root) as server:
        (small_disk_registry.root / "filler").write_bytes(bytes(psutil.disk_usage(small_disk_registry.root).free))
        assert server.admin.delete(route).status_code == 204
        assert psutil.disk_usage(small_disk_registry.root).free > 0
        assert server.http.post("/predict", json=FLOWER).status_code == (404 if route == "/models/iris" else 200)
    (small_disk_registry.root / "filler").unlink()
    result = publish_version(small_disk_registry, "iris", tuned_version, "auto")
    assert (result.version, result.promoted) == (4, True)


def test_read_only_store(small_disk_registry):
    get_or_create_token(small_disk_registry.blobs)
    subprocess.run(["mount", "-o", "remount,ro", small_disk_registry.root], check=True)
    with ServerProcess(small_disk_registry.root, "--workers", 2) as server:
        assert server.http.post("/predict", content=to_csv(FLOWERS)).status_code == 200
        assert_error_response(server.admin.post("/train"), "read_only")
        assert_error_response(server.admin.post("/models/iris/promote", json={"version": 2}), "read_only")
        assert_error_response(server.admin.delete("/models/iris"), "read_only")


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_lets_requests_in_flight_finish(registry, workers):
    upload_started, shutdown_started = threading.Event(), threading.Event()

    def generate_upload():
        yield b"5.1,3.5,1.4,0.2\n" * 100_000
        upload_started.set()
        shutdown_started.wait()
        yield b"5.1,3.5,1.4,0.2\n"

    with (
        ServerProcess(registry.root, "--workers", workers) as server,
        ThreadPoolExecutor() as pool,
        generate_load(server.url) as outcomes,
    ):
        training = pool.submit(server.admin.post, "/train", json=LONG_RUNNING_SETTINGS)
        scoring = pool.submit(server.http.post, "/predict", content=generate_upload())
        wait_until(lambda: upload_started.is_set() and server.list_job_processes())
        processes = server.list_process_tree()
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: outcomes["ConnectError"])
        shutdown_started.set()
        assert len(scoring.result().json()["predictions"]) == 100_001
        assert_error_response(training.result(), "interrupted")
        assert server.process.wait(30) == 0
        wait_until(lambda: all(map(has_exited, processes)))
    assert not [outcome for outcome in outcomes if isinstance(outcome, int) and outcome != 200]
    assert (registry.list_versions("iris"), registry.list_temporary_files()) == ([1], [])
