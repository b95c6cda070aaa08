"""`IRIS_SCORING_TOKEN`. `test_direct_path.py` covers the path below ASGI."""

import asyncio
import re

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from iris_service.client import AsyncClient, Client, ServiceError
from iris_service.service.http.app import list_all_routes
from iris_service.training.publish import publish_version
from tests.support.assertions import assert_error_response, wait_until
from tests.support.data import FLOWER, FLOWERS, LONG_RUNNING_SETTINGS, LocalRegistry, to_csv
from tests.support.in_process import start_app
from tests.support.processes import ServerProcess, run_cli
from tests.support.raw_http import connect, format_request, read_response

TOKEN = "scoring-8f3a"
HEADERS = frozendict(authorization=f"Bearer {TOKEN}")
OPEN_PATHS = {
    *("/", "/docs", "/docs/", "/openapi.json", "/static/{file:path}", "/static/limits.json"),
    *("/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"),
    *("/v2/models/{name}/ready", "/v2/models/{name}/versions/{number}/ready"),
}
# Every other route needs the administration token.
SCORING_OPERATION = re.compile(
    r"POST (/models/{name})?/(predict|cluster)|\w+ /v2.*|GET /metrics|GET /models(/{name}(/versions/{number})?)?"
)
OPERATIONS = [(method, route.path) for route in list_all_routes() for method in route.methods]


@pytest.fixture(scope="module")
def shared_registry(tmp_path_factory, tuned_version, churn_version):
    registry = LocalRegistry(tmp_path_factory.mktemp("store"))
    for name, version in ("iris", tuned_version), ("churn", churn_version):
        publish_version(registry, name, version, "auto")
    return registry


@pytest.fixture(scope="module")
def server(shared_registry):
    with ServerProcess(shared_registry.root, IRIS_SCORING_TOKEN=f"{TOKEN}\n") as server:
        yield server


def format_path(template, name="churn"):
    return template.replace(":path", "").format(name=name, number=1, id="1", file="page.js")


@pytest.mark.parametrize(("method", "template"), OPERATIONS)
def test_each_route_is_open_or_needs_its_token(server, method, template):
    path = format_path(template)
    response = server.http.request(method, path, follow_redirects=True)
    if template in OPEN_PATHS:
        assert response.status_code == 200
        assert "joined" not in response.text  # A feature of churn.
        return
    assert_error_response(response, "unauthorized", "Bearer")
    assert response.headers["www-authenticate"] == "Bearer"
    for name in "absent", "In valid":
        assert server.http.request(method, format_path(template, name)).content == response.content
    assert server.http.head(path).status_code in (401, 405)

    scoring_response = server.http.request(method, path, headers=HEADERS)
    if SCORING_OPERATION.fullmatch(f"{method} {template}"):
        expected_status = 400 if method == "POST" and "repository" not in path else 200  # The body is empty.
        assert scoring_response.status_code == server.admin.request(method, path).status_code == expected_status
    else:
        assert_error_response(scoring_response, "unauthorized", "not the scoring token")


def test_fastapi_checks_the_scoring_routes_too(shared_registry):
    with start_app(shared_registry, use_fast_path=False, scoring_token=TOKEN) as app:
        assert_error_response(app.http.post("/predict", json=FLOWER), "unauthorized")
        assert app.http.post("/predict", json=FLOWER, headers=HEADERS).json()["label"] == "setosa"


@pytest.mark.parametrize(
    ("authorization", "expected_status"),
    [
        (f"bearer  {TOKEN}", 200),
        (TOKEN, 401),
        (f"Basic {TOKEN}", 401),
        (f"Bearer {TOKEN}x", 401),
        (f"Bearer {TOKEN[:-1]}", 401),
        (f"Bearer {TOKEN.upper()}", 401),
        ("Bearer", 401),
        ("Bearer é", 401),
    ],
)
def test_authorization_header_spellings(server, authorization, expected_status):
    headers = {"authorization": authorization.encode()}
    assert server.http.post("/predict", json=FLOWER, headers=headers).status_code == expected_status
    assert server.http.get("/models", headers=headers).status_code == expected_status


def test_blank_administration_token_matches_nothing(shared_registry):
    with start_app(shared_registry, token=" ", scoring_token=TOKEN) as app:
        assert_error_response(app.http.get("/models", headers={"authorization": "Bearer "}), "unauthorized")


def test_request_is_rejected_before_its_body(server):
    for length, headers in (100, {}), (2**40, {}), (100, {"expect": "100-continue"}):
        with connect(server, format_request(length=length, headers=headers)) as client:
            assert read_response(client)[0] == 401
    assert_error_response(server.http.post("/predict?unknown=1", content=bytes(2**24)), "unauthorized")


def test_routing_errors_do_not_depend_on_the_model(server):
    for method, template, status in ("GET", "/models/{name}/predict", 405), ("GET", "/models/{name}/other", 404):
        present, absent = (server.http.request(method, format_path(template, name)) for name in ("churn", "absent"))
        assert (present.status_code, present.content) == (status, absent.content)


