"""What only a store in S3 can get wrong: its configuration, its server's faults, and its leases."""

import json
import pickle
import shutil
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from iris_service.core.errors import ConflictError, StoreUnavailableError
from iris_service.storage.registry import open_registry
from iris_service.storage.s3 import leases
from iris_service.storage.s3.bucket import Bucket
from tests.compatibility.test_released_store import EXCHANGES, FIXTURE, assert_contains
from tests.support.assertions import assert_error_response, wait_until
from tests.support.data import FLOWER
from tests.support.processes import ServerProcess, run_cli


@contextmanager
def serve_mock(monkeypatch, respond):
    """An endpoint on loopback. `respond(request, body)` gives a status, headers and a body, or None to disconnect."""

    class Handler(BaseHTTPRequestHandler):
        def handle_request(self):
            if response := respond(self, self.rfile.read(int(self.headers.get("content-length", 0)))):
                status, headers, body = response
                self.send_response_only(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        try:
            yield
        finally:
            server.shutdown()


def forward_request(s3_server, request, body):
    connection = HTTPConnection("127.0.0.1", s3_server.port)
    connection.request(request.command, request.path, body, dict(request.headers))
    response = connection.getresponse()
    result = response.status, dict(response.headers), response.read()
    connection.close()
    return result


def is_available(bucket):
    try:
        bucket.get_object("key")
    except StoreUnavailableError:
        return False
    return True


def run_failing_command(location, *arguments, **variables):
    stderr = run_cli(location, *arguments, status=1, variables=variables, timeout=60).stderr.decode()
    assert len(stderr.splitlines()) == 1, stderr
    return stderr


@pytest.mark.parametrize(
    ("location", "variables", "expected"),
    [
        ("s3://", {}, "s3://BUCKET/PREFIX"),
        ("s3:/bucket/a", {}, "s3://BUCKET/PREFIX"),
        ("s3://my bucket", {}, "s3://BUCKET/PREFIX"),
        ("s3://bucket/a/../b", {}, "s3://BUCKET/PREFIX"),
        ("gs://bucket/a", {}, "not a gs:// URL"),
        ("s3://absent/a", {}, "NoSuchBucket"),
        ("s3://bucket/a", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ("s3://bucket/a", {"AWS_ACCESS_KEY_ID": "tester\n"}, "AWS_ACCESS_KEY_ID must be"),
        ("s3://bucket/a", {"AWS_ENDPOINT_URL": "127.0.0.1:9000"}, "AWS_ENDPOINT_URL must be"),
        ("s3://bucket/a", {"IRIS_TOKEN": ""}, "set IRIS_TOKEN"),
    ],
)
def test_wrong_configuration_is_refused_at_start(s3_location, location, variables, expected):
    assert expected in run_failing_command(location, "serve", "--port=0", **variables)


@pytest.mark.parametrize("ignored_header", ["If-None-Match", "If-Match"])
def test_server_that_ignores_a_condition_is_refused(s3_location, monkeypatch, ignored_header):
    keys = []

    def respond(request, body):
        keys.append(request.path)
        headers = {"ETag": f'"{len(keys)}"', "Last-Modified": "Fri, 01 Jan 2027 00:00:00 GMT"}
        has_condition = any(name in request.headers for name in {"If-None-Match", "If-Match"} - {ignored_header})
        return 412 if body == b"third" and has_condition else 200, headers, b""

    with serve_mock(monkeypatch, respond):
        for arguments in ["serve", "--port=0"], ["train"]:
            assert f"ignores {ignored_header} on writes" in run_failing_command(s3_location, *arguments)
    assert all("/.probes/" in key for key in keys)


def test_write_whose_response_is_lost_is_applied_once(s3_server, s3_location, monkeypatch):
    lost_bodies = []

    def respond(request, body):
        response = forward_request(s3_server, request, body)
        if request.path.endswith("/key") and body and body not in lost_bodies:
            return lost_bodies.append(body)
        return response

    with serve_mock(monkeypatch, respond):
        blobs = open_registry(s3_location).blobs
        blobs.put("key", b"1", expected=None)
        blobs.put("key", b"2", expected=b"1")
        with pytest.raises(ConflictError):  # The same content, from another write.
            blobs.put("key", b"2", expected=None)
        assert (blobs.get("key"), lost_bodies) == (b"2", [b"1", b"2"])


def test_404_from_a_proxy_is_not_a_missing_blob(s3_location, monkeypatch):
    with serve_mock(monkeypatch, lambda request, body: (404, {}, b"no route")), pytest.raises(StoreUnavailableError):
        open_registry(s3_location).read_state("iris")


def test_no_request_waits_for_a_server_that_stalls_after_a_failure(s3_server, s3_location, monkeypatch):
    stall_end_event, requests = threading.Event(), []

    def respond(request, body):
        requests.append((request.command, request.path.rpartition("/")[2]))
        if request.path.endswith("/broken"):
            return 400, {}, b""
        stall_end_event.wait(60)
        return forward_request(s3_server, request, body)

    with serve_mock(monkeypatch, respond):
        bucket = Bucket(s3_location)
        try:
            for key in "broken", "key":
                with pytest.raises(StoreUnavailableError, match="400"):
                    bucket.get_object(key)
            with pytest.raises(StoreUnavailableError, match="400"):
                bucket.put_object("key", b"1")
            assert wait_until(lambda: requests[1:]) == [("GET", "absent")]
        finally:
            stall_end_event.set()
        assert wait_until(lambda: is_available(bucket))
        assert bucket.get_object("key") is None


def test_bucket_recovers_when_the_policy_denies_the_probe(s3_server, s3_location, monkeypatch):
    def respond(request, body):
        if request.path.endswith("/key"):
            return forward_request(s3_server, request, body)
        return 403, {}, b"<Error><Code>AccessDenied</Code></Error>"

    with serve_mock(monkeypatch, respond):
        bucket = Bucket(s3_location)
        with pytest.raises(StoreUnavailableError, match="AccessDenied"):
            bucket.get_object("denied")
        assert wait_until(lambda: is_available(bucket))


def test_read_only_credentials_can_score(s3_server, s3_location, registry, monkeypatch):
    run_cli(registry.root, "copy", s3_location)

    def respond(request, body):
        if request.command in ("GET", "HEAD"):
            return forward_request(s3_server, request, body)
        return 403, {}, b"<Error><Code>AccessDenied</Code></Error>"

    with serve_mock(monkeypatch, respond), ServerProcess(s3_location) as server:
        assert server.http.post("/predict", json=FLOWER).json()["version"] == 1
        assert_error_response(server.admin.post("/train"), "read_only")


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", 2)
    monkeypatch.setattr(leases, "_MARGIN_SECONDS", 1)


def test_holder_that_stops_renewing_loses_its_lock_and_cannot_write(s3_location, short_leases, monkeypatch):
    monkeypatch.setattr(leases, "_RENEWAL_SECONDS", 60)
    first, second = (open_registry(s3_location).blobs for _ in range(2))
    first_lock = first.lock("a")
    first_lock.__enter__()
    with second.lock("a"):
        for write in lambda: first.put("a/b", b"first"), lambda: first.delete("a/b"):
            with pytest.raises(StoreUnavailableError, match="lock expired"):
                write()
        first_lock.__exit__(None, None, None)
        assert Bucket(s3_location).get_object(".locks/a").content


def test_renewed_lease_outlasts_its_duration_whatever_the_local_clock(s3_location, short_leases, monkeypatch):
    monkeypatch.setattr(leases, "_RENEWAL_SECONDS", 0.1)
    monkeypatch.setattr(leases, "LEASE_SECONDS", 3)
    monkeypatch.setattr(time, "time", lambda: 4e9)
    holder, observer = (open_registry(s3_location).blobs for _ in range(2))
    blob, end_time = holder.create_leased("a/input"), time.monotonic() + 4
    wait_until(lambda: not observer.is_leased("a/input") or time.monotonic() > end_time)
    assert observer.is_leased("a/input")
    blob.close()
    observer.remove_temporary_files()
    assert Bucket(s3_location).list_names(".leases") == []


def test_registry_can_be_sent_to_a_worker(s3_location):
    open_registry(s3_location).blobs.put("key", b"1")
    assert pickle.loads(pickle.dumps(open_registry(f"{s3_location}/"))).blobs.get("key") == b"1"


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name not in (".lock", "token"))
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def test_released_store_is_copied_whole_and_serves_from_the_bucket(s3_location, tmp_path):
    source = shutil.copytree(FIXTURE / "store", tmp_path / "source")
    run_cli(source, "train")  # Adds a file of rows, and a counter.
    run_cli(source, "rollback")
    files = read_files(source)
    result = json.loads(run_cli(source, "copy", s3_location, "--json").stdout)
    assert result == {"models": ["iris", "parcels", "petals"], "copied_files": len(files), "existing_files": 0}
    assert open_registry(s3_location).blobs.get("token") is None
    run_cli(s3_location, "copy", tmp_path / "restored")
    assert read_files(tmp_path / "restored") == files

    run_cli(s3_location, "delete", 6)
    with ServerProcess(s3_location) as server:
        for exchange in EXCHANGES:
            assert_contains(server.admin.request(**exchange["request"]).raise_for_status().json(), exchange["response"])
        assert server.admin.post("/train").json()["result"]["version"] == 7


def test_copy_resumes_and_never_replaces(s3_location, registry, tmp_path):
    blobs = open_registry(s3_location).blobs
    blobs.put("models/iris/1.npz", b"another version")
    assert "different models/iris/1.npz" in run_failing_command(registry.root, "copy", s3_location)
    assert (blobs.list(""), blobs.list("models/iris")) == (["models"], ["1.npz"])

    blobs.put("models/iris/1.npz", registry.read_archive("iris", 1))
    result = json.loads(run_cli(registry.root, "copy", s3_location, "--json").stdout)
    assert (result["copied_files"], result["existing_files"]) == (3, 1)
    assert "no model to copy" in run_failing_command(tmp_path / "misspelt", "copy", s3_location)
