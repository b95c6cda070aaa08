"""The path that answers small scoring requests in the HTTP protocol's callbacks, compared with the ASGI path."""

import gzip
import json
import re
import select
import signal
import socket
import struct
import sys
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iris_service.training.publish import publish_version
from tests.support.assertions import wait_until
from tests.support.data import FEATURES, FLOWER, FLOWERS, LocalRegistry, to_csv
from tests.support.load import scrape_metrics
from tests.support.mixed import CUSTOMER
from tests.support.processes import ServerProcess
from tests.support.raw_http import connect, format_request, pad_flower, read_headers, read_response

ROWS = FLOWERS[FEATURES].to_numpy()
TENSOR = {"name": "x", "shape": list(ROWS.shape), "datatype": "FP64"}
BINARY_HEADER = json.dumps({"inputs": [TENSOR | {"parameters": {"binary_data_size": ROWS.nbytes}}]}).encode()
INFER_PATH = "/v2/models/iris/infer"


def format_json(path, document, headers=None):
    return format_request(path, json.dumps(document).encode(), headers)


ROW_REQUEST = format_json("/predict", FLOWER)
UNKNOWN_MODEL_REQUEST = format_json("/models/rose/predict", FLOWER)
PROBE_COUNT = 6
DIRECT_REQUESTS = [
    ROW_REQUEST,
    format_json("/cluster", FLOWER, {"X-Routing-Key": "a", "Content-Type": "application/json "}),
    format_json("/predict?version=2&estimator=neuron", FLOWER, {"x-monitor": "false"}),
    format_json("/predict?invalid=skip", FLOWER | {"petal_width": -1}),
    format_json("/predict?id=key", FLOWER | {"key": "é"}),
    format_json("/predict", {"instances": ROWS[:37].tolist()}),
    format_json("/models/churn/predict?coverage=0.9&threshold=0.3", CUSTOMER),
    format_json("/models/churn/predict", [CUSTOMER] * 3),
    format_json("/models/revenue/predict?coverage=0.5", CUSTOMER),
    format_json(INFER_PATH, {"inputs": [TENSOR | {"data": ROWS.ravel().tolist()}]}),
    format_request(INFER_PATH, BINARY_HEADER + ROWS.tobytes(), {"inference-header-content-length": len(BINARY_HEADER)}),
    format_json("/predict", FLOWER | {"petal_width": None}),
    format_json("/predict", [FLOWER, [1]]),
    UNKNOWN_MODEL_REQUEST,
    format_json("/cluster?k=99", FLOWER),
    format_request(body=pad_flower(100), length="0" * 5000 + "100"),
    format_request(body=b'{"sepal_length": '),
]
OTHER_REQUESTS = [
    format_request(body=to_csv(FLOWERS[:3]), headers={"accept": "text/csv"}),
    format_request(body=gzip.compress(pad_flower()), headers={"content-encoding": "gzip"}),
    format_request(
        body=b"%x\r\n%b\r\n0\r\n\r\n" % (len(pad_flower()), pad_flower()), headers={"transfer-encoding": "chunked"}
    ),
    format_request(body=b""),
    format_request(body=pad_flower(), length=2**40),
    format_json("/predict", FLOWER, {"connection": "close"}),
    format_json("/predict", FLOWER, {"connection": "upgrade", "upgrade": "h2c"}),
    format_json("/predict", FLOWER, {"Host": "second"}),
    format_json("/predict", FLOWER, {"Content-Length": 3}),
    format_json("/predict", FLOWER, {"cookie": "a" * 9000}),
    format_json("/pr%65dict", FLOWER),
    format_json("/predict?coverage=2", FLOWER),
    format_json("/models/Iris/predict", FLOWER),
    ROW_REQUEST.replace(b"HTTP/1.1", b"HTTP/1.0"),
    ROW_REQUEST.replace(b"host", b"ghost"),
    ROW_REQUEST.replace(b"POST", b"PUT"),
    ROW_REQUEST.replace(b"\r\n", b"\n", 1),
    b"\r\n",
    b"GET /v2 HTTP/1.1\r\nHost: x\r\n\r\n",
]


TOKENS = {"IRIS_SCORING_TOKEN": "scoring", "IRIS_TOKEN": "administration"}


def add_authorization(request, *values):
    request_line, separator, rest = request.partition(b"\r\n")
    return request_line + separator + b"".join(b"Authorization: %b\r\n" % value for value in values) + rest


def start_one_path(path_name, store_directory, **variables):
    prefix = [sys.executable, Path(__file__).parents[1] / "support/one_path.py", path_name]
    return ServerProcess(store_directory, prefix=prefix, **variables)


@pytest.fixture(scope="module")
def shared_registry(tmp_path_factory, tuned_version, classic_version, churn_version, revenue_version):
    registry = LocalRegistry(tmp_path_factory.mktemp("store"))
    for name, version in ("iris", tuned_version), ("churn", churn_version), ("revenue", revenue_version):
        publish_version(registry, name, version, "auto")
    publish_version(registry, "iris", classic_version, "never")
    return registry


