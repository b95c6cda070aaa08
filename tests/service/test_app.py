"""The ASGI application as a whole: its fast path, micro-batching and internal errors."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from iris_service.models.estimator import Estimator
from iris_service.service.http.app import create_app, list_all_routes
from iris_service.service.monitoring.traffic import TrafficRecorder
from iris_service.service.settings import ServerSettings
from iris_service.service.state import ApplicationState
from iris_service.storage.registry import ModelRegistry
from tests.support.assertions import assert_error_response
from tests.support.data import FLOWER, FLOWERS, to_csv
from tests.support.in_process import start_app

TENSOR = {"name": "x", "shape": [1, 4], "datatype": "FP64", "data": list(FLOWER.values())}
BODIES = [json.dumps(FLOWER), json.dumps([FLOWER, [1]]), json.dumps({"inputs": [TENSOR]}), to_csv(FLOWERS), "{", ""]
MIXED_BODIES = [
    json.dumps(FLOWER | {"petal_width": index % 5 * 0.5}) if index % 7 else '{"a": 1}' for index in range(50)
]


def test_each_route_is_declared_once():
    operations = [(route.path, *route.methods) for route in list_all_routes()]
    assert len(operations) == len(set(operations))


@pytest.fixture(scope="module")
def plain_app(shared_registry):
    with start_app(shared_registry, use_fast_path=False) as app:
        yield app


@pytest.mark.parametrize(
    "path",
    [
        "/predict",
        "/predict?version=2&invalid=skip",
        "/cluster?k=7",
        "/models/iris/cluster",
        "/models/Iris/predict",
        "/models/rose/predict",
        "/v2/models/iris/infer",
        "/v2/models/iris/versions/2/infer",
        "/v2/models/iris/versions/x/infer",
    ],
)
def test_fast_path_matches_fastapi(app, plain_app, path):
    for body in BODIES:
        actual, expected = app.http.post(path, content=body), plain_app.http.post(path, content=body)
        assert (actual.status_code, actual.headers, actual.content) == (
            expected.status_code,
            expected.headers,
            expected.content,
        )


def post_concurrently(bodies, **client_options):
    async def post_all():
        async with httpx.AsyncClient(**client_options) as client:
            return await asyncio.gather(*(client.post("/predict", content=body) for body in bodies))

    return [response.json() for response in asyncio.run(post_all())]


def test_concurrent_single_rows_are_scored_as_one_batch(app, shared_registry, monkeypatch):
    expected = [app.http.post("/predict", content=body).json() for body in MIXED_BODIES]
    batch_sizes = []
    monkeypatch.setattr(
        TrafficRecorder, "add_outputs", lambda self, model, outputs: batch_sizes.append(len(outputs.errors.is_valid))
    )
    transport = httpx.ASGITransport(create_app(ApplicationState(shared_registry, ServerSettings())))
    assert post_concurrently(MIXED_BODIES, base_url="http://app", transport=transport) == expected
    assert batch_sizes == [len(MIXED_BODIES)]


def test_concurrent_requests_to_a_real_server_get_their_own_responses(app, server):
    expected = [app.http.post("/predict", content=body).json() for body in MIXED_BODIES]
    assert post_concurrently(MIXED_BODIES, base_url=server.url) == expected


@pytest.mark.parametrize(("method", "path"), [("POST", "/predict"), ("GET", "/models")])
def test_internal_error_is_logged_once_with_its_request_id(isolated_app, monkeypatch, caplog, method, path):
    def raise_error(*arguments):
        raise RuntimeError("secret detail")

    monkeypatch.setattr(Estimator, "predict", raise_error)
    monkeypatch.setattr(ModelRegistry, "list_models", raise_error)
    response = isolated_app.http.request(method, path, json=FLOWER)
    [record] = caplog.records
    assert record.exc_info[0] is RuntimeError
    assert_error_response(response, "internal", f"request_id={record.fields['request_id']}")
    assert "secret" not in response.text


def test_concurrent_first_requests_get_the_deferred_routes(isolated_app):
    paths = ["/models", "/jobs", "/v2", "/openapi.json", "/absent"] * 2
    with ThreadPoolExecutor(len(paths)) as pool:
        responses = list(pool.map(isolated_app.admin.get, paths))
    assert [response.status_code for response in responses] == [200, 200, 200, 200, 404] * 2