def test_model_probe_gives_its_cause_only_with_a_token(registry):
    registry.get_archive_path("iris", 1).write_bytes(b"damaged")
    paths = {"iris/ready": "damaged", "absent/ready": "not_found", "iris/versions/9/ready": "not_found"}
    with start_app(registry, scoring_token=TOKEN) as app:
        for path, code in paths.items():
            assert_error_response(app.http.get(f"/v2/models/{path}"), "not_ready", "send the scoring token")
            assert_error_response(app.http.get(f"/v2/models/{path}", headers=HEADERS), code)


def test_openapi_declares_the_token_and_lists_models_only_with_it(server, app):
    anonymous = server.http.get("/openapi.json")
    assert "churn" not in anonymous.text
    assert "/models/churn/predict" in server.http.get("/openapi.json", headers=HEADERS).json()["paths"]
    for path, operations in anonymous.json()["paths"].items():
        for method, operation in operations.items():
            is_scoring = SCORING_OPERATION.fullmatch(f"{method.upper()} {path}")
            expected = [] if path in OPEN_PATHS else ["ScoringToken", "HTTPBearer"] if is_scoring else ["HTTPBearer"]
            assert [name for requirement in operation.get("security", []) for name in requirement] == expected
    assert "ScoringToken" not in app.http.get("/openapi.json").text


def test_triton_client_sends_the_token_as_a_header(server):
    inputs = [triton.InferInput("x", [1, 4], "FP64").set_data_from_numpy(np.array([list(FLOWER.values())]))]
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        assert [client.is_server_live(), client.is_server_ready(), client.is_model_ready("iris")] == [True] * 3
        assert not client.is_model_ready("absent")
        assert client.infer("iris", inputs, headers=dict(HEADERS)).as_numpy("label")[0] == b"setosa"
        assert client.get_model_config("iris", headers=dict(HEADERS))["name"] == "iris"
        for call in lambda: client.infer("iris", inputs), lambda: client.get_model_metadata("iris"):
            with pytest.raises(InferenceServerException, match=r"401.*IRIS_SCORING_TOKEN"):
                call()


def test_clients_send_each_route_its_token(server, monkeypatch):
    async def predict_label(**options):
        async with AsyncClient(server.url, **options) as client:
            return (await client.predict(FLOWER)).label

    with Client(server.url) as client, pytest.raises(ServiceError, match="IRIS_SCORING_TOKEN") as raised:
        client.predict(FLOWER)
    assert (raised.value.status, raised.value.code) == (401, "unauthorized")
    assert asyncio.run(predict_label(scoring_token=TOKEN)) == asyncio.run(predict_label(token=server.token)) == "setosa"
    with Client(server.url, scoring_token=TOKEN) as client:
        assert (len(client.models()), client.info().live, client.version(1)["live"]) == (2, 1, True)
        with pytest.raises(ServiceError, match="iris-service token"):
            client.download(1)

    monkeypatch.setenv("IRIS_SCORING_TOKEN", f"{TOKEN}\n")
    assert asyncio.run(predict_label()) == "setosa"
    sent = []
    hooks = {"request": [lambda request: sent.append(request.headers["authorization"])]}
    with Client(server.url, token=server.token, event_hooks=hooks) as client:
        client.cluster(FLOWERS, as_frame=True)
        client.download(1)
    assert sent == [f"Bearer {TOKEN}", f"Bearer {server.token}"]


@pytest.mark.parametrize(
    ("token", "status", "expected_text"),
    [
        ("", 2, "is blank"),
        (" \n", 2, "is blank"),
        ("sécret-8f3a", 2, "ASCII"),
        ("two 8f3a", 2, "no spaces"),
        ("same-8f3a\n", 1, "equals the administration token"),
    ],
)
def test_server_refuses_an_unsafe_token(registry, token, status, expected_text):
    variables = {"IRIS_SCORING_TOKEN": token, "IRIS_TOKEN": "same-8f3a"}
    message = run_cli(
        registry.root, "serve", "--port", 0, status=status, variables=variables, timeout=60
    ).stderr.decode()
    assert expected_text in message
    assert "IRIS_SCORING_TOKEN" in message
    assert "8f3a" not in message


def test_server_refuses_the_stored_token_as_its_scoring_token(registry):
    variables = {"IRIS_SCORING_TOKEN": run_cli(registry.root, "token").stdout.decode()}
    process = run_cli(registry.root, "serve", "--port", 0, status=1, variables=variables, timeout=60)
    assert b"equals the administration token" in process.stderr


def test_token_has_no_flag_and_reaches_no_subprocess_or_log(server):
    assert b"token" not in run_cli(server.store_directory, "serve", "--help").stdout.lower()
    httpx.post(f"{server.url}/predict", content=to_csv(FLOWERS), headers=HEADERS).raise_for_status()
    location = server.submit_job(LONG_RUNNING_SETTINGS)
    wait_until(server.list_job_processes)
    children = server.process.children(recursive=True)
    assert len(children) >= 2
    assert [child for child in children if TOKEN in str([child.environ(), child.cmdline()])] == []
    server.admin.delete(location).raise_for_status()
    assert TOKEN not in server.log
