import asyncio
import inspect
import subprocess
import sys
import time
from email.utils import formatdate

import httpx
import numpy as np
import onnx
import polars as pl
import pytest

from iris_service.client import Assignment, AsyncClient, Client, Prediction, ServiceError, SkippedRow
from iris_service.core.outputs import CLASSIFIER_OUTPUTS, CLUSTERER_OUTPUTS, EXPLANATION, PREDICTION_SET
from iris_service.training.presets import IRIS
from iris_service.training.publish import publish_version
from tests.support.assertions import wait_until
from tests.support.data import FEATURES, FLOWER, FLOWERS, LONG_RUNNING_SETTINGS


@pytest.fixture
def client(server):
    with Client(server.url, token=server.token, batch_rows=40) as instance:
        yield instance


def test_download_as_onnx(client):
    graph = onnx.load_from_string(client.download(1, format="onnx")).graph
    assert [tensor.name for tensor in graph.output] == ["probabilities"]


def test_single_row_formats(client, server):
    expected = server.http.post("/predict", json=FLOWER).json()["probabilities"]
    for row in FLOWER, list(FLOWER.values()), np.array(list(FLOWER.values())), FLOWERS.iloc[0][::-1]:
        assert client.predict(row).probabilities == expected
    assert client.cluster(FLOWER, k=2, version=2).version == 2


def test_batch_formats(client, server):
    array = FLOWERS[FEATURES].to_numpy()
    expected = [row["probabilities"] for row in server.http.post("/predict", json=array.tolist()).json()["predictions"]]
    frame_with_dates = FLOWERS.iloc[:, ::-1].assign(date=np.datetime64("2020-01-01"))
    for rows in array, array.tolist(), FLOWERS.to_dict("records"), frame_with_dates, pl.read_csv(IRIS.data_path):
        assert [result.probabilities for result in client.predict(rows)] == expected
    assert (client.predict([]), client.predict(array[:0]).version) == ([], 1)


def test_error_row_numbers_count_from_the_whole_batch(client):
    rows = FLOWERS.copy()
    rows.loc[100, "petal_width"] = np.nan
    with pytest.raises(ServiceError, match="Row 101: petal_width") as raised:
        client.predict(rows)
    assert (raised.value.status, raised.value.details[0]["row"]) == (422, 101)


def test_split_batch_uses_one_version(isolated_server, registry, classic_version):
    hooks = {"response": [lambda response: publish_version(registry, "iris", classic_version, "always")]}
    with Client(isolated_server.url, batch_rows=50, event_hooks=hooks) as client:
        assert {result.version for result in client.predict(FLOWERS)} == {1}
    assert registry.get_live_version("iris") == 4


def test_training_and_managing_versions(server):
    async def exercise_client():
        async with AsyncClient(server.url, model="flowers", token=server.token) as client:
            observed = []
            first_result = await client.train(FLOWERS, k=[3, 4], on_progress=lambda job: observed.append(job.progress))
            assert (first_result.version, observed[0], observed[-1]) == (1, 0, 1)
            assert (await client.train(IRIS.data_path, k=[3, 4], promote="never")).promoted is False
            assert (await client.import_version(await client.download(2))).version == 3
            assert (await client.promote(2)).live == (await client.predict(FLOWER)).version == 2
            assert (await client.rollback(from_version=2)).live == 3
            assert list((await client.version(2))["metrics"]["kmeans"]) == ["3", "4"]
            assert "version 2" in await client.report(2)
            await client.delete_version(1)
            assert (await client.info()).versions == [2, 3]
            with pytest.raises(ServiceError, match="only one class"):
                await client.train(FLOWERS[:50])
            assert (
                await client.cancel((await client.submit(FLOWERS, **LONG_RUNNING_SETTINGS)).id)
            ).state == "cancelled"
            await client.delete_model()
            assert [model.name for model in await client.models()] == ["iris"]

    asyncio.run(exercise_client())


@pytest.mark.parametrize(
    ("call", "failure", "attempts"),
    [
        (lambda client: client.predict(FLOWER), httpx.ReadError(""), 2),
        (lambda client: client.predict(FLOWER), 503, 2),
        (lambda client: client.predict(FLOWER), 422, 1),
        (Client.train, httpx.ConnectError(""), 2),
        (Client.train, 429, 2),
        (Client.train, httpx.ReadError(""), 1),
        (Client.train, 504, 1),
        (Client.rollback, httpx.ReadTimeout(""), 1),
    ],
)
def test_only_idempotent_or_unsent_requests_are_retried(call, failure, attempts):
    observed = []

    def send_failure(request):
        observed.append(request)
        if isinstance(failure, Exception):
            raise failure
        return httpx.Response(failure)

    with (
        Client(retries=1, transport=httpx.MockTransport(send_failure)) as client,
        pytest.raises((ServiceError, httpx.TransportError)),
    ):
        call(client)
    assert len(observed) == attempts


