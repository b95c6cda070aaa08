import hashlib
import re
import socket

import pytest

from iris_service.models.artifact import serialize_version
from iris_service.service.http.app import list_all_routes
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response
from tests.support.data import FLOWER, FLOWERS, fit_model, to_csv
from tests.support.processes import ServerProcess, run_cli

PUBLIC_POSTS = "/predict", "/cluster", "/infer", "/v2/repository/index"


def get_served_version(service, model="iris"):
    return service.http.post(f"/models/{model}/predict", json=FLOWER).json().get("version")


def test_routes_that_write_or_expose_rows_require_the_token(app):
    private_routes = set()
    for route in list_all_routes():
        [method], template = route.methods, route.path
        is_private = template.startswith("/jobs") or template.endswith(("/artifact", "/report", "/drift", "/rollout"))
        is_private |= method != "GET" and not template.endswith(PUBLIC_POSTS)
        path = re.sub(r"\{\w+\}", "1", template.replace("{name}", "iris"))
        for headers in {}, {"authorization": "Bearer wrong"}, {"authorization": "Bearer é".encode("latin-1")}:
            assert (app.http.request(method, path, headers=headers).status_code == 401) == is_private, template
        if is_private:
            private_routes.add((method.lower(), template))

    paths = app.http.get("/openapi.json").json()["paths"]
    assert private_routes == {
        (method, path) for path in paths for method in paths[path] if "security" in paths[path][method]
    }
    assert_error_response(app.http.post("/train"), "unauthorized", "iris-service token")


def test_token_is_checked_before_the_body_is_read(server):
    for path in "/train", "/models/iris/promote", "/models/iris/versions":
        with socket.create_connection(("127.0.0.1", server.port), timeout=10) as client:
            client.sendall(
                f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\nExpect: 100-continue\r\n\r\n".encode()
            )
            assert client.recv(99).startswith(b"HTTP/1.1 401")


def test_token_from_the_environment(registry):
    with ServerProcess(registry.root, IRIS_TOKEN="sesame") as server:
        assert server.admin.get("/jobs").status_code == 200
        assert not (registry.root / "token").exists()


@pytest.mark.parametrize("k", [None, "4,2", "auto,5"])
def test_default_k_is_the_one_that_clustering_uses(isolated_app, k):
    settings = {"promote": "always"} | ({"k": k} if k else {})
    isolated_app.admin.post("/train", params=settings).raise_for_status()
    default_k = isolated_app.http.get("/models/iris/versions/2").json()["default_k"]
    replies = [
        isolated_app.http.post(path, content=to_csv(FLOWERS)).raise_for_status().json()
        for path in ("/cluster", f"/cluster?k={default_k}")
    ]
    assert replies[0] == replies[1]


def test_version_lifecycle(isolated_app):
    http, admin = isolated_app.http, isolated_app.admin
    artifact = admin.get("/models/iris/versions/1/artifact").content
    info = http.get("/models/iris/versions/1").json()
    assert info["sha256"] == hashlib.sha256(artifact).hexdigest()
    assert info["curves"]["network"]["values"][-1] == info["metrics"]["network"]["loss"]

    assert admin.post("/models/iris/versions?promote=never", content=artifact).json()["version"] == 2
    assert (
        admin.post("/models/iris/promote", json={"version": 2}).json()["live"] == get_served_version(isolated_app) == 2
    )
    assert_error_response(admin.delete("/models/iris/versions/2"), "conflict")
    assert admin.post("/models/iris/rollback", json={"from": 2}).json()["live"] == get_served_version(isolated_app) == 1
    assert_error_response(admin.post("/models/iris/rollback", json={"from": 2}), "conflict")
    assert http.post("/predict?version=2", json=FLOWER).json()["version"] == 2
    assert admin.delete("/models/iris/versions/2").status_code == 204
    assert_error_response(http.post("/predict?version=2", json=FLOWER), "not_found")
    assert_error_response(admin.post("/models/iris/promote", json={"version": 2}), "not_found")
    assert_error_response(admin.post("/models/iris/versions", content=artifact[:-9]), "unreadable")

    assert admin.delete("/models/iris").status_code == 204
    assert http.get("/models").json() == []
    assert_error_response(http.get("/health/ready"), "not_ready")
    assert_error_response(http.post("/predict", json=FLOWER), "not_found")
    assert http.get("/health/live").status_code == 200


@pytest.mark.parametrize(
    ("method", "url", "body"),
    [
        ("DELETE", "/models/iris?version=2", None),
        ("DELETE", "/models/iris", {"version": 2}),
        ("DELETE", "/models/iris/versions/2?dry_run=true", None),
        ("POST", "/models/iris/rollback?from=99", None),
        ("POST", "/models/iris/promote?version=1", {"version": 2}),
        ("POST", "/models/iris/versions?promot=never", None),
    ],
)
def test_input_that_a_route_would_ignore_is_rejected(app, method, url, body):
    assert_error_response(app.admin.request(method, url, json=body), "invalid_input")
    model = app.http.get("/models/iris").json()
    assert (model["live"], model["versions"]) == (1, [1, 2])


def test_only_iris_measurements_can_be_imported_as_iris(app):
    other_version = fit_model(FLOWERS.iloc[:, 1:], "other")
    assert_error_response(
        app.admin.post("/models/iris/versions?promote=always", content=serialize_version(other_version)),
        "invalid_input",
    )


def test_version_from_the_command_line_reaches_a_running_server(isolated_server):
    assert get_served_version(isolated_server) == 1
    run_cli(isolated_server.store_directory, "train")
    assert get_served_version(isolated_server) == 2
    run_cli(isolated_server.store_directory, "rollback")
    assert get_served_version(isolated_server) == 1


def test_truncated_live_archive(registry, tuned_version):
    publish_version(registry, "other", tuned_version, "auto")
    with ServerProcess(registry.root) as server:
        server.process.suspend()
        publish_version(registry, "iris", tuned_version, "always")
        path = registry.root / "models/iris/2.npz"
        path.write_bytes(path.read_bytes()[:5000])
        server.process.resume()
        assert get_served_version(server) == 1
        assert server.http.post("/predict", content=b"5,3,1,1").json()["version"] == 1
        assert "Version 2 of iris cannot be loaded" in server.http.get("/models/iris").json()["problem"]
        assert "load_failed" in server.log
    with ServerProcess(registry.root) as server:
        assert_error_response(server.http.post("/predict", json=FLOWER), "damaged", "Version 2")
        assert (get_served_version(server, "other"), server.http.get("/health/ready").status_code) == (1, 200)
        assert server.admin.post("/models/iris/rollback").json()["problem"] is None
        assert get_served_version(server) == 1


def test_memory_is_bounded_for_many_pinned_versions(isolated_server, registry):
    wide_version = fit_model(FLOWERS, recipe="classic", hidden=1024, epochs=1, learning_rate=1e-6, neuron_steps=1)
    rss_samples = []
    for _ in range(120):
        version_number = publish_version(registry, "iris", wide_version, "never").version
        assert (
            isolated_server.http.post(f"/predict?version={version_number}", json=FLOWER).json()["version"]
            == version_number
        )
        rss_samples.append(isolated_server.process.memory_info().rss)
    assert rss_samples[-1] - rss_samples[19] < 5 * 2**20  # Keeping them all would take 20 MiB.