@pytest.fixture(scope="module")
def asgi_server(shared_registry):
    with start_one_path("asgi", shared_registry.root) as server:
        yield server


def exchange_bytes(server, segments):
    """All that the server sends for `segments` and a half-close, without the dates."""
    received = b""
    with connect(server) as client, connect(server) as probe, suppress(ConnectionError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):  # The server has closed the connection.
            for segment in segments:
                client.sendall(segment)
                # These take more iterations of the event loop than the segment's requests, which are then answered.
                probe.sendall(UNKNOWN_MODEL_REQUEST * PROBE_COUNT)
                for _ in range(PROBE_COUNT):
                    read_response(probe)
            client.shutdown(socket.SHUT_WR)
        while chunk := client.recv(2**16):
            received += chunk
    # The last response announces the close only if the half-close arrived first.
    before, status_line, last = re.sub(rb"date: [^\r]+", b"date", received).rpartition(b"HTTP/1.1 ")
    return before + status_line + last.replace(b"connection: close\r\n", b"", 1)


def count_traffic(server):
    """The samples that requests to scoring routes add to, except for their durations."""
    names = (
        "iris_requests_total",
        "iris_errors_total",
        "iris_request_seconds_count",
        "iris_version",
        "iris_rows",
        "iris_unusual",
    )
    samples = scrape_metrics(server.url).items()
    return {key: value for key, value in samples if key[0].startswith(names) and "/health/live" not in key}


def test_each_model_and_format_is_answered_without_asgi(shared_registry):
    with ExitStack() as stack:
        direct, asgi = (stack.enter_context(start_one_path(name, shared_registry.root)) for name in ("direct", "asgi"))
        for request in DIRECT_REQUESTS:
            body_offset = request.index(b"\r\n\r\n") + 4
            for segments in [request], [request[:body_offset], request[body_offset:-1], request[-1:]]:
                responses = []
                for server in direct, asgi:
                    with connect(server) as client:
                        for segment in segments:
                            server.http.get("/health/live")
                            client.sendall(segment)
                        responses.append(client.recv(12))
                assert responses[0] == responses[1], request
        assert count_traffic(direct) == count_traffic(asgi)
        assert (
            direct.admin.get("/models/iris/drift").json()["rows"]
            == asgi.admin.get("/models/iris/drift").json()["rows"]
            > 0
        )
        assert b"took the ASGI path" in exchange_bytes(direct, [OTHER_REQUESTS[0]])


@pytest.mark.parametrize("request_bytes", DIRECT_REQUESTS + OTHER_REQUESTS, ids=lambda request: request[:30])
def test_both_paths_give_the_same_response(server, asgi_server, request_bytes):
    response = exchange_bytes(server, [request_bytes])
    assert response == exchange_bytes(asgi_server, [request_bytes])
    assert response or request_bytes == b"\r\n"


def test_authorized_requests_are_answered_without_asgi(shared_registry, server):
    with start_one_path("direct", shared_registry.root, **TOKENS) as direct:
        for request in DIRECT_REQUESTS:
            with connect(server, request) as client:
                expected_status = read_headers(client)[0]
            for value, status in (
                (b"Bearer scoring", expected_status),
                (b"Bearer administration", expected_status),
                (b"Bearer other", 401),
            ):
                with connect(direct, add_authorization(request, value)) as client:
                    assert read_headers(client)[0] == status, (request, value)


def test_both_paths_check_the_scoring_token_alike(shared_registry):
    valid, invalid = b"Bearer scoring", b"Bearer other"
    statuses = {
        (valid,): 200,
        (b"bearer  scoring \t",): 200,
        (b"Bearer administration",): 200,
        (invalid, valid): 200,
        (valid, invalid): 401,
        (): 401,
        (invalid,): 401,
        (b"Bearer",): 401,
        (b"Bearer scoring\xff",): 401,
    }
    with (
        ServerProcess(shared_registry.root, **TOKENS) as server,
        start_one_path("asgi", shared_registry.root, **TOKENS) as asgi,
    ):
        # On one connection, so that a request's authorization cannot carry over to the next.
        rows = [add_authorization(ROW_REQUEST, *values) for values in statuses] * 2
        assert (
            re.findall(rb"HTTP/1.1 (\d+)", exchange_bytes(server, rows))
            == [b"%d" % status for status in statuses.values()] * 2
        )
        assert exchange_bytes(asgi, rows) == exchange_bytes(server, [b"".join(rows)])
        for request in DIRECT_REQUESTS + OTHER_REQUESTS[1:]:
            for segments in [add_authorization(request, valid)], [request]:
                assert exchange_bytes(server, segments) == exchange_bytes(asgi, segments), segments