@pytest.mark.parametrize(
    ("retry_after", "expected_delays"),
    [
        ("5", [5, 5]),
        (formatdate(1_000_020, usegmt=True), [20, 20]),
        (formatdate(0, usegmt=True), [0.1, 0.2]),
        ("soon", [0.1, 0.2]),
        ("3600", []),
    ],
)
def test_retry_after_sets_the_delay(monkeypatch, retry_after, expected_delays):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    transport = httpx.MockTransport(lambda request: httpx.Response(429, headers={"retry-after": retry_after}))
    with Client(retries=2, transport=transport) as client, pytest.raises(ServiceError, match="429"):
        client.train()
    assert delays == expected_delays


@pytest.mark.parametrize(("status", "code", "attempts"), [(501, "missing_extra", 1), (503, "store_unavailable", 2)])
def test_server_side_errors_keep_their_code(status, code, attempts):
    observed = []

    def send_error(request):
        observed.append(request.url.query)
        return httpx.Response(status, json={"error": "The cause.", "code": code, "details": []})

    with Client(retries=1, transport=httpx.MockTransport(send_error)) as client, pytest.raises(ServiceError) as raised:
        client.download(1, format="onnx")
    assert (str(raised.value), raised.value.status, raised.value.code) == ("The cause.", status, code)
    assert observed == [b"format=onnx"] * attempts


def test_content_type_parameters_are_accepted(server):
    def add_charset(response):
        response.headers["content-type"] = "Application/JSON; charset=utf-8"

    with Client(server.url, event_hooks={"response": [add_charset]}) as client:
        assert client.predict(FLOWER).label == "setosa"
        with pytest.raises(ServiceError) as raised:
            client.predict([1])
    assert raised.value.code == "invalid_input"


def test_skipped_rows_keep_their_index(client):
    rows = FLOWERS.copy()
    rows.loc[[3, 100], "petal_width"] = np.nan
    skipped_row = SkippedRow("petal_width has no value, and must be a number", 1)
    for results in client.predict(rows, invalid="skip"), client.cluster(rows, invalid="skip"):
        assert [index for index, result in enumerate(results) if result == skipped_row] == [3, 100]
        assert (len(results), results[4].label) == (150, "setosa")
    assert client.predict(FLOWER | {"petal_width": None}, invalid="skip") == skipped_row


def test_client_imports_no_server_library():
    code = "import sys, iris_service.client; print([m for m in ('numpy', 'fastapi', 'polars') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"[]"


def test_blocking_client_trains_and_manages_versions(server):
    with Client(server.url, model="blocking", token=server.token) as client:
        assert client.train(FLOWERS, k=3).promoted
        job = client.submit(IRIS.data_path.read_bytes(), k=3, promote="never")
        assert wait_until(lambda: client.job(job.id).result)["version"] == 2
        assert client.import_version(client.download(2), promote="always").version == 3
        assert client.promote(2).live == client.cluster(FLOWER).version == 2
        assert client.rollback(from_version=2).live == 3
        assert list(client.version(2)["metrics"]["kmeans"]) == ["3"]
        assert "version 2" in client.report(2)
        client.delete_version(1)
        assert client.info().versions == [2, 3]
        assert client.cancel(client.submit(FLOWERS, **LONG_RUNNING_SETTINGS).id).state == "cancelled"
        client.delete_model()
        assert [model.name for model in client.models()] == ["iris"]


def test_both_clients_have_the_same_methods_and_parameters():
    def list_signatures(client_type):
        names = [name for name in dir(client_type) if not name.startswith("_") and not name.endswith("close")]
        return {
            name: list(inspect.signature(getattr(client_type, name)).parameters.values())
            for name in [*names, "__init__"]
        }

    assert list_signatures(Client) == list_signatures(AsyncClient)


@pytest.mark.parametrize(
    ("result_type", "specs", "optional_specs"),
    [(Prediction, CLASSIFIER_OUTPUTS, [PREDICTION_SET, EXPLANATION]), (Assignment, CLUSTERER_OUTPUTS, [])],
)
def test_result_types_have_a_field_for_each_output(result_type, specs, optional_specs):
    expected = *(spec.name for spec in specs), "version", *(spec.name for spec in optional_specs), "id"
    assert result_type.__match_args__ == expected


def test_active_jobs(client):
    first_job, second_job = (client.submit(**LONG_RUNNING_SETTINGS) for _ in range(2))
    assert [job.id for job in client.jobs(active=True)] == [second_job.id, first_job.id]
    client.cancel(second_job.id)
    assert [job.id for job in client.jobs(active=True)] == [first_job.id]
    client.cancel(first_job.id)
    assert (client.jobs(active=True), [job.id for job in client.jobs()[:2]]) == ([], [second_job.id, first_job.id])
