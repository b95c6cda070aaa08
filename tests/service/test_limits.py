"""Each limit, at and just past its boundary."""

import gzip
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest

from iris_service.service.settings import ServerSettings
from tests.support.assertions import assert_error_response, wait_until
from tests.support.data import FLOWER, FLOWERS
from tests.support.in_process import start_app
from tests.support.load import generate_load
from tests.support.processes import ServerProcess, run_cli
from tests.support.raw_http import connect, format_request, pad_flower
from tests.tables.variants import create_workbook

MIB = 2**20
ROW = b"5.1,3.5,1.4,0.2\n"
MAX_BODY_BYTES = 4 * MIB
MAX_ROWS = 100_000


def split_chunks(content):
    return (content[index : index + MIB] for index in range(0, len(content), MIB))


@pytest.fixture(scope="module")
def server(shared_registry):
    with ServerProcess(shared_registry.root, "--max-body-bytes", MAX_BODY_BYTES, "--max-rows", MAX_ROWS) as server:
        yield server


@pytest.fixture(scope="module", autouse=True)
def background_load(server):
    with generate_load(server.url, threads=1) as outcomes:
        yield
    assert outcomes.keys() == {200}
    assert server.http.get("/health/ready").status_code == 200


@pytest.mark.parametrize(
    ("encode_body", "headers"),
    [(bytes, {}), (split_chunks, {}), (lambda content: gzip.compress(content, 1), {"content-encoding": "gzip"})],
    ids=["declared", "chunked", "compressed"],
)
def test_max_body_bytes(server, encode_body, headers):
    assert (
        server.http.post("/predict", content=encode_body(pad_flower(MAX_BODY_BYTES)), headers=headers).json()["label"]
        == "setosa"
    )
    assert_error_response(
        server.http.post("/predict", content=encode_body(pad_flower(MAX_BODY_BYTES + 1)), headers=headers),
        "too_large",
        "max_body_bytes",
    )


def test_declared_size_is_rejected_before_it_is_sent(server):
    with connect(server, format_request(length=MAX_BODY_BYTES + 1)) as client:
        assert client.recv(99).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    "content",
    [b"junk", gzip.compress(pad_flower(99))[:-9], gzip.compress(b"[") + b"]"],
    ids=["junk", "cut short", "trailing"],
)
def test_invalid_compression_is_rejected(server, content):
    assert_error_response(
        server.http.post("/predict", content=content, headers={"content-encoding": "gzip"}), "unreadable"
    )


def test_max_rows(server):
    response = server.http.post("/cluster", content=ROW * MAX_ROWS, headers={"accept": "text/csv"})
    assert response.content.count(b"\n") == MAX_ROWS + 1
    for content in (
        ROW * (MAX_ROWS + 1),
        b"[" + b"[1,1,1,1]," * MAX_ROWS + b"[]]",
        b"[" + b"{}," * 10 * MAX_ROWS + b"{}]",
    ):
        assert_error_response(server.http.post("/cluster", content=content), "too_large", "max_rows")


def test_max_probabilities_features_and_classes(registry):
    with start_app(registry, max_probabilities=30, max_features=3, max_classes=2) as app:
        assert app.http.post("/predict", json=[FLOWER] * 10).status_code == 200
        assert_error_response(app.http.post("/predict", json=[FLOWER] * 11), "too_large", "at most 10 rows")

        def train_model(table):
            return app.admin.post("/models/a/train?features=all", json={"rows": table.to_dict("records")})

        assert train_model(FLOWERS.iloc[:100, 1:]).status_code == 201
        assert_error_response(train_model(FLOWERS.iloc[:100]), "too_large", "max_features")
        assert_error_response(train_model(FLOWERS.iloc[:, 1:]), "too_large", "max_classes")


def test_workbook_zip_bomb_is_rejected(server):
    buffer = io.BytesIO(create_workbook(FLOWERS))
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(MAX_BODY_BYTES))
    assert_error_response(server.http.post("/predict", content=buffer.getvalue()), "too_large", "unpacks")


def test_sparse_workbook_is_rejected(server):
    workbook_file, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook_file.active["A1"] = workbook_file.active["XFD1048576"] = 1
    workbook_file.save(buffer)
    assert_error_response(server.http.post("/predict", content=buffer.getvalue()), "too_large")
    assert server.http.post("/predict", content=create_workbook(FLOWERS)).status_code == 200


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (b"," * MAX_BODY_BYTES, "invalid_input", "empty"),
        (b"1," * 20_000 + b"1\n", "too_large", "columns"),
        (b"a," * 9000 + b"\n" + b"1\n" * 10**6, "invalid_input", "fewer cells"),
        (b"[" * MAX_BODY_BYTES, "too_large", "max_rows"),
    ],
    ids=["one line", "wide", "ragged", "nested"],
)
def test_pathological_shapes_are_rejected(server, content, code, cause):
    assert_error_response(server.http.post("/predict?invalid=skip", content=content), code, cause)


def test_concurrent_large_requests_take_bounded_memory(server):
    content, request_count = pad_flower(MAX_BODY_BYTES), 48
    initial_bytes = peak_bytes = server.process.memory_info().rss
    with ThreadPoolExecutor(request_count) as pool:
        futures = [pool.submit(server.http.post, "/predict", content=content) for _ in range(request_count)]

        def sample_memory_until_done():
            nonlocal peak_bytes
            peak_bytes = max(peak_bytes, server.process.memory_info().rss)
            return all(future.done() for future in futures)

        wait_until(sample_memory_until_done)
    assert {future.result().status_code for future in futures} == {200}
    assert peak_bytes - initial_bytes < request_count * MAX_BODY_BYTES / 2


def test_disconnected_clients_do_not_block_later_requests(server):
    for _ in range(6):
        connect(server, format_request(length=3 * MIB) + pad_flower(2 * MIB)).close()
        connect(server, format_request(length=len(ROW) * 70_000) + ROW * 70_000).close()
    assert server.http.post("/predict", content=pad_flower(2 * MIB)).status_code == 200


def test_oversized_header_is_rejected(server):
    with connect(server, b"GET / HTTP/1.1\r\nX: " + b"a" * 70_000) as client:
        assert b"over the limit" in client.recv(999)


@pytest.mark.parametrize("encoding", ["gzip", "x-gzip", "X-GZIP"])
def test_gzip_aliases(server, encoding):
    response = server.http.post(
        "/predict", content=gzip.compress(pad_flower(99)), headers={"content-encoding": encoding}
    )
    assert response.json()["label"] == "setosa"


def test_import_obeys_the_feature_and_class_limits(registry):
    archive = registry.read_archive("iris", 1)
    for variable, limit in ("IRIS_MAX_FEATURES", 4), ("IRIS_MAX_CLASSES", 3):
        setting = variable.removeprefix("IRIS_").lower()
        with start_app(registry, **{setting: limit - 1}) as app:
            assert_error_response(app.admin.post("/models/copy/versions", content=archive), "too_large", setting)
        arguments = "import", "-", "--model", setting
        assert (
            setting
            in run_cli(
                registry.root, *arguments, stdin=archive, status=1, variables={variable: limit - 1}
            ).stderr.decode()
        )
        run_cli(registry.root, *arguments, stdin=archive, variables={variable: limit})
    assert registry.list_models() == ["iris", "max_classes", "max_features"]


def test_default_limits_are_the_documented_ones():
    settings = ServerSettings()
    assert (settings.max_body_bytes, settings.max_rows, settings.max_features) == (64 * MIB, 1_000_000, 1000)