@st.composite
def draw_segments(draw):
    """Pipelined requests, of which the last may be damaged, split at request boundaries and at random offsets."""
    # A file is answered by a subprocess, so whether that precedes a later parse error would depend on timing.
    requests = draw(st.lists(st.sampled_from(DIRECT_REQUESTS * 3 + OTHER_REQUESTS[1:]), min_size=1, max_size=4))
    if draw(st.booleans()):
        last = requests.pop()
        offset = draw(st.integers(0, min(len(last), 150)))
        requests.append(
            last[:offset]
            + draw(st.sampled_from([b"", b" ", b"\0", b"\n", b"\r\n", b"9", b"\xff"]))
            + last[offset + draw(st.integers(0, 2)) :]
        )
    stream = b"".join(requests)
    offsets = {len(b"".join(requests[:index])) for index in range(len(requests)) if draw(st.booleans())}
    offsets = sorted({0, len(stream), *offsets, *draw(st.lists(st.integers(0, len(stream)), max_size=3))})
    return [stream[start:end] for start, end in pairwise(offsets)]


@given(draw_segments())
def test_both_paths_answer_any_byte_stream_alike(server, asgi_server, segments):
    assert exchange_bytes(server, segments) == exchange_bytes(asgi_server, segments)


def test_concurrent_arrays_get_their_own_responses(server):
    documents = [ROWS[index : 2 * index].tolist() for index in range(20)] + [[FLOWER, [1]], {"instances": [FLOWER]}]
    expected = [server.http.post("/predict", json=document).json() for document in documents]
    before = count_traffic(server)
    with ExitStack() as stack:
        clients = [stack.enter_context(connect(server)) for _ in documents]
        server.http.get("/health/live")
        server.process.suspend()  # It then reads them all in one iteration.
        for client, document in zip(clients, documents, strict=True):
            client.sendall(format_json("/predict", document))
        server.process.resume()
        assert [read_response(client)[1] for client in clients] == expected
    new_rows = sum(
        value - before.get(key, 0) for key, value in count_traffic(server).items() if key[0] == "iris_rows_total"
    )
    assert new_rows == sum(range(20)) + 1


def test_promotion_applies_to_the_next_request(isolated_server, registry, classic_version):
    publish_version(registry, "iris", classic_version, "never")
    with connect(isolated_server) as client:
        for version_number in [2, 1] * 20:
            registry.promote_version("iris", version_number)
            for request in [ROW_REQUEST] * 2:  # The second reuses the first's lookup.
                client.sendall(request)
                assert read_response(client)[1]["version"] == version_number


@pytest.mark.parametrize("request_bytes", [ROW_REQUEST, b"GET /v2 HTTP/1.1\r\nHost:\r\n\r\n"], ids=["row", "shortest"])
@pytest.mark.parametrize("is_pipelined", [False, True])
def test_clients_that_never_read_cannot_grow_memory(isolated_server, request_bytes, is_pipelined):
    server = isolated_server
    server.http.post("/predict", json=FLOWER)
    count_traffic(server)
    initial_bytes = server.process.memory_info().rss
    with ExitStack() as stack:
        for _ in range(4 if is_pipelined else 1):
            client = stack.enter_context(connect(server, receive_buffer_bytes=4096))
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for _ in range(0 if is_pipelined else 1500):  # More responses than the socket and the write buffer hold.
                client.sendall(request_bytes)
                server.http.get("/health/live")
            client.settimeout(1)
            with pytest.raises(TimeoutError):  # The server has stopped reading.
                client.sendall(request_bytes * (2**26 // len(request_bytes)))
        assert server.http.post("/predict", json=FLOWER).is_success
        assert server.process.memory_info().rss - initial_bytes < 16 * 2**20


def test_traffic_keeps_a_connection_open_and_a_stalled_body_times_out(registry):
    with ServerProcess(registry.root, "--max-client-seconds", 1) as server, connect(server) as client:
        with connect(server, ROW_REQUEST[:-1]) as stalled:
            for _ in range(2):  # For two timeouts in all.
                with connect(server) as idle:
                    while not select.select([idle], [], [], 0.05)[0]:
                        client.sendall(ROW_REQUEST)
                        assert read_response(client)[0] == 200
            assert read_response(stalled)[0] == 408
        assert client.recv(1) == b""
        assert count_traffic(server)["iris_requests_total", "/predict", "408"] == 1


def test_disconnect_inside_the_body_is_counted(isolated_server):
    with connect(isolated_server, ROW_REQUEST[:-1]) as client:
        isolated_server.http.get("/health/live")
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # Closing sends a reset.
    wait_until(lambda: count_traffic(isolated_server).get(("iris_requests_total", "/predict", "499")) == 1)


@pytest.mark.parametrize("drain_seconds", [0, 1])
def test_shutdown_finishes_a_request_that_has_started(registry, drain_seconds):
    with ServerProcess(registry.root, "--drain-seconds", drain_seconds) as server, connect(server) as idle:
        idle.sendall(ROW_REQUEST)
        assert read_response(idle)[0] == 200
        with connect(server, ROW_REQUEST[:-1]) as client:
            server.http.get("/health/live")
            server.process.send_signal(signal.SIGTERM)
            assert idle.recv(1) == b""
            client.sendall(ROW_REQUEST[-1:])
            assert read_response(client)[1]["label"] == "setosa"
            assert client.recv(1) == b""
        assert server.process.wait(30) == 0
